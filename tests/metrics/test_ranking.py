"""Scores of predicted probabilities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from lucflow.metrics.ranking import ThresholdCurve, compute_brier_score, compute_reliability_table


def test_auc_pr_is_average_precision_without_interpolation():
    scores = np.array([0.9, 0.8, 0.8, 0.6, 0.5, 0.5, 0.5, 0.3, 0.2, 0.1])
    curve = ThresholdCurve.from_scores(scores, np.array([1, 1, 0, 1, 1, 0, 0, 0, 1, 0], bool))
    assert (curve.auc_roc, curve.auc_pr) == pytest.approx((0.7, 0.708730), abs=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 300), st.floats(1, 50))
def test_auc_scores_match_scikit_learn(seed, level_count, unchanged_weight):
    rng = np.random.default_rng(seed)
    scores = rng.integers(level_count, size=200) / level_count
    is_changed = rng.permutation(200) < 40
    weights = np.where(is_changed, 1, unchanged_weight)
    curve = ThresholdCurve.from_scores(scores, is_changed, weights)
    assert curve.auc_roc == pytest.approx(roc_auc_score(is_changed, scores))
    assert curve.auc_pr == pytest.approx(
        average_precision_score(is_changed, scores, sample_weight=weights)
    )


def test_brier_score_and_reliability_table_match_manual_calculation():
    probabilities = np.float32([0.03, 0.03, 0.9, 0.9])
    is_changed = np.array([0, 0, 1, 0], bool)
    expected_score = (2 * 0.03**2 + 0.01 + 0.81) / 4
    assert compute_brier_score(probabilities, is_changed) == pytest.approx(expected_score)
    table = compute_reliability_table(probabilities, is_changed)
    bins = [(row["low"], row["cells"], row["observed"]) for row in table]
    assert bins == [(0.02, 2, 0), (0.8, 2, 0.5)]
