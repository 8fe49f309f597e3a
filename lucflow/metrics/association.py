"""Measures of association between two layers."""

import numpy as np
from scipy import stats

from lucflow.core.tiles import Array

_QUANTILE_BIN_COUNT = 10
_MAX_CATEGORY_INDEX = 255


def bin_values(values: Array, is_categorical: bool) -> Array:
    """Return the bin index of each of the 1-D `values`: its decile or category, or -1 for NaN."""
    is_valid = ~np.isnan(values)
    bins = np.full(len(values), -1)
    if is_categorical:
        _, category_indices = np.unique(values[is_valid], return_inverse=True)
        bins[is_valid] = category_indices.clip(0, _MAX_CATEGORY_INDEX)
    elif is_valid.any():
        quantile_levels = np.arange(1, _QUANTILE_BIN_COUNT) / _QUANTILE_BIN_COUNT
        bin_edges = np.quantile(values[is_valid], quantile_levels)
        bins[is_valid] = np.searchsorted(bin_edges, values[is_valid])
    return bins


def compute_cramers_v(x_bins: Array, y_bins: Array) -> float:
    """Compute Cramér's V, √(χ² / (n · (min(rows, columns) − 1))), of two arrays of bin indices.

    Pairs with a negative index are excluded, and so are empty bins.

    Returns:
        0 to 1, or NaN if either array has fewer than two occupied bins.
    """
    is_valid = (x_bins >= 0) & (y_bins >= 0)
    row_count = int(x_bins.max(initial=0)) + 1
    column_count = int(y_bins.max(initial=0)) + 1
    pair_codes = x_bins[is_valid] * column_count + y_bins[is_valid]
    table = np.bincount(pair_codes, minlength=row_count * column_count).reshape(-1, column_count)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return np.nan
    return float(stats.contingency.association(table, method="cramer", correction=False))


def compute_spearman_correlation(x_values: Array, y_values: Array) -> float:
    """Compute Spearman's rank correlation over the pairs without NaN.

    Returns:
        −1 to 1, or NaN if either array has fewer than two distinct values in those pairs.
    """
    is_valid = ~np.isnan(x_values + y_values)
    x_values, y_values = x_values[is_valid].astype(float), y_values[is_valid].astype(float)
    if not is_valid.any() or x_values.min() == x_values.max() or y_values.min() == y_values.max():
        return np.nan
    return float(stats.spearmanr(x_values, y_values).statistic)
