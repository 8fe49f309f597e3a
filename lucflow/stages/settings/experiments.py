"""Settings of the stages that run the paper's experiments, and that summarise a user's."""

from dataclasses import dataclass
from typing import Any

from lucflow.core.files import compute_checksum, compute_fingerprint
from lucflow.core.serialization import StrictModel, to_json
from lucflow.report.settings import ReportSettings
from lucflow.results.specs import TrainingPairSpec
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings.train import TrainModelSettings
from lucflow.trainers.config import SearchRange


@dataclass(frozen=True)
class RunTrialSettings:
    training: TrainModelSettings
    trial: int
    search_space: dict[str, SearchRange]

    @property
    def executed_models(self) -> list[str]:
        return [self.training.model]


@dataclass(frozen=True)
class ChooseTrialsSettings:
    period: Period
    model: str
    trial_count: int
    hyperparameters: list[str]


@dataclass(frozen=True)
class TabulateTuningSettings:
    models: list[str]
    note: str


@dataclass(frozen=True)
class RunExperimentSettings:
    period: Period
    model: str
    variant: str
    seed: int
    noise: float  # added to the imagery, in standard deviations
    model_settings: dict[str, StrictModel]  # of the model, its encoder, and single transitions
    training_pairs: list[TrainingPairSpec]
    test_pair: TrainingPairSpec

    @property
    def executed_models(self) -> list[str]:
        return [self.model]


@dataclass(frozen=True)
class TabulateAblationSettings:
    runs: list[tuple[str, str, int]]  # each experiment's model, variant and seed
    note: str


@dataclass(frozen=True)
class DrawFiguresSettings:
    report_settings: ReportSettings
    training_pairs: list[TrainingPairSpec]
    test_pair: TrainingPairSpec
    seed: int

    @property
    def executed_models(self) -> list[str]:
        return self.report_settings.models


@dataclass(frozen=True)
class SummarisedRun:
    name: str
    labels: dict[str, Any]  # its values of `study`, `variant`, `seed` and the grid's keys
    tables: list[str]  # the paths of those that the target summarises
    model_directory: str  # of the period whose models the target trains
    note: str
    failure: str = ""  # the cause, if it failed


@dataclass(frozen=True)
class SummariseExperimentSettings:
    name: str
    target: str
    runs: list[SummarisedRun]
    figure_directory: str
    manifest_path: str
    code_digest: str

    @property
    def finished_runs(self) -> list[SummarisedRun]:
        return [run for run in self.runs if not run.failure]

    def group_failures(self) -> dict[str, list[str]]:
        """Return the names of the failed runs, by cause."""
        names_by_cause: dict[str, list[str]] = {}
        for run in self.runs:
            if run.failure:
                cause = run.failure.replace(f"/runs/{run.name}/", "/runs/<run>/")
                names_by_cause.setdefault(cause, []).append(run.name)
        return names_by_cause

    def compute_fingerprint(self) -> str:
        """Return the fingerprint of these settings, and of the finished runs' tables."""
        checksums = [compute_checksum(path) for run in self.finished_runs for path in run.tables]
        # JSON objects are compared without their order, which is that of the tables' columns.
        return compute_fingerprint([to_json(self), list(self.runs[0].labels), checksums])
