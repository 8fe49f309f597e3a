"""One scenario's tables: its areas and impacts with their ranges, its flows and its landscape."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from lucflow.config.scenario_schema import Impact
from lucflow.core.errors import prefix_errors
from lucflow.core.files import Paths
from lucflow.core.tables import build_long_table, round_numbers, write_table
from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.demand.transitions import count_class_cells, cross_tabulate
from lucflow.results.layout import FAILURE_FILE
from lucflow.results.raster_readers import read_map
from lucflow.scenarios.outcomes import Outcome, Query, compute_outcomes
from lucflow.scenarios.projection import Projection
from lucflow.scenarios.valuation import Valuation, list_required_years
from lucflow.stages.project.landscape import iter_landscape_rows
from lucflow.stages.project.masks import rasterize_regions, rasterize_selectors
from lucflow.stages.project.scenario_inputs import ScenarioInputs
from lucflow.stages.settings.project import AssessScenarioSettings

_HECTARES = None  # in place of an impact's name, for the classes' areas
_IMPACT_DIGITS = 9  # significant ones, of an impact's largest value

# Keyed by whether it is by region, and by the impact's name.
_Outcomes = dict[tuple[bool, str | None], Outcome]


def _name_area_columns(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{name.replace('value', 'area')}_ha": values for name, values in columns.items()}


class _ScenarioAssessor:
    """Builds the tables of the scenario whose maps are in `projection_directory`."""

    def __init__(
        self, settings: AssessScenarioSettings, inputs: ScenarioInputs, projection_directory: str
    ) -> None:
        self.settings = settings
        self.inputs = inputs
        self.directory = projection_directory
        self.grid, self.legend = inputs.initial_state.metadata
        self.origin_map = inputs.initial_state.trend_demand_model.land_use
        self.regions = None
        if settings.regions:
            self.regions = rasterize_regions(
                settings.regions, settings.sources, self.grid, self.origin_map
            )
        # Each mask, with the valuations that are summed within it, by name.
        unmasked: dict[str | None, Valuation] = {
            _HECTARES: Valuation.for_hectares(len(self.legend))
        }
        self.valuations_by_mask: list[tuple[Array | None, dict[str | None, Valuation]]]
        self.valuations_by_mask = [(None, unmasked)]
        for name, impact in settings.impacts.items():
            if not impact.within:
                unmasked[name] = self._build_valuation(impact)
                continue
            with prefix_errors(f"impacts.{name}.within"):
                mask = rasterize_selectors(
                    impact.within, settings.sources, self.grid, self.origin_map
                )
            self.valuations_by_mask.append((mask, {name: self._build_valuation(impact)}))

    def _build_valuation(self, impact: Impact) -> Valuation:
        names = self.legend.names
        per_ha = [impact.per_ha.get(name, 0) if impact.per_ha else 1 for name in names]
        maturity_years = [impact.maturity_years.get(name, 0) for name in names]
        return Valuation(np.array(per_ha, float), np.array(maturity_years, float))

    def _iter_maps(self, path_template: str) -> Iterator[tuple[int, Array]]:
        """Yield each year with its map. `path_template` has a * in place of the year."""
        prefix, _, suffix = path_template.rpartition("*")
        for year in self.settings.years:
            yield year, read_map(f"{prefix}{year}{suffix}", self.legend)

    def _compute_outcomes(self, projection: Projection, path_template: str) -> _Outcomes:
        years = self.settings.years
        scopes = [CellGroups(), self.regions] if self.regions else [CellGroups()]
        combinations = list(product(scopes, self.valuations_by_mask))
        queries = [Query(groups, mask, [*named.values()]) for groups, (mask, named) in combinations]
        valuations = (valuation for query in queries for valuation in query.valuations)
        required_years = list_required_years(valuations, projection.demand_model.origin, years)
        maps = self._iter_maps(path_template)
        if required_years != years:
            maps = projection.simulate_most_likely(required_years)
        results = compute_outcomes(projection, maps, queries, years)
        return {
            (groups is self.regions, name): outcome
            for (groups, (_, named)), outcomes in zip(combinations, results, strict=True)
            for name, outcome in zip(named, outcomes, strict=True)
        }

    def _iter_area_tables(
        self, outcomes: _Outcomes, trend: _Outcomes
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        years, class_names = self.settings.years, self.legend.names
        maps = [land_use for _, land_use in self._iter_maps(f"{self.directory}/*.tif")]
        columns = outcomes[False, _HECTARES].compare_with(trend[False, _HECTARES])
        # The map meets the expected areas to whole cells, and the table quotes the map.
        for name, expected, prefix in (
            ("value", "expected", ""),
            ("from_trend", "expected_from_trend", "from_trend_"),
        ):
            lowest, highest = columns[f"{prefix}lowest"], columns[f"{prefix}highest"]
            is_certain = (lowest == columns[expected]) & (highest == columns[expected])
            columns[f"{prefix}lowest"] = np.where(
                is_certain, columns[name], lowest.clip(None, columns[name])
            )
            columns[f"{prefix}highest"] = np.where(
                is_certain, columns[name], highest.clip(columns[name])
            )
        cell_counts = np.array([count_class_cells(land_use, len(class_names)) for land_use in maps])
        labels: dict[str, object] = {"year": years, "class": class_names}
        table = build_long_table(labels, cells=cell_counts, **_name_area_columns(columns))
        yield "areas", round_numbers(table)
        if self.regions:
            columns = outcomes[True, _HECTARES].compare_with(trend[True, _HECTARES])
            columns = _name_area_columns(columns)
            columns["cells"] = np.array(
                [self.regions.sum_by_class(land_use, len(class_names)) for land_use in maps]
            )
            labels = {"year": years, "region": self.regions.names, "class": class_names}
            table = build_long_table(
                labels, **{key: value[:, 1:] for key, value in columns.items()}
            )
            yield "region_areas", round_numbers(table)
        hectares = self.inputs.initial_state.trend_demand_model.hectares
        cell_counts, areas = (
            np.array(
                [cross_tabulate(self.origin_map, end, len(class_names), weights) for end in maps]
            )
            for weights in (None, hectares)
        )
        labels = {"end": years, "from": class_names, "to": class_names}
        table = build_long_table(labels, cells=cell_counts, area_ha=areas)
        yield "flows", table.assign(start=self.settings.period.end)

    def _iter_impact_tables(
        self, outcomes: _Outcomes, trend: _Outcomes
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        # Each table's labels after the year, whether it is by region, and its sum of an outcome.
        layouts: dict[str, tuple[dict[str, object], bool, Callable[[Array], Array]]] = {
            "impacts": ({"class": self.legend.names}, False, np.asarray),
            "impact_totals": ({}, False, lambda values: values.sum(axis=-1)),
        }
        if self.regions:
            labels: dict[str, object] = {"region": self.regions.names}
            layouts["region_impacts"] = labels, True, lambda values: values[..., 1:, :].sum(axis=-1)
        for table_name, (labels, is_by_region, function) in layouts.items():
            tables = []
            for name, impact in self.settings.impacts.items():
                outcome = outcomes[is_by_region, name].transform(function)
                columns = outcome.compare_with(trend[is_by_region, name].transform(function))
                table = build_long_table({"year": self.settings.years, **labels}, **columns)
                magnitude = np.log10(
                    max(np.abs(columns["highest"]).max(), np.abs(columns["lowest"]).max(), 1e-9)
                )
                table = round_numbers(table, _IMPACT_DIGITS - math.ceil(magnitude))
                tables.append(
                    table.assign(impact=name, unit=impact.result_unit, source=impact.source or "")
                )
            if tables:
                yield table_name, pd.concat(tables).sort_values("year", kind="stable")

    def _build_landscape_table(self) -> pd.DataFrame:
        templates = {"most-likely": f"{self.directory}/*.tif"} | {
            f"realisation-{number}": f"{self.directory}/realisations/*-{number}.tif"
            for number in range(1, self.settings.realisation_count + 1)
        }
        maps = (
            (year, name, land_use)
            for name, template in templates.items()
            for year, land_use in self._iter_maps(template)
        )
        table = pd.DataFrame(iter_landscape_rows(self.inputs.initial_state.metadata, maps))
        return table.sort_values("year", kind="stable")

    def iter_tables(
        self, interventions_directory: str | None
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each table with its name."""
        projection = self.inputs.build_projection(self.inputs.resolve_scenario())
        trend = outcomes = self._compute_outcomes(projection, f"{self.directory}/*.tif")
        if not self.settings.is_trend:
            projection = self.inputs.build_trend_projection()
            trend = self._compute_outcomes(projection, f"{interventions_directory}/trend-*.tif")
        yield from self._iter_area_tables(outcomes, trend)
        yield from self._iter_impact_tables(outcomes, trend)
        if self.settings.realisation_count:
            yield "landscape", self._build_landscape_table()


def assess_scenario(
    settings: AssessScenarioSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    trend: str,
    suitability: Paths,
    projection: str,
    interventions: str | None = None,
    assessment: str,
) -> None:
    """Write one scenario's tables, unless the scenario failed."""
    if Path(projection, FAILURE_FILE).exists():
        return
    inputs = ScenarioInputs(settings, raster_metadata, maps, trend, suitability)
    for name, table in _ScenarioAssessor(settings, inputs, projection).iter_tables(interventions):
        write_table(f"{assessment}/{name}.csv", table)
