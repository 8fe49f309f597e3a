"""Tables of the observed change."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from lucflow.core.files import Paths, select_path
from lucflow.core.rows import Row
from lucflow.core.tables import write_table
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.intensity import compute_gains_and_losses, compute_intensities
from lucflow.demand.transitions import compute_transition_matrix, count_class_cells, cross_tabulate
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.legend import Legend, Transition
from lucflow.results.metadata import (
    PeriodTransitions,
    RasterMetadata,
    load_map,
    select_metadata_path,
)
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings.preprocess import TabulateChangeSettings


def _iter_transition_rows(
    legend: Legend, cell_counts: Array, areas: Array, modelled_transitions: Collection[Transition]
) -> Iterator[Row]:
    has_source_cells = cell_counts.sum(axis=1, keepdims=True) > 0
    rates = np.where(has_source_cells, compute_transition_matrix(cell_counts), 0.0)
    for source, target in np.ndindex(cell_counts.shape):
        transition = Transition(source, target)
        yield legend.get_transition_columns(transition) | {
            "cells": cell_counts[transition],
            "rate": rates[transition],
            "modelled": transition in modelled_transitions,
            "area_ha": round(areas[transition], 3),
        }


def _summarise_period(
    cell_counts: Array, modelled_transitions: Collection[Transition], land_uses: Sequence[Array]
) -> Row:
    """Return a row of change.csv. `land_uses` are the period's two maps, and the next if any."""
    changed_count = cell_counts.sum() - np.trace(cell_counts)
    reversed_fraction = np.nan
    if len(land_uses) > 2:
        start, end, following = land_uses
        is_changed = (start != end) & (start != NODATA) & (end != NODATA) & (following != NODATA)
        reversed_fraction = np.sum(is_changed & (following == start)) / max(is_changed.sum(), 1)
    modelled_count = sum(cell_counts[transition] for transition in modelled_transitions)
    return {
        "cells": cell_counts.sum(),
        "changed": changed_count,
        "unmodelled_share": (changed_count - modelled_count) / max(changed_count, 1),
        "reversed_share": reversed_fraction,
    }


def _iter_intensity_rows(
    legend: Legend, areas_by_period: Mapping[tuple[int, int], Array]
) -> Iterator[Row]:
    class_names: dict[int | None, str] = dict(enumerate(legend.names))
    for entry in compute_intensities(areas_by_period):
        start_year, end_year = entry.period
        yield {
            "level": entry.level,
            "kind": entry.kind,
            "start": start_year,
            "end": end_year,
            "from": class_names.get(entry.source, ""),
            "to": class_names.get(entry.target, ""),
            "area_ha": round(entry.area, 3),
            "intensity": entry.intensity,
            "uniform": entry.uniform_intensity,
            "verdict": entry.verdict,
        }


def _build_class_table(legend: Legend, year: int, land_use: Array, hectares: Array) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "year": year,
            "class": legend.names,
            "cells": count_class_cells(land_use, len(legend)),
            "area_ha": count_class_cells(land_use, len(legend), hectares).round(3),
        }
    )


def tabulate_change(
    settings: TabulateChangeSettings,
    *,
    maps: Paths,
    raster_metadata: Paths,
    transitions: Paths,
    tables: Paths,
) -> None:
    """Write the tables of the transitions, areas and intensities between consecutive maps.

    A period's modelled transitions are those of the first models that were trained on it.
    """
    years = settings.years
    grid, legend = RasterMetadata.from_file(select_metadata_path(raster_metadata, years[-1]))
    land_uses = [load_map(maps, year) for year in years]
    hectares = GeodeticGrid(grid).compute_cell_hectares()
    transitions_by_origin = {
        period.end: PeriodTransitions.from_files(
            select_metadata_path(raster_metadata, period.end),
            select_path(transitions, f"{period}/transitions.json"),
        ).transitions
        for period in settings.periods
    }
    transition_rows: list[Row] = []
    summary_rows: list[Row] = []
    gain_loss_tables = []
    areas_by_period: dict[tuple[int, int], Array] = {}
    for index, (start_year, end_year) in enumerate(pairwise(years)):
        period = Period(start_year, end_year)
        later_origins = (origin for origin in transitions_by_origin if origin >= end_year)
        modelled = transitions_by_origin[min(later_origins, default=max(transitions_by_origin))]
        start_map, end_map = land_uses[index : index + 2]
        cell_counts = cross_tabulate(start_map, end_map, len(legend))
        areas = cross_tabulate(start_map, end_map, len(legend), hectares)
        areas_by_period[period] = areas
        period_columns: Row = {"start": start_year, "end": end_year}
        for row in _iter_transition_rows(legend, cell_counts, areas, modelled):
            transition_rows.append(period_columns | row)
        summary = _summarise_period(cell_counts, modelled, land_uses[index : index + 3])
        summary_rows.append(period_columns | summary)
        gains_and_losses = compute_gains_and_losses(areas, period.year_count)
        gain_loss_tables.append(
            pd.DataFrame(period_columns | {"class": legend.names} | gains_and_losses)
        )
    class_tables = [
        _build_class_table(legend, year, land_use, hectares)
        for year, land_use in zip(years, land_uses, strict=True)
    ]
    intensity_rows = list(_iter_intensity_rows(legend, areas_by_period))
    write_table(select_path(tables, "transitions.csv"), transition_rows)
    write_table(select_path(tables, "change.csv"), summary_rows)
    write_table(select_path(tables, "classes.csv"), pd.concat(class_tables))
    write_table(select_path(tables, "gains_losses.csv"), pd.concat(gain_loss_tables))
    write_table(select_path(tables, "intensity.csv"), intensity_rows)
