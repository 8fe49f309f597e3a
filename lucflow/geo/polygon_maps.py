"""Rasterising land-use maps that are stored as polygons."""

import math
import re
from collections.abc import Mapping

import numpy as np
import shapely
from affine import Affine

from lucflow.core.errors import StudyError
from lucflow.core.tiles import Array
from lucflow.geo.grid import Grid
from lucflow.geo.labels import parse_class_code
from lucflow.geo.vectors import (
    METRES_PER_DEGREE,
    list_attribute_columns,
    rasterize_values,
    read_layer,
    read_shapes,
    reproject_polygons,
)

_DEFAULT_CELL_COUNT = 1e6
_MAX_INFERRED_CELLS = 1e8
_ROUND_CELL_SIZES = np.outer(10.0 ** np.arange(-1, 6), (1, 2, 3, 5)).ravel()  # metres


def _infer_source_cell_size(vertices: Array) -> Array | None:
    """Return the cell (width, height) of the raster that was polygonised, or None if none was."""
    steps_by_axis = [np.diff(np.unique(axis.round(9))) for axis in vertices.T]
    min_steps = np.array([steps.min(initial=np.inf) for steps in steps_by_axis])
    step_ratios = np.concatenate(
        [steps / min_step for steps, min_step in zip(steps_by_axis, min_steps, strict=True)]
    )
    cell_counts = np.rint(np.ptp(vertices, axis=0) / min_steps)
    if (
        len(step_ratios) < 20
        or cell_counts.prod() > _MAX_INFERRED_CELLS
        or np.abs(step_ratios - step_ratios.round()).max() > 1e-3
    ):
        return None
    return np.asarray(np.ptp(vertices, axis=0) / cell_counts)


def build_polygon_grid(
    path: str, layer: str | None, crs: str | None, cell_size: float | None
) -> Grid:
    """Return a grid that covers the polygons at `path`, with cells of `cell_size` metres.

    If `cell_size` is None, use the cells of the raster that was polygonised, or else a round
    size that gives about a million cells.
    """
    table = read_layer(path, layer, columns=[])
    if not hasattr(table, "geometry") or not table.geom_type.str.contains("Polygon").any():
        raise StudyError(f"{path} holds neither a raster nor polygons. Export the map again.")
    table = table if table.crs or not crs else table.set_crs(crs)
    west, south, east, north = table.total_bounds
    metres_per_unit = table.crs.axis_info[0].unit_conversion_factor if table.crs else 1
    if table.crs and table.crs.is_geographic:
        metres_per_unit = METRES_PER_DEGREE
    resolution = None
    if not cell_size:
        resolution = _infer_source_cell_size(shapely.get_coordinates(table.geometry))
    if resolution is None:
        area = (east - west) * (north - south)
        ideal_size = metres_per_unit * math.sqrt(area / _DEFAULT_CELL_COUNT)
        size_metres = (
            cell_size or _ROUND_CELL_SIZES[np.abs(np.log(_ROUND_CELL_SIZES / ideal_size)).argmin()]
        )
        resolution = np.full(2, size_metres / metres_per_unit)
    extent_in_cells = np.round([east - west, north - south] / resolution, 3)
    width, height = np.ceil(extent_in_cells).astype(int).tolist()
    transform = Affine(float(resolution[0]), 0, float(west), 0, -float(resolution[1]), float(north))
    return Grid((height, width), transform, table.crs.to_wkt() if table.crs else None)


def read_polygon_codes(
    path: str,
    layer: str | None,
    column: str | None,
    encoding: str | None,
    classes: Mapping[int, str],
    grid: Grid,
    crs: str | None,
) -> Array:
    """Return the float32 class code at each cell centre, with NaN outside all polygons.

    Where polygons overlap, the smallest takes precedence.
    """
    if not column:
        if len(columns := list_attribute_columns(path, layer, encoding)) != 1:
            raise StudyError(
                f"{path} holds polygons. Name their class column, as {{file: ..., column: ...}}; "
                f"they have: {', '.join(columns) or 'none'}."
            )
        (column,) = columns
    polygons = reproject_polygons(read_shapes(path, grid, crs, layer, column, encoding), grid)
    polygons = polygons[polygons.index != ""]
    polygons = polygons.iloc[np.argsort(-shapely.area(polygons.to_numpy()), kind="stable")]
    labels, label_indices = np.unique(polygons.index.to_numpy(str), return_inverse=True)
    codes = [
        int(label) if re.fullmatch(r"-?\d+", label) else parse_class_code(label, classes, path)
        for label in labels
    ]
    label_numbers = rasterize_values(polygons, label_indices.astype(np.uint32) + 1, grid)
    return np.asarray(np.array([np.nan, *codes], np.float32)[label_numbers])
