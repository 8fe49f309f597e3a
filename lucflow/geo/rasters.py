"""Reading any raster, and resampling it onto the study's grid."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.features import sieve
from rasterio.warp import reproject, transform_bounds

from lucflow.core.errors import MissingFileError, StudyError
from lucflow.core.files import PathLike
from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.geo.containers import (
    has_axes_in_degrees,
    list_raster_layers,
    resolve_band_number,
    resolve_dataset_name,
)
from lucflow.geo.grid import Grid

Nodata = float | tuple[float, ...] | Literal["file"] | None

# Warping approximates per block, so the size is fixed: no setting may change a resampled value.
BLOCK_SIZE = 768
_OVERVIEW_SIZE = 512  # cells per side
_MAX_SOURCE_CELLS = 16_000_000
_UNDECLARED_NODATA = (-999, -9999, -99999, -999999, -32767, -32768, 1 - 2**31, -(2**31))
_PLANAR_CRS = CRS.from_wkt('LOCAL_CS["plane",UNIT["metre",1]]')


@dataclass(frozen=True)
class Raster:
    """An open raster. Windows are read as float32 (band, y, x), with NaN for nodata."""

    path: str
    dataset: rasterio.DatasetReader
    grid: Grid
    nodata: Nodata
    band: int | None = None  # if set, the only band to read
    reader: Callable[[Window], Array] | None = None  # if set, replaces the stored values

    def read_overview(self, band: int, masked: bool = False) -> Array:
        """Return the raw (y, x) values of the 1-based `band`, decimated to a bounded size.

        With `masked`, the result is a masked array that hides the file's declared nodata.
        """
        shape = tuple(min(side, _OVERVIEW_SIZE) for side in self.grid.shape)
        return np.asanyarray(self.dataset.read(band, out_shape=shape, masked=masked))

    @cached_property
    def _has_alpha(self) -> bool:
        """Whether a band is a mask. GDAL marks any fourth uint8 band as alpha, even infrared."""
        if ColorInterp.alpha not in (color_types := self.dataset.colorinterp):
            return False
        values = self.read_overview(color_types.index(ColorInterp.alpha) + 1)
        return bool(2 * np.sum(values == values.max()) >= np.count_nonzero(values))

    @property
    def bands(self) -> list[int]:
        """The 1-based numbers of the bands that are read, without an alpha band."""
        if self.band:
            return [self.band]
        return [
            band
            for band, color_type in zip(self.dataset.indexes, self.dataset.colorinterp, strict=True)
            if not (color_type == ColorInterp.alpha and self._has_alpha)
        ]

    def read_window(self, window: Window) -> Array:
        """Return the values in `window` of the raster's native grid."""
        return (self.reader or self._read_stored_window)(window)

    def with_reader(self, reader: Callable[[Window], Array]) -> Raster:
        """Return a copy whose native-grid values come from `reader`, before any resampling."""
        return replace(self, reader=reader)

    def _read_stored_window(self, window: Window) -> Array:
        dataset = self.dataset
        clipped = window.clip(self.grid.shape)
        padded = np.full((len(self.bands), *window.shape), np.nan, np.float32)
        if 0 in clipped.shape:
            return padded
        for values, band in zip(padded, self.bands, strict=True):
            stored = dataset.read(band, window=clipped.ranges)
            is_nodata = stored <= max(_UNDECLARED_NODATA)
            is_nodata[is_nodata] = np.isin(stored[is_nodata], _UNDECLARED_NODATA)
            if stored.dtype.kind == "f":
                is_nodata |= ~(np.abs(stored) < 1e30)
            flags = dataset.mask_flag_enums[band - 1]
            is_mask_used = MaskFlags.nodata not in flags or self.nodata == "file"
            is_mask_used &= MaskFlags.alpha not in flags or self._has_alpha
            if is_mask_used and MaskFlags.all_valid not in flags:
                is_nodata |= dataset.read_masks(band, window=clipped.ranges) == 0
            if self.nodata not in ("file", None):
                nodata_dtype = stored.dtype if stored.dtype.kind == "f" else float
                is_nodata |= np.isin(stored, np.array(self.nodata, nodata_dtype))
            scale, offset = dataset.scales[band - 1], dataset.offsets[band - 1]
            if (scale, offset) != (1, 0):
                stored = stored * float(scale) + offset
            destination = values[clipped.get_relative_slices(window)]
            np.copyto(destination, stored, where=~is_nodata, casting="unsafe")
        return padded

    def check_not_truncated(self) -> None:
        """Read the first and last rows, which raises an error if the file is truncated."""
        height, width = self.grid.shape
        for row in (0, height - 1):
            self.read_window(Window(top=row, left=0, height=1, width=width))

    def read_aligned(self, grid: Grid, categorical: bool = False) -> Array:
        """Return the values resampled onto `grid`.

        Continuous values are interpolated bilinearly, or averaged if the source is much finer.
        `categorical` values take the nearest cell, or the mode if the source is much finer.
        """
        values, *other_values = (
            shifted._resample_to_grid(grid, categorical) for shifted in self.wrap_antimeridian(grid)
        )
        for other in other_values:
            np.copyto(values, other, where=np.isnan(values))
        return values

    def wrap_antimeridian(self, grid: Grid) -> list[Raster]:
        """Return the copies of this raster, shifted by 0° or ±360°, that overlap `grid`.

        The result is `[self]` if none does, or if the raster's CRS is not geographic.
        """
        if not (self.grid.crs and CRS.from_wkt(self.grid.crs).is_geographic):
            return [self]
        overlapping = []
        for shift in (0, 360, -360):
            transform = Affine.translation(shift, 0) @ self.grid.transform
            shifted = replace(self, grid=replace(self.grid, transform=transform))
            window = shifted.compute_covering_window(grid)
            if window is not None and 0 not in window.clip(self.grid.shape).shape:
                overlapping.append(shifted)
        return overlapping or [self]

    def _resample_to_grid(self, grid: Grid, categorical: bool) -> Array:
        covering_window = self.compute_covering_window(grid)
        if covering_window is None:
            return np.full((len(self.bands), *grid.shape), np.nan, np.float32)
        if self._has_same_crs(grid) and _have_same_cells(self.grid.crop(covering_window), grid):
            return self.read_window(covering_window)
        values = np.full((len(self.bands), *grid.shape), np.nan, np.float32)
        source_cell_count = math.prod(covering_window.clip(self.grid.shape).shape)
        if source_cell_count * len(self.bands) > _MAX_SOURCE_CELLS and max(grid.shape) > 1:
            for tile in iter_tiles(grid.shape, math.ceil(max(grid.shape) / 2)):
                values[:, *tile.slices] = self._resample_to_grid(grid.crop(tile), categorical)
        elif source_cell_count:
            is_finer = math.prod(covering_window.shape) > 4 * math.prod(grid.shape)
            source_window = covering_window.pad(2).clip(self.grid.shape)
            warp = partial(_warp_band, source_grid=self.grid.crop(source_window), target_grid=grid)
            # Warp each band separately, or nodata in one band would affect neighbouring values.
            for band, target in zip(self.read_window(source_window), values, strict=True):
                if not categorical:
                    target[:] = warp(band, Resampling.average if is_finer else Resampling.bilinear)
                    continue
                target[:] = warp(band, Resampling.nearest)
                if is_finer:  # only the centre decides validity, or the valid area would dilate
                    np.copyto(target, warp(band, Resampling.mode), where=~np.isnan(target))
        return values

    def iter_blocks(self, grid: Grid, categorical: bool = False) -> Iterator[tuple[Window, Array]]:
        """Yield each block of `grid` with its values from `read_aligned`."""
        for window in iter_tiles(grid.shape, BLOCK_SIZE):
            yield window, self.read_aligned(grid.crop(window), categorical)

    def _has_same_crs(self, grid: Grid) -> bool:
        if self.grid.crs is None or grid.crs is None:
            return self.grid.crs == grid.crs
        return bool(CRS.from_wkt(self.grid.crs) == CRS.from_wkt(grid.crs))

    def compute_covering_window(self, grid: Grid) -> Window | None:
        """Return the native window that covers `grid`, or None outside the domain of the CRS."""
        bounds = grid.bounds
        if not self._has_same_crs(grid):
            bounds = transform_bounds(grid.crs, self.grid.crs, *bounds)
        west, south, east, north = bounds
        if not np.isfinite(bounds).all():
            return None
        if west > east:  # across the antimeridian
            east += 360
        corners = np.array([west, west, east, east]), np.array([south, north, south, north])
        cols, rows = np.round(~self.grid.transform @ corners, 3)
        top, left = math.floor(rows.min()), math.floor(cols.min())
        return Window(top, left, math.ceil(rows.max()) - top, math.ceil(cols.max()) - left)


def _warp_band(band: Array, resampling: Resampling, source_grid: Grid, target_grid: Grid) -> Array:
    values = np.full(target_grid.shape, np.nan, np.float32)
    reproject(
        band,
        values,
        src_transform=source_grid.transform,
        src_crs=source_grid.crs or _PLANAR_CRS,
        src_nodata=np.nan,
        dst_transform=target_grid.transform,
        dst_crs=target_grid.crs or _PLANAR_CRS,
        dst_nodata=np.nan,
        resampling=resampling,
        # By default GDAL widens its kernel by the ratio of cell sizes, which distorts a plane.
        XSCALE=1,
        YSCALE=1,
    )
    return values


def _have_same_cells(first: Grid, second: Grid) -> bool:
    """Return whether the corners of two grids agree to a thousandth of a cell."""
    height, width = second.shape
    corners = np.array([0, width, 0]), np.array([0, 0, height])
    mapped_corners = ~first.transform @ second.transform @ corners
    return first.shape == second.shape and np.allclose(mapped_corners, corners, rtol=0, atol=1e-3)


@contextmanager
def open_raster(
    path: PathLike,
    crs: str | None = None,
    target_grid: Grid | None = None,
    nodata: Nodata = "file",
    layer: str | None = None,
    band: str | None = None,
) -> Iterator[Raster]:
    """Open the raster at a path or a URL.

    Args:
        path: The file or URL.
        crs: The CRS to use if the file has none.
        target_grid: If given, check that the raster can be resampled onto this grid.
        nodata: The nodata values, "file" for the file's declared one, or None to ignore that.
        layer: The raster to open in a container file.
        band: The number or label of the only band to read.

    Raises:
        StudyError: The file is missing or unreadable, or a CRS is needed and missing.
    """
    if "://" not in str(path) and not Path(path).exists():
        raise MissingFileError(path)
    try:
        with warnings.catch_warnings(category=NotGeoreferencedWarning, action="ignore"):
            dataset = rasterio.open(resolve_dataset_name(path, layer))
    except RasterioError as error:
        raise _build_read_error(path, error) from error
    with dataset:
        source_crs = dataset.crs or (CRS.from_user_input(crs) if crs else None)
        if not (source_crs and source_crs.is_geographic) and has_axes_in_degrees(dataset):
            source_crs = dataset.crs or CRS.from_epsg(4326)
        grid = Grid(dataset.shape, dataset.transform, source_crs.to_wkt() if source_crs else None)
        if target_grid is not None and (grid.crs is None) != (target_grid.crs is None):
            if not _have_same_cells(grid.orient_north_up(), target_grid):
                subject = f"{path} has" if grid.crs is None else "The land-use maps have"
                is_geographic = (target_grid if grid.crs else grid).has_extent_like_degrees
                raise StudyError(
                    f"{subject} no CRS, so {path} cannot be aligned to the maps' grid. Give the "
                    f"CRS as land_use.crs, for example EPSG:{4326 if is_geographic else 32654}."
                )
            grid = Grid(grid.shape, grid.transform, target_grid.crs)
        try:
            yield Raster(str(path), dataset, grid, nodata, resolve_band_number(dataset, band, path))
        except rasterio.errors.RasterioIOError as error:
            if "Read failed" not in str(error):
                raise
            raise _build_read_error(path, error.__cause__ or error) from error


def _build_read_error(path: PathLike, cause: BaseException) -> StudyError:
    return StudyError(
        f"{path} cannot be read as a raster; it may be truncated or in another format. "
        f"Copy or export it again. GDAL says: {cause}"
    )


def is_raster(path: PathLike) -> bool:
    return bool(list_raster_layers(path))


def sieve_patches(land_use: Array, min_cell_count: int) -> Array:
    """Merge each 8-connected patch below `min_cell_count` cells into its largest neighbour."""
    return np.asarray(sieve(land_use, min_cell_count, mask=land_use != NODATA, connectivity=8))


def is_crs(text: str) -> bool:
    try:
        CRS.from_user_input(text)
    except ValueError:
        return False
    return True


def compute_geographic_bounds(grid: Grid) -> tuple[float, ...]:
    """Return the (west, south, east, north) of `grid` in WGS 84 degrees."""
    return tuple(transform_bounds(grid.crs, "EPSG:4326", *grid.bounds))


def open_without_crs(path: PathLike) -> rasterio.io.DatasetReader:
    """Open a GeoTIFF for its values only. Identifying its CRS would take up to 20 ms."""
    with warnings.catch_warnings(category=NotGeoreferencedWarning, action="ignore"):
        return rasterio.open(path, driver="GTiff", GEOREF_SOURCES="NONE")


def read_output_band(path: PathLike, window: Window | None = None, band: int | None = 1) -> Array:
    """Return the raw (y, x) values of the 1-based `band` of a raster that lucflow wrote.

    With None as `band`, it returns all, of shape (band, y, x).
    """
    try:
        with open_without_crs(path) as dataset:
            return np.asarray(dataset.read(band, window=window.ranges if window else None))
    except RasterioError as error:
        raise _build_read_error(path, error.__cause__ or error) from error


def find_finest_grid(paths: Sequence[PathLike], crs: str | None) -> Grid:
    """Return the north-up grid with the most cells: for the bands of one scene, the finest."""
    grids = []
    for path in paths:
        with open_raster(path, crs) as raster:
            grids.append(raster.grid.orient_north_up())
    return max(grids, key=lambda grid: math.prod(grid.shape))
