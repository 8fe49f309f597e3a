"""Scores of predicted probabilities: ROC and precision-recall curves, and calibration."""

from dataclasses import dataclass

import numpy as np

from lucflow.core.tiles import Array

RELIABILITY_BIN_EDGES = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1)


def _compute_precision(true_positives: Array, false_positives: Array) -> Array:
    return np.asarray(true_positives / np.maximum(true_positives + false_positives, 1e-300))


@np.errstate(invalid="ignore")
def compute_auc_roc(true_positives: Array, false_positives: Array) -> Array:
    """Integrate cumulative counts of shape (..., threshold); NaN if all or no cells changed."""
    pair_counts = true_positives[..., -1] * false_positives[..., -1]
    return np.asarray(np.trapezoid(true_positives, false_positives) / pair_counts)


@np.errstate(invalid="ignore")
def compute_auc_pr(true_positives: Array, false_positives: Array) -> Array:
    """Integrate cumulative counts of shape (..., threshold); NaN if no cell changed."""
    precision = _compute_precision(true_positives, false_positives)[..., 1:]
    return np.asarray((np.diff(true_positives) * precision).sum(axis=-1) / true_positives[..., -1])


@dataclass(frozen=True)
class ThresholdCurve:
    """Counts of the changed and unchanged cells at or above each threshold, highest first."""

    true_positives: Array
    false_positives: Array

    @classmethod
    def from_scores(
        cls, scores: Array, is_changed: Array, weights: Array | None = None
    ) -> ThresholdCurve:
        """Build the curve from arrays of shape (cell,).

        With `weights`, each changed cell counts as the mean weight of the changed cells, and
        likewise for the unchanged cells.
        """
        # The curves have vertices only at a changed cell's score: just above it, and at it.
        thresholds = np.unique(scores[is_changed])[::-1]

        def count_above_thresholds(mask: Array) -> Array:
            sorted_scores = np.sort(scores[mask])
            cell_count = len(sorted_scores)
            counts_below = np.stack(
                [np.searchsorted(sorted_scores, thresholds, side) for side in ("right", "left")],
                axis=1,
            )
            scale = 1.0 if weights is None or not cell_count else weights[mask].mean()
            return np.asarray(scale * np.r_[0, cell_count - counts_below.ravel(), cell_count])

        return cls(count_above_thresholds(is_changed), count_above_thresholds(~is_changed))

    @property
    def prevalence(self) -> float:
        """The fraction of cells that changed."""
        cell_count = self.true_positives[-1] + self.false_positives[-1]
        return float(self.true_positives[-1] / cell_count) if cell_count else np.nan

    @property
    def precision(self) -> Array:
        return _compute_precision(self.true_positives, self.false_positives)

    @property
    def auc_roc(self) -> float:
        """The probability that a changed cell outranks an unchanged one; 0.5 for random scores."""
        return float(compute_auc_roc(self.true_positives, self.false_positives))

    @property
    def auc_pr(self) -> float:
        """Average precision, Σ precision · Δrecall: 0 to 1; the prevalence for random scores."""
        return float(compute_auc_pr(self.true_positives, self.false_positives))

    def downsample(self, point_count: int) -> ThresholdCurve:
        """Keep about `point_count` points, evenly spaced along the ROC curve, for plotting."""
        true_positive_rate = self.true_positives / max(self.true_positives[-1], 1)
        false_positive_rate = self.false_positives / max(self.false_positives[-1], 1)
        path_length = true_positive_rate + false_positive_rate
        sample_lengths = np.linspace(0, path_length[-1], point_count)
        indices = np.unique(np.searchsorted(path_length, sample_lengths))
        return ThresholdCurve(self.true_positives[indices], self.false_positives[indices])


def compute_brier_score(probabilities: Array, is_changed: Array) -> float:
    """Compute the mean of (probability − outcome)²: 0 is perfect, and 1 the worst."""
    if not len(is_changed):
        return np.nan
    return float(np.mean(np.square(probabilities - is_changed), dtype=float))


def compute_reliability_table(probabilities: Array, is_changed: Array) -> list[dict[str, float]]:
    """Compute the mean predicted and observed frequency of change in each occupied bin."""
    bin_count = len(RELIABILITY_BIN_EDGES) - 1
    inner_edges = np.array(RELIABILITY_BIN_EDGES[1:-1], np.float32)
    bins = np.searchsorted(inner_edges, probabilities, side="right")
    cell_counts = np.bincount(bins, minlength=bin_count)
    probability_sums = np.bincount(bins, weights=probabilities, minlength=bin_count)
    changed_counts = np.bincount(bins, weights=is_changed, minlength=bin_count)
    return [
        {
            "low": RELIABILITY_BIN_EDGES[index],
            "high": RELIABILITY_BIN_EDGES[index + 1],
            "cells": int(cell_counts[index]),
            "predicted": probability_sums[index] / cell_counts[index],
            "observed": changed_counts[index] / cell_counts[index],
        }
        for index in np.flatnonzero(cell_counts)
    ]
