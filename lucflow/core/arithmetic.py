"""Array operations that NumPy has no single function for."""

import numpy as np
lazy from scipy import sparse

from lucflow.core.tiles import Array


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    return np.asarray(np.divide(numerator, denominator, np.zeros(shape), where=denominator != 0))


def sum_rows(values: Array, indices: Array, row_count: int | None = None) -> Array:
    """Add each row of `values` to the row of the result that `indices` gives it."""
    shape = row_count or indices.max() + 1, len(indices)
    matrix = sparse.csr_array((np.ones(len(indices)), (indices, np.arange(len(indices)))), shape)
    totals = matrix @ values.reshape(len(indices), -1)
    return np.asarray(totals).reshape(-1, *values.shape[1:])
