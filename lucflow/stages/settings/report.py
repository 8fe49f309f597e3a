"""Settings of the stages of report.smk. Those of `write_report` are `lucflow.report.settings`."""

from dataclasses import dataclass

from lucflow.config.scenario_schema import RegionSource
from lucflow.results.specs import StateSpec
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings.project import SourceFiles


@dataclass(frozen=True)
class DescribeDriversSettings:
    period: Period
    start_state: StateSpec
    end_state: StateSpec
    models: list[str]
    model_weights: list[float] | None  # in the ensemble; None takes each transition's best model
    note: str

    @property
    def executed_models(self) -> list[str]:
        return self.models


@dataclass(frozen=True)
class WriteProvenanceSettings:
    study: str  # as JSON
    study_file: str
    sources: list[str]
    files: list[str]
    versions: dict[str, str]


@dataclass(frozen=True)
class DrawMapsSettings:
    name: str
    origin: int
    years: list[int]
    colors: dict[str, str]
    regions: RegionSource | None
    sources: SourceFiles  # of the regions
    note: str

    @property
    def files(self) -> list[str]:
        return self.sources.files
