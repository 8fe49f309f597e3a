"""Random draws of a scenario's flows, around those that its probabilities expect.

A draw scales the rate of each transition on the whole map, and its odds in each region. Its random
numbers are the same in every scenario. It keeps to the land that each transition may take, and
leaves alone the flows that an area target fixes.
"""

from collections.abc import Container, Iterator
from functools import cache

import numpy as np
from scipy.special import gammaincinv, ndtri

from lucflow.core.arithmetic import divide_or_zero, sum_rows
from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array
from lucflow.demand.flows import Flows
from lucflow.scenarios.expected_change import ExpectedChange, ExpectedStep

DRAW_COUNT = 200
_QUANTILES = (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT
_MIN_REGION_FACTOR = 1e-3
_VARIABLE_COUNT = 4999  # independent variables; a prime, since keys wrap around it
_MAX_LOG_STD = 2.5
_SIZE_EXPONENT = 0.2
_MAX_BATCH_SIZE = 4_000_000  # array elements for a batch of draws
_MAX_ITERATIONS = 30
_MAX_FACTOR = 1e9  # on the odds; beyond it, no land is left to meet the demand

# The standard deviations of the log of a rate's factor. benchmarks/skill.py measures their effect.
_COMMON_STD = 0.5  # shared by all transitions
_TRANSITION_STD = 0.4
_SMALL_TRANSITION_STD = 1.8  # added for one cell a year; it falls with more cells
_CLASS_STD = 0.5  # raises a class's gains and lowers its losses
_VARIABILITY_STD = 0.95  # added times the class's `ExpectedChange.variability`
_SWAP_DAMPING = 0.2  # the fraction of all but the first that pure swap does not get
_REGION_GAMMA_SHAPE = 0.45  # of a region's factor on a class's gains


@cache
def _get_ranks() -> Array:
    """Return a Latin hypercube: each of its `_VARIABLE_COUNT` columns permutes the draws."""
    ranks = np.tile(np.arange(DRAW_COUNT, dtype=np.uint8)[:, None], _VARIABLE_COUNT)
    return np.random.default_rng(0).permuted(ranks, axis=0)


def _draw_region_factors(expected: ExpectedChange) -> Array:
    """Return gamma factors of mean 1, by (draw, region, target class)."""
    values = gammaincinv(_REGION_GAMMA_SHAPE, _QUANTILES) / _REGION_GAMMA_SHAPE + _MIN_REGION_FACTOR
    keys = np.arange(expected.region_count * expected.class_count).reshape(
        expected.region_count, -1
    )
    return np.asarray(values[_get_ranks()[:, -1 - keys % _VARIABLE_COUNT]])


def _draw_rate_factors(expected: ExpectedChange) -> Array:
    """Return lognormal factors of median 1, by (draw, source, target)."""
    class_count = expected.class_count
    keys = np.arange(1 + class_count + class_count**2) % _VARIABLE_COUNT
    variables = ndtri(_QUANTILES)[_get_ranks()[:, keys]]
    common, by_class, by_flow = np.split(variables, [1, 1 + class_count], axis=1)
    yearly_cells = expected.steps[0].trend_areas[1] / expected.cell_hectares
    size_stds = _SMALL_TRANSITION_STD * (yearly_cells + 1e-9) ** -_SIZE_EXPONENT
    flow_stds = np.hypot(_TRANSITION_STD, size_stds).clip(None, _MAX_LOG_STD)
    class_stds = np.hypot(_CLASS_STD, _VARIABILITY_STD * expected.variability)
    class_terms = class_stds * by_class
    logs = class_terms[:, None] - class_terms[..., None]
    logs += flow_stds * by_flow.reshape(-1, class_count, class_count)
    logs *= 1 - _SWAP_DAMPING * divide_or_zero(Flows.from_gross(yearly_cells).swap, yearly_cells)
    return np.asarray(np.exp(expected.spread * (logs + _COMMON_STD * common[..., None])))


def _draw_demand_factors(expected: ExpectedChange) -> Array:
    """Return the factors on each year's new change, by (year, draw, source, target).

    Higher rates use up a class sooner. Displaced change keeps the factor of the flows that it left,
    and a swap that closed land cancels keeps its drawn imbalance.
    """
    rate_factors = _draw_rate_factors(expected)
    class_areas = np.bincount(expected.sources, expected.areas, expected.class_count)
    drawn = np.zeros(rate_factors.shape)
    factors = []
    for step in expected.steps:
        before, after = step.trend_areas
        drawn *= np.minimum(divide_or_zero(after, before), 1)
        gains = (after - before).clip(0)
        remaining = np.maximum(class_areas - after.sum(axis=1), 1e-6 * class_areas + 1e-30)
        odds = rate_factors * gains / remaining[:, None]
        available = (class_areas - drawn.sum(axis=2)).clip(0)
        drawn_gains = odds * (available / (1 + odds.sum(axis=2)))[..., None]
        drawn += drawn_gains
        ratios = np.where(gains > 0, divide_or_zero(drawn_gains, gains), 1)
        forbidden = step.forbidden_areas.clip(0)
        moved_ratios = divide_or_zero((ratios * forbidden).sum(axis=1), forbidden.sum(axis=0))
        moved_fractions = step.displaced_fractions * forbidden.any(axis=0)
        imbalances = step.offset_fractions * (ratios - ratios.swapaxes(1, 2)).clip(0)
        ratios += moved_fractions * (moved_ratios[:, None] - ratios) + imbalances
        factors.append(np.where(step.has_map_target[:, None] | step.has_map_target, 1, ratios))
    return np.array(factors)


@compile_kernel(error_model="numpy")
def _draw_gains(unchanged: Array, odds: Array, fixed_gains: Array, demand: Array) -> Array:
    """Return the hectares of one class that change in one year, by (draw, unit, target).

    Args:
        unchanged: Hectares, by (draw, unit).
        odds: Of each transition against persistence, by (draw, unit, target).
        fixed_gains: By (unit, target), the hectares that change in every draw.
        demand: By (draw, target), the further hectares, to which Newton's method scales `odds`.
    """
    draw_count, unit_count, target_count = odds.shape
    gains = np.empty(odds.shape)
    fixed_totals = fixed_gains.sum(axis=1)
    factors, totals, slopes = np.empty((3, target_count))
    for draw in range(draw_count):
        factors[:] = 1
        is_solved = False
        for _ in range(_MAX_ITERATIONS):
            totals[:], slopes[:] = 0, 0
            for unit in range(unit_count):
                available = max(unchanged[draw, unit] - fixed_totals[unit], 0.0)
                total_odds = 1.0
                for j in range(target_count):
                    total_odds += odds[draw, unit, j] * factors[j]
                scale = 1 / total_odds
                for j in range(target_count):
                    fraction = odds[draw, unit, j] * factors[j] * scale
                    gains[draw, unit, j] = available * fraction
                    totals[j] += available * fraction
                    slopes[j] += available * fraction * (1 - fraction)
            if is_solved:
                break
            is_solved = True
            for j in range(target_count):
                if totals[j] > 1e-100:
                    error = np.log(max(demand[draw, j], 1e-30) / totals[j])
                    step = abs(error) * totals[j] / max(slopes[j], 1e-9 * totals[j])
                    factors[j] *= np.exp(np.sign(error) * min(step, abs(error) + 1))
                    is_solved &= abs(error) < 1e-3 or factors[j] > _MAX_FACTOR
                    factors[j] = min(factors[j], _MAX_FACTOR)
        for unit in range(unit_count):
            if fixed_totals[unit]:
                fixed_fraction = min(unchanged[draw, unit] / fixed_totals[unit], 1.0)
                gains[draw, unit] += fixed_gains[unit] * fixed_fraction
    return gains


def _divide_units(changed: Array, parents: Array, expected_areas: Array, areas: Array) -> Array:
    """Divide the (draw, unit, target) hectares `changed` among smaller units.

    A shortfall from the expected change is shared by that change, and a surplus by unchanged land.

    Args:
        changed: Of the old units.
        parents: The old unit of each new one.
        expected_areas: The expected change of the new units, by (unit, target).
        areas: Their hectares.
    """
    parent_expected = sum_rows(expected_areas, parents)
    shares = expected_areas * np.minimum(divide_or_zero(changed, parent_expected), 1)[:, parents]
    unchanged = (areas - shares.sum(axis=2)).clip(0)
    weights = divide_or_zero(unchanged, sum_rows(unchanged.T, parents).T[:, parents])
    surplus = (changed - parent_expected).clip(0)
    return np.asarray(shares + surplus[:, parents] * weights[..., None])


def _add_step(
    changed: Array,
    expected: ExpectedChange,
    step: ExpectedStep,
    reserved_areas: Array,
    demand_factors: Array,
    region_factors: Array,
) -> None:
    """Add the change of `step` to the (draw, unit, target) hectares `changed`, in place.

    `reserved_areas` are the hectares of each bin that the fixed flows of later years need.
    """
    first_bins = np.unique(step.units, return_index=True)[1]
    sources, region_indices = expected.sources[first_bins], expected.region_indices[first_bins]
    areas = np.bincount(step.units, expected.areas)
    before, after = (sum_rows(values, step.units) for values in step.changed_areas)
    is_falling = after < before
    changed[:, is_falling] *= after[is_falling] / before[is_falling]
    gains = (after - before).clip(0)
    is_fixed = expected.find_fixed_flows(step)[first_bins]
    unreserved_areas = areas - np.bincount(step.units, reserved_areas)
    odds = gains * ~is_fixed / np.maximum(areas - after.sum(axis=1), 1e-6 * areas)[:, None]
    for source in np.unique(sources[gains.any(axis=1)]):
        units = slice(*np.searchsorted(sources, [source, source + 1]))
        targets = np.flatnonzero(gains[units].any(axis=0))
        noise = region_factors[:, region_indices[units, None], targets]
        changed[:, units, targets] += _draw_gains(
            (unreserved_areas[units] - changed[:, units].sum(axis=2)).clip(0),
            np.ascontiguousarray(odds[units, targets] * noise),
            np.ascontiguousarray((gains * is_fixed)[units, targets]),
            (gains * ~is_fixed)[units, targets].sum(axis=0) * demand_factors[:, source, targets],
        )


def _iter_batch_flows(
    expected: ExpectedChange,
    years: Container[int],
    demand_factors: Array,
    region_factors: Array,
) -> Iterator[tuple[int, Array]]:
    """Yield the flows of the draws that have these factors, as `draw_flows` describes."""
    class_count = expected.class_count
    units = np.zeros(len(expected.sources), np.intp)
    changed = np.zeros((len(region_factors), 1, class_count))
    fixed_gains = [
        (np.diff(step.changed_areas, axis=0)[0] * expected.find_fixed_flows(step)).clip(0).sum(1)
        for step in expected.steps
    ]
    reserves = np.sum(fixed_gains, axis=0) - np.cumsum(fixed_gains, axis=0)
    for step, reserved_areas, step_factors in zip(
        expected.steps, reserves, demand_factors, strict=True
    ):
        first_bins = np.unique(step.units, return_index=True)[1]
        if not np.array_equal(step.units, units):
            expected_areas = sum_rows(step.changed_areas[0], step.units)
            areas = np.bincount(step.units, expected.areas)
            changed = _divide_units(changed, units[first_bins], expected_areas, areas)
        units = step.units
        _add_step(changed, expected, step, reserved_areas, step_factors, region_factors)
        if step.year in years:
            row_count = expected.region_count * class_count
            flows = sum_rows(changed.swapaxes(0, 1), expected.flow_rows[first_bins], row_count)
            shape = len(region_factors), expected.region_count, class_count, class_count
            yield step.year, flows.swapaxes(0, 1).reshape(shape)


def draw_flows(
    expected: ExpectedChange, years: Container[int]
) -> Iterator[Iterator[tuple[int, Array]]]:
    """Yield an iterator for each batch of the `DRAW_COUNT` draws.

    Each yields each of `years`, with the hectares changed by (draw, region, source, target).
    """
    demand_factors = _draw_demand_factors(expected)
    region_factors = _draw_region_factors(expected)
    row_count = max(len(expected.sources), expected.region_count * expected.class_count)
    batch_size = max(_MAX_BATCH_SIZE // (row_count * expected.class_count), 1)
    for start in range(0, DRAW_COUNT, batch_size):
        batch = slice(start, start + batch_size)
        yield _iter_batch_flows(expected, years, demand_factors[:, batch], region_factors[batch])
