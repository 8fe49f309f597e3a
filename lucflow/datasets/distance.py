"""An exact distance transform: ground distance to the nearest cell of a class, tile by tile."""

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array, Window

_STRIP_HEIGHT = 128  # rows
_INITIAL_SEARCH_RADIUS = 512  # columns


@compile_kernel()
def _find_nearest_rows(land_use: Array, class_index: int) -> Array:
    """Find the class's nearest row above (side 0) and below (side 1) each strip of rows.

    Returns:
        Row indices of shape (side, strip, column); -1 where there is none.
    """
    height, width = land_use.shape
    nearest_rows = np.full((2, (height - 1) // _STRIP_HEIGHT + 1, width), -1, np.int32)
    for side, start, stop, step in ((0, 0, height, 1), (1, height - 1, -1, -1)):
        last_rows = np.full(width, -1, np.int32)
        for row in range(start, stop, step):
            if row % _STRIP_HEIGHT == side * (_STRIP_HEIGHT - 1):
                nearest_rows[side, row // _STRIP_HEIGHT] = last_rows
            for col in range(width):
                last_rows[col] = row if land_use[row, col] == class_index else last_rows[col]
    return nearest_rows


@compile_kernel()
def _compute_column_distances(
    land_use: Array,
    class_index: int,
    nearest_rows: Array,
    row_y: Array,
    top: int,
    bottom: int,
    left: int,
    right: int,
) -> Array:
    """Compute the distance to the class within each column of a window.

    `nearest_rows` is from `_find_nearest_rows`, and `row_y` has each row's centre in metres.
    """
    distances = np.full((bottom - top, right - left), np.inf, np.float32)
    # The scans start at the edges of the strips that contain the window.
    first_row = top // _STRIP_HEIGHT * _STRIP_HEIGHT
    last_row = min(((bottom - 1) // _STRIP_HEIGHT + 1) * _STRIP_HEIGHT, len(land_use)) - 1
    for side, start, stop, step in ((0, first_row, bottom, 1), (1, last_row, top - 1, -1)):
        rows = nearest_rows[side, start // _STRIP_HEIGHT, left:right]
        last_y = np.where(rows < 0, np.inf, row_y[rows])
        for row in range(start, stop, step):
            row_classes = land_use[row, left:right]
            for col in range(right - left):
                last_y[col] = row_y[row] if row_classes[col] == class_index else last_y[col]
            if top <= row < bottom:
                row_distances = distances[row - top]
                for col in range(right - left):
                    row_distances[col] = min(row_distances[col], abs(row_y[row] - last_y[col]))
    return distances


@compile_kernel()
def _compute_euclidean_distances(
    column_distances: Array, cell_widths: Array, left: int, right: int
) -> Array:
    """Combine `column_distances` along each row, for the columns from `left` to `right`.

    This is Felzenszwalb and Huttenlocher's lower envelope of parabolas.
    """
    height, width = column_distances.shape
    distances = np.full((height, right - left), np.inf, np.float32)
    # For each parabola of the envelope: its vertex, its value at column 0, and its left boundary.
    vertex_cols = np.empty(width, np.int64)
    intercepts = np.empty(width)
    boundaries = np.empty(width)
    for row in range(height):
        last_index = -1
        cell_width = cell_widths[row]
        # A column farther from the tile than the edge column's own distance cannot be nearest.
        start_col = int(max(0.0, left - column_distances[row, left] / cell_width - 1))
        stop_col = int(min(float(width), right + column_distances[row, right - 1] / cell_width + 1))
        for col in range(start_col, stop_col):
            if column_distances[row, col] == np.inf:
                continue
            intercept = (column_distances[row, col] / cell_width) ** 2 + col * col
            intersection = -np.inf
            while last_index >= 0:
                col_offset = col - vertex_cols[last_index]
                intersection = (intercept - intercepts[last_index]) / (2 * col_offset)
                if intersection > boundaries[last_index]:
                    break
                last_index -= 1
            last_index += 1
            vertex_cols[last_index] = col
            intercepts[last_index] = intercept
            boundaries[last_index] = intersection
        if last_index < 0:
            continue
        index = 0
        for col in range(left, right):
            while index < last_index and boundaries[index + 1] < col:
                index += 1
            dx = (col - vertex_cols[index]) * cell_width
            dy = float(column_distances[row, vertex_cols[index]])
            distances[row, col - left] = np.sqrt(dx * dx + dy * dy)
    return distances


class ClassDistance:
    """The distance to the nearest cell of `class_index`, anywhere on a map.

    `row_spacing`, shape (row, 2), has each row's cell height and width in metres. The map is
    scanned once. After that, a window's cost depends only on its distance from the class.
    """

    def __init__(self, land_use: Array, class_index: int, row_spacing: Array) -> None:
        self._land_use = np.ascontiguousarray(land_use)
        self._class_index = class_index
        self._nearest_rows = _find_nearest_rows(self._land_use, class_index)
        self._cell_widths = row_spacing[:, 1].copy()
        self._row_y = np.cumsum(row_spacing[:, 0]) - row_spacing[:, 0] / 2
        is_in_first_strip = (self._land_use[:_STRIP_HEIGHT] == class_index).any(axis=0)
        is_below_first_strip = self._nearest_rows[1, 0] >= 0
        self._class_cols = np.flatnonzero(is_in_first_strip | is_below_first_strip)

    def compute_window(self, window: Window) -> Array:
        """Compute (y, x) distances in metres; infinite if the class is absent from the map."""
        if not len(self._class_cols):
            return np.full(window.shape, np.inf, np.float32)
        rows, cols = window.slices
        cell_widths = self._cell_widths[rows]
        # Columns beyond the class's outermost ones cannot affect the result.
        min_left = min(self._class_cols[0], cols.start)
        max_right = max(self._class_cols[-1] + 1, cols.stop)
        search_radius = _INITIAL_SEARCH_RADIUS
        while True:
            left = max(cols.start - search_radius, min_left)
            right = min(cols.stop + search_radius, max_right)
            column_distances = _compute_column_distances(
                self._land_use,
                self._class_index,
                self._nearest_rows,
                self._row_y,
                top=rows.start,
                bottom=rows.stop,
                left=left,
                right=right,
            )
            distances = _compute_euclidean_distances(
                column_distances, cell_widths, left=cols.start - left, right=cols.stop - left
            )
            required_radius = distances.max() / cell_widths.min()
            if required_radius <= search_radius or (left, right) == (min_left, max_right):
                return np.asarray(distances)
            search_radius = int(min(required_radius, 8 * search_radius)) + 1
