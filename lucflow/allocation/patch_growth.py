"""The automaton's inner loop: draw a seed cell, grow a patch from it, and repeat.

A packed cell is `row << 32 | col`. A heap entry is a packed cell shifted left by four bits, with
the cell's visit count in those bits.
"""

import heapq
from typing import NamedTuple

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array

MIN_WEIGHT = 2.0**-31  # even a cell of probability 0 can be drawn, so demand is always met
BIN_COUNT = 125  # probability bins, four per octave, from MIN_WEIGHT to 1
_CURRENT_PATCH = 254  # the temporary class of the cells of the growing patch

# Adjacency rules: what a new patch may not touch. Adjacent patches would merge, and exceed their
# drawn sizes.
AVOID_NOTHING = 0
AVOID_PATCHES = 1  # other patches of the same transition
AVOID_TARGET = 2  # those, and the target class of the initial map


class CompetingTransitions(NamedTuple):
    """The transitions from one class. Each array has one entry per transition."""

    probability: Array  # (transition_count, height, width)
    targets: Array
    quotas: Array  # decremented as cells change
    mu: Array  # of the lognormal patch size
    sigma: Array
    isometry: Array


class SeedPool(NamedTuple):
    """Candidate seed cells, grouped by transition and by probability bin."""

    cells: Array
    weights: Array
    bin_starts: Array  # (transition_count, BIN_COUNT), as are the next two
    bin_sizes: Array
    bin_weights: Array  # the sum of `weights` in each bin


@compile_kernel()
def _clip_weight(probability: float) -> np.float32:
    return np.float32(min(probability, 1.0) if probability > MIN_WEIGHT else MIN_WEIGHT)


@compile_kernel()
def _get_bin_index(weight: np.float32) -> int:
    """Read the quarter-octave from the exponent and two mantissa bits, without a logarithm."""
    return int(np.int64(np.float32(weight).view(np.uint32) >> 21) - (127 - 31) * 4)


@compile_kernel()
def build_seed_pool(cells: Array, probability: Array, end_offsets: Array) -> SeedPool:
    """Sort each transition's candidates into probability bins, by counting sort.

    Args:
        cells: The flat indices of all transitions' candidates, concatenated.
        probability: One value for each of `cells`.
        end_offsets: The index in `cells` at which each transition's candidates end.
    """
    transition_count = len(end_offsets)
    bin_sizes = np.zeros((transition_count, BIN_COUNT), np.int64)
    bin_weights = np.zeros((transition_count, BIN_COUNT))
    for transition_index in range(transition_count):
        start = end_offsets[transition_index - 1] if transition_index else 0
        for i in range(start, end_offsets[transition_index]):
            weight = _clip_weight(probability[i])
            bin_sizes[transition_index, _get_bin_index(weight)] += 1
            bin_weights[transition_index, _get_bin_index(weight)] += weight
    bin_starts = (np.cumsum(bin_sizes) - bin_sizes.ravel()).reshape(bin_sizes.shape)
    sorted_cells = np.empty(len(cells), np.int32)
    sorted_weights = np.empty(len(cells), np.float32)
    next_slots = bin_starts.copy()
    for transition_index in range(transition_count):
        start = end_offsets[transition_index - 1] if transition_index else 0
        for i in range(start, end_offsets[transition_index]):
            weight = _clip_weight(probability[i])
            slot = next_slots[transition_index, _get_bin_index(weight)]
            sorted_cells[slot] = cells[i]
            sorted_weights[slot] = weight
            next_slots[transition_index, _get_bin_index(weight)] += 1
    return SeedPool(sorted_cells, sorted_weights, bin_starts, bin_sizes, bin_weights)


@compile_kernel()
def _sample_index(weights: Array, rng: np.random.Generator) -> int:
    """Draw an index in proportion to `weights`; -1 if none is positive."""
    remaining = rng.random() * weights.sum()
    selected_index = -1
    for index in range(len(weights)):
        if weights[index] > 0:
            remaining = remaining - weights[index]
            selected_index = index
            if remaining < 0:
                break
    return selected_index


@compile_kernel()
def _violates_adjacency(
    before: Array, after: Array, row: int, col: int, source: int, target: int, adjacency_rule: int
) -> bool:
    if adjacency_rule != AVOID_NOTHING:
        for r in range(max(row - 1, 0), min(row + 2, after.shape[0])):
            for c in range(max(col - 1, 0), min(col + 2, after.shape[1])):
                # The target class is read from `before`, even where another transition changed it.
                if (after[r, c] == target and before[r, c] == source) or (
                    adjacency_rule == AVOID_TARGET and before[r, c] == target
                ):
                    return True
    return False


@compile_kernel()
def grow_patches(
    before: Array,
    after: Array,
    eligible: Array,
    source: int,
    transitions: CompetingTransitions,
    pool: SeedPool,
    adjacency_rule: int,
    rng: np.random.Generator,
    seed_map: Array,
) -> None:
    """Change cells of `after` until each transition's quota is met or its seeds are exhausted.

    Each probability bin gets a fraction of the quota in proportion to its total weight, and seeds
    are drawn from the bins that are still below it. That keeps the draw proportional to
    probability even where the most probable cells are used up.

    Args:
        before: The initial map.
        after: The simulated map; updated in place.
        eligible: True where a cell may change; updated in place.
        source: The class that all `transitions` start from.
        transitions: Their `quotas` are decremented in place.
        pool: The candidate seed cells; those drawn are removed.
        adjacency_rule: AVOID_NOTHING, AVOID_PATCHES or AVOID_TARGET.
        rng: The source of all random draws.
        seed_map: Unless it is empty, each changed cell gets the flat index of its patch's seed.
    """
    height, width = after.shape
    total_weights = np.maximum(pool.bin_weights.sum(axis=1), MIN_WEIGHT)
    bin_quotas = pool.bin_weights * (transitions.quotas / total_weights)[:, None]
    bin_deficits = bin_quotas.copy()
    bin_odds = np.empty(BIN_COUNT)
    transition_odds = transitions.quotas.astype(np.float64)
    size_carry = np.zeros(len(transition_odds))  # cells left over by blocked patches and rounding
    visit_counts = np.zeros((height, width), np.uint8)
    # The first element of each list only gives numba the list's type.
    frontier = [(0.0, 0)]
    visited_cells = [0]
    patch_cells = [0]
    while transition_odds.sum() > 0:
        transition_index = _sample_index(transition_odds, rng)
        target = transitions.targets[transition_index]
        probability = transitions.probability[transition_index]
        for bin_index in range(BIN_COUNT):
            deficit = max(bin_deficits[transition_index, bin_index], 0.0)
            odds = deficit + 1e-6 * bin_quotas[transition_index, bin_index]
            bin_odds[bin_index] = odds if pool.bin_sizes[transition_index, bin_index] else 0.0
        bin_index = _sample_index(bin_odds, rng)
        if bin_index < 0:
            transition_odds[transition_index] = 0
            continue

        # Rejection sampling within the bin, without replacement.
        seed_cell = -1
        bin_start = pool.bin_starts[transition_index, bin_index]
        max_weight = 2.0 ** (bin_index // 4 - 31) * (1 + (bin_index % 4 + 1) / 4)
        while seed_cell < 0 and pool.bin_sizes[transition_index, bin_index]:
            slot = bin_start + int(rng.random() * pool.bin_sizes[transition_index, bin_index])
            if rng.random() * max_weight < pool.weights[slot]:
                row, col = divmod(pool.cells[slot], width)
                pool.bin_sizes[transition_index, bin_index] -= 1
                last_slot = bin_start + pool.bin_sizes[transition_index, bin_index]
                pool.cells[slot] = pool.cells[last_slot]
                pool.weights[slot] = pool.weights[last_slot]
                if eligible[row, col] and not _violates_adjacency(
                    before, after, row, col, source, target, adjacency_rule
                ):
                    seed_cell = row << 32 | col
        if seed_cell < 0:
            continue

        mu, sigma = transitions.mu[transition_index], transitions.sigma[transition_index]
        drawn_size = np.exp(mu + sigma * rng.standard_normal())
        carry = min(max(size_carry[transition_index], -drawn_size), 2 * drawn_size + 1)
        quota = float(transitions.quotas[transition_index])
        patch_size = int(min(max(np.rint(drawn_size + carry), 1.0), quota))
        # With exponential arrival times, a frontier cell is next in proportion to its weight.
        frontier.clear()
        frontier.append((0.0, seed_cell << 4))
        while frontier and len(patch_cells) <= patch_size:
            current_time, entry = heapq.heappop(frontier)
            row, col = entry >> 36, entry >> 4 & 0xFFFFFFFF
            is_stale = visit_counts[row, col] != entry & 15 or not eligible[row, col]
            if is_stale or _violates_adjacency(
                before, after, row, col, source, target, adjacency_rule
            ):
                continue
            after[row, col] = _CURRENT_PATCH
            eligible[row, col] = False
            patch_cells.append(entry >> 4)
            bin_deficits[transition_index, _get_bin_index(_clip_weight(probability[row, col]))] -= 1
            if len(patch_cells) > patch_size:
                break
            for r in range(max(row - 1, 0), min(row + 2, height)):
                for c in range(max(col - 1, 0), min(col + 2, width)):
                    if eligible[r, c]:
                        weight = float(_clip_weight(probability[r, c]))
                        for _ in range(visit_counts[r, c]):
                            weight *= transitions.isometry[transition_index]
                        visit_counts[r, c] += 1
                        visited_cells.append(r << 32 | c)
                        delay = rng.standard_exponential() / max(weight, 1e-300)
                        new_entry = (r << 32 | c) << 4 | visit_counts[r, c]
                        heapq.heappush(frontier, (current_time + delay, new_entry))

        grown_count = len(patch_cells) - 1
        transitions.quotas[transition_index] -= grown_count
        transition_odds[transition_index] = transitions.quotas[transition_index]
        size_carry[transition_index] += drawn_size - grown_count
        flat_seed_index = (seed_cell >> 32) * width + (seed_cell & 0xFFFFFFFF)
        while len(patch_cells) > 1:
            cell = patch_cells.pop()
            after[cell >> 32, cell & 0xFFFFFFFF] = target
            if len(seed_map):
                seed_map[cell >> 32, cell & 0xFFFFFFFF] = flat_seed_index
        while len(visited_cells) > 1:
            cell = visited_cells.pop()
            visit_counts[cell >> 32, cell & 0xFFFFFFFF] = 0
