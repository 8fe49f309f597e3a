"""Aligning the drivers and the imagery to the study's grid."""

from contextlib import ExitStack

import numpy as np

from lucflow.core.array_io import create_disk_array
from lucflow.core.errors import StudyError
from lucflow.core.files import Paths, write_json
from lucflow.core.progress import track_progress
from lucflow.core.tiles import NODATA, iter_tiles
from lucflow.datasets.imagery import normalize_imagery
from lucflow.geo.driver_files import open_driver
from lucflow.geo.raster_writer import create_raster
from lucflow.geo.rasters import BLOCK_SIZE, open_raster
from lucflow.results.metadata import RasterMetadata, load_map
from lucflow.stages.settings.preprocess import PrepareDriverSettings, PrepareImagerySettings


def build_overlap_error(path: str) -> StudyError:
    """Return the error for a layer at `path` that has no data on any mapped cell."""
    return StudyError(
        f"{path} does not overlap the land-use maps' data. Check its extent, its CRS and its "
        "nodata value."
    )


def prepare_driver(
    settings: PrepareDriverSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    array: str,
    summary: str,
    raster: str,
) -> None:
    """Write one date of a driver as a float32 `array` and a `raster`, with its nodata count."""
    grid = RasterMetadata.from_file(raster_metadata).grid
    land_use = load_map(maps, settings.map_year)
    covered_count = 0
    with (
        open_driver(settings.file, grid) as read_window,
        create_disk_array(array, grid.shape, np.float32) as disk_array,
        create_raster(raster, grid, [settings.name]) as writer,
    ):
        for window in track_progress(list(iter_tiles(grid.shape, BLOCK_SIZE)), "tiles"):
            values = read_window(window)
            disk_array[window.slices] = values
            writer.write_window(window, values)
            covered_count += int(np.sum(~np.isnan(values) & (land_use[window.slices] != NODATA)))
        if not covered_count:
            raise build_overlap_error(settings.file.path)
    nodata_count = np.count_nonzero(land_use != NODATA) - covered_count
    write_json(summary, {"name": settings.name, "gaps": int(nodata_count)})


def prepare_imagery(
    settings: PrepareImagerySettings, *, raster_metadata: str, maps: Paths, array: str, summary: str
) -> None:
    """Write the normalised image that the networks read, shape (height, width, band_count)."""
    grid, legend = RasterMetadata.from_file(raster_metadata)
    land_use = load_map(maps, settings.map_year)
    with ExitStack() as stack:
        rasters = [
            stack.enter_context(open_raster(path, settings.crs, grid)) for path in settings.files
        ]
        band_count = sum(len(raster.bands) for raster in rasters)
        image = stack.enter_context(create_disk_array(array, (*grid.shape, band_count), np.float32))
        has_overlap = np.zeros(len(rasters), bool)
        nodata_count = 0
        for window in track_progress(list(iter_tiles(grid.shape, BLOCK_SIZE)), "tiles"):
            bands_by_file = [raster.read_aligned(grid.crop(window)) for raster in rasters]
            is_mapped = land_use[window.slices] != NODATA
            nodata_masks = [np.isnan(bands) for bands in bands_by_file]
            has_overlap |= [(is_mapped & ~mask.all(axis=0)).any() for mask in nodata_masks]
            has_nodata = np.concatenate(nodata_masks).any(axis=0)
            nodata_count += int(np.count_nonzero(is_mapped & has_nodata))
            image[window.slices] = np.moveaxis(np.concatenate(bands_by_file), 0, 2)
        if not has_overlap.all():
            raise build_overlap_error(settings.files[int(has_overlap.argmin())])
        class_means = normalize_imagery(image, land_use, len(legend), image)
    write_json(summary, {"gaps": nodata_count, "class_means": class_means.tolist()})
