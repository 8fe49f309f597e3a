"""Downloading the subset that a study needs of a raster on an HTTP server, without resampling."""

import math
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags

from lucflow.core.errors import StudyError
from lucflow.core.progress import track_progress
from lucflow.core.tiles import Window, iter_tiles
from lucflow.geo.grid import Grid
from lucflow.geo.raster_writer import create_raster
from lucflow.geo.rasters import Raster, open_raster
from lucflow.geo.sources.network import CorruptAssetError, call_with_retries

MAX_UNCLIPPED_CELLS = 100_000_000
_DOWNLOAD_TILE_SIZE = 1024  # cells per side
_EMPTY_WINDOW = Window(top=0, left=0, height=0, width=0)


class _NonRetryableError(Exception):
    """The raster is unusable, so a retry would fail too. The message follows the URL."""


def _compute_subset_grid(raster: Raster, area: Grid | None, margin: int) -> Grid:
    if area is None:
        if (cell_count := math.prod(raster.grid.shape)) > MAX_UNCLIPPED_CELLS:
            raise _NonRetryableError(
                f"has {cell_count:,} cells. Give the study area, as `mask` or stac.bbox."
            )
        return raster.grid
    if (raster.grid.crs is None) != (area.crs is None):
        raise _NonRetryableError(
            "cannot be aligned, as it or the maps have no CRS. Set land_use.crs."
        )
    shifted_rasters = raster.wrap_antimeridian(area)
    window = shifted_rasters[0].compute_covering_window(area)
    if window is None or 0 in window.clip(raster.grid.shape).shape:
        raise _NonRetryableError("does not overlap the study area. Check the URL and the outline.")
    window = window.pad(margin)
    if len(shifted_rasters) == 1:
        window = window.clip(raster.grid.shape)
    return shifted_rasters[0].grid.crop(window)


def _copy_subset(raster: Raster, grid: Grid, path: Path) -> None:
    source = raster.dataset
    has_mask = source.mask_flag_enums[0] == [MaskFlags.per_dataset]
    with create_raster(path, grid, source.descriptions, source.dtypes[0], source.nodata) as writer:
        destination = writer.dataset
        destination.scales = source.scales
        destination.offsets = source.offsets
        destination.colorinterp = source.colorinterp
        if source.colorinterp[0] == ColorInterp.palette:
            destination.write_colormap(1, source.colormap(1))
        for tile in track_progress(list(iter_tiles(grid.shape, _DOWNLOAD_TILE_SIZE)), "tiles"):
            values = np.full((source.count, *tile.shape), source.nodata or 0, source.dtypes[0])
            valid_mask = np.zeros(tile.shape, np.uint8)
            for shifted in raster.wrap_antimeridian(grid.crop(tile)):
                window = shifted.compute_covering_window(grid.crop(tile)) or _EMPTY_WINDOW
                if 0 not in (clipped := window.clip(source.shape)).shape:
                    slices = clipped.get_relative_slices(window)
                    values[:, *slices] = source.read(window=clipped.ranges)
                    if has_mask:
                        valid_mask[slices] = source.read_masks(1, window=clipped.ranges)
            writer.write_window(tile, values)
            if has_mask:
                destination.write_mask(valid_mask, window=tile.ranges)


def download_raster_subset(
    url: str, area: Grid | None, margin: int, crs: str | None, path: Path
) -> None:
    """Copy the cells of the raster at `url` that cover `area` to a GeoTIFF.

    Args:
        url: The source raster.
        area: The extent to cover, or None for the whole raster.
        margin: The padding around `area`, in cells of the source raster.
        crs: The CRS to use if the source has none.
        path: The output file.
    """

    def download_subset(urls: list[str]) -> None:
        urls.append(url)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), open_raster(url, crs) as raster:
            _copy_subset(raster, _compute_subset_grid(raster, area, margin), path)

    try:
        call_with_retries(f"Reading {url}", download_subset)
    except _NonRetryableError as error:
        raise StudyError(f"{url} {error}") from error
    except CorruptAssetError as error:
        raise StudyError(
            f"{url} cannot be read in parts. It must be one GeoTIFF, on a server that takes range "
            f"requests: check the URL, or download the file. GDAL says: {error}"
        ) from error
