"""Crisp, fuzzy and multi-resolution scores of a simulated map, and their bootstrap intervals."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score
from support import build_command, make_smooth_field, run_command, write_raster

from lucflow.core.tiles import NODATA
from lucflow.metrics.agreement import (
    compute_agreement_scores,
    compute_disagreement,
    compute_multiresolution_agreement,
    cross_tabulate_three_maps,
)
from lucflow.metrics.bootstrap import BlockBootstrap, compute_confidence_interval
from lucflow.metrics.fuzzy import FuzzyMembership, make_gaussian_decay
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.metrics.scores import map_scores

TOY_COLUMNS = "kappa kappa_simulation quantity allocation figure_of_merit fks_3 fks_7 fks_11"
TOY_SCORES = {
    "S1": [0.784733, 0, 0.07, 0.06, 0, 0, 0, 0],
    "S2": [0.642553, -0.059772, 0.15, 0.06, 0, -0.089617, -0.105902, -0.101885],
    "S3": [0.711631, 0.153318, 0, 0.18, 0.1, 0.171688, 0.271584, 0.243114],
    "S4": [0.885826, 0.598580, 0.05, 0.02, 0.461538, 0.633958, 0.718429, 0.683152],
}


def make_three_maps(seed, shape=(40, 50), class_count=3):
    """Return initial, actual and simulated maps. The last two redraw 10 % of the cells."""
    rng = np.random.default_rng(seed)
    field = make_smooth_field(shape, scale=3, seed=seed)
    initial = np.digitize(field, np.linspace(-1, 1, class_count - 1)).astype(np.uint8)
    actual, simulated = (
        np.where(rng.random(shape) < 0.1, rng.integers(class_count, size=shape), initial)
        for _ in range(2)
    )
    return initial, actual.astype(np.uint8), simulated.astype(np.uint8)


def compute_reference_fuzzy_kappa(initial, actual, simulated, window_size):
    """Compute fuzzy Kappa simulation directly from its definition."""
    is_valid = np.maximum.reduce([initial, actual, simulated]) != NODATA
    decay = make_gaussian_decay(window_size)

    def compute_membership(end_map, source, target):
        mask = is_valid & (initial == source) & (end_map == target)
        return decay(ndimage.distance_transform_edt(~mask)) * mask.any()

    class_count = initial[is_valid].max() + 1
    observed = expected = 0
    for source, actual_class, simulated_class in np.ndindex(class_count, class_count, class_count):
        actual_membership = compute_membership(actual, source, simulated_class)
        simulated_membership = compute_membership(simulated, source, actual_class)
        source_mask = is_valid & (initial == source)
        actual_mask = source_mask & (actual == actual_class)
        simulated_mask = source_mask & (simulated == simulated_class)
        agreement = np.minimum(actual_membership, simulated_membership)
        observed += agreement[actual_mask & simulated_mask].sum()
        x_values, x_counts = np.unique(actual_membership[actual_mask], return_counts=True)
        y_values, y_counts = np.unique(simulated_membership[simulated_mask], return_counts=True)
        expected += x_counts @ np.minimum.outer(x_values, y_values) @ y_counts / source_mask.sum()
    return (observed - expected) / (is_valid.sum() - expected)


@pytest.mark.parametrize("simulation_name", TOY_SCORES)
def test_scores_match_published_toy_maps(reference_directory, simulation_name):
    initial, actual, simulated = (
        np.loadtxt(reference_directory / f"toy-maps/{name}.txt", np.uint8)
        for name in ("original", "actual", simulation_name)
    )
    scores = map_scores(initial, actual, simulated, classes=3)
    values = [scores[column] for column in TOY_COLUMNS.split()]
    assert values == pytest.approx(TOY_SCORES[simulation_name], abs=1e-6)


def test_scores_match_manual_calculation():
    """12 of 16 cells start as class 0. Four of those change, and the forecast changes three."""
    initial, actual, simulated = (
        np.array([list(row) for row in text.split()]).astype(np.uint8)
        for text in ("0000 0000 0000 1111", "0000 0000 1111 1111", "0001 0000 1100 1111")
    )
    expected_agreement = 4 / 16 + 12 / 16 * (8 / 12 * 9 / 12 + 4 / 12 * 3 / 12)
    expected = {
        "accuracy": 13 / 16,
        "kappa": (13 / 16 - 1 / 2) / (1 - 1 / 2),
        "kappa_simulation": (13 / 16 - expected_agreement) / (1 - expected_agreement),
        "kappa_transition": (15 / 16 - expected_agreement) / (1 - expected_agreement),
        "quantity": 1 / 16,
        "allocation": 2 / 16,
        "figure_of_merit": 2 / 5,
    }
    scores = map_scores(initial, actual, simulated, classes=2)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    for window_size in (3, 7, 11):
        expected_kappa = compute_reference_fuzzy_kappa(initial, actual, simulated, window_size)
        assert scores[f"fks_{window_size}"] == pytest.approx(expected_kappa)


def test_disagreement_matches_r_package_differ():
    confusion_matrix = np.array([[46672, 1926, 415], [0, 37085, 37], [359, 1339, 25730]])
    assert compute_disagreement(confusion_matrix) == {
        "quantity": 3228,
        "allocation": 848,
        "exchange": 792,
        "shift": 56,
    }


def test_persistence_on_paper_table_4_has_high_kappa_and_zero_kappa_simulation():
    cross_table = [
        [4601286, 33151, 37887, 8530],
        [20894, 2564788, 565762, 24863],
        [605314, 345704, 4085922, 11839],
        [947, 591, 591, 121397],
    ]
    three_way_table = np.array(cross_table)[:, :, None] * np.eye(4, dtype=int)[:, None, :]
    scores = compute_agreement_scores(three_way_table)
    assert (scores["accuracy"], scores["kappa"]) == pytest.approx((0.8729, 0.8078), abs=5e-5)
    assert scores["kappa_simulation"] == pytest.approx(0, abs=1e-12)


def test_figure_of_merit_counts_hits_misses_wrong_hits_and_false_alarms():
    initial = np.uint8([[0, 0, 0, 0, 0, 0, 0, 0]])
    actual = np.uint8([[1, 1, 1, 1, 1, 1, 0, 0]])
    simulated = np.uint8([[1, 1, 1, 0, 0, 2, 1, 0]])
    scores = map_scores(initial, actual, simulated, classes=3)
    counts = [scores[name] for name in ("hits", "misses", "wrong_hits", "false_alarms")]
    assert counts == [3, 2, 1, 1]
    assert scores["figure_of_merit"] == 3 / 7


def test_kappa_variants_match_manual_calculation():
    scores = compute_agreement_scores(np.array([[[40, 10], [20, 30]], [[0, 0], [0, 0]]]))
    values = [scores[name] for name in ("kno", "klocation", "khisto", "kappa")]
    assert values == pytest.approx([0.4, 0.5, 0.8, 0.4])


def test_agreement_increases_with_block_size_but_keeps_transition_and_quantity_errors():
    initial, actual, simulated = np.zeros((3, 4, 7), np.uint8)
    actual[0, 0] = actual[2, 2] = actual[3, 6] = 1
    simulated[0, 0] = simulated[3, 3] = simulated[0, 3] = 1
    simulated[3, 6] = 2
    agreement = dict(compute_multiresolution_agreement(initial, actual, simulated))
    assert agreement == pytest.approx({1: 2 / 7, 2: 4 / 7, 4: 4 / 7, 8: 6 / 7})


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_scores_satisfy_algebraic_identities(seed, class_count):
    initial, actual, simulated = make_three_maps(seed, class_count=class_count)
    scores = map_scores(initial, actual, simulated, class_count)
    assert scores["accuracy"] + scores["quantity"] + scores["allocation"] == pytest.approx(1)
    assert scores["kappa"] == pytest.approx(cohen_kappa_score(actual.ravel(), simulated.ravel()))
    assert scores["kappa_transition"] * scores["kappa_transloc"] == pytest.approx(
        scores["kappa_simulation"]
    )
    membership = FuzzyMembership.from_maps(initial, actual, simulated, class_count, window_size=11)
    crisp_kappa = membership.compute_fuzzy_kappa_simulation(lambda distance: distance == 0)
    assert crisp_kappa == pytest.approx(scores["kappa_simulation"], abs=1e-12)
    assert map_scores(initial, actual, initial, class_count)["fks_7"] == pytest.approx(0, abs=1e-12)
    assert map_scores(initial, actual, actual, class_count)["fks_11"] == pytest.approx(1)


@pytest.mark.parametrize("window_size", [3, 7, 11])
def test_fuzzy_kappa_matches_reference_across_tiles_and_nodata(window_size):
    initial, actual, simulated = make_three_maps(seed=1, shape=(150, 270))
    for seed, land_use in enumerate((initial, actual, simulated), start=10):
        land_use[make_smooth_field(land_use.shape, scale=4, seed=seed) > 1.5] = NODATA
    expected = compute_reference_fuzzy_kappa(initial, actual, simulated, window_size)
    scores = map_scores(initial, actual, simulated, classes=3)
    assert scores[f"fks_{window_size}"] == pytest.approx(expected)


def test_map_shuffled_within_initial_classes_scores_about_zero():
    initial, actual, _ = make_three_maps(seed=2, shape=(300, 300))
    shuffled = actual.copy()
    for class_index in range(3):
        mask = initial == class_index
        shuffled[mask] = np.random.default_rng(class_index).permutation(actual[mask])
    scores = map_scores(initial, actual, shuffled, classes=3)
    for name in ("kappa_simulation", "fks_3", "fks_7", "fks_11"):
        assert abs(scores[name]) < 0.02


def test_bootstrap_intervals_cover_the_score_and_widen_with_autocorrelation():
    initial = np.zeros((240, 240), np.uint8)
    interval_widths = []
    for scale in (0.3, 5):
        suitability = make_smooth_field(initial.shape, scale)
        noise = make_smooth_field(initial.shape, scale, seed=1)
        actual = (suitability + noise > 1.5).astype(np.uint8)
        simulated = (suitability > 1).astype(np.uint8)
        bootstrap = BlockBootstrap(initial, actual, seed=0)

        replicates = bootstrap.resample_map_scores(simulated, class_count=2)
        low, high = compute_confidence_interval(replicates["kappa_simulation"])
        three_way_table = cross_tabulate_three_maps(initial, actual, simulated, class_count=2)
        assert low < compute_agreement_scores(three_way_table)["kappa_simulation"] < high
        interval_widths.append(high - low)

        curve = ThresholdCurve.from_scores(suitability.ravel(), actual.ravel() == 1)
        replicates = bootstrap.resample_auc_scores(
            suitability, source=0, target=1, exact_curve=curve
        )
        low, high = compute_confidence_interval(replicates["auc_pr"])
        assert low < curve.auc_pr < high
    assert interval_widths[1] > 4 * interval_widths[0]


def test_bootstrap_allocates_no_memory_for_empty_blocks():
    initial, actual, simulated = (
        np.pad(land_use, (0, 2400), constant_values=NODATA)
        for land_use in make_three_maps(seed=0, shape=(100, 100))
    )
    tracemalloc.start()
    BlockBootstrap(initial, actual, seed=0).resample_map_scores(simulated, class_count=3)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 40e6


def test_compare_command_reads_arbitrary_codes_and_nodata(tmp_path):
    initial, actual, simulated = make_three_maps(seed=3)
    expected = map_scores(initial[1:], actual[1:], simulated[1:], classes=3)
    rasters = [np.float32([0, 111, 1000])[land_use] for land_use in (initial, actual, simulated)]
    rasters[2][0] = -9999
    paths = [write_raster(tmp_path / f"{i}.tif", values) for i, values in enumerate(rasters)]
    output = run_command(build_command("compare", *paths, "--json"), tmp_path)
    assert json.loads(output) == pytest.approx(expected)
    output = run_command(
        build_command("compare", *paths[:2], "x.tif"), tmp_path, expect_success=False
    )
    assert "no file" in output
