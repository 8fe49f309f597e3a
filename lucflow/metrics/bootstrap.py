"""Block bootstrap: scores of maps that are resampled from spatial blocks, with replacement.

Cells are spatially autocorrelated, so resampling single cells would give far too narrow intervals.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from lucflow.core.tiles import NODATA, Array
from lucflow.datasets.holdout import compute_block_size
from lucflow.metrics.agreement import compute_agreement_scores
from lucflow.metrics.ranking import ThresholdCurve, compute_auc_pr, compute_auc_roc

REPLICATE_COUNT = 400
_MAP_SCORE_NAMES = ("kappa_simulation", "figure_of_merit")
_AUC_SCORE_NAMES = ("auc_roc", "auc_pr")
_PROBABILITY_QUANTILE_COUNT = 200


def compute_confidence_interval(replicates: Array) -> tuple[float, float]:
    """Compute the 95 % percentile interval of `replicates`, ignoring NaN."""
    valid_replicates = replicates[~np.isnan(replicates)]
    if not len(valid_replicates):
        return np.nan, np.nan
    low, high = np.percentile(valid_replicates, [2.5, 97.5])
    return float(low), float(high)


class BlockBootstrap:
    """Resamples the scores of forecasts of the change from the `initial` to the `actual` map.

    Equal maps and seeds give equal replicates, so models can be compared replicate by replicate.
    """

    def __init__(self, initial: Array, actual: Array, seed: int) -> None:
        self._initial = initial
        self._actual = actual
        self._seed = seed
        self._is_valid = (initial != NODATA) & (actual != NODATA)
        block_size = compute_block_size(int(np.count_nonzero(self._is_valid)))
        self._block_cols = np.arange(initial.shape[1], dtype=np.int32) // block_size
        self._strips = [slice(top, top + block_size) for top in range(0, len(initial), block_size)]

    def _count_categories(
        self, mask: Array, categories: Array, category_count: int
    ) -> sparse.csr_array:
        """Count one strip's cells, into a matrix of shape (block column, category).

        `categories` has one value for each true cell of `mask`.
        """
        block_indices = np.broadcast_to(self._block_cols, mask.shape)[mask].astype(np.int64)
        block_count = self._block_cols[-1] + 1
        is_present = np.zeros(category_count, bool)
        is_present[categories] = True
        present_categories = np.flatnonzero(is_present)
        present_count = len(present_categories)
        flat_indices = block_indices * present_count + (np.cumsum(is_present) - 1)[categories]
        flat_counts = np.bincount(flat_indices, minlength=block_count * present_count)
        counts = flat_counts.reshape(block_count, present_count)
        rows, cols = np.nonzero(counts)
        return sparse.csr_array(
            (counts[rows, cols], (rows, present_categories[cols])),
            shape=(block_count, category_count),
        )

    @cached_property
    def _occupied_blocks(self) -> Array:
        """The flat indices of the blocks with data. Most blocks of a coastal map have none."""
        left_edges = np.flatnonzero(np.diff(self._block_cols, prepend=-1))
        column_masks = (self._is_valid[rows].any(axis=0) for rows in self._strips)
        return np.flatnonzero([np.logical_or.reduceat(mask, left_edges) for mask in column_masks])

    @cached_property
    def _block_weights(self) -> Array:
        """The number of times that each block is drawn, shape (replicate, occupied block)."""
        block_count = len(self._occupied_blocks)
        rng = np.random.default_rng(self._seed)
        probabilities = np.full(block_count, 1 / block_count)
        return rng.multinomial(block_count, probabilities, size=REPLICATE_COUNT).astype(float)

    def resample_map_scores(self, simulated: Array, class_count: int) -> dict[str, Array]:
        """Return replicates of kappa_simulation and figure_of_merit, each of shape (replicate,)."""
        strip_counts = []
        for rows in self._strips:
            mask = self._is_valid[rows] & (simulated[rows] != NODATA)
            initial_classes, actual_classes, simulated_classes = (
                land_use[rows][mask].astype(np.int32)
                for land_use in (self._initial, self._actual, simulated)
            )
            actual_transitions = initial_classes * class_count + actual_classes
            categories = actual_transitions * class_count + simulated_classes
            strip_counts.append(self._count_categories(mask, categories, class_count**3))
        counts = sparse.vstack(strip_counts, format="csr")[self._occupied_blocks].T
        table_shape = (class_count, class_count, class_count)
        replicates = [
            compute_agreement_scores((counts @ weights).reshape(table_shape))
            for weights in self._block_weights
        ]
        return {
            name: np.array([scores[name] for scores in replicates]) for name in _MAP_SCORE_NAMES
        }

    def resample_auc_scores(
        self, probabilities: Array, source: int, target: int, exact_curve: ThresholdCurve
    ) -> dict[str, Array]:
        """Return replicates of auc_roc and auc_pr for the transition from `source` to `target`.

        The (y, x) `probabilities` are binned. The replicates are corrected by the binning error on
        the whole map, which is measured against `exact_curve`.
        """
        is_eligible = self._is_valid & (self._initial == source)
        is_changed = is_eligible & (self._actual == target)
        if not is_changed.any():
            return dict.fromkeys(_AUC_SCORE_NAMES, np.full(REPLICATE_COUNT, np.nan))
        quantile_levels = np.linspace(0, 1, _PROBABILITY_QUANTILE_COUNT)
        bin_edges = np.unique(np.quantile(probabilities[is_changed], quantile_levels))
        bin_edges = bin_edges.astype(probabilities.dtype)
        bin_count = len(bin_edges) + 1
        strip_counts = []
        for rows in self._strips:
            mask = is_eligible[rows]
            bins = np.searchsorted(bin_edges, probabilities[rows][mask], side="right")
            categories = np.where(is_changed[rows][mask], bins, bins + bin_count)
            strip_counts.append(self._count_categories(mask, categories, 2 * bin_count))
        counts = sparse.vstack(strip_counts, format="csr")[self._occupied_blocks].toarray()
        # The first row is the whole map, and the others are the replicates.
        totals = np.vstack([counts.sum(axis=0), self._block_weights @ counts])
        descending_totals = totals.reshape(len(totals), 2, bin_count)[..., ::-1].swapaxes(0, 1)
        curves = np.cumulative_sum(descending_totals, axis=-1, include_initial=True)
        scores = {"auc_roc": compute_auc_roc(*curves), "auc_pr": compute_auc_pr(*curves)}
        return {
            name: values[1:] + getattr(exact_curve, name) - values[0]
            for name, values in scores.items()
        }
