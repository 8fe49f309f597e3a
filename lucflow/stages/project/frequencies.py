"""Joining a scenario's batches, and counting each class among its realisations."""

import re
import shutil
from pathlib import Path

import numpy as np

from lucflow.core.files import Paths
from lucflow.core.tiles import NODATA, iter_tiles
from lucflow.geo.raster_writer import create_raster
from lucflow.results.layout import FAILURE_FILE
from lucflow.results.metadata import RasterMetadata
from lucflow.results.patterns import PROJECTION_FILE_REGEX
from lucflow.results.raster_readers import read_map
from lucflow.stages.settings.project import SummariseScenarioSettings


def _copy_batch(batch_directory: str, projection_directory: str) -> None:
    for path in Path(batch_directory).rglob("*.*"):
        name = path.relative_to(batch_directory).as_posix()
        if re.fullmatch(PROJECTION_FILE_REGEX, name):
            destination = Path(projection_directory, name)
            destination.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, destination)


def summarise_scenario(
    settings: SummariseScenarioSettings, *, raster_metadata: str, batches: Paths, projection: str
) -> None:
    """Copy the batches' files, and write each class's frequency among the realisations.

    If a batch failed, only its error is copied.
    """
    if failed_batches := [batch for batch in batches if Path(batch, FAILURE_FILE).exists()]:
        _copy_batch(failed_batches[0], projection)
        return
    for batch in batches:
        _copy_batch(batch, projection)
    grid, legend = RasterMetadata.from_file(raster_metadata)
    class_indices = np.arange(len(legend), dtype=np.uint8)[:, None, None]
    for year in settings.years:
        with create_raster(f"{projection}/{year}-frequency.tif", grid, legend.names) as writer:
            for window in iter_tiles(grid.shape):
                counts = np.zeros((len(legend), *window.shape), np.float32)
                for number in range(1, settings.realisation_count + 1):
                    path = f"{projection}/realisations/{year}-{number}.tif"
                    land_use = read_map(path, legend, window)
                    counts += land_use == class_indices
                counts[:, land_use == NODATA] = np.nan
                writer.write_window(window, counts / settings.realisation_count)
