"""The study's settings that the report depends on."""

from dataclasses import dataclass, field

from lucflow.config.scenario_schema import Impact, Scenario
from lucflow.scenarios.forecast_spec import Period


@dataclass(frozen=True)
class ReportScenario:
    name: str
    directory_name: str
    years: list[int]
    settings: Scenario
    has_interventions: bool


@dataclass(frozen=True)
class ReportDriver:
    key: str
    name: str
    year: int | None


@dataclass(frozen=True)
class ReportSettings:
    name: str
    directory: str  # the results directory
    years: tuple[int, ...]  # of the observed maps
    period: Period  # the hindcast's training period, or the only period of a study with two maps
    models: list[str]
    colors: dict[str, str]
    drivers: list[ReportDriver]  # one for each driver file in use
    imagery_years: list[int]
    note: str
    trend_start_year: int
    next_year: int  # one period after the last map
    other_map_names: dict[str, str]  # of other programs' maps, by key
    projection_models: list[str]
    scenarios: tuple[ReportScenario, ...] = ()
    impacts: dict[str, Impact] = field(default_factory=dict)
    tables: tuple[str, ...] = ()  # the names of the tables that the study has
    experiments: tuple[str, ...] = ()  # their directories under figures/
