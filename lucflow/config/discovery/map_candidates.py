"""Candidate interpretations of a directory's layers as a series of land-use maps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lucflow.config.discovery.inventory import GeoLayer, Inventory
from lucflow.config.discovery.years import YearRange, find_years, remove_years
from lucflow.core.errors import StudyError
from lucflow.core.names import format_value
from lucflow.geo.rasters import open_raster
from lucflow.geo.vectors import read_layer
from lucflow.legend import MAX_CLASSES

MAP_NAME_PATTERN = re.compile(
    r"land.?(use|cov)|lulc|lucc|cover|class|corine|biomas|nlcd|(?<![a-z])(l[uc]|clc|use|uso)(?![a-z])",
    re.I,
)
_DERIVED_NAME_PATTERN = re.compile(
    r"predict|simul|forecast|scenar|cross.?tab|change|transit|confid|prob", re.I
)
_CLASS_COLUMN_PATTERN = re.compile(r"class|code|lulc|use|cover|type|^dn$", re.I)
_MAX_DERIVED_MAP_COUNT = 6  # from one raster of the years of change


class CandidatePart(NamedTuple):
    layer: GeoLayer
    options: dict[str, Any]  # keys of the study file's `MapPart`


class CandidateRank(NamedTuple):
    """Sort key of a candidate: the most plausible sorts first."""

    has_derived_name: bool  # named like a prediction or a map of change
    lacks_map_name: bool
    is_vector: bool
    negative_year_count: int


@dataclass
class MapCandidate:
    parts_by_year: dict[int, list[CandidatePart]] = field(default_factory=dict)
    class_names: dict[int, str] = field(default_factory=dict)  # by code, if the format gives them

    @property
    def layers(self) -> list[GeoLayer]:
        """The distinct layers of all years, in order."""
        all_parts = (part for parts in self.parts_by_year.values() for part in parts)
        return list(dict.fromkeys(part.layer for part in all_parts))

    @property
    def rank(self) -> CandidateRank:
        layer = self.layers[0]
        return CandidateRank(
            has_derived_name=bool(_DERIVED_NAME_PATTERN.search(layer.base_name)),
            lacks_map_name=not MAP_NAME_PATTERN.search(layer.name),
            is_vector=layer.kind != "raster",
            negative_year_count=-len(self.parts_by_year),
        )

    @property
    def has_observed_map_name(self) -> bool:
        """Whether the first layer is named like a land-use map, and not like a derived product."""
        return not (self.rank.has_derived_name or self.rank.lacks_map_name)


def _build_series_candidate(series: dict[GeoLayer, YearRange]) -> MapCandidate:
    candidate = MapCandidate()
    for layer, years in series.items():
        if years.earliest:
            candidate.parts_by_year.setdefault(years.earliest, []).append(CandidatePart(layer, {}))
    return candidate


def _iter_file_series(inventory: Inventory) -> Iterator[dict[GeoLayer, YearRange]]:
    """Yield each series of single layers and then, if it repeats a year, its versions.

    The files of one year may be tiles, or versions such as 1971level01 and 1971level02.
    """
    for series in inventory.group_into_series():
        if (first_layer := next(iter(series))).kind == "lines" or first_layer.band_count > 1:
            continue
        yield series
        if len(set(series.values())) < len(series):
            versions: dict[str, dict[GeoLayer, YearRange]] = {}
            for layer, years in series.items():
                versions.setdefault(remove_years(layer.name), {})[layer] = years
            if len(versions) > 1 and min(map(len, versions.values())) > 1:
                yield from versions.values()


def _build_stack_candidate(layer: GeoLayer) -> MapCandidate:
    """Date a stack's bands by their labels, or as one per year of the range in its name."""
    years = [min(find_years(label), default=0) for label in layer.band_labels]
    name_years = find_years(layer.name)
    if not any(years) and len(name_years) == 2 and name_years[1] - name_years[0] + 1 == len(years):
        years = list(range(name_years[0], name_years[1] + 1))
    if not all(years) or len(set(years)) < len(years):
        return MapCandidate()
    return MapCandidate(
        {year: [CandidatePart(layer, {"band": str(band)})] for band, year in enumerate(years, 1)}
    )


def _build_change_year_candidate(inventory: Inventory, layer: GeoLayer) -> MapCandidate:
    """Derive binary maps from a raster of each cell's year of change, like built-up products."""
    with open_raster(inventory.get_path(layer), layer=layer.layer_name) as raster:
        values = np.unique(raster.read_overview(1))
        values = values[(values != 0) & (values != raster.dataset.nodata) & ~np.isnan(values)]
    if (
        not 3 <= len(values) <= 150
        or values[0] < 1900
        or values[-1] > date.today().year
        or (values % 1).any()
    ):
        return MapCandidate()
    map_count = min(len(values), _MAX_DERIVED_MAP_COUNT)
    years = values[np.linspace(0, len(values) - 1, map_count).round().astype(int)]
    return MapCandidate(
        {int(year): [CandidatePart(layer, {"changed_until": int(year)})] for year in years},
        class_names={1: "unchanged", 2: "changed"},
    )


def add_class_column(inventory: Inventory, candidate: MapCandidate) -> MapCandidate:
    """Return a candidate of polygons with its most plausible class column, if it has one.

    A column of names is given the codes 1, 2, ... A column of codes takes its names from a text
    column that has one value per code.
    """
    tables = (
        read_layer(inventory.get_path(layer), layer.layer_name, read_geometry=False)
        for layer in candidate.layers
    )
    table = pd.concat(tables, join="inner").map(format_value, na_action="ignore")
    columns = [column for column in table if 2 <= table[column].nunique() <= MAX_CLASSES]
    if not columns:
        return candidate
    is_text = {column: not table[column].dropna().str.isdecimal().all() for column in columns}
    class_column = min(
        columns,
        key=lambda column: (
            not _CLASS_COLUMN_PATTERN.search(column),
            is_text[column],
            table[column].nunique(),
        ),
    )
    labels = sorted(table[class_column].dropna().unique())
    class_names = dict(enumerate(labels, 1)) if is_text[class_column] else {}
    for name_column in columns:
        if is_text[name_column] and not class_names:
            pairs = table[[class_column, name_column]].dropna().drop_duplicates()
            if len(pairs) == len(labels):
                class_names = {int(code): name for code, name in pairs.to_numpy()}
    parts_by_year = {
        year: [CandidatePart(part.layer, {"column": class_column}) for part in parts]
        for year, parts in candidate.parts_by_year.items()
    }
    return MapCandidate(parts_by_year, class_names)


def iter_series_candidates(inventory: Inventory) -> Iterator[MapCandidate]:
    """Yield the file series and stacks that have at least two years, the most plausible first."""
    file_series = list(_iter_file_series(inventory))
    stacks = [layer for layer in inventory.unassigned if layer.band_count > 1]
    candidates = [*map(_build_series_candidate, file_series), *map(_build_stack_candidate, stacks)]
    # Each year's map may be named by a different pattern.
    single_maps = [
        layer
        for candidate in candidates
        if len(candidate.parts_by_year) == 1 and candidate.has_observed_map_name
        for layer in candidate.layers
    ]
    mixed_series = {
        layer: years
        for series in file_series
        for layer, years in series.items()
        if layer in single_maps
    }
    candidates.append(_build_series_candidate(mixed_series))
    candidates = [candidate for candidate in candidates if len(candidate.parts_by_year) > 1]
    for candidate in sorted(candidates, key=lambda candidate: candidate.rank):
        if not (candidate.rank.is_vector and candidate.rank.lacks_map_name):
            yield candidate


def iter_change_year_candidates(inventory: Inventory) -> Iterator[MapCandidate]:
    """Yield a candidate for each readable single-band raster whose values are years."""
    for layer in inventory.unassigned:
        if layer.band_count == 1:
            with suppress(StudyError):
                if (candidate := _build_change_year_candidate(inventory, layer)).parts_by_year:
                    yield candidate
