from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from model_helpers import SHAPE, SPLITS, TRANSITION, build_spec, build_splits, generate_period

from lucflow.datasets.state import DriverLayer
from lucflow.models.weights_of_evidence import (
    WeightsOfEvidence,
    choose_ranges,
    compute_weights,
    find_range_indices,
)


def fit_weights(splits):
    model = WeightsOfEvidence(build_spec("weights-of-evidence"), {})
    model.fit(splits, None)
    return model, pd.DataFrame(model.list_weights())


def test_weights_and_contrasts_equal_hand_worked_values():
    weights, contrasts = compute_weights(np.array([6e4, 2e4, 0]), np.array([1e5, 3e5, 0]))
    assert weights == pytest.approx([np.log(3), np.log(1 / 3), 0], abs=1e-4)
    assert contrasts == pytest.approx([np.log(9), np.log(1 / 9), 0], abs=1e-4)


def test_a_value_has_its_range_and_an_unknown_category_has_none():
    values = np.array([-9, 1, 1.5, 3, 9, np.nan])
    lower, upper = np.array([-np.inf, 1, 3, np.nan]), np.array([1, 3, np.inf, np.nan])
    assert find_range_indices(values, lower, upper).tolist() == [0, 0, 1, 1, 2, 3]
    codes = np.array([1, 3, np.nan])
    assert find_range_indices(values, codes, codes).tolist() == [3, 0, 3, 1, 3, 2]


def test_distances_that_differ_only_by_the_maps_scale_error_share_a_range():
    distances = np.repeat([100.0, 200.0, 300.0], 100) + np.tile(np.linspace(0, 0.01, 100), 3)
    lower, upper = choose_ranges(distances, np.arange(300) % 2 == 0, range_count=12)
    assert (
        find_range_indices(distances, lower, upper).tolist() == np.repeat([0, 1, 2], 100).tolist()
    )


def test_the_table_counts_the_training_cells_and_reproduces_the_log_odds():
    model, table = fit_weights(SPLITS)
    (pair,) = SPLITS.train
    sample = pair.samples[TRANSITION]
    assert table["variable"].unique().tolist() == ["height", "distance to built"]
    totals = table.groupby("variable")["changed_cells"].sum()
    assert totals.tolist() == pytest.approx([sample.weights[sample.is_changed].sum()] * 2)
    cells = sample.cells[np.arange(0, len(sample), 97)]
    features = model.feature_extractor.extract_features(pair.state, cells)
    expected = np.full(len(cells), sample.log_odds)
    for row in table.itertuples():
        values = features[:, model.feature_extractor.feature_names.index(row.variable)]
        is_nodata = np.isnan(values) & np.isnan(row.lower)
        expected += row.weight * (is_nodata | (values > row.lower) & (values <= row.upper))
    assert model.predict_logits(pair.state, cells)[:, 0] == pytest.approx(expected, abs=1e-4)


def test_categories_have_a_weight_each_and_favours_makes_the_weights_monotonic():
    state, end_land_use = generate_period(seed=0)
    soil = np.where(state.drivers["height"].values > 1, 7, 2).astype(np.float32)
    noise = np.random.default_rng(0).random(SHAPE, np.float32)
    drivers = {
        "soil": DriverLayer(soil, is_categorical=True),
        "noise": DriverLayer(noise, signs={"built": 1}),
    }
    _, table = fit_weights(build_splits([(replace(state, drivers=drivers), end_land_use)]))
    soil_weights = table[table["variable"] == "soil"].set_index("lower")["weight"]
    assert list(soil_weights.index) == [2, 7] and soil_weights[2] < 0 < soil_weights[7]
    assert table.loc[table["variable"] == "noise", "weight"].is_monotonic_increasing
