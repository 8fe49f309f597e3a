"""The grid that every layer is aligned to."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from affine import Affine

from lucflow.core.tiles import Array, Window

MAX_CELLS = 2_000_000_000


@dataclass(frozen=True)
class Grid:
    """A raster's (height, width), affine transform and CRS."""

    shape: tuple[int, int]
    transform: Affine
    crs: str | None  # WKT

    @property
    def full_window(self) -> Window:
        height, width = self.shape
        return Window(top=0, left=0, height=height, width=width)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """(west, south, east, north) in the grid's CRS."""
        height, width = self.shape
        corners = [self.transform @ (col, row) for col in (0, width) for row in (0, height)]
        xs, ys = zip(*corners, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    @property
    def has_extent_like_degrees(self) -> bool:
        """Whether the cells are too small for metres, and the bounds fit on the globe."""
        west, south, east, north = self.bounds
        fits_globe = west > -181 and east < 361 and south > -91 and north < 91
        return fits_globe and abs(self.transform.determinant) <= 0.25

    def compute_coordinates(self, cols: Array, rows: Array) -> Array:
        """Return the stacked CRS coordinates (x, y) of fractional `cols` and `rows`.

        (0, 0) is the outer corner of the first cell.
        """
        cell_coordinates: Any = cols, rows
        return np.array(self.transform @ cell_coordinates, float)

    def crop(self, window: Window) -> Grid:
        """Return the grid of `window`, which may extend beyond this grid."""
        shift = Affine.translation(window.left, window.top)
        return Grid(window.shape, self.transform @ shift, self.crs)

    def extend_to_cover(self, other: Grid) -> Grid:
        """Return this grid extended by whole cells until it also covers `other`."""
        west, south, east, north = other.bounds
        if self.crs and other.crs and self.crs != other.crs:
            from pyproj import Transformer  # slow to import, and rarely needed

            transformer = Transformer.from_crs(other.crs, self.crs, always_xy=True)
            west, south, east, north = transformer.transform_bounds(west, south, east, north)
        corners = [~self.transform @ corner for corner in product((west, east), (south, north))]
        cols, rows = np.round([*corners, (0, 0), self.shape[::-1]], 3).T
        top, left = math.floor(rows.min()), math.floor(cols.min())
        return self.crop(
            Window(top, left, math.ceil(rows.max()) - top, math.ceil(cols.max()) - left)
        )

    def orient_north_up(self) -> Grid:
        """Return a grid of the same cells whose first row is the northernmost."""
        if self.transform.e <= 0:
            return self
        flip = Affine.translation(0, self.shape[0]) @ Affine.scale(1, -1)
        return Grid(self.shape, self.transform @ flip, self.crs)
