"""Ground distances and areas in any CRS, from earth-centred Cartesian coordinates of cells."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from pyproj import CRS, Geod, Transformer

from lucflow.core.tiles import Array, Window, iter_tiles
from lucflow.geo.grid import Grid

_ELLIPSOID = Geod(ellps="WGS84")
_MEAN_RADIUS_METRES = 6_371_008.8
_LATTICE_SPACING_METRES = 4000  # the surface deviates 0.3 m from a chord of this length
_MAX_LATTICE_STEP = 64  # cells


class _LatticeAxis(NamedTuple):
    """The position in the lattice of each row, or each column, of a window."""

    node_indices: Array  # of the preceding node
    fractions: Array  # of the interval from that node to the next, at the cell's centre
    spacings: Array  # the length of that interval, in cells


class GeodeticGrid:
    """Cartesian coordinates of a grid: exact on a coarse lattice of cell corners, bilinear between.

    A grid with no CRS, or a local one, is treated as a plane; with no CRS its unit is one metre.

    Attributes:
        is_georeferenced: Whether the CRS has a geodetic datum, so that the grid is not a plane.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        crs = CRS(grid.crs) if grid.crs else None
        self.is_georeferenced = crs is not None and crs.geodetic_crs is not None
        self._metres_per_unit = (
            crs.axis_info[0].unit_conversion_factor if crs and crs.axis_info else 1.0
        )
        self._geodetic_crs = crs.geodetic_crs if crs else None

    def to_cartesian(self, x: Array, y: Array, crs: str | None = None) -> Array:
        """Convert points in `crs` (by default the grid's) to (..., 3) coordinates in metres."""
        if self._geodetic_crs is None:
            return np.stack([x, y, np.zeros_like(x)], axis=-1) * self._metres_per_unit
        transformer = Transformer.from_crs(crs or self.grid.crs, self._geodetic_crs, always_xy=True)
        radians_per_unit = self._geodetic_crs.axis_info[0].unit_conversion_factor
        lon, lat = (np.asarray(angle) * radians_per_unit for angle in transformer.transform(x, y))
        with np.errstate(invalid="ignore"):
            normal_radius = _ELLIPSOID.a / np.sqrt(1 - _ELLIPSOID.es * np.sin(lat) ** 2)
            axis_distance = normal_radius * np.cos(lat)
            z = normal_radius * (1 - _ELLIPSOID.es) * np.sin(lat)
            return np.stack([axis_distance * np.cos(lon), axis_distance * np.sin(lon), z], axis=-1)

    def chord_to_arc(self, chord: Array) -> Array:
        """Convert straight-line distances to great-circle distances, both in metres."""
        if not self.is_georeferenced:
            return chord
        diameter = 2 * _MEAN_RADIUS_METRES
        return np.asarray(diameter * np.arcsin(np.minimum(chord / diameter, 1)))

    def _compute_cartesian_grid(self, rows: Array, cols: Array) -> Array:
        """Return the (len(rows), len(cols), 3) coordinates of fractional rows and columns."""
        mesh_cols, mesh_rows = np.meshgrid(cols, rows)
        x, y = self.grid.compute_coordinates(mesh_cols, mesh_rows)
        return self.to_cartesian(x, y)

    @cached_property
    def row_spacing(self) -> Array:
        """Each row's (cell height, cell width) in metres, measured at the central column."""
        height, width = self.grid.shape
        edges = self._compute_cartesian_grid(np.arange(height + 1), np.array([width / 2]))[:, 0]
        sides = self._compute_cartesian_grid(
            np.arange(height) + 0.5, np.array([width - 1, width + 1]) / 2
        )
        steps = np.stack([np.diff(edges, axis=0), sides[:, 1] - sides[:, 0]], axis=1)
        return np.asarray(np.linalg.norm(steps, axis=-1))

    @property
    def cell_size(self) -> float:
        """The side in metres of a square that has the median cell area."""
        return float(np.sqrt(np.nanmedian(self.row_spacing.prod(axis=1))))

    def _compute_lattice(self, window: Window) -> tuple[Array, list[_LatticeAxis]]:
        """Return the coordinates of the nodes around `window`, and its row and column axes."""
        step = int(np.clip(_LATTICE_SPACING_METRES / self.cell_size, 1, _MAX_LATTICE_STEP))
        offsets_by_axis = []
        axes = []
        for span, size in zip(window.slices, self.grid.shape, strict=True):
            offsets = np.minimum(np.arange(span.start // step * step, span.stop + step, step), size)
            cell_indices = np.arange(span.start, span.stop)
            node_indices = (cell_indices - offsets[0]) // step
            spacings = np.diff(offsets)[node_indices]
            fractions = (cell_indices + 0.5 - offsets[node_indices]) / spacings
            offsets_by_axis.append(offsets)
            axes.append(_LatticeAxis(node_indices, fractions, spacings))
        node_rows, node_cols = offsets_by_axis
        return np.nan_to_num(self._compute_cartesian_grid(node_rows, node_cols)), axes

    def compute_cell_centres(self, window: Window) -> Array:
        """Return the (y, x, 3) Cartesian coordinates of the cell centres, in metres."""
        nodes, (row_axis, col_axis) = self._compute_lattice(window)
        rows, cols = row_axis.node_indices, col_axis.node_indices
        node_rows = nodes[:, cols] + np.diff(nodes, axis=1)[:, cols] * col_axis.fractions[:, None]
        return np.asarray(
            node_rows[rows] + np.diff(node_rows, axis=0)[rows] * row_axis.fractions[:, None, None]
        )

    def compute_cell_areas(self, window: Window) -> Array:
        """Return the (y, x) cell areas in square metres."""
        nodes, (row_axis, col_axis) = self._compute_lattice(window)
        normals = np.cross(nodes[1:, 1:] - nodes[:-1, :-1], nodes[1:, :-1] - nodes[:-1, 1:])
        quad_areas = np.linalg.norm(normals, axis=-1) / 2
        return np.asarray(
            quad_areas[row_axis.node_indices][:, col_axis.node_indices]
            / np.outer(row_axis.spacings, col_axis.spacings)
        )

    def compute_cell_hectares(self) -> Array:
        """Return the area in hectares of every cell of the grid, as float32."""
        hectares = np.empty(self.grid.shape, np.float32)
        for window in iter_tiles(self.grid.shape):
            hectares[window.slices] = self.compute_cell_areas(window) / 1e4
        return hectares
