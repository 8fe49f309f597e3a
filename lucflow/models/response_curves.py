"""Response curves: a transition's odds as a function of one driver, with all else held fixed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lucflow.core.tiles import Array, Cells, iter_tiles
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.base import Predictor
from lucflow.models.calibration import compute_logits
from lucflow.models.inference import find_eligible_cells

_QUANTILES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
# In cells. For a block's central cells, the driver is constant within the relief feature's window.
_BLOCK_SIZE = 11
_WINDOW_SIZE = 32 * _BLOCK_SIZE
_MAX_WINDOWS = 4
_MAX_CELLS = 20_000
_MIN_CELLS = 100


@dataclass(frozen=True, eq=False)
class _CheckerboardLayer:
    """A layer of square blocks whose values cycle through `levels`."""

    shape: tuple[int, ...]
    levels: Array

    def get_level_indices(self, rows: Array, cols: Array) -> Array:
        return np.asarray((rows // _BLOCK_SIZE * 7 + cols // _BLOCK_SIZE) % len(self.levels))

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        rows, cols = np.ogrid[key]
        return np.asarray(self.levels[self.get_level_indices(rows, cols)])


def _select_probe_cells(state: LandscapeState, transitions: Sequence[Transition]) -> list[Cells]:
    """Return the eligible cells at block centres, for each of a few windows across the map."""
    cell_sets = []
    for window in iter_tiles(state.land_use.shape, _WINDOW_SIZE):
        cells = find_eligible_cells(state.land_use, transitions, window)
        row_offsets = np.abs(cells.rows % _BLOCK_SIZE - _BLOCK_SIZE // 2)
        col_offsets = np.abs(cells.cols % _BLOCK_SIZE - _BLOCK_SIZE // 2)
        cell_sets.append(cells[np.maximum(row_offsets, col_offsets) <= 1])
    large_sets = [cells for cells in cell_sets if len(cells) > max(map(len, cell_sets)) // 3]
    if not large_sets:
        return []
    selected_sets = large_sets[:: math.ceil(len(large_sets) / _MAX_WINDOWS)]
    cell_step = math.ceil(sum(map(len, selected_sets)) / _MAX_CELLS)
    return [cells[::cell_step] for cells in selected_sets]


def _select_levels(values: Array, is_categorical: bool) -> Array:
    """Return the driver values to evaluate: the most frequent categories, or quantiles."""
    if is_categorical:
        codes, counts = np.unique(values, return_counts=True)
        return np.sort(codes[np.argsort(-counts, kind="stable")[: len(_QUANTILES)]])
    return np.unique(np.quantile(values, _QUANTILES, method="lower"))


def compute_response_curves(
    predictor: Predictor, state: LandscapeState
) -> Iterator[tuple[str, Transition, Array, Array]]:
    """Estimate how the odds of each transition depend on each driver.

    One prediction covers all values of a driver, which is replaced by a checkerboard of them.
    Least squares fits each cell's change in log-odds as the curve at its assigned value, minus
    the curve at its actual value.

    Yields:
        The driver's name, the transition, some of the driver's values, and the factor on the odds
        at each value. The factors' geometric mean over the cells is 1.
    """
    if not state.drivers or not (cell_sets := _select_probe_cells(state, predictor.transitions)):
        return

    def predict_logits(variant: LandscapeState) -> Array:
        probabilities = [predictor.predict_proba(variant, cells) for cells in cell_sets]
        return compute_logits(np.concatenate(probabilities))

    baseline_logits = predict_logits(state)
    cell_classes = np.concatenate([cells.read_values(state.land_use) for cells in cell_sets])
    for name, driver in sorted(state.drivers.items()):
        values = np.concatenate([cells.read_values(driver.values) for cells in cell_sets])
        if np.isnan(values).all():
            continue
        levels = _select_levels(values[~np.isnan(values)], driver.is_categorical)
        if len(levels) < 2:
            continue
        layer = _CheckerboardLayer(driver.values.shape, levels)
        variant = replace(state, drivers={**state.drivers, name: replace(driver, values=layer)})
        logit_shifts = predict_logits(variant) - baseline_logits
        # The weights (cell, level) that interpolate a curve at the assigned and the actual values.
        identity = np.eye(len(levels))
        level_indices = [layer.get_level_indices(cells.rows, cells.cols) for cells in cell_sets]
        assigned_basis = identity[np.concatenate(level_indices)]
        actual_basis = np.column_stack([np.interp(values, levels, row) for row in identity])
        is_valid = np.isin(values, levels) if driver.is_categorical else ~np.isnan(values)
        for transition, shifts in zip(predictor.transitions, logit_shifts.T, strict=True):
            mask = is_valid & (cell_classes == transition.source)
            if mask.sum() >= _MIN_CELLS and assigned_basis[mask].any(axis=0).all():
                curve = np.linalg.lstsq((assigned_basis - actual_basis)[mask], shifts[mask])[0]
                odds_factors = np.exp(curve - np.mean(actual_basis[mask] @ curve))
                is_observed = actual_basis[mask].any(axis=0)  # at other levels it extrapolates
                yield name, transition, levels[is_observed], odds_factors[is_observed]
