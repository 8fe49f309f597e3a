"""Class-level landscape metrics, as FRAGSTATS defines them (McGarigal et al. 2012).

Patches are 8-connected. Edges with no data, and the map's border, do not count as edges, but no
cell beside them is core.
"""

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import NODATA, Array


@compile_kernel()
def _find_root(parents: Array, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@compile_kernel()
def _measure_patches(land_use: Array, hectares: Array) -> tuple[Array, Array]:
    """Return each patch's class and hectares, by union-find over the runs of each row."""
    height, width = land_use.shape
    parents = np.empty(land_use.size, np.int32)
    classes = np.empty(land_use.size, np.uint8)
    areas = np.empty(land_use.size)
    labels = np.empty((2, width), np.int32)  # of this row and the one above
    run_count = 0
    for row in range(height):
        current, above = labels[row % 2], labels[1 - row % 2]
        start = 0
        while start < width:
            land_class, end, area = land_use[row, start], start, 0.0
            while end < width and land_use[row, end] == land_class:
                area += hectares[row, end]
                current[end] = run_count
                end += 1
            if land_class != NODATA:
                parents[run_count], classes[run_count], areas[run_count] = (
                    run_count,
                    land_class,
                    area,
                )
                previous_label = -1
                for col in range(max(start - 1, 0), min(end + 1, width) if row else 0):
                    if land_use[row - 1, col] == land_class and above[col] != previous_label:
                        previous_label = above[col]
                        root = _find_root(parents, previous_label)
                        if root != run_count:
                            parents[root] = run_count
                            areas[run_count] += areas[root]
                run_count += 1
            start = end
    roots = np.flatnonzero(parents[:run_count] == np.arange(run_count))
    return classes[roots], areas[roots]


@compile_kernel()
def _sum_adjacencies(land_use: Array, hectares: Array, row_spacing: Array) -> Array:
    """Return four rows by class: cells, like adjacencies, metres of edge, and core hectares."""
    height, width = land_use.shape
    sums = np.zeros((4, NODATA + 1))
    for row in range(height):
        cell_height, cell_width = row_spacing[row]
        for col in range(width):
            land_class = land_use[row, col]
            if land_class == NODATA:
                continue
            up = land_use[row - 1, col] if row else NODATA
            down = land_use[row + 1, col] if row + 1 < height else NODATA
            left = land_use[row, col - 1] if col else NODATA
            right = land_use[row, col + 1] if col + 1 < width else NODATA
            sums[0, land_class] += 1
            sums[1, land_class] += int(down == land_class) + int(right == land_class)
            if up == down == left == right == land_class:
                sums[3, land_class] += hectares[row, col]
                continue
            for neighbour, length in (
                (up, cell_width),
                (down, cell_width),
                (left, cell_height),
                (right, cell_height),
            ):
                if neighbour != land_class and neighbour != NODATA:
                    sums[2, land_class] += length
    return sums


def _count_max_adjacencies(cell_counts: Array) -> Array:
    """Return the like adjacencies of the most compact patch of each number of cells."""
    return np.asarray(2 * cell_counts - np.ceil(2 * np.sqrt(cell_counts)))


def compute_landscape_metrics(
    land_use: Array, class_count: int, hectares: Array, row_spacing: Array
) -> dict[str, Array]:
    """Return each metric by class, with NaN where it is undefined.

    Args:
        land_use: Class indices, of shape (height, width).
        class_count: The length of each result.
        hectares: Each cell's area.
        row_spacing: Each row's (cell height, cell width), in metres.
    """
    patch_classes, patch_areas = _measure_patches(land_use, hectares)
    sums = _sum_adjacencies(land_use, hectares, row_spacing)[:, :class_count]
    cell_counts, like_counts, edge_metres, core_areas = sums
    patch_counts = np.bincount(patch_classes, minlength=class_count)
    largest_areas = np.zeros(class_count)
    np.maximum.at(largest_areas, patch_classes, patch_areas)
    with np.errstate(invalid="ignore"):
        return {
            "patch_count": patch_counts,
            "mean_patch_ha": np.bincount(patch_classes, patch_areas, class_count) / patch_counts,
            "largest_patch_index": 100 * largest_areas / patch_areas.sum(),
            "edge_density": edge_metres / patch_areas.sum(),
            "aggregation_index": 100 * like_counts / _count_max_adjacencies(cell_counts),
            "core_area_ha": core_areas,
        }
