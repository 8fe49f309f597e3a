"""Aligning the land-use maps to the study's grid."""

from collections.abc import Callable, Iterator

from lucflow.core.array_io import save_array
from lucflow.core.files import Paths
from lucflow.core.tiles import Array
from lucflow.geo.masks import read_area_mask
from lucflow.geo.raster_writer import write_map
from lucflow.legend import Legend
from lucflow.results.metadata import (
    RasterMetadata,
    load_map,
    select_map_path,
    select_metadata_path,
)
from lucflow.stages.settings.preprocess import PrepareMapsSettings, WriteMapsSettings


def read_maps(
    settings: PrepareMapsSettings,
    base_metadata: RasterMetadata | None,
    read_mask: Callable[..., Array] = read_area_mask,
) -> Iterator[tuple[int, Array, RasterMetadata]]:
    """Yield each year, its class indices, and the metadata of all maps up to that year.

    Args:
        base_metadata: The grid to use and the legend to extend, if earlier maps have set them.
        read_mask: Reads `settings.mask`, with the signature of `read_area_mask`.
    """
    reader = settings.reader
    if base_metadata:
        grid, legend = base_metadata
    else:
        grid = settings.grid or reader.read_grid(settings.maps[max(settings.maps)])
        legend = Legend()
    mask = read_mask(settings.mask, grid, reader.crs) if settings.mask else None
    for year, files in sorted(settings.maps.items()):
        land_use, legend = reader.read_map(files, grid, legend, mask)
        yield year, land_use, RasterMetadata(grid, legend)


def prepare_maps(
    settings: PrepareMapsSettings,
    *,
    base_raster_metadata: str | None = None,
    maps: Paths,
    raster_metadata: Paths,
) -> None:
    """Write each year's class indices and metadata, which extend `base_raster_metadata` if set."""
    base_metadata = RasterMetadata.from_file(base_raster_metadata) if base_raster_metadata else None
    for year, land_use, metadata in read_maps(settings, base_metadata):
        save_array(select_map_path(maps, year), land_use)
        metadata.save(select_metadata_path(raster_metadata, year))


def write_maps(
    settings: WriteMapsSettings, *, maps: Paths, raster_metadata: Paths, rasters: Paths
) -> None:
    """Write each prepared map as a GeoTIFF of class codes, with its style files."""
    for year, path in zip(settings.years, rasters, strict=True):
        grid, legend = RasterMetadata.from_file(select_metadata_path(raster_metadata, year))
        write_map(path, load_map(maps, year), grid, legend.with_colors(settings.colors))
