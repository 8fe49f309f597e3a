"""The automaton of a realisation, which allocates the change of one time step in patches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lucflow.allocation.cell_index import ScoreMaps, Scores
from lucflow.allocation.dinamica import PatchRules, allocate_dinamica, count_neighbours
from lucflow.allocation.edge_reduction import reduce_edges
from lucflow.allocation.incremental import CellQueue, IncrementalAllocator
from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import Array
from lucflow.demand.transitions import list_transitions
from lucflow.legend import Transition
from lucflow.metrics.edges import count_edges

_BLOCK_SIZE = 32  # cells; realisations average to the probabilities over blocks of this side
_MAX_LOG_FACTOR = 6.0  # on the odds that a block's change is the expander's


class EdgeFractions(NamedTuple):
    """The fraction of a transition's probability that lies on cells next to its target class."""

    trend: float
    scenario: float

    def adjust_expander_fraction(self, fraction: float) -> float:
        """Scale the expander's `fraction` as the scenario does, or else the patcher's."""
        if self.scenario < self.trend:
            return fraction * self.scenario / self.trend
        return 1 - (1 - fraction) * (1 - self.scenario + 1e-9) / (1 - self.trend + 1e-9)


class StepInputs(NamedTuple):
    """What all realisations share in one step."""

    probabilities: Scores  # of each transition during the step, for a cell that is unchanged
    edge_fractions: Mapping[Transition, EdgeFractions]  # where the scenario changes the scores
    boosted: Array  # (height, width): true where the scenario raises a score markedly
    edge_allowances: Array  # by class: the further edges that each of its new cells may add


def _index_blocks(shape: tuple[int, ...]) -> Array:
    """Return each cell's block index."""
    rows, cols = (np.arange(size, dtype=np.int32) // _BLOCK_SIZE for size in shape)
    return np.asarray(rows[:, None] * (cols[-1] + 1) + cols)


def _balance_seed_weights(
    probabilities: Array, is_edge: Array, blocks: Array, expander_fraction: float
) -> tuple[Array, float]:
    """Weight the seeds so that the expander and the patcher together follow each block's total.

    The expander takes more of a block where more of its probability lies on edges.

    Args:
        probabilities: Of the source class's cells; 0 where a cell may not change.
        is_edge: True for those that adjoin the target class, which only the expander may seed.
        blocks: Their block indices.
        expander_fraction: The expander's part of the whole demand.

    Returns:
        The weighted probabilities, and the expander's fraction that the blocks allow.
    """
    keys = 2 * blocks + is_edge
    sums = np.bincount(keys, probabilities, 2 * blocks.max() + 2).reshape(-1, 2)
    totals = sums.sum(axis=1, keepdims=True)

    def divide_totals(log_factor: float) -> Array:
        weighted = sums * np.exp([0, log_factor])
        return np.asarray(totals * divide_or_zero(weighted, weighted.sum(axis=1, keepdims=True)))

    log_factor = 0.0
    for step in _MAX_LOG_FACTOR / 2 ** np.arange(1, 12):  # bisection
        is_low = divide_totals(log_factor)[:, 1].sum() < expander_fraction * totals.sum()
        log_factor += step if is_low else -step
    parts = divide_totals(log_factor)
    factors = divide_or_zero(parts, sums) * divide_or_zero(sums.sum(axis=0), parts.sum(axis=0))
    weighted_probabilities = probabilities * factors.astype(np.float32).take(keys)
    return weighted_probabilities, float(parts[:, 1].sum() / max(totals.sum(), 1e-30))


def _order_cells_by_patch(
    before: Array, after: Array, seed_map: Array, seed: Sequence[int]
) -> Array:
    """Return the flat indices of the changed cells, patch by patch, the patches in random order."""
    changed_cells = np.flatnonzero(after != before)
    # A cell that `reduce_edges` moved has no seed, and joins an adjacent patch if there is one.
    seed_map = np.where(seed_map < 0, ndimage.maximum_filter(seed_map, 3), seed_map)
    seed_cells = seed_map.take(changed_cells)
    patch_ids, patch_index = np.unique(
        np.where(seed_cells < 0, changed_cells, seed_cells), return_inverse=True
    )
    patch_ranks = np.random.default_rng(seed).permutation(len(patch_ids))
    return np.asarray(changed_cells[np.argsort(patch_ranks[patch_index], kind="stable")])


@dataclass(frozen=True)
class Automaton:
    """The calibrated parameters of a realisation. The fields are stored JSON keys."""

    rules: Mapping[Transition, PatchRules]  # a flow without rules takes its most suitable cells
    step: int  # in years: the period that the patches were measured over
    edges: float | None  # the target edge density; None if the study sets the patch rules

    def queue_patches(
        self,
        allocator: IncrementalAllocator,
        demand: Array,
        inputs: StepInputs,
        scores: Scores,
        seed: Sequence[int],
    ) -> None:
        """Simulate one step's patches, and store them in `allocator.priority_queues`.

        Args:
            allocator: Holds the current map, which is not changed.
            demand: The step's cell counts, by (group, source, target).
            inputs: The step's probabilities, and how the scenario differs from the trend.
            scores: The suitability, which is -inf where a transition is forbidden.
            seed: The seed of the random generators.
        """
        class_index = allocator.rankings.class_index
        unavailable = allocator.unavailable_mask
        before = allocator.land_use
        rules = dict(self.rules)
        total_demand = demand.sum(axis=0)
        patch_demand = {
            transition: int(total_demand[transition])
            for transition in list_transitions(total_demand > 0)
            if transition in rules
        }
        block_map = _index_blocks(before.shape)
        find_edges = cache(lambda target: count_neighbours(before == target) > 0)
        probabilities, weights = {}, {}
        for transition in patch_demand:
            cells = class_index.cells[transition.source]
            fraction = rules[transition].expander_share
            if transition in inputs.edge_fractions:
                fraction = inputs.edge_fractions[transition].adjust_expander_fraction(fraction)
            probabilities[transition] = inputs.probabilities[transition]
            weights[transition], fraction = _balance_seed_weights(
                probabilities[transition] * ~unavailable.take(cells),
                find_edges(transition.target).take(cells),
                block_map.take(cells),
                fraction,
            )
            rules[transition] = replace(rules[transition], expander_share=fraction)
        seed_map = np.full(before.shape, -1, np.int32)
        after = allocate_dinamica(
            before,
            ScoreMaps(class_index, weights),
            patch_demand,
            rules,
            seed,
            prune_factor=None,  # pruning would favour probable cells beyond their probabilities
            protected=unavailable,
            seeds=seed_map,
        )
        if self.edges is not None:
            edge_count, pair_count = count_edges(after)
            gains = (allocator.changed_counts + demand).sum(axis=(0, 1))
            excess_edges = (
                edge_count - self.edges * pair_count - float(gains @ inputs.edge_allowances)
            )
            rng = np.random.default_rng(seed)
            changed = after != before
            # Boosted cells are handled separately. Otherwise their change would move into the
            # concavities of the existing class.
            for mask in (~inputs.boosted, inputs.boosted):
                if (changed & mask).any():
                    fraction = np.count_nonzero(changed & mask) / np.count_nonzero(changed)
                    movable = mask & ~unavailable
                    reduce_edges(
                        after,
                        class_index,
                        movable,
                        block_map,
                        probabilities,
                        excess_edges * fraction,
                        rng,
                    )
        changed_cells = _order_cells_by_patch(before, after, seed_map, seed)
        sources, targets = before.take(changed_cells), after.take(changed_cells)
        for transition in patch_demand:
            cells = changed_cells[(sources == transition.source) & (targets == transition.target)]
            allowed = scores[transition][class_index.member_index.take(cells)] > -np.inf
            allocator.priority_queues[transition] = CellQueue.from_cells(
                cells[allowed], allocator.rankings.groups
            )
