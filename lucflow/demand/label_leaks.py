"""Detection of label leakage: a driver whose values identify the cells that changed."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.demand.transitions import cross_tabulate, list_transitions
from lucflow.legend import Transition

_MIN_IOU = 0.8
_MIN_CHANGED_CELLS = 50
_MAX_BINS = 32
# A legitimate driver, such as a zoning plan, can match a few patches. It never matches this many
# patches, or this fraction of all change.
_MIN_LEAKED_PATCHES = 15
_MIN_LEAKED_FRACTION = 0.5

_SAMPLE_TILE_SIZE = 128
_MAX_SAMPLE_TILES = 24


class LabelLeak(NamedTuple):
    """The recall and precision with which a layer identifies the cells of a transition."""

    transition: Transition
    recall: float
    precision: float


def _compute_best_recall_precision(
    sorted_values: Array, changed_values: Array
) -> tuple[float, float]:
    """Return the recall and precision of the set of value bins with the highest IoU.

    Args:
        sorted_values: The layer's values at all cells of the source class, ascending.
        changed_values: The layer's values at the cells that changed.
    """
    changed_count = len(changed_values)
    quantile_levels = np.linspace(0, 1, min(changed_count // 10, _MAX_BINS) + 1)
    bin_edges = np.unique(np.quantile(changed_values, quantile_levels, method="lower"))

    def count_per_bin(ascending_values: Array) -> Array:
        """Count the values equal to each edge, and those between consecutive edges."""
        bounds = [np.searchsorted(ascending_values, bin_edges, side) for side in ("left", "right")]
        return np.diff(np.ravel(bounds, "F"))

    changed_counts = count_per_bin(np.sort(changed_values))
    cell_counts = count_per_bin(sorted_values)
    order = np.argsort(-changed_counts / np.maximum(cell_counts, 1), kind="stable")
    true_positives = changed_counts[order].cumsum()
    predicted_positives = cell_counts[order].cumsum()
    best_index = np.argmax(true_positives / (predicted_positives + changed_count - true_positives))
    recall = true_positives[best_index] / changed_count
    precision = true_positives[best_index] / predicted_positives[best_index]
    return float(recall), float(precision)


def compute_leak_iou_scores(
    layer: Array, start_map: Array, end_map: Array
) -> dict[LabelLeak, float]:
    """Compute each transition's best intersection over union with a set of `layer`'s values."""
    cross_table = cross_tabulate(start_map, end_map, NODATA)
    np.fill_diagonal(cross_table, 0)
    layer = np.nan_to_num(layer, nan=1e38)
    transitions = list_transitions(cross_table >= _MIN_CHANGED_CELLS)
    ious = {}
    for source in {transition.source for transition in transitions}:
        is_eligible = (start_map == source) & (end_map != NODATA)
        values, end_classes = layer[is_eligible], end_map[is_eligible]
        sorted_values = np.sort(values)
        for transition in transitions:
            # If most of a class changes, selecting all of its cells has a high IoU too.
            if transition.source == source and cross_table[transition] < len(values) / 2:
                recall, precision = _compute_best_recall_precision(
                    sorted_values, values[end_classes == transition.target]
                )
                leak = LabelLeak(transition, recall, precision)
                ious[leak] = 1 / (1 / recall + 1 / precision - 1)
    return ious


def find_label_leak(layer: Array, start_map: Array, end_map: Array) -> LabelLeak | None:
    """Return the leak of the largest transition that `layer` identifies, or None.

    All three arrays have shape (y, x), and may be mosaics from a `TileSample`.
    """
    ious = compute_leak_iou_scores(layer, start_map, end_map)
    leaks = [leak for leak, iou in ious.items() if iou >= _MIN_IOU]
    if not leaks:
        return None
    from scipy import ndimage  # slow to import, and seldom needed

    transition_masks = [
        (start_map == leak.transition.source) & (end_map == leak.transition.target)
        for leak in leaks
    ]
    is_leaked = np.logical_or.reduce(transition_masks)
    leaked_fraction = is_leaked.sum() / np.count_nonzero(_compute_change_mask(start_map, end_map))
    if leaked_fraction < _MIN_LEAKED_FRACTION and ndimage.label(is_leaked)[1] < _MIN_LEAKED_PATCHES:
        return None
    return leaks[int(np.argmax([mask.sum() for mask in transition_masks]))]


def _compute_change_mask(start_map: Array, end_map: Array) -> Array:
    return np.asarray((start_map != end_map) & (np.maximum(start_map, end_map) != NODATA))


def _read_window(land_use: Array, window: Window) -> Array:
    return np.asarray(land_use[window.slices])


class TileSample:
    """A random sample of the tiles that contain change, for checks that must finish in seconds.

    Attributes:
        maps: For each year, a mosaic of the sampled tiles, stacked vertically.
    """

    def __init__(self, maps: Mapping[int, Array]) -> None:
        years = sorted(maps)

        def has_change(window: Window) -> bool:
            tiles = (maps[year][window.slices] for year in years)
            return any(_compute_change_mask(start, end).any() for start, end in pairwise(tiles))

        windows = list(iter_tiles(maps[years[0]].shape, _SAMPLE_TILE_SIZE))
        np.random.default_rng(0).shuffle(windows)
        self._windows = list(islice(filter(has_change, windows), _MAX_SAMPLE_TILES)) or windows[:1]
        self.maps = {
            year: self.read_layer(partial(_read_window, maps[year]), NODATA) for year in years
        }

    def read_layer(
        self, read_window: Callable[[Window], Array], fill_value: float = np.nan
    ) -> Array:
        """Read a layer's sampled tiles into a mosaic like `maps`, padded with `fill_value`."""
        padded_tiles = []
        for window in self._windows:
            tile = read_window(window)
            padding = ((0, 1), (0, _SAMPLE_TILE_SIZE - tile.shape[1]))
            padded_tiles.append(np.pad(tile, padding, constant_values=fill_value))
        return np.vstack(padded_tiles)

    def find_latest_leak(
        self, layer: Array, is_used_in_year: Callable[[int], bool]
    ) -> tuple[int, int, LabelLeak] | None:
        """Return (start_year, end_year, leak) of the latest period that `layer` leaks, or None.

        The span from the first period in which it applies to the last map counts as one too.

        Args:
            layer: A mosaic from `read_layer`.
            is_used_in_year: Whether the layer applies to the period that starts in a year.
        """
        periods = [period for period in pairwise(self.maps) if is_used_in_year(period[0])]
        spans = [(start_year, max(self.maps)) for start_year, _ in periods[:1]]
        for start_year, end_year in dict.fromkeys([*reversed(periods), *spans]):
            if leak := find_label_leak(layer, self.maps[start_year], self.maps[end_year]):
                return start_year, end_year, leak
        return None
