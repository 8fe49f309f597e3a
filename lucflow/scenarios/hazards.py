"""Each cell's probability of each transition, accumulated year by year to meet a demand.

In a step, a cell that is unchanged with probability s, and has the odds w of a transition, gains
the probability s² r w / (1 + s Σ r w). The rates r are solved so that the gains sum to the demand.
"""

import copy
from dataclasses import dataclass, field

import numpy as np

from lucflow.allocation.cell_index import Scores
from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.legend import Transition
from lucflow.scenarios.cell_bins import CellBins

RELATIVE_TOLERANCE = 2e-4  # of a step's demand, before a last Newton step
_MIN_DEMAND_CELLS = 1e-4
_MAX_ITERATIONS = 60
_MAX_LOG_ODDS = 30  # with the next, it keeps float32 from overflowing
_MAX_LOG_RATE = 50
_MAX_OVERSHOOT = 2.0  # of a Newton step in log space, beyond the step of a linear response
_MAX_LAST_STEP = 0.01  # which is taken without another evaluation
_CHUNK_SIZE = 1024  # cells


def compute_odds(suitability: Array) -> Array:
    """Convert suitability to odds, up to a constant factor."""
    log_odds = suitability.astype(np.float32, copy=False)
    return np.asarray(np.exp(log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


@compile_kernel(fastmath=True, error_model="numpy")
def _step_cells(
    odds: Array,
    persistence: Array,
    probabilities: Array,
    hectares: Array,
    offsets: Array,
    rates: Array,
    marginal_rates: Array,
    min_odds: Array,
    should_apply: bool,
) -> Array:
    """Evaluate a step for one class's cells, and with `should_apply` also take it, in place.

    Args:
        odds: Shape (target, cell), as `probabilities`.
        persistence: Each cell's probability of being unchanged.
        probabilities: Each cell's probability of each transition.
        hectares: Each cell's area.
        offsets: The start of each bin, and the end of the last.
        rates: Shape (bin, target).
        marginal_rates: Those of the cells whose odds are below their target's `min_odds`.
        min_odds: Shape (target,).
        should_apply: Whether to update `persistence` and `probabilities`.

    Returns:
        Shape (3, bin, target): the hectares gained, their derivative by the log of `rates`, and the
        unchanged hectares that a higher rate could still take.
    """
    sums = np.zeros((3, *rates.shape))
    buffer = np.empty(_CHUNK_SIZE, np.float32)
    zero, one = np.float32(0), np.float32(1)
    for bin_index in range(len(rates)):
        targets = np.flatnonzero(rates[bin_index])
        bin_end = offsets[bin_index + 1] if len(targets) else 0
        for start in range(offsets[bin_index], bin_end, _CHUNK_SIZE):
            end = min(start + _CHUNK_SIZE, bin_end)
            before, areas = persistence[start:end], hectares[start:end]
            after = buffer[: end - start]
            after[:] = 0
            for target in targets:
                rate, marginal_rate = rates[bin_index, target], marginal_rates[bin_index, target]
                cell_odds, threshold = odds[target, start:end], min_odds[target]
                for i in range(len(after)):
                    after[i] += cell_odds[i] * (marginal_rate if cell_odds[i] < threshold else rate)
            for i in range(len(after)):
                after[i] = before[i] / (one + before[i] * after[i])
            for target in targets:
                rate, marginal_rate = rates[bin_index, target], marginal_rates[bin_index, target]
                cell_odds, threshold = odds[target, start:end], min_odds[target]
                marginal_response = one if marginal_rate == rate else zero
                gain = slope = capacity = zero
                for i in range(len(after)):
                    is_marginal = cell_odds[i] < threshold
                    fraction = after[i] * (cell_odds[i] * (marginal_rate if is_marginal else rate))
                    response = marginal_response if is_marginal else one
                    gain += areas[i] * before[i] * fraction
                    slope += areas[i] * before[i] * fraction * (one - fraction) * response
                    capacity += areas[i] * after[i] * response
                sums[0, bin_index, target] += gain
                sums[1, bin_index, target] += slope
                sums[2, bin_index, target] += capacity
                if should_apply:
                    totals = probabilities[target, start:end]
                    for i in range(len(after)):
                        cell_rate = marginal_rate if cell_odds[i] < threshold else rate
                        totals[i] += before[i] * (after[i] * (cell_odds[i] * cell_rate))
            if should_apply:
                for i in range(len(after)):
                    before[i] = max(after[i], np.float32(1e-12))
    return sums


@dataclass(eq=False)
class DemandIndex:
    """Which element of a demand array each bin's transitions count towards.

    It keeps the last step's solution, from which the next starts.
    """

    keys: Array  # (bin, target): flat indices into the demand
    shape: tuple[int, ...]  # of the demand
    _log_factors_per_hectare: Array = field(init=False)

    def __post_init__(self) -> None:
        # The first guess is low, where gains are linear in the factor.
        self._log_factors_per_hectare = np.full(np.prod(self.shape), -25.0)

    @classmethod
    def by_flow(cls, bins: CellBins, groups: CellGroups) -> DemandIndex:
        """Index a demand of shape (group, source, target)."""
        class_count = len(bins.classes)
        rows = groups.get_group_indices(bins.cells).astype(np.intp) * class_count + bins.sources
        keys = rows[:, None] * class_count + np.arange(class_count)
        return cls(keys, (groups.group_count, class_count, class_count))

    @classmethod
    def by_target(cls, bins: CellBins) -> DemandIndex:
        """Index a demand for each target class, which any source class may supply."""
        class_count = len(bins.classes)
        return cls(np.tile(np.arange(class_count), (len(bins.sources), 1)), (class_count,))

    def sum_bins(self, values: Array) -> Array:
        """Sum (bin, target) `values` into the demand's shape."""
        totals = np.bincount(self.keys.ravel(), values.ravel(), int(np.prod(self.shape)))
        return totals.reshape(self.shape)

    def spread_to_bins(self, values: Array) -> Array:
        """Return the (bin, target) elements of `values`, which have the demand's shape."""
        return np.asarray(values.take(self.keys))

    def guess_log_factors(self, keys: Array, demand: Array) -> Array:
        """Scale the last solution of `keys` to their `demand`."""
        return np.asarray(self._log_factors_per_hectare[keys] + np.log(demand))

    def store_solution(self, keys: Array, demand: Array, log_factors: Array) -> None:
        self._log_factors_per_hectare[keys] = log_factors - np.log(demand)


class HazardState:
    """The probabilities of the cells of `bins`, from the origin on.

    Attributes:
        targets: For each class, the target classes of its transitions.
        persistence: For each class, its cells' probability of being unchanged.
        probabilities: For each class, its cells' probabilities, of shape (target, cell).
        changed_areas: The expected hectares that have changed, by (bin, target class).
        rates: Those of the last step, by (bin, target class).
        min_odds: By (source, target). A cell with lower odds is marginal land.
    """

    def __init__(self, bins: CellBins, scores: Scores, min_odds: Array | None = None) -> None:
        class_count = len(bins.classes)
        self.bins = bins
        self.targets = [
            np.array(sorted(key.target for key in scores if key.source == source), np.intp)
            for source in range(class_count)
        ]
        self._scores: Scores | None = None
        self.set_suitability(scores)
        self.persistence = [np.ones(odds.shape[1], np.float32) for odds in self.odds]
        self.probabilities = [np.zeros(odds.shape, np.float32) for odds in self.odds]
        self.changed_areas = np.zeros((len(bins.sources), class_count))
        self.rates = np.zeros(self.changed_areas.shape)
        self.min_odds = np.zeros((class_count, class_count)) if min_odds is None else min_odds
        self._bin_bounds = np.searchsorted(bins.sources, np.arange(class_count + 1))
        cell_count = sum(map(len, self.persistence))
        self._min_demand = _MIN_DEMAND_CELLS * bins.areas.sum() / cell_count

    def set_suitability(self, scores: Scores | None) -> None:
        """Use `scores` for the steps that follow; None keeps the present ones."""
        if scores is None or scores is self._scores:
            return
        self._scores = scores
        self.odds = []
        for source, (targets, bins) in enumerate(zip(self.targets, self.bins.classes, strict=True)):
            odds = np.empty((len(targets), len(bins.members)), np.float32)
            for row, target in zip(odds, targets.tolist(), strict=True):
                row[:] = compute_odds(scores[Transition(source, target)][bins.members])
            self.odds.append(odds)

    def branch_off(self) -> HazardState:
        """Return a state that goes on from this one, and counts only its own further change."""
        state = copy.copy(self)
        state.persistence = [values.copy() for values in self.persistence]
        state.probabilities = [np.zeros(odds.shape, np.float32) for odds in self.odds]
        state.changed_areas = np.zeros(self.changed_areas.shape)
        return state

    def _run_step(
        self, rates: Array, max_marginal_rates: Array | float, should_apply: bool
    ) -> Array:
        """Return the three sums of `_step_cells`, of shape (3, bin, target class)."""
        sums = np.zeros((3, *rates.shape))
        marginal_rates = np.minimum(rates, max_marginal_rates)
        for source, (targets, bins) in enumerate(zip(self.targets, self.bins.classes, strict=True)):
            rows = slice(*self._bin_bounds[source : source + 2])
            if rates[rows].any():
                sums[:, rows, targets] = _step_cells(
                    self.odds[source],
                    self.persistence[source],
                    self.probabilities[source],
                    bins.hectares,
                    bins.offsets,
                    np.ascontiguousarray(rates[rows, targets], np.float32),
                    np.ascontiguousarray(marginal_rates[rows, targets], np.float32),
                    self.min_odds[source, targets].astype(np.float32),
                    should_apply,
                )
        return sums

    def add_change(
        self,
        index: DemandIndex,
        demand: Array,
        weights: Array | float = 1,
        max_marginal_rates: Array | None = None,
    ) -> Array:
        """Take a step that adds the positive hectares of `demand`, as far as there is capacity.

        Args:
            index: Relates the bins to `demand`.
            demand: Hectares; each element gets one factor, solved by Newton's method.
            weights: By (bin, target class). A rate is its weight times its factor, so 0 forbids it.
            max_marginal_rates: By (bin, target class), the limits on the rates of marginal land.

        Returns:
            The hectares added, by (bin, target class).
        """
        limits = np.inf if max_marginal_rates is None else max_marginal_rates
        all_weights = weights * index.spread_to_bins(demand > self._min_demand)
        # The solver works on the (bin, target) entries that can change, and on their keys alone.
        entries = np.flatnonzero(all_weights)
        entry_weights, entry_bins = all_weights.take(entries), entries // all_weights.shape[1]
        keys, entry_keys = np.unique(index.keys.take(entries), return_inverse=True)
        demand = demand.take(keys)
        log_factors = index.guess_log_factors(keys, demand)
        is_active = np.ones(len(all_weights), bool)
        entry_sums = np.zeros((3, len(entries)))

        def compute_rates(log_factors: Array) -> Array:
            rates = np.zeros(all_weights.shape)
            factors = np.exp(log_factors.clip(None, _MAX_LOG_RATE))
            rates.put(entries, (entry_weights * factors[entry_keys]).clip(0, np.exp(_MAX_LOG_RATE)))
            return rates

        for _ in range(_MAX_ITERATIONS):
            rates = compute_rates(log_factors) * is_active[:, None]
            sums = self._run_step(rates, limits, should_apply=False).reshape(3, -1)
            np.copyto(entry_sums, sums.take(entries, axis=1), where=is_active[entry_bins])
            gains, slopes, capacity = (np.bincount(entry_keys, row) for row in entry_sums)
            errors = np.log(demand / (gains + 1e-100))
            steps = errors * (gains + 1e-100) / np.maximum(slopes, 1e-9 * gains + 1e-100)
            max_steps = np.minimum(np.abs(errors), _MAX_LOG_ODDS) + _MAX_OVERSHOOT
            steps = steps.clip(-max_steps, max_steps)
            is_solved = np.abs(errors) < RELATIVE_TOLERANCE
            is_at_limit = (capacity < RELATIVE_TOLERANCE * demand) | (log_factors > _MAX_LOG_RATE)
            is_pending = ~is_solved & ~(is_at_limit & (errors > 0))
            if not is_pending.any():
                break
            log_factors += steps * is_pending
            is_active[:] = False
            is_active[entry_bins[is_pending[entry_keys]]] = True
        log_factors += steps.clip(-_MAX_LAST_STEP, _MAX_LAST_STEP) * is_solved
        index.store_solution(keys[is_solved], demand[is_solved], log_factors[is_solved])
        self.rates = compute_rates(log_factors)
        added_areas = np.asarray(self._run_step(self.rates, limits, True)[0])
        self.changed_areas = self.changed_areas + added_areas
        return added_areas

    def revert_change(
        self, index: DemandIndex, demand: Array, may_revert: Array | bool = True
    ) -> Array:
        """Take back the negative hectares of `demand`, in proportion to each cell's probability.

        Args:
            index: Relates the bins to `demand`.
            demand: Hectares.
            may_revert: By (bin, target class), whether a cell may return to its source class.

        Returns:
            The hectares added, which are negative, by (bin, target class).
        """
        revertible_areas = index.sum_bins(self.changed_areas * may_revert)
        surplus = np.where(demand < -self._min_demand, -demand, 0)
        fractions = np.minimum(surplus / np.maximum(revertible_areas, 1e-300), 1)
        fractions = index.spread_to_bins(fractions) * may_revert
        for source, (targets, bins) in enumerate(zip(self.targets, self.bins.classes, strict=True)):
            class_fractions = fractions[slice(*self._bin_bounds[source : source + 2]), targets]
            for row in np.flatnonzero(class_fractions.any(axis=0)):
                reverted = class_fractions[:, row].astype(np.float32).repeat(np.diff(bins.offsets))
                reverted *= self.probabilities[source][row]
                self.probabilities[source][row] -= reverted
                self.persistence[source] += reverted
        added_areas = -self.changed_areas * fractions
        self.changed_areas = self.changed_areas + added_areas
        return np.asarray(added_areas)

    def get_cell_probabilities(self, transition: Transition) -> Array:
        """Return the probabilities of `transition` in the order of `ClassCellIndex.cells`."""
        source, target = transition
        values = np.empty_like(self.persistence[source])
        row = np.searchsorted(self.targets[source], target)
        values[self.bins.classes[source].members] = self.probabilities[source][row]
        return values
