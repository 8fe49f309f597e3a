"""The outline of a study that has no map file, and a grid that covers it."""

import math
from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine

from lucflow.core.errors import MissingFileError, StudyError
from lucflow.geo.grid import MAX_CELLS, Grid
from lucflow.geo.rasters import is_raster, open_raster
from lucflow.geo.vectors import read_shapes

_WGS84 = "EPSG:4326"
_PLACEHOLDER_GRID = Grid(shape=(1, 1), transform=Affine.identity(), crs=_WGS84)
_FALSE_NORTHING = 10_000_000  # of the southern UTM zones, which Landsat does not use
_LANDSAT_OFFSET_METRES = 15  # of its cell edges


def read_outline(bbox: Sequence[float] | None, mask: str | None, crs: str | None) -> gpd.GeoSeries:
    """Return the outline in WGS 84. Its longitudes exceed 180° if it crosses the antimeridian.

    Args:
        bbox: (west, south, east, north) in degrees. It takes precedence over `mask`.
        mask: The path of a raster or a vector file.
        crs: The CRS of `mask`, if the file has none.
    """
    if bbox:
        west, south, east, north = bbox
        if west > east:
            east += 360
        box = shapely.box(west, south, east, north)
        return gpd.GeoSeries([box.segmentize(0.05)], crs=_WGS84)
    if not mask:
        raise MissingFileError("for the outline")
    if is_raster(mask):
        with open_raster(mask, crs, _PLACEHOLDER_GRID) as raster:
            box = shapely.box(*raster.grid.bounds)
            shapes = gpd.GeoSeries([box.segmentize(box.length / 100)], crs=raster.grid.crs)
    else:
        shapes = read_shapes(mask, _PLACEHOLDER_GRID, crs)
    outline = shapes.to_crs(_WGS84)
    wrapped_outline = outline.transform(lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
    width = np.ptp(outline.total_bounds[::2])
    wrapped_width = np.ptp(wrapped_outline.total_bounds[::2])
    return wrapped_outline if width > 180 > wrapped_width else outline


def read_extent(bbox: Sequence[float] | None, mask: str | None, crs: str | None) -> Grid:
    """Return the grid of a raster `mask`, or else a one-cell grid with the outline's bounds."""
    if mask and not bbox and is_raster(mask):
        with open_raster(mask, crs, _PLACEHOLDER_GRID) as raster:
            return raster.grid
    outline = read_outline(bbox, mask, crs)
    west, south, east, north = map(float, outline.total_bounds)
    return Grid((1, 1), Affine(east - west, 0, west, 0, south - north, north), outline.crs.to_wkt())


def build_outline_grid(
    outline: gpd.GeoSeries, cell_size: float, align_to_landsat: bool = False
) -> Grid:
    """Return a grid that covers `outline`, in the UTM zone of its centre.

    Cell edges lie on multiples of `cell_size` metres or, with `align_to_landsat`, on Landsat's.
    """
    longitude, latitude = outline.total_bounds.reshape(2, 2).mean(axis=0)
    zone = int((longitude + 180) % 360 // 6) + 1
    projected = outline.to_crs(epsg=(32600 if latitude >= 0 else 32700) + zone)
    x_offset = y_offset = _LANDSAT_OFFSET_METRES if align_to_landsat else 0
    if align_to_landsat and latitude < 0:
        y_offset += _FALSE_NORTHING
    bounds = projected.total_bounds - (x_offset, y_offset, x_offset, y_offset)
    west, south, east, north = bounds / cell_size
    if not (north - south) * (east - west) < MAX_CELLS:
        raise StudyError(
            f"The outline needs more than {MAX_CELLS:,} cells. Raise stac.cell_size, or shrink it."
        )
    left, top = math.floor(west), math.ceil(north)
    shape = max(top - math.floor(south), 1), max(math.ceil(east) - left, 1)
    transform = Affine(
        cell_size, 0, x_offset + left * cell_size, 0, -cell_size, y_offset + top * cell_size
    )
    return Grid(shape, transform, projected.crs.to_wkt())
