"""Writing tiled, compressed GeoTIFFs."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from lucflow.core.files import PathLike, write_atomically
from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.geo.grid import Grid
from lucflow.geo.rasters import open_without_crs
from lucflow.geo.styles import write_styles
from lucflow.legend import MAX_CODE, Legend


class RasterWriter:
    def __init__(self, dataset: rasterio.io.DatasetWriter) -> None:
        self.dataset = dataset

    def write_window(self, window: Window, values: Array) -> None:
        """Write `values` of shape (y, x) or (band, y, x)."""
        self.dataset.write(values.reshape(-1, *window.shape), window=window.ranges)


@contextmanager
def create_raster(
    path: PathLike,
    grid: Grid,
    band_names: Sequence[str],
    dtype: str = "float32",
    nodata: float = np.nan,
) -> Iterator[RasterWriter]:
    """Yield a writer for a new GeoTIFF, which replaces `path` if the block succeeds."""
    with (
        write_atomically(path) as temporary_path,
        warnings.catch_warnings(category=NotGeoreferencedWarning, action="ignore"),
    ):
        with rasterio.open(
            temporary_path,
            "w",
            driver="GTiff",
            height=grid.shape[0],
            width=grid.shape[1],
            count=len(band_names),
            dtype=dtype,
            nodata=nodata,
            crs=grid.crs,
            transform=grid.transform,
            tiled=True,
            compress="deflate",
            zlevel=1,
            interleave="band",
            bigtiff="if_safer",
        ) as dataset:
            dataset.descriptions = tuple(band_names)
            yield RasterWriter(dataset)
        _verify_blocks(temporary_path, path)


def _verify_blocks(temporary_path: PathLike, path: PathLike) -> None:
    """Raise OSError if the file is incomplete.

    GDAL writes the last blocks on closing, and rasterio does not report a failure there.
    """
    try:
        with open_without_crs(temporary_path) as dataset:
            for band in dataset.indexes:
                block_offsets = [
                    int(dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", band) or 0)
                    for (row, col), _ in dataset.block_windows(band)
                ]
                if not all(block_offsets):
                    raise RasterioError("a block is missing")
                _, last_window = list(dataset.block_windows(band))[np.argmax(block_offsets)]
                dataset.read(band, window=last_window)
    except RasterioError as error:
        raise OSError(f"{path} could not be written in full. Is the disk full?") from error


def write_tiles(
    path: PathLike, grid: Grid, band_names: Sequence[str], tiles: Iterable[Array]
) -> None:
    """Write float `tiles` of shape (band, y, x), which are those of `iter_tiles(grid.shape)`."""
    with create_raster(path, grid, band_names) as writer:
        for window, values in zip(iter_tiles(grid.shape), tiles, strict=True):
            writer.write_window(window, values)


def write_map(
    path: PathLike, land_use: Array, grid: Grid, legend: Legend, with_styles: bool = True
) -> None:
    """Write the class indices `land_use` as a GeoTIFF with the legend's codes, names and colours.

    `with_styles` also writes the sidecar files that a GIS reads.
    """
    dtype, nodata = ("uint8", 255) if max(legend.codes) < 255 else ("uint16", MAX_CODE + 1)
    codes = np.full(NODATA + 1, nodata, dtype)
    codes[: len(legend)] = legend.codes
    colors = {code: (*bytes.fromhex(color[1:]), 255) for code, _, color in legend.classes}
    with create_raster(path, grid, ["land use"], dtype, nodata) as raster:
        raster.dataset.write_colormap(1, colors)
        raster.dataset.update_tags(1, **{f"CLASS_{code}": name for code, name, _ in legend.classes})
        for window in iter_tiles(grid.shape):
            raster.write_window(window, codes[land_use[window.slices]])
    if with_styles:
        write_styles(path, legend)
