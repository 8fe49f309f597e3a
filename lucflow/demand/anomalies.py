"""Detection of likely errors in a series of maps: in nodata, background or class codes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import NODATA, Array
from lucflow.demand.transitions import list_transitions

COMMON_NODATA_CODES = (0, 15, 99, 127, 128, 254, 255, 999, 9999, 32767, 65534)
_MAX_DOWNSAMPLED_CELLS = 1_000_000
_MIN_ANOMALY_CELLS = 100


def downsample_map(land_use: Array) -> Array:
    """Take rows and columns at a fixed stride, which leaves at most about a million cells."""
    stride = int(np.ceil(np.sqrt(land_use.size / _MAX_DOWNSAMPLED_CELLS)))
    return np.ascontiguousarray(land_use[::stride, ::stride])


def _get_border_values(values: Array) -> Array:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _select_border_patches(mask: Array) -> Array:
    """Return the part of `mask` that is connected to the map's border."""
    from scipy import ndimage  # slow to import, and seldom needed

    patch_labels, patch_count = ndimage.label(mask)
    is_on_border = np.zeros(patch_count + 1, bool)
    is_on_border[_get_border_values(patch_labels)] = True
    return np.asarray(is_on_border[patch_labels] & mask)


class BackgroundEvidence(NamedTuple):
    description: str  # completes the sentence "the code 0 ..."
    is_conclusive: bool


def detect_background_class(
    maps: Sequence[Array], class_index: int, class_count: int
) -> BackgroundEvidence | None:
    """Return evidence that `class_index` only pads the grid around the study area, or None."""
    maps_with_class = [land_use for land_use in maps if (land_use == class_index).any()]
    if not maps_with_class or class_count < 3:  # one of two classes always fills the border
        return None
    class_mask = maps_with_class[-1] == class_index
    has_nodata = np.logical_or.reduce([land_use == NODATA for land_use in maps])
    if has_nodata[class_mask].mean() > 0.9:
        return BackgroundEvidence("lies where other years have no data", is_conclusive=True)
    border_fraction = np.mean(_get_border_values(class_mask))
    if border_fraction > 0.4:
        connected_fraction = _select_border_patches(class_mask).sum() / class_mask.sum()
        if connected_fraction > 0.5:
            return BackgroundEvidence(
                f"fills {border_fraction:.0%} of the border",
                is_conclusive=bool(connected_fraction > 0.95),
            )
    return None


def has_class_like_nodata(maps: Sequence[Array]) -> bool:
    """Return whether the nodata cells of `maps`, in date order, behave like a land-use class.

    They do if they change between dates, unlike the background, but mostly persist, unlike clouds.
    """
    for start_nodata, end_nodata in pairwise(land_use == NODATA for land_use in maps):
        is_changed = start_nodata != end_nodata
        if np.count_nonzero(is_changed) >= _MIN_ANOMALY_CELLS:
            # Nodata that is connected to the border differs by whole strips if the extents differ.
            has_nodata = start_nodata | end_nodata
            is_interior = has_nodata & ~_select_border_patches(has_nodata)
            persistent_count = np.count_nonzero(is_interior & start_nodata & end_nodata)
            changed_count = np.count_nonzero(is_interior & is_changed)
            min_changed_count = max(_MIN_ANOMALY_CELLS / 2, 0.02 * persistent_count)
            if changed_count >= min_changed_count and persistent_count > changed_count / 3:
                return True
    return False


def find_swapped_classes(cross_table: Array) -> Iterator[tuple[int, int]]:
    """Yield the (from, to) pairs in which one class becomes another almost entirely.

    Nothing is yielded unless some class is the source of one pair and the target of another.
    """
    start_counts, end_counts = cross_table.sum(axis=1), cross_table.sum(axis=0)
    is_recoded = cross_table > 0.7 * np.maximum.outer(start_counts, end_counts)
    is_recoded &= cross_table >= _MIN_ANOMALY_CELLS
    np.fill_diagonal(is_recoded, False)
    is_chained = is_recoded.any(axis=0) & is_recoded.any(axis=1)
    if is_chained.any():
        yield from list_transitions(is_recoded)
