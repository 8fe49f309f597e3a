import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from support import make_smooth_field

from lucflow.allocation.dinamica import (
    PatchRules,
    PatchShape,
    allocate_dinamica,
    compute_expander_probability,
    count_neighbours,
)
from lucflow.allocation.patches import (
    PatchStatistics,
    calibrate,
    correct_threshold,
    measure_patches,
)
from lucflow.allocation.ranked import allocate_randomly, allocate_ranked, label_demand_errors
from lucflow.core.errors import DemandError
from lucflow.core.tiles import NODATA
from lucflow.demand.transitions import cross_tabulate
from lucflow.legend import Legend, Transition

TRANSITION = Transition(source=0, target=1)
COMPETING_TRANSITION = Transition(source=0, target=2)
REVERSE_TRANSITION = Transition(source=1, target=0)


def make_allocation_inputs(side_length, changed_fraction=0.05):
    """Return a two-class map, probabilities for TRANSITION, and the cell count that they sum to."""
    shape = (side_length, side_length)
    field = make_smooth_field(shape, 8)
    land_use = (field > np.quantile(field, 0.75)).astype(np.uint8)
    probability = (land_use == 0) * expit(make_smooth_field(shape, 6, 1) - 3.3)
    cell_count = round(changed_fraction * np.sum(land_use == 0))
    return land_use, (probability * cell_count / probability.sum()).astype(np.float32), cell_count


def test_expander_probability_matches_equations_8_and_9():
    probability = np.float32([0.4, 0.4, 0.4, 0.4, 0.4, 0.6, 0.5])
    neighbour_counts = np.array([1, 2, 3, 4, 8, 1, 1])
    expected = [0.2, 0.4 * 0.5**0.5, 0.4 * 0.75**0.5, 0.4, 0.4, 0.6, 0.25]
    actual = compute_expander_probability(probability, neighbour_counts, threshold=0.5)
    assert actual == pytest.approx(expected)
    assert count_neighbours(np.eye(3, dtype=bool)).tolist() == [[2, 2, 1], [2, 3, 2], [1, 2, 2]]


def test_expander_threshold_follows_prior_correction():
    assert correct_threshold(0.5, prevalence=0.03) == pytest.approx(0.03)
    assert correct_threshold(0.8, prevalence=0.2) == pytest.approx(0.5)


def test_lognormal_parameters_match_mean_and_variance():
    expected = (np.log(10 / 2**0.5), np.log(2) ** 0.5)
    assert PatchShape(mean=10, variance=100).lognormal_parameters == pytest.approx(expected)


def test_ranked_assigns_cell_to_more_probable_transition():
    probability = {
        TRANSITION: np.float32([[0.5, 0.4, 0.1, 0.3]]),
        COMPETING_TRANSITION: np.float32([[0.45, 0.5, 0.2, 0]]),
    }
    demand = {TRANSITION: 2, COMPETING_TRANSITION: 2}
    result = allocate_ranked(np.zeros((1, 4), np.uint8), probability, demand)
    assert result.tolist() == [[1, 2, 2, 1]]


def test_tie_breaking_is_uniform_and_depends_on_seed():
    land_use = np.zeros((100, 100), np.uint8)
    first, second = (allocate_randomly(land_use, {TRANSITION: 2000}, seed) for seed in (0, 1))
    quadrant_counts = first.reshape(2, 50, 2, 50).sum(axis=(1, 3))
    assert quadrant_counts == pytest.approx(np.full((2, 2), 500), rel=0.15)
    assert (first & second).sum() == pytest.approx(400, rel=0.2)


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    changed_fraction=st.sampled_from([0.05, 0.5, 1.0]),
    patch_shape=st.builds(
        PatchShape, mean=st.floats(1, 60), variance=st.floats(0, 5000), isometry=st.floats(0, 2)
    ),
    expander_fraction=st.floats(0, 1),
    prune_factor=st.sampled_from([None, 1, 10]),
)
def test_demand_is_met_exactly(
    seed, shape, changed_fraction, patch_shape, expander_fraction, prune_factor
):
    rng = np.random.default_rng(seed)
    land_use = rng.choice(np.uint8([0, 0, 0, 1, 2, NODATA]), shape)
    protected = rng.random(shape) < 0.2
    transitions = [TRANSITION, COMPETING_TRANSITION, REVERSE_TRANSITION]
    probability = {
        transition: rng.choice(np.float32([0, 1e-20, 0.1, 0.3, 1, np.nan]), shape)
        for transition in transitions
    }
    class_0_count, class_1_count = (
        int(changed_fraction * np.sum((land_use == source) & ~protected)) for source in (0, 1)
    )
    demand = {
        TRANSITION: class_0_count // 3,
        COMPETING_TRANSITION: class_0_count - class_0_count // 3,
        REVERSE_TRANSITION: class_1_count,
    }
    rules = dict.fromkeys(transitions, PatchRules(expander_fraction, patch_shape, patch_shape))

    def run_ranked(demand):
        return allocate_ranked(land_use, probability, demand, seed, protected)

    def run_dinamica(demand):
        return allocate_dinamica(
            land_use, probability, demand, rules, seed, prune_factor, protected
        )

    for run_allocator in (run_ranked, run_dinamica):
        result = run_allocator(demand)
        table = cross_tabulate(land_use, result, 3)
        assert {transition: table[transition] for transition in transitions} == demand
        assert np.sum(result != land_use) == sum(demand.values())
        assert np.array_equal(result[protected], land_use[protected])
        assert np.array_equal(result, run_allocator(dict(reversed(demand.items()))))


def test_unmet_demand_error_names_transition_and_cell_counts():
    legend = Legend().with_classes([1, 2], {1: "forest", 2: "crops"})
    with (
        pytest.raises(DemandError, match=r"12 for forest -> crops.* 3 cells short"),
        label_demand_errors(legend),
    ):
        allocate_randomly(np.zeros((3, 3), np.uint8), {TRANSITION: 12})


def test_expansions_and_new_patches_are_measured_separately():
    before = np.zeros((4, 6), np.uint8)
    before[0, 0] = 1
    after = np.uint8(
        [[1, 1, 0, 0, 1, 1], [0, 0, 1, 0, 1, 1], [0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0]]
    )
    summary = measure_patches(before, after, TRANSITION)
    assert summary.expansions == PatchStatistics(
        patches=1, cells=2, mean=2, variance=0, compactness=0
    )
    assert summary.new_patches == PatchStatistics(
        patches=2, cells=5, mean=2.5, variance=2.25, compactness=1
    )
    assert summary.expander_fraction == 2 / 7


def test_simulated_patches_match_calibration_period():
    land_use, probability, _ = make_allocation_inputs(500)
    noise = make_smooth_field(land_use.shape, 1.3, 2)
    suitability = noise + 0.3 * count_neighbours(land_use == 1) + 4 * probability
    end_land_use = np.where(suitability > 2, 1, land_use).astype(np.uint8)
    observed = measure_patches(land_use, end_land_use, TRANSITION)
    demand = {TRANSITION: int(np.sum(end_land_use != land_use))}
    rules = {TRANSITION: calibrate(observed)}
    result = allocate_dinamica(land_use, {TRANSITION: probability}, demand, rules)
    simulated = measure_patches(land_use, result, TRANSITION)
    assert 0.2 < observed.expander_fraction < 0.8
    assert simulated.expander_fraction == pytest.approx(observed.expander_fraction, abs=0.02)
    for actual, expected in zip(simulated, observed, strict=True):
        assert actual.mean == pytest.approx(expected.mean, rel=0.15)


def test_isometry_increases_compactness_and_calibration_recovers_it():
    empty_map = np.zeros((400, 400), np.uint8)
    probability = {TRANSITION: np.ones((400, 400), np.float32)}
    compactness = []
    for isometry in (0.5, 1.0, 1.7):
        shape = PatchShape(mean=20, variance=50, isometry=isometry)
        rules = {TRANSITION: PatchRules(new_patches=shape)}
        result = allocate_dinamica(empty_map, probability, {TRANSITION: 10_000}, rules, seed=1)
        summary = measure_patches(empty_map, result, TRANSITION)
        assert calibrate(summary).new_patches.isometry == pytest.approx(isometry, abs=0.15)
        compactness.append(summary.new_patches.compactness)
    assert compactness == sorted(compactness)


def test_sampling_is_unbiased_without_pruning_and_patch_size_is_preserved():
    land_use, probability, cell_count = make_allocation_inputs(1200)
    rules = {TRANSITION: PatchRules(new_patches=PatchShape(mean=10, variance=100))}
    demand = {TRANSITION: cell_count}
    mean_probabilities = {}
    for prune_factor in (None, 3):
        result = allocate_dinamica(
            land_use, {TRANSITION: probability}, demand, rules, seed=0, prune_factor=prune_factor
        )
        mean_size = measure_patches(land_use, result, TRANSITION).new_patches.mean
        assert mean_size == pytest.approx(10, rel=0.1)
        mean_probabilities[prune_factor] = probability[result != land_use].mean()
    unbiased_mean = np.sum(probability**2) / probability.sum()
    assert mean_probabilities[None] == pytest.approx(unbiased_mean, rel=0.05)
    assert mean_probabilities[3] > 1.2 * mean_probabilities[None]


def test_competing_transitions_get_cells_in_proportion_to_probability():
    land_use = np.zeros((200, 200), np.uint8)
    is_west = np.arange(200) < 100
    probability = {
        TRANSITION: np.where(is_west, 0.3, 0.1) + land_use,
        COMPETING_TRANSITION: np.where(is_west, 0.1, 0.3) + land_use,
    }
    demand = dict.fromkeys(probability, 2000)
    rules = dict.fromkeys(probability, PatchRules())
    result = allocate_dinamica(land_use, probability, demand, rules, prune_factor=None)
    assert np.sum(result[:, is_west] == 1) == pytest.approx(1500, rel=0.05)
    assert np.sum(result[:, is_west] == 2) == pytest.approx(500, rel=0.15)


def test_opposite_transitions_both_keep_their_expander_fraction():
    field = make_smooth_field((300, 300), 5)
    land_use = (field > 0).astype(np.uint8)
    transitions = (TRANSITION, REVERSE_TRANSITION)
    edge_proximity = np.exp(-np.abs(field)).astype(np.float32)
    shape = PatchShape(mean=8, variance=60)
    rules = PatchRules(expander_share=0.7, expansions=shape, new_patches=shape)
    result = allocate_dinamica(
        land_use,
        probability=dict.fromkeys(transitions, edge_proximity),
        demand=dict.fromkeys(transitions, 3000),
        rules=dict.fromkeys(transitions, rules),
    )
    for transition in transitions:
        assert measure_patches(land_use, result, transition).expander_fraction == pytest.approx(0.7)
