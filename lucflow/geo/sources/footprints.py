"""The coverage of a collection, from the bounding boxes of its STAC items."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyproj import Transformer

from lucflow.core.tiles import Array
from lucflow.geo.grid import Grid


def _is_covered(items: Sequence[Any], longitude: Array, latitude: Array) -> Array:
    is_covered = np.zeros(np.shape(longitude), bool)
    for west, south, east, north in (item.bbox for item in items):
        is_in_longitude_range = (longitude - west) % 360 <= (east - west) % 360
        is_covered |= is_in_longitude_range & (south <= latitude) & (latitude <= north)
    return is_covered


def compute_uncovered_mask(items: Sequence[Any], grid: Grid) -> Array:
    """Return a mask of the cells whose centre lies in the bounding box of none of `items`."""
    rows, cols = np.indices(grid.shape) + 0.5
    x, y = grid.compute_coordinates(cols, rows)
    transformer = Transformer.from_crs(grid.crs, "EPSG:4326", always_xy=True)
    longitude, latitude = transformer.transform(x, y)
    return ~_is_covered(items, longitude, latitude)


def select_uncovered_items(candidates: Sequence[Any], items: Sequence[Any]) -> list[Any]:
    """Return the `candidates` whose centre lies in the bounding box of none of `items`."""
    uncovered = []
    for candidate in candidates:
        longitude, latitude = np.reshape(candidate.bbox, (2, 2)).mean(axis=0)
        if not _is_covered(items, longitude, latitude):
            uncovered.append(candidate)
    return uncovered
