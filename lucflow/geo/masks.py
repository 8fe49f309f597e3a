"""Boolean masks on the grid, from polygons, a raster or a driver."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike
from lucflow.core.tiles import Array, iter_tiles
from lucflow.geo.driver_files import DriverFile, open_driver
from lucflow.geo.grid import Grid
from lucflow.geo.rasters import BLOCK_SIZE, is_raster, open_raster


def _require_nonempty(mask: Array, path: PathLike) -> Array:
    if not mask.any():
        raise StudyError(
            f"{path} covers no cell of the maps. It must hold polygons or raster cells that "
            "overlap them: check its extent and its CRS."
        )
    return mask


def _read_raster_mask(
    path: PathLike,
    grid: Grid,
    crs: str | None,
    predicate: Callable[[Array], Array],
    layer: str | None = None,
) -> Array:
    mask = np.empty(grid.shape, bool)
    with open_raster(path, crs, grid, layer=layer) as raster:
        for window, (values, *_) in raster.iter_blocks(grid, categorical=True):
            mask[window.slices] = ~np.isnan(values) & predicate(values)
    return mask


def _read_polygon_mask(file: DriverFile, grid: Grid) -> Array:
    from lucflow.geo import vectors  # geopandas takes half a second to import

    shapes = vectors.read_selected_shapes(
        file.path, grid, file.crs, file.layer, file.column, file.values, file.encoding
    )
    return vectors.rasterize_mask(vectors.reproject_polygons(shapes, grid), grid)


def _is_zero_outside(path: PathLike) -> bool:
    """Return whether 0 is the background of a raster mask, which then has no nodata cells."""
    with open_raster(path) as raster:
        values = raster.read_overview(1, masked=True)
    values = np.ma.masked_where(~(values > -999), values)
    is_zero = np.ma.filled(values == 0, False)
    is_binary = is_zero.any() and len(np.unique(values.compressed())) == 2
    if not np.ma.is_masked(values):
        border = np.concatenate([is_zero[0], is_zero[-1], is_zero[:, 0], is_zero[:, -1]])
        return bool(is_binary or (border.mean() > 0.4 and not is_zero.all()))
    if is_binary:
        raise StudyError(
            f"the mask {path} has nodata, 0 and one other value, so 0 may be inside or outside. "
            "Give polygons, or a raster with data only inside, as made by: gdal_calc.py -A "
            "mask.tif --calc='A>0' --NoDataValue=0 --outfile=inside.tif. If 0 is inside, use A>=0."
        )
    return False


def read_area_mask(path: PathLike, grid: Grid, crs: str | None) -> Array:
    """Return a mask that is true inside the polygons at `path`, or where its raster has data."""
    if not is_raster(path):
        return _require_nonempty(_read_polygon_mask(DriverFile(str(path), crs=crs), grid), path)
    predicate = partial(np.not_equal, 0) if _is_zero_outside(path) else np.isfinite
    return _require_nonempty(_read_raster_mask(path, grid, crs, predicate), path)


def parse_raster_codes(values: Sequence[str]) -> Array:
    """Parse the study file's `values` as float32, the type in which rasters are read."""
    try:
        return np.array(values, np.float32)
    except ValueError as error:
        raise StudyError(
            f"a raster's `values` are numbers, and not {', '.join(values)}."
        ) from error


def compute_driver_mask(
    driver: DriverFile, grid: Grid, predicate: Callable[[Array], Array]
) -> Array:
    """Return a mask that is true where `predicate` holds for the values of `driver`."""
    mask = np.empty(grid.shape, bool)
    with open_driver(driver, grid) as read_window:
        for window in iter_tiles(grid.shape, BLOCK_SIZE):
            mask[window.slices] = predicate(read_window(window))
    return mask


def read_selector_mask(file: DriverFile, grid: Grid, buffer_metres: float | None = None) -> Array:
    """Return the mask of the cells that a spatial selector's `file` selects.

    A raster selects the cells that have one of `file.values`, or by default its non-zero cells.
    A vector file selects its features, filtered by `file.values`, and `buffer_metres` around them.
    """
    if not is_raster(file.path):
        if file.values and not file.column:
            raise StudyError(f"name the `column` of {file.path} that holds those values.")
        if buffer_metres:
            distance_driver = replace(file, source="distance_to")
            mask = compute_driver_mask(
                distance_driver, grid, lambda distance: distance <= buffer_metres
            )
        else:
            mask = _read_polygon_mask(file, grid)
        return _require_nonempty(mask, file.path)
    if file.column or buffer_metres:
        raise StudyError(f"{file.path} is a raster: remove `column` and `buffer_m`.")
    if not file.values:
        mask = _read_raster_mask(file.path, grid, file.crs, lambda values: values != 0, file.layer)
        return _require_nonempty(mask, file.path)
    codes = parse_raster_codes(file.values)
    present_codes: set[float] = set()

    def match_codes(values: Array) -> Array:
        is_selected = np.isin(values, codes)
        present_codes.update(np.unique(values[is_selected]))
        return is_selected

    mask = _read_raster_mask(file.path, grid, file.crs, match_codes, file.layer)
    if missing_codes := [f"{code:g}" for code in codes if code not in present_codes]:
        raise StudyError(
            f"{file.path} has no {' or '.join(missing_codes)} on the maps. Correct `values`."
        )
    return mask
