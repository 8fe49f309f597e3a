"""The benchmark's long-range cases: each region's backtest, as its fold's experiment ran it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lucflow.config.experiment import load_experiment
from lucflow.core.tiles import NODATA
from lucflow.demand.groups import Regions
from lucflow.results.metadata import PeriodTransitions, load_map
from lucflow.results.serialization import load_scores
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.projection import Projection
from lucflow.scenarios.scenario_suitability import ScenarioSuitability
from lucflow.stages.project.resolved_scenario import InitialState
from lucflow.stages.settings.project import ORIGIN_DRIVER_SET
from lucflow.workflow.experiment_runs import load_run_plan
from lucflow.workflow.plan import Plan

EXPERIMENT_DIRECTORY = Path("config/experiments/benchmark")
FOLD_FILES = sorted(EXPERIMENT_DIRECTORY.glob("fold-*.yaml"))


@dataclass(frozen=True)
class Case:
    """The forecast of a study's last map from its backtest's origin."""

    name: str
    fold_file: Path
    plan: Plan

    @property
    def spec(self):
        return self.plan.backtest_specs[-1]

    def load_land_use(self, year):
        return load_map([self.plan.layout.get_index_map_path(year)], year)

    def load_actual_map(self):
        """Return the last map, in which a cell without data is unchanged."""
        initial, actual = map(self.load_land_use, (self.spec.origin, self.spec.target_year))
        return np.where(np.maximum(initial, actual) == NODATA, initial, actual)

    @cached_property
    def initial_state(self):
        layout, spec = self.plan.layout, self.spec
        return InitialState.from_files(
            spec.origin,
            layout.get_metadata_path(spec.origin),
            layout.get_trend_path(spec.period),
            [layout.get_index_map_path(year) for year in spec.observed_years],
        )

    def load_modelled_transitions(self):
        layout, spec = self.plan.layout, self.spec
        paths = layout.get_metadata_path(spec.origin), layout.get_transitions_path(spec.period)
        return PeriodTransitions.from_files(*paths).transitions

    def load_suitability(self):
        return load_scores(
            self.plan.layout.get_suitability_path(self.spec.period, ORIGIN_DRIVER_SET)
        )

    def load_projection(self, districts=None):
        scores = {self.spec.origin: self.load_suitability()}
        suitability = ScenarioSuitability(self.initial_state.trend_demand_model, scores)
        return Projection(ProbabilityModel(suitability, districts))


def iter_cases():
    """Yield the cases one by one, as each keeps its maps in memory once it has loaded them."""
    for fold_file in FOLD_FILES:
        experiment, specs = load_experiment(fold_file)
        for spec in specs:
            yield Case(spec.labels["study"], fold_file, load_run_plan(experiment, spec))


def make_square_regions(land_use, region_count):
    """Divide the cells that have data into about `region_count` squares."""
    has_data = land_use != NODATA
    rows, cols = np.indices(land_use.shape) // np.sqrt(has_data.sum() / region_count)
    labels, index_map = np.unique(np.where(has_data, rows * 1000 + cols, -1), return_inverse=True)
    index_map = index_map.reshape(land_use.shape) + int(has_data.all())
    names = tuple(map(str, labels[labels >= 0]))
    return Regions(index_map.astype(np.uint16), index_map.max() + 1, names)
