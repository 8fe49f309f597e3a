"""A scenario's interventions, resolved to the class indices and the grid of an origin."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.config.scenario_schema import SpatialSelector
from lucflow.core.errors import StudyError, prefix_errors
from lucflow.core.files import Paths
from lucflow.core.tiles import NODATA, Array, iter_tiles
from lucflow.datasets.state import LandscapeState
from lucflow.demand.groups import CellGroups, Regions
from lucflow.demand.trend import Trend
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.legend import Transition
from lucflow.results.metadata import RasterMetadata, load_map
from lucflow.results.serialization import load_trend
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.districts import Districts, compute_historical_rates
from lucflow.scenarios.feasibility import validate_feasibility
from lucflow.scenarios.interventions.conversions import Conversion, schedule_conversions
from lucflow.scenarios.interventions.target_areas import WHOLE_MAP, AreaTarget, AreaTargets
from lucflow.scenarios.interventions.zoning import Zone, Zoning
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.projection import Projection
from lucflow.scenarios.scenario_suitability import ScenarioSuitability
from lucflow.scenarios.suitability import compute_suitability_scores
from lucflow.scenarios.suitability_weights import SuitabilityWeights
from lucflow.stages.project.masks import rasterize_regions, rasterize_selectors
from lucflow.stages.project.target_tables import (
    PopulationTargets,
    read_area_targets,
    read_population_targets,
)
from lucflow.stages.settings.project import ScenarioSpec

_KEYS_WITH_HECTARES = ("area_ha", "convert", "population")


@dataclass(frozen=True, eq=False)
class InitialState:
    """What all projections from one origin share."""

    metadata: RasterMetadata
    trend: Trend
    origin: int
    load_land_use: Callable[[int], Array]  # returns the class indices of a year

    @classmethod
    def from_files(
        cls, origin: int, metadata_path: str, trend_path: str, map_paths: Paths
    ) -> InitialState:
        metadata = RasterMetadata.from_file(metadata_path)
        return cls(metadata, load_trend(trend_path), origin, partial(load_map, map_paths))

    @cached_property
    def trend_demand_model(self) -> DemandModel:
        """The demand model without interventions."""
        hectares = GeodeticGrid(self.metadata.grid).compute_cell_hectares()
        land_use = self.load_land_use(self.origin)
        return DemandModel(self.metadata.legend, self.trend, self.origin, land_use, hectares)


class ResolvedScenario:
    """A `ScenarioSpec` with its files read. Each property's errors name its study-file key."""

    def __init__(self, initial_state: InitialState, spec: ScenarioSpec) -> None:
        self.initial_state = initial_state
        self.spec = spec
        self.interventions = spec.interventions
        self.grid, self.legend = initial_state.metadata
        self.land_use = initial_state.trend_demand_model.land_use
        self.hectares = initial_state.trend_demand_model.hectares
        for key in _KEYS_WITH_HECTARES:
            if self.grid.crs is None and getattr(self.interventions, key):
                raise StudyError(
                    f"{key}: the maps have no CRS, so hectares are unknown. Set land_use.crs."
                )

    def _build_mask(self, study_key: str, selectors: Sequence[SpatialSelector]) -> Array:
        with prefix_errors(study_key):
            return rasterize_selectors(selectors, self.spec.sources, self.grid, self.land_use)

    def _resolve_start_year(self, year: int | None) -> int:
        return max(year or 0, self.initial_state.origin)

    @cached_property
    def protected_mask(self) -> Array | None:
        selectors = self.interventions.protect
        return self._build_mask("protect", selectors) if selectors else None

    @cached_property
    def regions(self) -> Regions | None:
        if not self.spec.regions:
            return None
        return rasterize_regions(self.spec.regions, self.spec.sources, self.grid, self.land_use)

    def _resolve_rate_multipliers(self) -> dict[Transition, float]:
        multipliers = {
            self.legend.parse_transition(label): multiplier
            for label, multiplier in self.interventions.multiply.items()
        }
        for transition, multiplier in multipliers.items():
            # A multiplier of 0 is valid for a rate of 0: it is already satisfied.
            if multiplier and not self.initial_state.trend.rates[transition]:
                raise StudyError(
                    f"multiply: no cell goes {self.legend.format_transition(transition)} in the "
                    "maps that set the trend, so there is no rate to multiply. Remove it, or use "
                    "`convert`."
                )
        return multipliers

    def _resolve_compactness(self) -> dict[int, float]:
        compactness = {}
        for class_name, value in self.interventions.compactness.items():
            land_class = self.legend.get_index(class_name)
            if value and not self.initial_state.trend.rates[:, land_class].any():
                raise StudyError(
                    f"compactness: no cell becomes {class_name} in the maps that set the trend, so "
                    "it has no growth to shape. Remove it."
                )
            compactness[land_class] = value
        return compactness

    @cached_property
    def zoning(self) -> Zoning:
        class_names = self.legend.names
        zones = []
        for number, zone in enumerate(self.interventions.zones, 1):
            is_source = np.isin(class_names, zone.sources or class_names)
            is_target = np.isin(class_names, zone.targets or class_names)
            transition_mask = np.outer(is_source, is_target)
            np.fill_diagonal(transition_mask, False)
            has_rate = self.initial_state.trend.rates[transition_mask].any()
            if not transition_mask.any() or (zone.weight > 1 and not has_rate):
                raise StudyError(
                    f"zones.{number}: no cell changes that way in the maps that set the trend, so "
                    f"the weight {zone.weight:g} has no effect. Correct `from` and `to`, or use "
                    "`convert`."
                )
            mask = self._build_mask(f"zones.{number}", zone.where)
            start_year = self._resolve_start_year(zone.since)
            zones.append(Zone(mask, transition_mask, zone.weight, start_year))
        return Zoning(zones)

    @cached_property
    def conversions(self) -> list[Conversion]:
        return [
            Conversion(
                name=f"convert.{number}",
                sources=sorted({self.legend.get_index(name) for name in entry.sources}),
                target=self.legend.get_index(entry.target),
                hectares=entry.area_ha,
                start_year=self._resolve_start_year(entry.since),
                end_year=entry.by,
                mask=self._build_mask(f"convert.{number}", entry.where) if entry.where else None,
            )
            for number, entry in enumerate(self.interventions.convert, 1)
        ]

    @cached_property
    def population(self) -> PopulationTargets:
        if not (population_settings := self.interventions.population):
            return PopulationTargets(targets=[], rows=[])
        land_class = self.legend.get_index(population_settings.land_class)
        areas_by_year = {}
        for year in self.spec.population_years:
            # Nodata cells take the origin's value, so that they do not count as growth.
            land_use = self.initial_state.load_land_use(year)
            is_nodata = np.maximum(land_use, self.land_use) == NODATA
            land_use = np.where(is_nodata, self.land_use, land_use)
            groups = self.regions or CellGroups()
            areas = groups.sum_by_class(land_use, len(self.legend), self.hectares)[:, land_class]
            areas_by_year[year] = np.r_[areas.sum(), areas[1:]]
        with prefix_errors("population"):
            return read_population_targets(
                self.spec.sources.paths[population_settings.table],
                self.spec.sources.encoding,
                land_class,
                self.regions,
                areas_by_year,
            )

    def _iter_area_targets(self) -> Iterator[AreaTarget]:
        area_settings = self.interventions.area_ha
        if isinstance(area_settings, str):
            with prefix_errors("area_ha"):
                yield from read_area_targets(
                    self.spec.sources.paths[area_settings],
                    self.spec.sources.encoding,
                    self.legend,
                    self.regions,
                    self.initial_state.origin,
                )
        else:
            for year, areas in area_settings.items():
                for class_name, hectares in areas.items():
                    land_class = self.legend.get_index(class_name)
                    yield AreaTarget(year, WHOLE_MAP, land_class, hectares, "area_ha")

    @cached_property
    def targets(self) -> AreaTargets:
        targets = [*self._iter_area_targets(), *self.population.targets]
        return AreaTargets.from_targets(len(self.legend), targets)

    @cached_property
    def districts(self) -> Districts | None:
        """The regions that have a demand of their own, if there are any."""
        if self.regions and (years := self.spec.regional_trend_years):
            land_uses = {year: self.initial_state.load_land_use(year) for year in years}
            rates = compute_historical_rates(self.regions, land_uses, len(self.legend))
            return Districts(self.regions, self.targets, rates)
        if self.regions and len(target_regions := self.targets.regions):
            return Districts(
                self.regions.select_groups(target_regions),
                self.targets.renumber_regions(target_regions),
            )
        return None

    def _build_demand_model(self, scores: Scores) -> DemandModel:
        """Return the demand model of the whole map. `scores` rank the cells of the conversions."""
        demand_model = replace(
            self.initial_state.trend_demand_model,
            protected=self.protected_mask,
            zoning=self.zoning,
            targets=self.targets.select_whole_map(),
            rate_multipliers=self._resolve_rate_multipliers(),
        )
        if not self.conversions:
            return demand_model
        class_index = ClassCellIndex(self.land_use, len(self.legend))
        scheduled = schedule_conversions(
            self.conversions, class_index, self.hectares, scores, self.zoning, self.protected_mask
        )
        return replace(demand_model, conversions=scheduled)

    def validate_feasibility(self, last_year: int) -> None:
        """Raise an error if the demand cannot be met up to `last_year`. It needs no models."""
        self._resolve_compactness()
        demand_model = self._build_demand_model(scores={})
        if self.districts:
            demand_model = self.districts.apply_to(demand_model)
        validate_feasibility(demand_model, last_year)

    def build_projection(
        self, scores_by_year: Mapping[int, Scores], reference_scores: Scores, is_strict: bool = True
    ) -> Projection:
        """Return the scenario's projection.

        Args:
            scores_by_year: The suitability, by the year from which it applies.
            reference_scores: The suitability under the origin's own drivers.
            is_strict: Whether a missed area target is an error.
        """
        scores = dict(scores_by_year[self.initial_state.origin])
        converted_transitions = {
            transition for conversion in self.conversions for transition in conversion.transitions
        }
        if unscored_transitions := sorted(converted_transitions - set(scores)):
            row_spacing = GeodeticGrid(self.grid).row_spacing
            state = LandscapeState(self.land_use, len(self.legend), row_spacing)
            windows = list(iter_tiles(self.grid.shape))
            scores |= compute_suitability_scores(
                predictor=None,
                state=state,
                earlier_maps={},
                transitions=unscored_transitions,
                weights=SuitabilityWeights(),
                windows=windows,
                seed=0,
            )
        demand_model = self._build_demand_model(scores)
        suitability = ScenarioSuitability(demand_model, scores_by_year, self._resolve_compactness())
        model = ProbabilityModel(suitability, self.districts, self.interventions.leakage)
        return Projection(model, reference_scores, is_strict)
