"""Reducing a realisation's edge density to that of observed maps.

Observed change removes isolated cells and concavities about as fast as it creates them. Random
patches only add them, so fragmentation would grow with each step.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import NODATA, Array
from lucflow.legend import Transition

_ITERATION_COUNT = 24
_MAX_MOVED_FRACTION = 0.15  # of a transition's cells, per iteration
_COST_RANGE = 16.0  # wider than that of any candidates' costs


class _Candidates(NamedTuple):
    """Cells that could switch class without adding edges."""

    cells: Array  # flat indices into the padded map
    blocks: Array
    edge_deltas: Array
    costs: Array  # `edge_deltas` plus a tie-break


class _MovableCells(NamedTuple):
    """A class's cells of one checkerboard parity. They share no edge, so all can move at once."""

    members: Array  # indices into the class's `ClassCellIndex.cells`
    cells: Array  # flat indices into the padded map
    blocks: Array


@compile_kernel()
def _compute_edge_deltas(padded: Array, cells: Array, source: int, target: int) -> Array:
    """Count the edges that the map would gain if each of `cells` alone took the other class.

    A cell of neither class gets a count above 0.
    """
    flat, width = padded.ravel(), np.uint32(padded.shape[1])
    signs = np.zeros(NODATA + 1, np.int8)
    signs[source], signs[target] = 1, -1
    deltas = np.empty(len(cells), np.int8)
    for i in range(len(cells)):
        cell = cells[i]
        sign = signs[flat[cell]]
        vertical = signs[flat[cell - width]] + signs[flat[cell + width]]
        horizontal = signs[flat[cell - np.uint32(1)]] + signs[flat[cell + np.uint32(1)]]
        deltas[i] = sign * (vertical + horizontal) + (sign == 0)
    return deltas


def _iter_candidates(
    padded: Array,
    movable: _MovableCells,
    transition: Transition,
    probability: Array,
    rng: np.random.Generator,
) -> Iterator[_Candidates]:
    """Yield the cells that could revert, and then those that could change."""
    deltas = _compute_edge_deltas(padded, movable.cells, *transition)
    usable = np.flatnonzero(deltas <= 0)
    probability = probability[movable.members[usable]]
    is_changed = padded.take(movable.cells[usable]) == transition.target
    for mask, sign in ((is_changed, 1), (~is_changed & (probability > 0), -1)):
        indices = usable[mask]
        costs = deltas[indices] + sign * probability[mask] + rng.random(len(indices)) / 4
        yield _Candidates(movable.cells[indices], movable.blocks[indices], deltas[indices], costs)


def _pair_within_blocks(first: _Candidates, second: _Candidates) -> tuple[Array, Array]:
    """Pair the candidates of equal rank by cost in each block, and return their two indices."""
    first_blocks, second_blocks = first.blocks, second.blocks
    first_order = np.argsort(first_blocks * _COST_RANGE + first.costs)
    second_order = np.argsort(second_blocks * _COST_RANGE + second.costs)
    first_blocks, second_blocks = first_blocks[first_order], second_blocks[second_order]
    ranks = np.arange(len(first_blocks)) - np.searchsorted(first_blocks, first_blocks)
    partners = np.searchsorted(second_blocks, first_blocks) + ranks
    has_partner = partners < np.searchsorted(second_blocks, first_blocks, side="right")
    return first_order[has_partner], second_order[partners[has_partner]]


def reduce_edges(
    land_use: Array,
    class_index: ClassCellIndex,
    movable: Array,
    block_map: Array,
    probabilities: Scores,
    excess_edges: float,
    rng: np.random.Generator,
) -> None:
    """Move changed cells into concavities and holes, in place, to remove `excess_edges` edges.

    Each transition keeps its cell count in each block.

    Args:
        land_use: The simulated map.
        class_index: The index of the initial map.
        movable: True where a cell may switch class.
        block_map: Each cell's block index.
        probabilities: Among moves that remove equally many edges, probable cells are preferred.
        excess_edges: The number of edges to remove.
        rng: Breaks the remaining ties.
    """
    padded = np.pad(land_use, 1, constant_values=NODATA)
    movable_cells = {}
    for source in sorted({transition.source for transition in probabilities}):
        members = np.flatnonzero(movable.take(class_index.cells[source]))
        cells = class_index.cells[source][members]
        rows, cols = np.divmod(cells, land_use.shape[1])
        padded_cells = ((rows + 1) * padded.shape[1] + cols + 1).astype(np.uint32)
        for parity in (0, 1):
            selected = np.flatnonzero((rows + cols) & 1 == parity)
            movable_cells[source, parity] = _MovableCells(
                members[selected], padded_cells[selected], block_map.take(cells[selected])
            )
    max_move_counts = {
        (source, target): math.ceil(
            _MAX_MOVED_FRACTION * np.sum(padded.take(movable_cells[source, 0].cells) == target)
        )
        for source, target in probabilities
    }
    for iteration, transition in product(range(_ITERATION_COUNT), sorted(probabilities)):
        if excess_edges <= 0:
            break
        to_revert, to_change = _iter_candidates(
            padded,
            movable_cells[transition.source, iteration % 2],
            transition,
            probabilities[transition],
            rng,
        )
        reverted, changed = _pair_within_blocks(to_revert, to_change)
        moves = np.argsort(to_revert.costs[reverted] + to_change.costs[changed])
        moves = moves[: max(max_move_counts[transition], 1)]
        reverted, changed = reverted[moves], changed[moves]
        removed_edges = (
            -to_revert.edge_deltas[reverted].astype(int) - to_change.edge_deltas[changed]
        )
        # Later iterations also accept moves that remove no edge, but enable other moves.
        min_removed_edges = 1 if iteration < _ITERATION_COUNT // 3 else 0
        is_accepted = (removed_edges >= min_removed_edges) & (
            np.cumsum(removed_edges) - removed_edges < excess_edges
        )
        padded.put(to_revert.cells[reverted[is_accepted]], transition.source)
        padded.put(to_change.cells[changed[is_accepted]], transition.target)
        excess_edges -= removed_edges[is_accepted].sum()
    land_use[:] = padded[1:-1, 1:-1]
