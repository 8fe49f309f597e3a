"""Year-by-year allocation, in which each year's change includes that of the earlier years."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.demand.transitions import list_transitions
from lucflow.legend import Transition

# Given flat cell indices, returns true for those where the transition is forbidden; None if none.
ForbiddenMaskGetter = Callable[[Transition, Array], Array | None]


class CellQueue(NamedTuple):
    """The order in which a transition takes cells, in each group."""

    cells: Array  # flat indices, sorted by group
    group_offsets: Array  # the start of each group in `cells`, and the end of the last

    @classmethod
    def from_cells(cls, cells: Array, groups: CellGroups) -> CellQueue:
        """Sort flat indices by group, keeping their order within each group."""
        if groups.group_count == 1:
            return cls(cells.astype(np.int32, copy=False), np.array([0, len(cells)]))
        group_index = groups.get_group_indices(cells)
        group_offsets = np.r_[0, np.bincount(group_index, minlength=groups.group_count).cumsum()]
        return cls(cells[np.argsort(group_index, kind="stable")].astype(np.int32), group_offsets)

    def select_cells(self, mask: Array) -> CellQueue:
        """Keep the cells where `mask`, which is aligned with `cells`, is true."""
        return CellQueue(self.cells[mask], np.r_[0, mask.cumsum()][self.group_offsets])


class RankingCache:
    """Each transition's eligible cells by descending score, sorted once for all maps."""

    def __init__(
        self, class_index: ClassCellIndex, groups: CellGroups, locked: Array | None
    ) -> None:
        self.class_index = class_index
        self.groups = groups
        self.locked = locked
        self._cache: dict[tuple[Transition, int], tuple[Array, CellQueue]] = {}

    def _compute_eligible_mask(self, transition: Transition, scores: Scores) -> Array:
        """Return true for the source class's cells that are neither forbidden nor locked."""
        eligible = scores[transition] > -np.inf
        if self.locked is not None:
            eligible &= ~self.locked.take(self.class_index.cells[transition.source])
        return np.asarray(eligible)

    def get_queue(self, transition: Transition, scores: Scores) -> CellQueue:
        """Return the ranking for `scores[transition]`, cached by that array's identity."""
        values = scores[transition]
        cache_key = transition, id(values)
        if cache_key not in self._cache:
            eligible = self._compute_eligible_mask(transition, scores)
            cells = self.class_index.cells[transition.source][eligible]
            ranked_cells = cells[np.argsort(-values[eligible])]
            self._cache[cache_key] = values, CellQueue.from_cells(ranked_cells, self.groups)
        return self._cache[cache_key][1]


@compile_kernel()
def _change_queued_cells(
    current: Array,
    queue: CellQueue,
    demand: Array,
    transition: Transition,
    step: int,
) -> tuple[Array, Array]:
    """Change each group's next cells in `current`, and decrement the group's `demand`.

    Returns:
        The flat indices of the changed cells, and the group of each.
    """
    flat_current = current.ravel()
    changed_count = 0
    cells = np.empty(demand.sum(), np.int32)
    group_index = np.empty(demand.sum(), np.int32)
    for group in np.flatnonzero(demand):
        start, end = queue.group_offsets[group], queue.group_offsets[group + 1]
        for cell in queue.cells[start:end][::step]:
            if flat_current[cell] == transition.source:
                flat_current[cell] = transition.target
                cells[changed_count] = cell
                group_index[changed_count] = group
                changed_count += 1
                demand[group] -= 1
                if not demand[group]:
                    break
    return cells[:changed_count], group_index[:changed_count]


class IncrementalAllocator:
    """A map in which each transition takes the initial map's cells by rank, in each group.

    A cell that several transitions rank goes to the first that reaches it. A cell changes again
    only if its transition's quota falls, as that of a transient class does.

    Attributes:
        land_use: The current map.
        changed_counts: Changed cells, by (group, initial class, current class).
        area_gains: Net gains in hectares, by (group, class).
        is_exhausted: True for the (group, source, target) flows that have run out of cells.
        priority_queues: Cells that are taken before those of the ranking.
        recent_cells: The cells changed in the current year, which are reverted first.
    """

    def __init__(self, rankings: RankingCache, hectares: Array) -> None:
        self.rankings = rankings
        self._hectares = hectares
        self._initial_land_use = np.ascontiguousarray(rankings.class_index.land_use)
        self.land_use = self._initial_land_use.copy()
        group_count = rankings.groups.group_count
        class_count = len(rankings.class_index.cells)
        self.changed_counts = np.zeros((group_count, class_count, class_count), np.int64)
        self.area_gains = np.zeros((group_count, class_count))
        self.is_exhausted = np.zeros(self.changed_counts.shape, bool)
        self.priority_queues: dict[Transition, CellQueue] = {}
        self.recent_cells: dict[Transition, Array] = {}

    @property
    def unavailable_mask(self) -> Array:
        """True where a cell has changed or is locked."""
        is_changed = self.land_use != self._initial_land_use
        locked = self.rankings.locked
        return np.asarray(is_changed if locked is None else is_changed | locked)

    def allocate_quotas(
        self, quotas: Array, scores: Scores, get_forbidden_mask: ForbiddenMaskGetter
    ) -> None:
        """Change cells until `changed_counts` equals `quotas`, as far as eligible cells remain."""
        for transition in list_transitions((quotas - self.changed_counts).min(axis=0) < 0):
            source_quotas = quotas[:, transition.source]
            self._reassign_surplus(transition, source_quotas, scores, get_forbidden_mask)
        demand = (quotas - self.changed_counts).clip(0) * ~self.is_exhausted

        def get_sort_key(transition: Transition) -> tuple[bool, int]:
            eligible_count = len(self.rankings.get_queue(transition, scores).cells)
            is_mostly_eligible = 2 * eligible_count > len(scores[transition])
            return is_mostly_eligible, demand[:, *transition].sum()

        # The most constrained flows go first: those with few eligible cells, then small ones.
        for transition in sorted(list_transitions(demand.any(axis=0)), key=get_sort_key):
            remaining = demand[:, *transition].copy()
            ranking = self.rankings.get_queue(transition, scores)
            for queue in (self.priority_queues.get(transition), ranking):
                if queue is not None and remaining.any():
                    cells = self._change_cells(
                        transition.source,
                        transition,
                        queue,
                        remaining,
                    )
                    earlier_cells = self.recent_cells.get(transition, cells[:0])
                    self.recent_cells[transition] = np.r_[earlier_cells, cells]
            self.is_exhausted[:, *transition] |= remaining > 0

    def _change_cells(
        self,
        initial_class: int,
        transition: Transition,
        queue: CellQueue,
        demand: Array,
        *,
        from_end: bool = False,
    ) -> Array:
        """Change up to `demand` cells per group, update the totals, and return the flat indices."""
        step = -1 if from_end else 1
        cells, group_index = _change_queued_cells(
            self.land_use,
            queue,
            demand,
            transition,
            step,
        )
        cell_counts = np.bincount(group_index, minlength=len(demand))
        areas = np.bincount(group_index, self._hectares.take(cells), len(demand))
        for land_class, sign in ((transition.source, -1), (transition.target, 1)):
            if land_class != initial_class:
                self.changed_counts[:, initial_class, land_class] += sign * cell_counts
            self.area_gains[:, land_class] += sign * areas
        return cells

    def _reassign_surplus(
        self,
        transition: Transition,
        quotas: Array,
        scores: Scores,
        get_forbidden_mask: ForbiddenMaskGetter,
    ) -> None:
        """Give the cells above `transition`'s quota to transitions below theirs; revert the rest.

        `quotas` are those of the source class, of shape (group_count, class_count).
        """
        initial_class, current_class = transition
        changed_counts = self.changed_counts[:, initial_class]

        def compute_surplus() -> Array:
            return np.asarray((changed_counts[:, current_class] - quotas[:, current_class]).clip(0))

        if transition in self.recent_cells:
            queue = CellQueue.from_cells(self.recent_cells[transition], self.rankings.groups)
            reversion = Transition(current_class, initial_class)
            self._change_cells(initial_class, reversion, queue, compute_surplus(), from_end=True)
        deficit_classes = np.flatnonzero((quotas > changed_counts).any(axis=0)).tolist()
        for new_class in [*deficit_classes, initial_class]:
            is_reversion = new_class == initial_class
            demand = compute_surplus()
            if not is_reversion:
                demand = demand.clip(0, (quotas - changed_counts)[:, new_class].clip(0))
            if demand.any():
                ranked_by = transition if is_reversion else Transition(initial_class, new_class)
                queue = self.rankings.get_queue(ranked_by, scores)
                reassignment = Transition(current_class, new_class)
                if (forbidden := get_forbidden_mask(reassignment, queue.cells)) is not None:
                    queue = queue.select_cells(~forbidden)
                self._change_cells(
                    initial_class, reassignment, queue, demand, from_end=is_reversion
                )
                if is_reversion:
                    self.is_exhausted[:, initial_class] = False
