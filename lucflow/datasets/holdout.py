"""Selection of the spatial holdout: the area that is reserved for validation."""

from collections.abc import Sequence

import numpy as np

from lucflow.core.tiles import NODATA, Array
from lucflow.datasets.training_pairs import BlockMask
from lucflow.demand.transitions import MIN_TRANSITION_CELLS, cross_tabulate
from lucflow.legend import Transition

VALIDATION_FRACTION = 0.15
_MAX_BLOCK_SIZE = 81
_MIN_BLOCK_COUNT = 150
_CANDIDATE_COUNT = 300


def _count_per_block(mask: Array, block_size: int) -> Array:
    """Count the true cells of `mask`, into an array of shape (block row, block column)."""
    left_edges = np.arange(0, mask.shape[1], block_size)
    return np.stack(
        [
            np.add.reduceat(mask[top : top + block_size].sum(axis=0), left_edges)
            for top in range(0, len(mask), block_size)
        ]
    )


def compute_block_size(cell_count: int) -> int:
    """Compute a block's side in cells, for a study area of `cell_count` cells."""
    return int(np.clip(np.sqrt(cell_count / _MIN_BLOCK_COUNT), 1, _MAX_BLOCK_SIZE))


def select_validation_blocks(
    start_map: Array,
    end_map: Array,
    transitions: Sequence[Transition],
    seed: int,
    earlier_maps: Sequence[Array] = (),
) -> BlockMask:
    """Select about 15 % of the area in random blocks, stratified by transition.

    The strata are each transition's changed and unchanged cells. Of many random candidates, the
    one whose fraction of every stratum is closest to 15 % is selected. The block size is halved
    until every stratum has cells in both splits. A transition that is rare since `start_map` is
    counted from whichever of `start_map` and `earlier_maps` gives it the most cells.
    """
    is_valid = (start_map != NODATA) & (end_map != NODATA)
    rng = np.random.default_rng(seed)
    block_size = compute_block_size(int(is_valid.sum()))
    start_maps = [start_map, *earlier_maps]
    cross_tables = np.array([cross_tabulate(land_use, end_map, NODATA) for land_use in start_maps])
    while True:
        valid_counts = _count_per_block(is_valid, block_size)
        strata = [valid_counts]
        for source, target in transitions:
            cell_counts = cross_tables[:, source, target]
            map_index = 0 if cell_counts[0] >= MIN_TRANSITION_CELLS else cell_counts.argmax()
            is_eligible = (start_maps[map_index] == source) & (end_map != NODATA)
            changed_counts = _count_per_block(is_eligible & (end_map == target), block_size)
            strata += [changed_counts, _count_per_block(is_eligible, block_size) - changed_counts]
        counts = np.stack([stratum.ravel() for stratum in strata if stratum.sum() > 1], axis=1)
        fractions = counts / counts.sum(axis=0)
        occupied_blocks = np.flatnonzero(counts.any(axis=1))
        candidates = []
        for _ in range(_CANDIDATE_COUNT):
            shuffled_blocks = rng.permutation(occupied_blocks)
            cumulative_area = np.cumsum(fractions[shuffled_blocks, 0])
            blocks = shuffled_blocks[: np.searchsorted(cumulative_area, VALIDATION_FRACTION) + 1]
            validation_fractions = fractions[blocks].sum(axis=0)
            is_unsplit = (validation_fractions == 0) | (validation_fractions > 1 - 1e-9)
            max_error = np.abs(validation_fractions - VALIDATION_FRACTION).max()
            candidates.append((int(is_unsplit.sum()), max_error, blocks))
        unsplit_count, _, blocks = min(candidates, key=lambda candidate: candidate[:2])
        if not unsplit_count or block_size == 1:
            is_selected = np.zeros(valid_counts.shape, bool)
            is_selected.flat[blocks] = True
            return BlockMask(block_size, is_selected)
        block_size //= 2


def select_validation_strip(
    start_map: Array, end_map: Array, transitions: Sequence[Transition]
) -> BlockMask:
    """Select one north-south strip with 15 % of the area, as in the paper.

    It is the strip whose fraction of every transition's cells is closest to 15 %.
    """
    is_valid = (start_map != NODATA) & (end_map != NODATA)
    block_size = max(compute_block_size(int(is_valid.sum())) // 4, 1)
    valid_counts = _count_per_block(is_valid, block_size)
    strata = [valid_counts]
    for source, target in transitions:
        strata.append(_count_per_block((start_map == source) & (end_map == target), block_size))
    cumulative_counts = np.cumsum([np.r_[0, stratum.sum(axis=0)] for stratum in strata], axis=1)
    cumulative_fractions = cumulative_counts / np.maximum(cumulative_counts[:, -1:], 1)
    cumulative_area = cumulative_fractions[0]
    starts = np.flatnonzero(cumulative_area <= 1 - VALIDATION_FRACTION)
    stops = np.searchsorted(cumulative_area, cumulative_area[starts] + VALIDATION_FRACTION - 1e-9)
    strip_fractions = cumulative_fractions[:, stops] - cumulative_fractions[:, starts]
    best_index = np.abs(strip_fractions - VALIDATION_FRACTION).max(axis=0).argmin()
    is_selected = np.zeros(valid_counts.shape, bool)
    is_selected[:, starts[best_index] : stops[best_index]] = True
    return BlockMask(block_size, is_selected)
