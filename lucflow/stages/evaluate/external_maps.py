"""Maps that other programs simulated: reading them onto the grid, and scoring them."""

import numpy as np

from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike
from lucflow.core.tiles import NODATA, Array
from lucflow.geo.map_reader import MapReader
from lucflow.geo.rasters import Nodata
from lucflow.legend import Legend
from lucflow.results.metadata import RasterMetadata

_MIN_COVERAGE = 0.9


def read_other_map(
    path: str, reader: MapReader, metadata: RasterMetadata, initial_map: Array
) -> Array:
    """Read another program's simulation of the last map, as class indices on the grid.

    It is scored on the same cells as the models, so its nodata cells keep `initial_map`'s class.

    Raises:
        StudyError: The map has unknown codes, or covers too little of the study area.
    """
    is_mapped = initial_map != NODATA
    land_use, legend = reader.read_map(path, metadata.grid, metadata.legend, is_mapped)
    if len(legend) > len(metadata.legend):
        unknown_codes = ", ".join(map(str, legend.codes[len(metadata.legend) :]))
        raise StudyError(
            f"{path} holds codes that no map has: {unknown_codes}. Use the codes of land_use.maps."
        )
    coverage = np.mean(land_use[is_mapped] != NODATA)
    if coverage < _MIN_COVERAGE:
        raise StudyError(
            f"{path} covers only {coverage:.0%} of the study area, and needs {_MIN_COVERAGE:.0%}. "
            "Limit the study with `mask`."
        )
    return np.where(land_use == NODATA, initial_map, land_use)


def compare_maps(
    initial: PathLike, actual: PathLike, simulated: PathLike, nodata: Nodata = "file"
) -> dict[str, float]:
    """Score a simulated map from any program, on the grid of the initial map.

    Args:
        initial: The raster that the simulation started from.
        actual: The observed map of the simulated year.
        simulated: The map to score. Only cells with data in all three count.
        nodata: A value that replaces the files' own, or None if every value is a class.

    Returns:
        The scores of `simulation.csv`, by name.

    Examples:
        >>> scores = lucflow.compare_maps(
        ...     "valley/landuse_2005.tif", "valley/landuse_2010.tif", "valley/landuse_2010.tif"
        ... )
        >>> scores["figure_of_merit"]
        1.0
    """
    from lucflow.metrics.scores import map_scores  # imports numba, which a study's check avoids

    reader = MapReader(nodata=nodata)
    grid = reader.read_grid(initial)
    initial_map, legend = reader.read_map(initial, grid, Legend())
    actual_map, legend = reader.read_map(actual, grid, legend)
    simulated_map, legend = reader.read_map(simulated, grid, legend)
    return map_scores(initial_map, actual_map, simulated_map, classes=len(legend))
