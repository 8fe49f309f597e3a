"""Calibration of log-odds."""

import numpy as np
import pytest
from scipy.special import expit

from lucflow.models.calibration import Calibration


def test_calibration_recovers_the_coefficients_and_keeps_a_positive_slope():
    rng = np.random.default_rng(0)
    logits = rng.normal(loc=0, scale=2, size=100_000)
    is_changed = rng.random(len(logits)) < expit(0.5 * logits - 2)
    weights = np.ones(len(logits))
    assert Calibration.fit(logits, is_changed, weights) == pytest.approx((0.5, -2), abs=0.03)
    assert Calibration.fit(-logits, is_changed, weights).slope > 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_calibrated_probabilities_are_float32_and_never_zero(dtype):
    probabilities = Calibration()(np.array([-1e4, 0, 1e4], dtype))
    assert probabilities.dtype == np.float32
    np.testing.assert_allclose(probabilities, [np.exp(-60), 0.5, 1], rtol=1e-6)
