"""The backtest's scores. Its projection is made as a scenario's is."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lucflow.allocation.ranked import allocate_randomly
from lucflow.core.files import Paths, select_path
from lucflow.core.rows import Row
from lucflow.core.tables import build_long_table, read_table, round_numbers, write_table
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.groups import CellGroups, Regions
from lucflow.demand.transitions import cross_tabulate, list_transitions
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.metrics.agreement import compute_multiresolution_agreement, divide_or_nan
from lucflow.metrics.edges import compute_edge_density
from lucflow.metrics.scores import map_scores
from lucflow.results.metadata import RasterMetadata, load_map, select_metadata_path
from lucflow.results.raster_readers import read_map
from lucflow.stages.evaluate.probability_tables import score_probabilities
from lucflow.stages.project.masks import rasterize_regions
from lucflow.stages.settings.project import ScoreBacktestSettings

_AREA_COLUMNS = ["cells", "area_ha", "lowest_ha", "highest_ha", "expected_ha"]


def compute_mean_scores(
    initial_map: Array, actual_map: Array, simulated_maps: Sequence[Array], class_count: int
) -> Row:
    """Return the scores of `map_scores`, and `edges`, averaged over `simulated_maps`.

    `edges` is a map's edge density divided by that of `actual_map`, on the same cells.
    """
    is_nodata = np.maximum(initial_map, actual_map) == NODATA

    def compute_masked_edge_density(land_use: Array) -> float:
        return compute_edge_density(np.where(is_nodata, np.uint8(NODATA), land_use))

    actual_density = compute_masked_edge_density(actual_map)
    rows = [
        map_scores(initial_map, actual_map, land_use, class_count)
        | {"edges": divide_or_nan(compute_masked_edge_density(land_use), actual_density)}
        for land_use in simulated_maps
    ]
    return {str(name): value for name, value in pd.DataFrame(rows).mean().items()}


def _iter_resolution_rows(
    settings: ScoreBacktestSettings,
    metadata: RasterMetadata,
    map_paths: Paths,
    projection_directory: str,
    baseline_directory: str,
) -> Iterator[Row]:
    """Yield the agreement by block size in the last year.

    The map `random` has the most likely map's demand, allocated at random.
    """
    origin = settings.forecast_specs[-1].origin
    year = settings.forecast_specs[-1].target_year
    initial_map = load_map(map_paths, origin)
    actual_map = load_map(map_paths, year)
    paths = {
        "most-likely": f"{projection_directory}/{year}.tif",
        "realisation": f"{projection_directory}/realisations/{year}-1.tif",
        "baseline": f"{baseline_directory}/{year}.tif",
    }
    land_uses = {name: read_map(path, metadata.legend) for name, path in paths.items()}
    allocated_counts = cross_tabulate(initial_map, land_uses["most-likely"], len(metadata.legend))
    demand = {
        transition: int(allocated_counts[transition])
        for transition in list_transitions(allocated_counts > 0)
        if transition.source != transition.target
    }
    land_uses["random"] = allocate_randomly(initial_map, demand)
    cell_size_metres = GeodeticGrid(metadata.grid).cell_size
    for name, land_use in land_uses.items():
        agreements = compute_multiresolution_agreement(initial_map, actual_map, land_use)
        for block_size, agreement in agreements:
            yield {
                "origin": origin,
                "year": year,
                "map": name,
                "side_cells": block_size,
                "side_km": block_size * cell_size_metres / 1000,
                "agreement": agreement,
                "note": settings.note,
            }


def _tabulate_real_areas(
    settings: ScoreBacktestSettings,
    metadata_paths: Paths,
    map_paths: Paths,
    regions: Regions | None,
) -> pd.DataFrame:
    """Return `real_ha` by year, by region if there are `regions`, and by class of that year."""
    initial_map = load_map(map_paths, settings.forecast_specs[0].origin)
    tables = []
    for year in (spec.target_year for spec in settings.forecast_specs):
        grid, legend = RasterMetadata.from_file(select_metadata_path(metadata_paths, year))
        actual_map = load_map(map_paths, year)
        # The later map's nodata cells count as unchanged, so that both cover the same area.
        filled_map = np.where(
            np.maximum(initial_map, actual_map) == NODATA, initial_map, actual_map
        )
        hectares = GeodeticGrid(grid).compute_cell_hectares()
        areas = (regions or CellGroups()).sum_by_class(filled_map, len(legend), hectares)
        labels = {"year": [year], **({"region": regions.names} if regions else {})}
        real_areas = areas[1:] if regions else areas
        tables.append(build_long_table(labels | {"class": legend.names}, real_ha=real_areas))
    return round_numbers(pd.concat(tables))


def _compare_areas(
    projected: pd.DataFrame, real_areas: pd.DataFrame, metadata: RasterMetadata
) -> pd.DataFrame:
    """Join `projected` with `real_areas`. A class that appears after the origin gets 0 ha."""
    labels = list(real_areas.columns.drop("real_ha"))
    columns = [*labels, *projected.columns.intersection(_AREA_COLUMNS)]
    table = projected[columns].merge(real_areas, how="right", on=labels).fillna(0)
    half_cell_ha = GeodeticGrid(metadata.grid).cell_size ** 2 / 2e4
    bounds = table["lowest_ha"] - half_cell_ha, table["highest_ha"] + half_cell_ha
    return table.astype({"cells": int}).assign(within_range=table["real_ha"].between(*bounds))


def _write_backtest_table(
    settings: ScoreBacktestSettings, paths: Paths, name: str, table: pd.DataFrame
) -> None:
    table.insert(0, "origin", settings.forecast_specs[0].origin)
    write_table(select_path(paths, f"backtest_{name}.csv"), table.assign(note=settings.note))


def score_backtest(
    settings: ScoreBacktestSettings,
    *,
    raster_metadata: Paths,
    maps: Paths,
    projection: str,
    assessment: str,
    baseline: str,
    tables: Paths,
) -> None:
    """Write the tables of `BACKTEST_TABLES`, which compare the projections with the later maps."""
    origin = settings.forecast_specs[0].origin
    metadata = RasterMetadata.from_file(select_metadata_path(raster_metadata, origin))
    legend = metadata.legend
    initial_map = load_map(maps, origin)
    regions = None
    if settings.regions:
        regions = rasterize_regions(settings.regions, settings.sources, metadata.grid, initial_map)
    baselines = {"baseline": baseline} | {
        model: f"{baseline}/{model}" for model in settings.extra_baselines
    }
    score_rows, probability_tables = [], []
    for forecast_spec in settings.forecast_specs:
        year = forecast_spec.target_year
        actual_map = load_map(maps, year)
        year_metadata = RasterMetadata.from_file(select_metadata_path(raster_metadata, year))
        class_count = len(year_metadata.legend)
        is_nodata = np.maximum(initial_map, actual_map) == NODATA
        paths_by_name = {
            "most-likely": [f"{projection}/{year}.tif"],
            "realisations": [
                f"{projection}/realisations/{year}-{number}.tif"
                for number in range(1, settings.realisation_count + 1)
            ],
            **{name: [f"{directory}/{year}.tif"] for name, directory in baselines.items()},
            "no-change": [],
        }
        for name, paths in paths_by_name.items():
            land_uses = [read_map(path, legend) for path in paths] or [initial_map]
            if not is_nodata.all():
                scores = compute_mean_scores(initial_map, actual_map, land_uses, class_count)
                score_rows.append({"origin": origin, "year": year, "map": name} | scores)
        directories = {"projection": projection} | baselines
        probability_tables.append(
            score_probabilities(
                directories, year, year_metadata, initial_map, actual_map, regions or CellGroups()
            )
        )
    for name, parts in zip(
        ("probability", "blocks"), zip(*probability_tables, strict=True), strict=True
    ):
        _write_backtest_table(settings, tables, name, pd.concat(parts))
    score_table = pd.DataFrame(score_rows).assign(note=settings.note)
    write_table(select_path(tables, "backtest.csv"), score_table)
    resolution_rows = list(_iter_resolution_rows(settings, metadata, maps, projection, baseline))
    write_table(select_path(tables, "resolution.csv"), resolution_rows)
    for name, groups in (("areas", None), ("region_areas", regions))[: 2 if regions else 1]:
        real_areas = _tabulate_real_areas(settings, raster_metadata, maps, groups)
        table = _compare_areas(read_table(f"{assessment}/{name}.csv"), real_areas, metadata)
        _write_backtest_table(settings, tables, name, table)
