"""Signs that one map of a series was made differently, so that its change is false."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import NODATA, Array

_MIN_CELLS = 100
_MIN_CHANGE_FRACTION = 0.25  # of a period's change, for a sign to matter
_MIN_REVERTED_FRACTION = 0.95
_MIN_MAP_REVERSAL = 0.8  # the same for all of a period's change
_MIN_JUMP_FACTOR = 10  # of a class's yearly net change, over its turnover in any other period
_MAX_LOSS_RATE_SPREAD = 3
_MIN_BLEND_CELLS = 20
_MIN_BLEND_FRACTION = 0.95


class Outlier(NamedTuple):
    """Change that only the map of `year` shows."""

    year: int
    class_index: int | None  # None if it is spread over the classes
    is_surplus: bool  # that map has too much of the class, and not too little
    change_fraction: float  # of a period's change
    reverted_fraction: float | None = None  # None at either end of the series


def _remove_diagonal(table: Array) -> Array:
    return np.asarray(table - np.diag(np.diag(table)))


def _iter_spikes(year: int, before: Array, during: Array, after: Array) -> Iterator[Outlier]:
    """Yield the gains or losses of a class, or else all change, if the next map reverts them.

    Land also changes for real meanwhile, so less must revert if the class is missing altogether.
    """
    is_changed = (before != during) & (np.maximum(np.maximum(before, during), after) != NODATA)
    whole_map, cells = during, np.flatnonzero(is_changed)
    before, during, after = before.take(cells), during.take(cells), after.take(cells)
    min_count = max(_MIN_CELLS, _MIN_CHANGE_FRACTION * len(before))
    for classes, is_reverted, is_surplus in (
        (during, after != during, True),
        (before, after == before, False),
    ):
        counts = np.bincount(classes)
        fractions = divide_or_zero(np.bincount(classes, is_reverted), counts)
        for index in np.flatnonzero(counts >= min_count).tolist():
            fraction = fractions[index]
            if fraction >= (_MIN_REVERTED_FRACTION if (whole_map == index).any() else 0.5):
                yield Outlier(year, index, is_surplus, counts[index] / len(before), fraction)
    if len(before) >= _MIN_CELLS and (fraction := np.mean(after == before)) >= _MIN_MAP_REVERSAL:
        yield Outlier(year, None, False, 1, float(fraction))


def _is_indiscriminate(table: Array, target: int) -> bool:
    """Return whether `target` takes a like fraction of two or more classes, as a cloud does."""
    totals = table.sum(axis=1)
    is_common = (totals >= 0.05 * totals.sum()) & (np.arange(len(table)) != target)
    rates = table[is_common, target] / totals[is_common]
    return len(rates) > 1 and bool(rates.max() <= _MAX_LOSS_RATE_SPREAD * rates.min())


def _iter_jumps(years: list[int], tables: Array) -> Iterator[Outlier]:
    """Yield the classes that jump in the first or the last period.

    A jump creates or empties a class in by far the busiest period, or suddenly doubles a class at
    the cost of all others alike.

    Args:
        tables: The (period, from, to) cell counts between consecutive `years`.
    """
    flows = np.array([*map(_remove_diagonal, tables)])
    yearly_turnover = (flows.sum(axis=1) + flows.sum(axis=2)) / np.diff(years)[:, None]
    yearly_change = yearly_turnover.sum(axis=1)
    for period, table in ((0, tables[0].T), (-1, tables[-1])):  # towards the end of the series
        inner_counts, outer_counts = table.sum(axis=1), table.sum(axis=0)
        sizes = np.abs(outer_counts - inner_counts)
        change_count, year_count = flows[period].sum(), np.diff(years)[period]
        other_turnover = np.delete(yearly_turnover, period, axis=0).max(axis=0)
        is_sudden = sizes / year_count >= _MIN_JUMP_FACTOR * other_turnover
        is_busiest = yearly_change[period] > 2 * np.delete(yearly_change, period).max()
        is_large = sizes >= max(_MIN_CELLS, _MIN_CHANGE_FRACTION * change_count)
        for index in np.flatnonzero(is_large).tolist():
            inner, outer = inner_counts[index], outer_counts[index]
            is_cloud = is_sudden[index] and outer >= 2 * inner and _is_indiscriminate(table, index)
            if is_cloud or (is_busiest and not min(inner, outer)):
                yield Outlier(years[period], index, outer > inner, sizes[index] / change_count)


def iter_outliers(maps: Mapping[int, Array], tables: Array) -> Iterator[Outlier]:
    """Yield the signs in `maps`, which are class indices by ascending year; none for two maps.

    Args:
        tables: The (period, from, to) cell counts between consecutive `maps`.
    """
    years = list(maps)
    if len(years) < 3:
        return
    for before, year, after in zip(years, years[1:], years[2:], strict=False):
        yield from _iter_spikes(year, maps[before], maps[year], maps[after])
    yield from _iter_jumps(years, tables)


def find_blended_classes(land_use: Array, codes: list[int]) -> list[int]:
    """List the classes that lie only between a lower and a higher code, as interpolated ones do.

    Args:
        land_use: Indices into `codes`, of shape (y, x).
    """
    code_by_index = np.full(NODATA + 1, np.nan, np.float32)
    code_by_index[: len(codes)] = codes
    values = code_by_index[land_use]
    extremes = []
    for reduce in (np.minimum, np.maximum):
        rows = reduce(reduce(values[:-2], values[1:-1]), values[2:])
        extremes.append(reduce(reduce(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:]))
    (lowest, highest), centres, classes = extremes, values[1:-1, 1:-1], land_use[1:-1, 1:-1]
    counts, blend_counts, interior_counts = (
        np.bincount(classes[mask], minlength=len(codes))
        for mask in (~np.isnan(lowest), (lowest < centres) & (centres < highest), lowest == highest)
    )
    is_blend = (counts > 0) & (blend_counts >= _MIN_BLEND_FRACTION * counts)
    is_significant = is_blend.sum() > 1 and counts[is_blend].sum() >= _MIN_BLEND_CELLS
    is_blend |= (counts > 0) & (interior_counts == 0)  # thin patches blend to peaks
    return np.flatnonzero(is_blend).tolist() if is_significant else []
