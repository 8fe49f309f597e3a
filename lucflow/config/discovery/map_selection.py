"""Selecting a directory's land-use maps, and inferring their classes and nodata values."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np

from lucflow.config.discovery.inventory import GeoLayer, Inventory
from lucflow.config.discovery.map_candidates import (
    CandidatePart,
    MapCandidate,
    add_class_column,
    iter_change_year_candidates,
    iter_series_candidates,
)
from lucflow.config.discovery.series_content import CLUSTER_FLAW, SeriesContent
from lucflow.core.errors import StudyError
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.anomalies import COMMON_NODATA_CODES, detect_background_class, downsample_map
from lucflow.geo.grid import Grid
from lucflow.geo.legend_readers import read_stored_legend
from lucflow.geo.map_reader import MapFile, MapReader, NonIntegerRasterError
from lucflow.legend import Legend

# Conventional nodata values that cannot be class codes.
_OUT_OF_RANGE_NODATA = (-1, -99, -128, 65535, 2**31, 2**32)
_NODATA_NAME_PATTERN = re.compile(r"no.?data|background|unclassified|outside", re.I)
_MAX_TILE_OVERLAP = 0.2


@dataclass
class DiscoveredMaps:
    parts_by_year: dict[int, list[CandidatePart]] = field(default_factory=dict)
    reader: MapReader = field(default_factory=MapReader)
    grid: Grid | None = None
    maps: dict[int, Array] = field(default_factory=dict)  # by year; empty if they are unreadable
    # (name, colour) by code
    classes: dict[int, tuple[str | None, str | None]] = field(default_factory=dict)
    error_message: str = ""
    content: SeriesContent | None = None
    close_series: list[dict[int, list[CandidatePart]]] = field(default_factory=list)  # as likely
    rival_layers: set[GeoLayer] = field(default_factory=set)  # of the less likely series
    notes: list[str] = field(default_factory=list)  # on the choice among the series


def _build_map_files(inventory: Inventory, parts: list[CandidatePart]) -> list[MapFile]:
    return [
        MapFile(inventory.get_path(layer), layer=layer.layer_name, **options)
        for layer, options in parts
    ]


def _read_maps(
    files_by_year: dict[int, list[MapFile]], reader: MapReader
) -> tuple[MapReader, Grid, dict[int, Array], Legend]:
    """Read every map, retrying with any value of `_OUT_OF_RANGE_NODATA` in them as nodata.

    Returns:
        The reader that succeeded, the grid, the maps by year, and their legend.
    """
    years = sorted(files_by_year)
    grid = reader.read_grid(files_by_year[years[-2 if len(years) > 2 else -1]])
    maps = {}
    legend = Legend()
    try:
        for year in years:
            maps[year], legend = reader.read_map(files_by_year[year], grid, legend)
    except NonIntegerRasterError as error:
        nodata_values = reader.read_nodata_values(chain.from_iterable(files_by_year.values()))
        if error.value not in _OUT_OF_RANGE_NODATA or error.value in nodata_values:
            raise
        reader = replace(reader, nodata=(*nodata_values, float(error.value or 0)))
        return _read_maps(files_by_year, reader)
    return reader, grid, maps, legend


def _read_candidate(inventory: Inventory, candidate: MapCandidate) -> DiscoveredMaps:
    """Read the maps of `candidate`, and infer their class names, colours and nodata values."""
    files_by_year = {
        year: _build_map_files(inventory, parts)
        for year, parts in sorted(candidate.parts_by_year.items())
    }
    files = list(chain.from_iterable(files_by_year.values()))
    has_codes = not candidate.class_names or files[0].changed_until is not None
    reader = MapReader({} if has_codes else candidate.class_names)
    reader, grid, maps, legend = _read_maps(files_by_year, reader)
    tagged_nodata = reader.read_nodata_values(files)
    if tagged_nodata and (len(legend) == 1 or (files[0].changed_until and tagged_nodata == [0])):
        # The value that is tagged as nodata is a class.
        reader, grid, maps, legend = _read_maps(files_by_year, replace(reader, nodata=None))
    legend_files = [
        file for file in files[-3:] if not file.is_vector and file.changed_until is None
    ]
    classes = read_stored_legend(legend_files, sorted(legend.codes))
    classes |= {code: (name, None) for code, name in candidate.class_names.items()}
    downsampled_maps = [downsample_map(land_use) for land_use in maps.values()]
    background_codes = []
    for index, code in enumerate(legend.codes):
        if name := classes[code][0]:
            is_background = bool(_NODATA_NAME_PATTERN.fullmatch(name))
        elif code in COMMON_NODATA_CODES:
            evidence = detect_background_class(downsampled_maps, index, len(legend))
            is_background = evidence is not None and evidence.is_conclusive
        else:
            is_background = False
        if is_background:
            background_codes.append(code)
            for land_use in maps.values():
                land_use[land_use == index] = NODATA
    if background_codes:
        reader = replace(reader, nodata=tuple(sorted({*tagged_nodata, *background_codes})))
    classes = {code: entry for code, entry in classes.items() if code not in background_codes}
    content = SeriesContent.from_maps(maps, legend.codes)
    return DiscoveredMaps(candidate.parts_by_year, reader, grid, maps, classes, content=content)


def _compute_overlap_fraction(first: Grid, second: Grid) -> float:
    """Return the area of the intersection of two grids' bounds, divided by the smaller's area."""
    bounds = np.array([first.bounds, second.bounds])
    intersection_area = (bounds[:, 2:].min(axis=0) - bounds[:, :2].max(axis=0)).clip(0).prod()
    return float(intersection_area / (bounds[:, 2:] - bounds[:, :2]).prod(axis=1).min())


def _merge_tile_series(
    inventory: Inventory, candidate: MapCandidate, others: list[MapCandidate]
) -> MapCandidate:
    """Add to `candidate` those of `others` that are further tiles of the same maps.

    Tiles that are named by words ("west", "east") form separate series. They have the same years,
    CRS and cell size, and little overlap.
    """
    parts_by_year = dict(candidate.parts_by_year)
    first_year = min(parts_by_year)
    for other in others:
        if other.parts_by_year.keys() != parts_by_year.keys() or other.rank != candidate.rank:
            continue
        with suppress(StudyError):
            new_grid, *grids = (
                MapReader().read_grid(_build_map_files(inventory, [part]))
                for part in (other.parts_by_year[first_year][0], *parts_by_year[first_year])
            )
            is_compatible = new_grid.crs == grids[0].crs and np.isclose(
                new_grid.transform.a, grids[0].transform.a
            )
            if is_compatible and all(
                _compute_overlap_fraction(new_grid, grid) < _MAX_TILE_OVERLAP for grid in grids
            ):
                parts_by_year = {
                    year: parts + other.parts_by_year[year] for year, parts in parts_by_year.items()
                }
    return replace(candidate, parts_by_year=parts_by_year)


def _split_future_years(
    inventory: Inventory, candidate: MapCandidate
) -> tuple[MapCandidate, MapCandidate]:
    """Split `candidate` into (observed, future). Generated data have no future years."""
    current_year = 9999 if inventory.is_generated else date.today().year
    entries = sorted(candidate.parts_by_year.items())
    observed = {year: parts for year, parts in entries if year <= current_year}
    future = {year: parts for year, parts in entries if year > current_year}
    return replace(candidate, parts_by_year=observed), replace(candidate, parts_by_year=future)


class _Reading(NamedTuple):
    candidate: MapCandidate
    future: MapCandidate
    discovered: DiscoveredMaps

    @property
    def flaw(self) -> str:
        content = self.discovered.content
        return content.flaw if content else "it cannot be read as maps"

    @property
    def sort_key(self) -> tuple[int, ...]:
        """The most plausible sorts first: by content, then by name, years and classes."""
        content = self.discovered.content
        class_count = content.class_count if content else 0
        return bool(self.flaw), not content, *self.candidate.rank, -class_count

    def __str__(self) -> str:
        first_layer, *other_layers = self.candidate.layers
        return f"{first_layer} to {other_layers[-1]}" if other_layers else str(first_layer)

    def is_close_to(self, other: _Reading) -> bool:
        """Return whether neither names nor content tell which of two series is meant."""
        first, second = self.discovered.content, other.discovered.content
        if not (first and second) or self.flaw or self.sort_key[:-1] != other.sort_key[:-1]:
            return False
        is_binary = first.class_count == 2, second.class_count == 2
        return is_binary[0] == is_binary[1] and not first.is_recoding_of(second)


def _read_candidates(
    inventory: Inventory, candidates: Iterable[MapCandidate]
) -> Iterator[_Reading]:
    """Yield the candidates that are readable, or named like land-use maps. Tiles are joined."""
    candidates = list(candidates)
    used_layers: set[GeoLayer] = set()
    for candidate in candidates:
        if used_layers.issuperset(candidate.layers):
            continue
        candidate = _merge_tile_series(inventory, candidate, candidates)
        candidate, future = _split_future_years(inventory, candidate)
        if len(candidate.parts_by_year) < 2:
            continue
        try:
            if candidate.layers[0].kind == "polygons":
                candidate = add_class_column(inventory, candidate)
            yield _Reading(candidate, future, _read_candidate(inventory, candidate))
            used_layers.update(candidate.layers)
        except StudyError as error:
            if candidate.has_observed_map_name:
                failure = DiscoveredMaps(candidate.parts_by_year, error_message=str(error))
                yield _Reading(candidate, future, failure)


def _rank_readings(inventory: Inventory) -> list[_Reading]:
    """Read the series in the order of their names' plausibility, until one is like maps.

    None with a vague name replaces one that is named like land-use maps, even if that is flawed.
    """
    readings: list[_Reading] = []
    for _, group in groupby(iter_series_candidates(inventory), lambda item: item.rank[:2]):
        readings += _read_candidates(inventory, group)
        if any(not item.flaw or item.candidate.has_observed_map_name for item in readings):
            break
    if not readings:
        readings += islice(_read_candidates(inventory, iter_change_year_candidates(inventory)), 1)
    return sorted(readings, key=lambda reading: reading.sort_key)


def discover_maps(inventory: Inventory) -> DiscoveredMaps:
    """Select the most plausible readable series of maps, and record its role in `inventory`.

    If a series that is named like land-use maps cannot be read, it is returned with an
    `error_message`. If there is no series, the result is empty.
    """
    if not (readings := _rank_readings(inventory)):
        return DiscoveredMaps()
    chosen, *others = readings
    candidate, future, discovered = chosen
    if chosen.flaw and discovered.content:
        discovered.notes.append(f"Check that {chosen} are land-use maps: {chosen.flaw}.")
    for other in others:
        if not other.discovered.content:
            continue
        if chosen.is_close_to(other):
            discovered.close_series.append(other.candidate.parts_by_year)
            for layer in other.candidate.layers:
                inventory.exclude_layer(layer, "as likely to be the maps.")
        elif other.flaw == CLUSTER_FLAW:
            for layer in other.candidate.layers:
                inventory.exclude_layer(layer, f"{CLUSTER_FLAW}.")
        else:
            discovered.rival_layers.update(other.candidate.layers)
            reason = other.flaw or "it has fewer dates or classes, or a less telling name"
            discovered.notes.append(f"{other} was not taken as the maps: {reason}.")
    for layer in future.layers:
        if layer not in candidate.layers:
            inventory.exclude_layer(
                layer, "dated in the future, so a forecast, not an observation."
            )
    for layer in candidate.layers:
        years = [
            year
            for year, parts in candidate.parts_by_year.items()
            if any(part.layer == layer for part in parts)
        ]
        if len(years) == 1:
            inventory.assign_role(layer, f"the map of {years[0]}")
        else:
            inventory.assign_role(layer, f"the maps of {years[0]} to {years[-1]}")
    return discovered
