"""A study as the rules see it: its periods, models and scenarios."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lucflow.config.load import Document, load_study
from lucflow.config.scenario_schema import Scenario
from lucflow.config.schema import Study
from lucflow.config.timeline import Timeline
from lucflow.core.files import PathLike, compute_fingerprint, sanitize_file_name
from lucflow.core.serialization import to_json
from lucflow.core.tiles import iter_tiles
from lucflow.models.registry import MODELS
from lucflow.results.layout import BACKTEST_TABLES, BEST, SCENARIO_TABLES, Layout
from lucflow.results.specs import StateSpec, TrainingPairSpec
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings.project import ORIGIN_DRIVER_SET, ChangedDriver
from lucflow.workflow.inputs import StudyInputs

CELLS_PER_JOB = 4_000_000
_REALISATIONS_PER_JOB = 10
_DEFAULT_CLASS_COUNT = 12


class Plan:
    """A scenario is addressed by its key, which is its directory's name.

    Args:
        overrides: Keys to merge into the study file's.
        layout: By default that of the study's `name`.
    """

    def __init__(
        self, study_file: PathLike, overrides: Document | None = None, layout: Layout | None = None
    ) -> None:
        self.study_file = Path(study_file)
        self.overrides = overrides or {}
        study = load_study(study_file, overrides)
        self.timeline = timeline = Timeline.from_study(study)
        # With two maps there is no hindcast, and both are the projection.
        self.hindcast_spec = timeline.hindcast_spec
        self.projection_spec = timeline.projection_spec
        self.has_hindcast = timeline.has_hindcast
        self.has_projection = bool(study.scenarios) or not timeline.has_hindcast
        if not study.scenarios:
            trend = Scenario(years=[self.projection_spec.target_year])
            study = study.model_copy(update={"scenarios": {"trend": trend}})
        self.study: Study = study
        self.inputs = StudyInputs(study, self.study_file.parent, layout)
        self.layout = self.inputs.layout
        self.scenario_names = {sanitize_file_name(name): name for name in study.scenarios}
        last_year = max(year for scenario in study.scenarios.values() for year in scenario.years)
        self.horizon = last_year - self.projection_spec.origin if self.has_projection else None
        self.backtest_specs = timeline.list_backtest_specs(self.horizon)
        self.other_map_names = {sanitize_file_name(name): name for name in study.other_maps}
        self.scored_models = [*study.models, BEST]
        self.projection_models = study.projection_models or study.models
        # The directories under figures/ that the report shows. The run sets them.
        self.experiments: list[str] = []

    @cached_property
    def cell_count(self) -> int:
        return math.prod(self.inputs.grid.shape)

    @cached_property
    def class_count(self) -> int:
        """For resource estimates, as are the next two. A default unless classes are listed."""
        return len(set(self.study.land_use.names.values())) or _DEFAULT_CLASS_COUNT

    @property
    def transition_count(self) -> int:
        listed = self.study.transitions
        return len(listed) if listed else self.class_count * min(self.class_count - 1, 6)

    @cached_property
    def feature_count(self) -> int:
        """The feature count of boosting, which has the most."""
        return 7 * (self.class_count + self.inputs.band_count) + 2 * len(self.study.drivers)

    @cached_property
    def part_count(self) -> int:
        """The number of jobs into which the prediction of a map is split."""
        tile_count = len(list(iter_tiles(self.inputs.grid.shape, self.study.tile_size)))
        return min(math.ceil(self.cell_count / CELLS_PER_JOB), tile_count)

    @property
    def required_periods(self) -> list[Period]:
        """The periods that must have a transition to learn. The backtest's may have none."""
        return [self.hindcast_spec.period, self.projection_spec.period]

    @property
    def projected_periods(self) -> list[Period]:
        """The periods from whose end a projection starts."""
        return [self.projection_spec.period, *(spec.period for spec in self.backtest_specs[:1])]

    def get_models(self, period: Period) -> list[str]:
        """Return the models among which `best` is chosen for `period`."""
        is_hindcast = self.has_hindcast and period == self.hindcast_spec.period
        return self.study.models if is_hindcast else self.projection_models

    def get_trained_models(self, period: Period) -> list[str]:
        """Return every model that is trained for `period`, encoders included."""
        models = self.get_models(period) if period in self.required_periods else []
        if period in self.projected_periods:
            models = [
                *models,
                *(name for name in self.projection_models if not MODELS[name].is_ensemble),
            ]
        return add_encoders(models)

    def get_members(self, period: Period, model: str) -> list[str]:
        """Return the models that `model` averages; none unless it is an ensemble."""
        members = sorted(name for name in self.get_models(period) if not MODELS[name].is_ensemble)
        return members if MODELS[model].is_ensemble else []

    def get_validation_year(self, period: Period) -> int | None:
        """Return the test year where the study asks to validate on it, and else None."""
        uses_test = self.study.validation == "paper" and period == self.hindcast_spec.period
        return self.timeline.get_forecast_spec(period.end).target_year if uses_test else None

    def get_training_pairs(self, period: Period) -> list[TrainingPairSpec]:
        periods = self.timeline.get_forecast_spec(period.end).training_periods
        pairs = [TrainingPairSpec(self.inputs.get_state_spec(start), end) for start, end in periods]
        if self.get_validation_year(period):
            pairs.append(self.inputs.get_training_pair(period.end))
        return pairs

    @property
    def test_pair(self) -> TrainingPairSpec:
        """The hindcast's test period, or else the only period."""
        return self.inputs.get_training_pair(self.timeline.years[-2])

    def get_scenario(self, key: str) -> Scenario:
        return self.study.scenarios[self.scenario_names[key]]

    def get_scenario_years(self, key: str) -> list[int]:
        return sorted(set(self.get_scenario(key).years))

    def get_batches(self, key: str) -> list[list[int]]:
        """Return a scenario's realisation numbers, by job. Number 0 is the most likely map."""
        numbers = range(1, self.get_scenario(key).realisations + 1)
        batch_size = max(1, min(_REALISATIONS_PER_JOB, 10 * CELLS_PER_JOB // self.cell_count))
        first, *rest = (
            list(numbers[i : i + batch_size]) for i in range(0, len(numbers), batch_size)
        )
        return [[0, *first], *rest]

    def get_driver_sets(self, key: str) -> dict[int, tuple[str, StateSpec]]:
        """For each year in which a scenario's drivers change, return an id and the last map's
        state with those drivers."""
        origin = self.inputs.get_state_spec(self.projection_spec.origin)
        dates = {driver.year for driver in self.inputs.drivers.values() if driver.year}
        last_year = self.get_scenario_years(key)[-1]
        driver_sets = {}
        previous = None
        for year in sorted(y for y in {origin.year, *dates} if origin.year <= y < last_year):
            drivers = self.inputs.get_state_spec(year, self.scenario_names[key]).drivers
            if (state := replace(origin, drivers=drivers)) != previous:
                driver_set_id = (
                    ORIGIN_DRIVER_SET if state == origin else compute_fingerprint(to_json(state))
                )
                driver_sets[year] = driver_set_id, state
            previous = state
        return driver_sets

    def get_changed_drivers(self, key: str) -> list[ChangedDriver]:
        """Return the drivers that a scenario changes, even one dated too late to take effect."""
        initial = self.inputs.get_state_spec(self.projection_spec.origin).drivers
        last_step_year = self.get_scenario_years(key)[-1] - 1
        final = self.inputs.get_state_spec(last_step_year, self.scenario_names[key]).drivers
        return [
            ChangedDriver(name, initial[name].key, final[name].key, bool(driver.distance_to))
            for name, driver in self.study.drivers.items()
            if name in self.get_scenario(key).drivers or initial[name] != final[name]
        ]

    def has_interventions(self, key: str) -> bool:
        return bool(self.get_scenario(key).split_by_key() or self.get_changed_drivers(key))

    @cached_property
    def state_specs(self) -> list[StateSpec]:
        """The state at every map, and with every scenario's driver sets."""
        projected = (
            state for key in self.scenario_names for _, state in self.get_driver_sets(key).values()
        )
        return [*map(self.inputs.get_state_spec, self.timeline.years), *projected]

    @property
    def backtest_tables(self) -> list[str]:
        return [name for name in BACKTEST_TABLES if self.study.regions or "region" not in name]

    @property
    def scenario_tables(self) -> list[str]:
        study = self.study
        conditions = {
            "levers": any(map(self.has_interventions, self.scenario_names)),
            "population": any(scenario.population for scenario in study.scenarios.values()),
            "region_areas": study.regions,
            "impacts": study.impacts,
            "impact_totals": study.impacts,
            "region_impacts": study.regions and study.impacts,
        }
        return [name for name in SCENARIO_TABLES if conditions.get(name, True)]


def add_encoders(models: Iterable[str]) -> list[str]:
    """Return `models` and the encoders that they need, sorted."""
    return sorted({name for model in models for name in (model, *MODELS[model].dependencies)})
