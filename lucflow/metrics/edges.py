"""Edge density, a measure of landscape fragmentation."""

import numpy as np

from lucflow.core.tiles import NODATA, Array


def compute_edge_density(land_use: Array) -> float:
    """Compute the fraction of 4-adjacent pairs of mapped cells that differ in class; 0 to 1."""
    edge_count, pair_count = count_edges(land_use)
    return edge_count / max(pair_count, 1)


def count_edges(land_use: Array) -> tuple[int, int]:
    """Count the 4-adjacent pairs of mapped cells: (those that differ in class, all of them)."""
    edge_count = pair_count = 0
    vertical_pairs = (land_use[1:], land_use[:-1])
    horizontal_pairs = (land_use[:, 1:], land_use[:, :-1])
    for classes, neighbour_classes in (vertical_pairs, horizontal_pairs):
        is_valid = np.maximum(classes, neighbour_classes) != NODATA
        edge_count += int(np.count_nonzero(is_valid & (classes != neighbour_classes)))
        pair_count += int(np.count_nonzero(is_valid))
    return edge_count, pair_count
