"""Opening each kind of driver file as a function from a grid window to values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from lucflow.core.errors import StudyError
from lucflow.core.tiles import Array, Window
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.grid import Grid
from lucflow.geo.rasters import Raster, open_raster

WindowReader = Callable[[Window], Array]

_COMMON_FILL_VALUES = (255, 999, 9999, 32767, 65535, 99999, 2**31, 2**32)
_MIN_DISTINCT_VALUES = 10
_MIN_SEARCH_MARGIN_METRES = 100_000


@dataclass(frozen=True)
class DriverFile:
    """One file of a driver, and the options for reading it."""

    path: str
    source: Literal["raster", "distance_to", "interpolate"] = "raster"
    crs: str | None = None  # used if the file has none
    categorical: bool = False
    layer: str | None = None
    column: str | None = None
    x: str | None = None
    y: str | None = None
    band: str | None = None
    encoding: str | None = None
    values: tuple[str, ...] = ()  # selects the features that have one of these in `column`
    added: tuple[DriverFile, ...] = ()  # additional features to measure the distance to

    @property
    def paths(self) -> list[str]:
        return [file.path for file in (self, *self.added)]


def _mask_fill_values(raster: Raster) -> Raster:
    """Read a common fill value as nodata if it lies further above the others than they spread."""

    @cache
    def is_fill_value(value: float) -> bool:
        (band,) = raster.bands
        values = np.unique(raster.read_overview(band).astype(np.float32))
        others = values[(values != value) & (values != raster.dataset.nodata) & (values > -999)]
        return len(others) >= _MIN_DISTINCT_VALUES and value - others[-1] > np.ptp(others)

    def read_window(window: Window) -> Array:
        values = raster.read_window(window)
        highest = float(np.fmax.reduce(values, axis=None))
        if highest in _COMMON_FILL_VALUES and is_fill_value(highest):
            values[values == highest] = np.nan
        return values

    return raster.with_reader(read_window)


@contextmanager
def open_driver(driver: DriverFile, grid: Grid) -> Iterator[WindowReader]:
    """Yield a function that returns the float32 (y, x) values of `driver` in a window of `grid`.

    Distances are in metres, and NaN marks nodata.
    """
    path = driver.path
    if driver.source == "raster":
        with open_raster(path, driver.crs, grid, layer=driver.layer, band=driver.band) as raster:
            if len(raster.bands) != 1:
                raise StudyError(
                    f"{path} has {len(raster.bands)} bands, and a driver has one. "
                    "Choose it with `band`, or list the file under imagery."
                )
            if not driver.categorical:
                raster = _mask_fill_values(raster)
            yield lambda window: raster.read_aligned(grid.crop(window), driver.categorical)[0]
    elif driver.source == "distance_to":
        readers = [
            _build_distance_reader(file, GeodeticGrid(grid)) for file in (driver, *driver.added)
        ]
        yield lambda window: np.min([read_window(window) for read_window in readers], axis=0)
    else:
        yield _build_interpolation_reader(driver, GeodeticGrid(grid))


# The imports below are local because they are slow, and most drivers are rasters.


def _build_distance_reader(driver: DriverFile, geodetic_grid: GeodeticGrid) -> WindowReader:
    from lucflow.geo import vectors
    from lucflow.geo.nearest import compute_distance_to_segments

    grid = geodetic_grid.grid
    shapes = vectors.read_selected_shapes(
        driver.path, grid, driver.crs, driver.layer, driver.column, driver.values, driver.encoding
    )
    polygons = vectors.reproject_polygons(shapes, grid)
    segments = vectors.extract_segments(shapes)
    endpoints = geodetic_grid.to_cartesian(segments[..., 0], segments[..., 1], shapes.crs)
    endpoints = endpoints[np.isfinite(endpoints).all(axis=(1, 2))]
    _check_proximity(endpoints[:, 0], geodetic_grid, driver.path)

    def compute_distance(window: Window) -> Array:
        centres = geodetic_grid.compute_cell_centres(window)
        distance = geodetic_grid.chord_to_arc(compute_distance_to_segments(centres, endpoints))
        distance[vectors.rasterize_mask(polygons, grid.crop(window))] = 0
        return distance.astype(np.float32)

    return compute_distance


def _build_interpolation_reader(driver: DriverFile, geodetic_grid: GeodeticGrid) -> WindowReader:
    from lucflow.geo.nearest import interpolate_inverse_distance
    from lucflow.geo.points import read_points

    points, values = read_points(
        driver.path,
        geodetic_grid.grid,
        crs=driver.crs,
        layer=driver.layer,
        value_column=str(driver.column),
        x_column=driver.x,
        y_column=driver.y,
        encoding=driver.encoding,
    )
    coordinates = geodetic_grid.to_cartesian(points.x.to_numpy(), points.y.to_numpy(), points.crs)
    is_finite = np.isfinite(coordinates).all(axis=1)
    _check_proximity(coordinates[is_finite], geodetic_grid, driver.path)
    # Coincident points are averaged, so that the result does not depend on the row order.
    coordinates, group_index = np.unique(coordinates[is_finite], axis=0, return_inverse=True)
    means = np.bincount(group_index, values[is_finite]) / np.bincount(group_index)
    return lambda window: interpolate_inverse_distance(
        geodetic_grid.compute_cell_centres(window), coordinates, means
    )


def _check_proximity(coordinates: Array, geodetic_grid: GeodeticGrid, path: str) -> None:
    """Raise StudyError if none of the (point_count, 3) `coordinates` is near the grid."""
    height, width = geodetic_grid.grid.shape
    centre_cell = Window(top=height // 2, left=width // 2, height=1, width=1)
    centre = geodetic_grid.compute_cell_centres(centre_cell)[0, 0]
    diagonal = geodetic_grid.cell_size * np.hypot(height, width)
    radius = diagonal / 2 + max(diagonal, _MIN_SEARCH_MARGIN_METRES)
    if not (np.linalg.norm(coordinates - centre, axis=1) < radius).any():
        raise StudyError(
            f"{path} has nothing within {radius / 1000:,.0f} km of the maps' centre. "
            "Check its CRS, and that x and y are not swapped."
        )
