"""Reading a scenario's tables of areas and of population, as area targets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lucflow.core.errors import StudyError, prefix_errors
from lucflow.core.names import NameIndex, normalize_name
from lucflow.core.rows import Row
from lucflow.core.tiles import Array
from lucflow.demand.groups import Regions
from lucflow.geo.input_tables import InputTable, read_input_table
from lucflow.legend import Legend
from lucflow.scenarios.interventions.target_areas import (
    WHOLE_MAP,
    AreaTarget,
    PopulationHistory,
    fit_area_regressions,
)

_MAX_YEARS_AHEAD = 500
_REGION_HEADINGS = ("region", "district")


class PopulationTargets(NamedTuple):
    targets: list[AreaTarget]
    rows: list[Row]  # of population.csv


class _TableEntry(NamedTuple):
    row_index: int
    year: int
    region: int
    value: float


def _get_region_names(table: InputTable, regions: Regions | None) -> list[str]:
    """Return the first column of `_REGION_HEADINGS` that has any name, or else blanks.

    Raises:
        StudyError: Another column names one of `regions` in a row where that one does not.
    """
    candidates = [
        (heading, table.columns[heading])
        for heading in _REGION_HEADINGS
        if any(table.columns.get(heading, ()))
    ]
    names = candidates[0][1] if candidates else [""] * len(table.row_numbers)
    known_names = set(map(normalize_name, regions.names if regions else ()))
    for heading, texts in [*candidates[1:], *table.unused_columns]:
        values = list(map(normalize_name, texts))
        # A number that equals a region's code may do so by chance, unless all the numbers do.
        are_all_known = known_names.issuperset(filter(None, values))
        for row_index, (value, name) in enumerate(zip(values, names, strict=True)):
            is_region = value in known_names and (are_all_known or not value.isdigit())
            if is_region and value != normalize_name(name):
                raise StudyError(
                    f"{table.get_location(row_index)}: '{texts[row_index]}' is a region, but its "
                    f"column '{heading}' is not read. Give the regions in one column, headed "
                    "`region` or `district`, and remove any other that names them."
                )
    return names


def _iter_entries(
    table: InputTable, column: str, regions: Regions | None, origin: int
) -> Iterator[_TableEntry]:
    """Yield the validated rows that have a value in `column`. A blank region is the whole map."""
    region_names = _get_region_names(table, regions)
    region_index = NameIndex("region on the maps called", regions.names) if regions else None
    values = table.parse_numbers(column, prefer_integers=column == "population")
    if all(value is None for value in values):
        raise StudyError(f"{table.path} has no value under {column}. Fill it in.")
    years = table.parse_numbers("year", prefer_integers=True)
    rows = zip(years, region_names, values, strict=True)
    for row_index, (year, region_name, value) in enumerate(rows):
        if value is None:
            continue
        with prefix_errors(table.get_location(row_index)):
            if year is None or year % 1 or not 0 <= year <= origin + _MAX_YEARS_AHEAD:
                raise StudyError(
                    f"give a year, at most {_MAX_YEARS_AHEAD} after the last map. "
                    "Remove any row of totals."
                )
            if value < 0:
                raise StudyError(f"{column} cannot be negative, but is {value:g}.")
            region = WHOLE_MAP
            if region_name:
                if not region_index:
                    raise StudyError(
                        f"it names the region '{region_name}', but the study has no `regions`. "
                        "Add them."
                    )
                region = region_index.get_index(region_name) + 1
        yield _TableEntry(row_index, int(year), region, value)


def read_area_targets(
    path: str, encoding: str | None, legend: Legend, regions: Regions | None, origin: int
) -> Iterator[AreaTarget]:
    """Yield a target for each row of a table of `year`, `class`, `area_ha` and `region`."""
    table = read_input_table(path, ("year", "class", "area_ha"), _REGION_HEADINGS, encoding)
    class_index = NameIndex("class", legend.names)
    for row_index, year, region, hectares in _iter_entries(table, "area_ha", regions, origin):
        location = table.get_location(row_index)
        with prefix_errors(location):
            if year <= origin:
                raise StudyError(f"use only years after {origin}, the date of the last map.")
            land_class = class_index.get_index(table.columns["class"][row_index])
        yield AreaTarget(year, region, land_class, hectares, location)


def _group_population_entries(
    table: InputTable, regions: Regions | None, origin: int
) -> dict[int, dict[int, _TableEntry]]:
    """Return the entries by region and year. Each region's years must span `origin`."""
    entries_by_region: dict[int, dict[int, _TableEntry]] = defaultdict(dict)
    for entry in _iter_entries(table, "population", regions, origin):
        first_entry = entries_by_region[entry.region].setdefault(entry.year, entry)
        if first_entry.value != entry.value:
            raise StudyError(
                f"{table.get_location(entry.row_index)} has the same year and region as row "
                f"{table.row_numbers[first_entry.row_index]}. Keep one of them."
            )
    for entries in entries_by_region.values():
        if not min(entries) <= origin < max(entries):
            location = table.get_location(entries[min(entries)].row_index)
            raise StudyError(
                f"{location}: each region, or the whole map, needs a population in {origin} or "
                "earlier, and one after it. Add the missing years."
            )
    return entries_by_region


def read_population_targets(
    path: str,
    encoding: str | None,
    land_class: int,
    regions: Regions | None,
    areas_by_year: Mapping[int, Array],
) -> PopulationTargets:
    """Regress a class's area on a table's `population`, and predict it for the future years.

    Args:
        areas_by_year: The observed hectares of `land_class`: on the whole map, and then in each
            region. The last year is the origin.
    """
    table = read_input_table(path, ("year", "population"), _REGION_HEADINGS, encoding)
    origin = max(areas_by_year)
    entries_by_region = _group_population_entries(table, regions, origin)
    histories = {
        region: PopulationHistory.from_series(
            {year: entry.value for year, entry in entries.items()},
            {year: areas[region] for year, areas in areas_by_year.items()},
        )
        for region, entries in entries_by_region.items()
    }
    if not (regressions := fit_area_regressions(histories)):
        raise StudyError(
            f"{path} shows no change of population between two maps, so no regression can be "
            f"fitted. Add the years from {min(areas_by_year)} on, or set `area_ha` instead."
        )
    targets = []
    rows = []
    for region, regression in regressions.items():
        history = histories[region]
        future_entries = [
            entry for year, entry in sorted(entries_by_region[region].items()) if year > origin
        ]
        future_population = np.array([entry.value for entry in future_entries])
        future_areas = regression.predict_areas(history, future_population)
        series = list(zip(history.years, history.population, history.hectares, strict=True))
        for entry, area in zip(future_entries, future_areas, strict=True):
            location = table.get_location(entry.row_index)
            targets.append(AreaTarget(entry.year, region, land_class, float(area), location))
            series.append((entry.year, entry.value, area))
        region_name = regions.names[region - 1] if regions and region != WHOLE_MAP else ""
        rows += [
            {
                "year": year,
                "region": region_name,
                "population": population,
                "area_ha": round(area, 3),
                "form": regression.form,
                "slope": regression.slope,
            }
            for year, population, area in series
        ]
    return PopulationTargets(targets, rows)
