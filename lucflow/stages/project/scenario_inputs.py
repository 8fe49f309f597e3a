"""Building the projections of a scenario and of its trend from a job's input files."""

from collections.abc import Mapping
from dataclasses import replace

from lucflow.allocation.cell_index import Scores
from lucflow.config.scenario_schema import Interventions
from lucflow.core.files import Paths
from lucflow.results.serialization import load_scores_by_driver_set
from lucflow.scenarios.projection import Projection
from lucflow.stages.project.resolved_scenario import InitialState, ResolvedScenario
from lucflow.stages.settings.project import ORIGIN_DRIVER_SET, ProjectionSettings


class ScenarioInputs:
    """The paths are those of the rule's inputs of the same names."""

    def __init__(
        self,
        settings: ProjectionSettings,
        raster_metadata: str,
        maps: Paths,
        trend: str,
        suitability: Paths,
    ) -> None:
        self._spec = settings.scenario
        origin, set_ids = settings.period.end, settings.driver_set_ids
        self.initial_state = InitialState.from_files(origin, raster_metadata, trend, maps)
        scores = load_scores_by_driver_set(suitability, [ORIGIN_DRIVER_SET, *set_ids.values()])
        self._origin_scores = scores[ORIGIN_DRIVER_SET]
        self._scenario_scores = {year: scores[set_id] for year, set_id in set_ids.items()}

    def resolve_scenario(self, interventions: Interventions | None = None) -> ResolvedScenario:
        """Resolve the scenario, or else `interventions` in place of its own."""
        spec = replace(self._spec, interventions=interventions or self._spec.interventions)
        return ResolvedScenario(self.initial_state, spec)

    def build_projection(
        self, scenario: ResolvedScenario, *, has_drivers: bool = True, is_strict: bool = True
    ) -> Projection:
        """Project `scenario`; without `has_drivers`, under the origin's drivers.

        With `is_strict`, a map that misses an area target raises DemandError.
        """
        scores: Mapping[int, Scores] = {self.initial_state.origin: self._origin_scores}
        if has_drivers:
            scores = self._scenario_scores
        return scenario.build_projection(scores, self._origin_scores, is_strict)

    def build_trend_projection(self) -> Projection:
        return self.build_projection(self.resolve_scenario(Interventions()), has_drivers=False)
