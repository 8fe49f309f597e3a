"""Platt scaling: a strictly increasing map from log-odds to calibrated probabilities.

SciPy is imported inside the functions: it is slow to import, and reading model.json needs none.
"""

from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import Array

_MIN_SLOPE = 0.05
# L2 penalties towards slope 1 and intercept 0. They matter only with few changed cells.
_SLOPE_PENALTY = 2.0
_INTERCEPT_PENALTY = 1e-3
_MAX_NEWTON_ITERATIONS = 50
# Keeps a float32 probability above 0, which would mark the cell as ineligible.
_MAX_ABS_LOGIT = 60
_SMOOTHING = 1e-4

MIN_PROBABILITY = 1e-26
MAX_PROBABILITY = 1 - 1e-7


def compute_logits(probabilities: Array) -> Array:
    """Return the log-odds of `probabilities`, which are clipped so that the result is finite."""
    clipped = np.clip(probabilities, MIN_PROBABILITY, MAX_PROBABILITY)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))


def compute_smoothed_logits(probabilities: Array) -> Array:
    """Return log-odds that stay moderate where a classifier, such as a forest, predicts 0 or 1."""
    return compute_logits((probabilities + _SMOOTHING) / (1 + 2 * _SMOOTHING))


def compute_log_loss(logits: Array, is_changed: Array, weights: Array) -> float:
    """Return the weighted sum of the binary cross-entropy. All arrays have the shape (cell,)."""
    return float(np.sum(weights * np.logaddexp(0, np.where(is_changed, -logits, logits))))


class Calibration(NamedTuple):
    """probability = expit(slope · logit + intercept). The field names are stored in model.json."""

    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, logits: Array) -> Array:
        """Return the calibrated probabilities of `logits`, as float32."""
        from scipy.special import expit

        calibrated = np.clip(self.slope * logits + self.intercept, -_MAX_ABS_LOGIT, _MAX_ABS_LOGIT)
        return np.asarray(expit(calibrated), np.float32)

    def refit_intercept(self, logits: Array, is_changed: Array, weights: Array) -> Calibration:
        """Return a copy with the intercept at which the expected change equals the observed."""
        from scipy.optimize import brentq
        from scipy.special import expit

        if is_changed.all() or not is_changed.any():
            return self
        scaled_logits = self.slope * logits.astype(float)

        def compute_excess_change(intercept: float) -> float:
            return float(weights @ (expit(scaled_logits + intercept) - is_changed))

        return self._replace(intercept=float(brentq(compute_excess_change, a=-1e3, b=1e3)))

    @classmethod
    def fit(cls, logits: Array, is_changed: Array, weights: Array) -> Calibration:
        """Minimise the penalised log loss, by Newton's method with step halving.

        All arrays have the shape (cell,). If all labels are equal, the result is the identity.
        """
        from scipy.special import expit

        if is_changed.all() or not is_changed.any():
            return cls()
        design = np.column_stack([logits, np.ones(len(logits))])
        identity = np.array([1.0, 0.0])
        penalties = np.array([_SLOPE_PENALTY, _INTERCEPT_PENALTY])

        def compute_cost(candidate: Array) -> float:
            penalty = float(penalties @ (candidate - identity) ** 2) / 2
            return compute_log_loss(design @ candidate, is_changed, weights) + penalty

        coefficients = identity
        for _ in range(_MAX_NEWTON_ITERATIONS):
            probabilities = expit(design @ coefficients)
            loss_gradient = (weights * (probabilities - is_changed)) @ design
            gradient = loss_gradient + penalties * (coefficients - identity)
            hessian = design.T * (weights * probabilities * (1 - probabilities)) @ design
            step = np.linalg.solve(hessian + np.diag(penalties), gradient)
            if coefficients[0] - step[0] < _MIN_SLOPE:
                step[0] = coefficients[0] - _MIN_SLOPE
                step[1] = (gradient[1] - hessian[1, 0] * step[0]) / (hessian[1, 1] + penalties[1])
            current_cost = compute_cost(coefficients)
            while np.abs(step).max() > 1e-7 and compute_cost(coefficients - step) > current_cost:
                step /= 2
            coefficients = coefficients - step
            if np.abs(step).max() < 1e-6:
                break
        slope, intercept = coefficients.tolist()
        return cls(slope, intercept)
