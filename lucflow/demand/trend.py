"""The trend of a series of maps: the flow between each pair of classes over any horizon.

Every pair of maps contributes. Swap, the change that is matched by its opposite, is modelled
separately from net change: much of it is fluctuation, which grows far more slowly than the
interval between two maps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import expm

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array, iter_tiles
from lucflow.demand.flows import Capacity, Flows

# Of the weight of a pair of maps, by its midpoint. A single year's change decays half as fast.
HALF_LIFE_YEARS = 2.5
_DEFAULT_SWAP_EXPONENT = 0.5  # if swap is observed at fewer than two interval lengths
# Net change as a fraction of turnover. A class's balance is 1 up to this, and 0 from twice this.
_BALANCED_NET_FRACTION = 0.05
_BALANCING_ITERATIONS = 40

CrossTables = Mapping[tuple[int, int], Array]  # (from, to) cell counts, by (start_year, end_year)


@compile_kernel()
def _accumulate_run_pairs(class_series: Array, differences: Array) -> None:
    """Add each cell's class pairs to a difference array over pairs of maps.

    A run is a sequence of maps in which a cell keeps its class. Two runs contribute to a
    rectangle of (start map, end map) pairs, so only the rectangle's corners are updated.

    Args:
        class_series: Class indices, shape (map_count, cell_count).
        differences: Shape (map_count + 1, map_count + 1, from, to); updated in place.
    """
    map_count = len(class_series)
    class_count = differences.shape[2]
    run_starts = np.empty(map_count + 1, np.intp)
    run_classes = np.empty(map_count, np.intp)
    for cell in range(class_series.shape[1]):
        run_count = 0
        for map_index in range(map_count):
            if not map_index or class_series[map_index, cell] != class_series[map_index - 1, cell]:
                run_starts[run_count] = map_index
                run_classes[run_count] = class_series[map_index, cell]
                run_count += 1
        run_starts[run_count] = map_count
        for i in range(run_count):
            for j in range(i, run_count):
                source, target = run_classes[i], run_classes[j]
                if source < class_count and target < class_count:
                    differences[run_starts[i], run_starts[j], source, target] += 1
                    differences[run_starts[i], run_starts[j + 1], source, target] -= 1
                    differences[run_starts[i + 1], run_starts[j], source, target] -= 1
                    differences[run_starts[i + 1], run_starts[j + 1], source, target] += 1


def cross_tabulate_year_pairs(maps: Mapping[int, Array], class_count: int) -> CrossTables:
    """Cross-tabulate every pair of `maps`, which are keyed by year.

    The cost depends on how often cells change, and not on the number of pairs.
    """
    years = sorted(maps)
    differences = np.zeros((len(years) + 1, len(years) + 1, class_count, class_count), np.int64)
    for tile in iter_tiles(maps[years[0]].shape):
        class_series = np.stack([maps[year][tile.slices].ravel() for year in years])
        _accumulate_run_pairs(class_series, differences)
    counts = differences.cumsum(axis=0).cumsum(axis=1)
    return {(years[i], years[j]): counts[i, j] for i, j in combinations(range(len(years)), 2)}


@dataclass(frozen=True, eq=False)
class Trend:
    """A continuous-time Markov model of net change, and a power law for swap.

    The field names are the keys of the stored file.
    """

    rates: Array  # (from, to): the fraction of the source class per year
    swap: Array  # (from, to) cells in one year; n years have n ** swap_exponent times as many
    swap_exponent: float
    balance: Array  # per class: 1 if its gains and losses have been equal, down to 0
    unsteadiness: Array  # per class: the root-mean-square error of its net gain, in cells per year
    rate_factor: float = 1  # `rates` over the observed ones
    spread: float = 1  # the uncertainty of the log of `rates`, over that of the observed ones

    @classmethod
    def fit(cls, cross_tables: CrossTables, years: Sequence[int]) -> Trend:
        """Fit the trend and its error, using only the tables between `years` (ascending)."""
        trend = cls._fit_without_error(cross_tables, years)
        intervals, counts = _stack_tables(cross_tables, years)
        net_gains = counts.sum(axis=1) - counts.sum(axis=2)
        residuals = net_gains - np.outer(intervals, intervals @ net_gains / (intervals @ intervals))
        variance = (residuals**2).sum(axis=0) / (intervals @ intervals)
        # Add the errors of forecasting the last map from each intermediate one.
        last_year = years[-1]
        origin_years = years[1:-1]
        squared_horizon_sum = sum((last_year - year) ** 2 for year in origin_years)
        for observed_count, origin_year in enumerate(origin_years, start=2):
            table = cross_tables[origin_year, last_year]
            start_counts, actual_counts = table.sum(axis=1), table.sum(axis=0)
            earlier_trend = cls._fit_without_error(cross_tables, years[:observed_count])
            flows = earlier_trend.project_flows(start_counts, last_year - origin_year)
            variance += (start_counts + flows.net_gains - actual_counts) ** 2 / squared_horizon_sum
        return replace(trend, unsteadiness=np.sqrt(variance))

    @classmethod
    def _fit_without_error(cls, cross_tables: CrossTables, years: Sequence[int]) -> Trend:
        intervals, counts = _stack_tables(cross_tables, years)
        midpoints = np.mean(list(combinations(years, 2)), axis=1)
        weights = 0.5 ** ((midpoints.max() - midpoints) / HALF_LIFE_YEARS)
        weighted_intervals = weights * intervals
        flows = counts * (1 - np.eye(counts.shape[1]))
        cell_years = weighted_intervals @ (counts.sum(axis=2) + counts.sum(axis=1)) / 2
        rates = np.tensordot(weights, flows, axes=1) / np.maximum(cell_years, 1e-300)[:, None]

        swaps = np.minimum(flows, flows.swapaxes(1, 2))
        swap_totals = swaps.sum(axis=(1, 2))
        has_swap = swap_totals > 0
        swap_exponent = _DEFAULT_SWAP_EXPONENT
        if len(set(intervals[has_swap])) > 1:
            log_intervals, log_totals = np.log([intervals[has_swap], swap_totals[has_swap]])
            slope = np.polyfit(log_intervals, log_totals, deg=1)[0]
            swap_exponent = float(np.clip(slope, 0, 1))
        swap_normalizer = weights @ intervals ** (1 + swap_exponent)
        swap = np.tensordot(weighted_intervals, swaps, axes=1) / swap_normalizer

        gains = weighted_intervals @ flows.sum(axis=1)
        losses = weighted_intervals @ flows.sum(axis=2)
        net_fraction = np.abs(gains - losses) / np.maximum(gains + losses, 1e-300)
        balance = np.clip(2 - net_fraction / _BALANCED_NET_FRACTION, 0, 1)
        return cls(rates, swap, swap_exponent, balance, unsteadiness=np.zeros(len(rates)))

    def _compute_markov_flows(
        self, class_cell_counts: Array, horizon_years: float, rate_factors: Array
    ) -> Array:
        rates = self.rates * rate_factors
        generator_matrix = rates - np.diag(rates.sum(axis=1))
        flows = class_cell_counts[:, None] * expm(horizon_years * generator_matrix)
        np.fill_diagonal(flows, 0)
        # A factor of 0 also forbids the indirect flow through a third class.
        return np.asarray(flows * (rate_factors > 0))

    def _compute_balancing_factors(self, flows: Array) -> Array:
        """Compute (from, to) factors that hold balanced classes constant while others change."""
        net_gains = flows.sum(axis=0) - flows.sum(axis=1)
        target_gains = net_gains * (1 - self.balance)
        turnover = flows.sum(axis=0) + flows.sum(axis=1)
        potential = np.zeros(len(flows))
        if self.balance.any():
            for _ in range(_BALANCING_ITERATIONS):
                scaled_flows = flows * np.exp(potential - potential[:, None])
                deficit = target_gains - scaled_flows.sum(axis=0) + scaled_flows.sum(axis=1)
                step = deficit * (self.balance > 0) / np.maximum(turnover, 1e-300) / 2
                potential = np.clip(potential + step, -1, 1)
        return np.asarray(np.exp(potential - potential[:, None]))

    def project_flows(
        self, class_cell_counts: Array, horizon_years: float, rate_factors: Array | None = None
    ) -> Flows:
        """Project the flows over `horizon_years`, from a map with `class_cell_counts`.

        `rate_factors`, shape (from, to), multiply the rates.
        """
        unit_factors = np.ones(self.rates.shape)
        rate_factors = unit_factors if rate_factors is None else rate_factors
        trend_flows = self._compute_markov_flows(class_cell_counts, horizon_years, unit_factors)
        flows = self._compute_markov_flows(class_cell_counts, horizon_years, rate_factors)
        flows = flows * self._compute_balancing_factors(trend_flows)
        swap_factors = np.minimum(rate_factors, rate_factors.T)
        swap = self.swap * horizon_years**self.swap_exponent * swap_factors
        net = np.maximum(flows - flows.T, 0)
        return Flows(net, swap).clip_to_capacity(Capacity(class_cell_counts))


def _stack_tables(cross_tables: CrossTables, years: Sequence[int]) -> tuple[Array, Array]:
    """Return the interval of each pair of `years`, and the counts of shape (pair, from, to)."""
    year_pairs = list(combinations(years, 2))
    intervals = np.diff(year_pairs)[:, 0].astype(float)
    return intervals, np.array([cross_tables[pair] for pair in year_pairs], float)
