"""The table of landscape metrics, for observed maps and for the scenarios' maps."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from lucflow.core.files import Paths, select_path
from lucflow.core.rows import Row
from lucflow.core.tables import read_table, write_table
from lucflow.core.tiles import Array
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.metrics.landscape import compute_landscape_metrics
from lucflow.results.metadata import RasterMetadata, load_map
from lucflow.stages.settings.project import TabulateLandscapeSettings

OBSERVED = "observed"  # in the columns `scenario` and `map`


def iter_landscape_rows(
    metadata: RasterMetadata, maps: Iterator[tuple[int, str, Array]]
) -> Iterator[Row]:
    """Yield a row for each class and metric of each (year, name, class indices) of `maps`."""
    geodetic_grid = GeodeticGrid(metadata.grid)
    hectares, row_spacing = geodetic_grid.compute_cell_hectares(), geodetic_grid.row_spacing
    class_names: Sequence[str] = metadata.legend.names
    for year, map_name, land_use in maps:
        metrics = compute_landscape_metrics(land_use, len(class_names), hectares, row_spacing)
        for index, class_name in enumerate(class_names):
            row = {"year": year, "map": map_name, "class": class_name}
            yield from (row | {"metric": key, "value": metrics[key][index]} for key in metrics)


def tabulate_landscape(
    settings: TabulateLandscapeSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    assessments: Paths = (),
    tables: Paths,
) -> None:
    """Measure the observed maps, and append the rows of each scenario that did not fail."""
    observed_maps = ((year, OBSERVED, load_map(maps, year)) for year in settings.years)
    rows = iter_landscape_rows(RasterMetadata.from_file(raster_metadata), observed_maps)
    parts = [(OBSERVED, pd.DataFrame(rows))]
    for name, directory in zip(settings.scenario_names, assessments, strict=True):
        if (path := Path(directory, "landscape.csv")).exists():
            parts.append((name, read_table(path)))
    table = pd.concat([part.assign(scenario=name) for name, part in parts])
    table = table[["scenario", "year", "map", "class", "metric", "value"]]
    write_table(select_path(tables, "landscape.csv"), table.assign(note=settings.note))
