"""Associations between drivers, and a model's response to each driver."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from support import make_smooth_field

from lucflow.datasets.state import DriverLayer, LandscapeState
from lucflow.legend import Transition
from lucflow.metrics.association import bin_values, compute_cramers_v, compute_spearman_correlation
from lucflow.models.response_curves import compute_response_curves


def test_associations_match_scipy_and_exclude_nodata():
    rng = np.random.default_rng(0)
    x_values = rng.normal(size=500).round(1)
    y_values = x_values + rng.normal(size=500)
    x_bins = bin_values(x_values, is_categorical=False)
    y_bins = (y_values > 1).astype(int)
    table = stats.contingency.crosstab(x_bins, y_bins).count
    assert len(table) == 10
    cramers_v = compute_cramers_v(np.r_[x_bins, -1], np.r_[y_bins, 1])
    assert cramers_v == pytest.approx(stats.contingency.association(table))
    correlation = compute_spearman_correlation(np.r_[x_values, np.nan], np.r_[y_values, 9])
    assert correlation == pytest.approx(stats.spearmanr(x_values, y_values).statistic)
    assert np.isnan(compute_cramers_v(bin_values(np.ones(500), is_categorical=False), y_bins))


def test_cramers_v_ignores_empty_bins_and_has_no_continuity_correction():
    """The table is [[3, 1], [1, 3]], so V = (3·3 − 1·1) / √(4·4·4·4)."""
    x_bins = np.array([0, 0, 0, 0, 5, 5, 5, 5])
    y_bins = np.array([1, 1, 1, 3, 1, 3, 3, 3])
    assert compute_cramers_v(x_bins, y_bins) == pytest.approx(0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x_values", "y_values"),
    [
        ([], []),
        ([1], [2]),
        ([4, 4, 4], [1, 2, 3]),
        ([1, 2, 3], [4, 4, 4]),
        ([1, 2, 3], [4, 4, np.nan]),
        ([1, np.nan], [np.nan, 2]),
    ],
)
def test_associations_are_nan_without_two_distinct_values(x_values, y_values):
    x_values, y_values = np.float32(x_values), np.float32(y_values)
    assert np.isnan(compute_spearman_correlation(x_values, y_values))
    x_bins = bin_values(x_values, is_categorical=True)
    y_bins = bin_values(y_values, is_categorical=True)
    assert np.isnan(compute_cramers_v(x_bins, y_bins))


class FixedLogisticPredictor:
    transitions = (Transition(0, 1),)

    def predict_proba(self, state, cells):
        height = cells.read_values(state.drivers["height"].values)
        soil = cells.read_values(state.drivers["soil"].values)
        return expit(-2 - 0.8 * height + (soil == 5))[:, None]


def test_response_curves_recover_partial_effects_of_correlated_drivers():
    height = make_smooth_field((300, 300), scale=9)
    drivers = {
        "height": DriverLayer(height),
        "soil": DriverLayer(np.where(height > 0, 5.0, 2), is_categorical=True),
    }
    state = LandscapeState(
        np.zeros((300, 300), np.uint8),
        class_count=2,
        row_spacing=np.ones((300, 2)),
        drivers=drivers,
    )
    height_curve, soil_curve = compute_response_curves(FixedLogisticPredictor(), state)
    _, _, heights, height_factors = height_curve
    _, _, soil_codes, soil_factors = soil_curve
    assert np.diff(np.log(height_factors)) / np.diff(heights) == pytest.approx(-0.8, abs=0.06)
    assert soil_codes.tolist() == [2, 5]
    assert soil_factors[1] / soil_factors[0] == pytest.approx(np.e)
