"""Settings of the stages that project the scenarios and the backtest."""

from dataclasses import dataclass, field

from lucflow.config.scenario_schema import Impact, Interventions, RegionSource
from lucflow.demand.coefficients import DemandCoefficients
from lucflow.geo.driver_files import DriverFile
from lucflow.models.registry import BASELINE_MODEL
from lucflow.results.specs import StateSpec
from lucflow.scenarios.forecast_spec import ForecastSpec, Period
from lucflow.scenarios.suitability_weights import SuitabilityWeights
from lucflow.stages.settings.hindcast import CalibratePatchesSettings

ORIGIN_DRIVER_SET = "origin"  # the id of the drivers as they are at the origin


@dataclass(frozen=True)
class ChangedDriver:
    """A driver that a scenario changes."""

    name: str
    origin_key: str  # of its prepared layer at the origin
    final_key: str  # of that in the last year in which it changes
    is_distance: bool


@dataclass(frozen=True)
class FitTrendSettings:
    period: Period
    years: tuple[int, ...]
    coefficients: DemandCoefficients | None  # None continues the observed rates


@dataclass(frozen=True)
class RatePartSettings:
    period: Period
    state: StateSpec
    models: list[str]
    model_weights: list[float] | None  # in the ensemble; None takes each transition's best model
    tile_size: int
    part: int
    part_count: int

    @property
    def executed_models(self) -> list[str]:
        return self.models


@dataclass(frozen=True)
class ComputeSuitabilitySettings:
    period: Period
    driver_set_id: str
    state: StateSpec
    earlier_years: tuple[int, ...]  # of the maps before the origin
    weights: SuitabilityWeights
    tile_size: int
    part_count: int
    seed: int
    origin_state: StateSpec | None = None  # if set, the drivers' directions are enforced against it


@dataclass(frozen=True)
class CalibrateAutomatonSettings:
    patches: CalibratePatchesSettings
    patch_period: Period  # whose patches are measured
    driver_set_id: str
    seed: int


@dataclass(frozen=True)
class SourceFiles:
    """The files and drivers that spatial selectors and tables refer to, by the names they use."""

    paths: dict[str, str] = field(default_factory=dict)
    drivers: dict[str, DriverFile] = field(default_factory=dict)
    crs: str | None = None
    encoding: str | None = None

    @property
    def files(self) -> list[str]:
        driver_paths = [path for driver in self.drivers.values() for path in driver.paths]
        return [*self.paths.values(), *driver_paths]


@dataclass(frozen=True)
class ScenarioSpec:
    """A projection's interventions and their inputs. The default follows the trend."""

    interventions: Interventions = field(default_factory=Interventions)
    sources: SourceFiles = field(default_factory=SourceFiles)
    regions: RegionSource | None = None  # only if the demand depends on them
    regional_trend_years: tuple[int, ...] = ()  # of the maps that give each region its own trend
    population_years: tuple[int, ...] = ()  # of the maps that a population is regressed on


@dataclass(frozen=True)
class ProjectionSettings:
    """What every job needs that projects a scenario or the backtest."""

    period: Period
    years: list[int]
    scenario: ScenarioSpec
    driver_set_ids: dict[int, str]  # by the year from which each set's suitability applies

    @property
    def files(self) -> list[str]:
        return self.scenario.sources.files


@dataclass(frozen=True)
class SimulateRealisationsSettings(ProjectionSettings):
    realisation_numbers: list[int]  # 0 is the most likely map
    colors: dict[str, str]
    seed: int


@dataclass(frozen=True)
class SummariseScenarioSettings:
    batch_count: int
    realisation_count: int
    years: list[int]


@dataclass(frozen=True)
class MeasureInterventionsSettings(ProjectionSettings):
    drivers: list[ChangedDriver]


@dataclass(frozen=True)
class AssessScenarioSettings(ProjectionSettings):
    realisation_count: int
    is_trend: bool
    regions: RegionSource | None
    impacts: dict[str, Impact]
    sources: SourceFiles  # of the regions and the impacts

    @property
    def files(self) -> list[str]:
        return [*self.scenario.sources.files, *self.sources.files]


@dataclass(frozen=True)
class TabulateLandscapeSettings:
    years: tuple[int, ...]  # of the observed maps
    scenario_names: list[str]
    note: str


@dataclass(frozen=True)
class TabulateScenariosSettings:
    scenarios: list[tuple[str, str]]  # each scenario's name and directory name
    tables: list[str]
    note: str


@dataclass(frozen=True)
class ProjectBaselineSettings:
    first_state: StateSpec
    origin_state: StateSpec
    years: list[int]
    colors: dict[str, str]
    seed: int
    extra_baselines: list[str]

    @property
    def executed_models(self) -> list[str]:
        return [BASELINE_MODEL, *self.extra_baselines]


@dataclass(frozen=True)
class ScoreBacktestSettings:
    forecast_specs: list[ForecastSpec]
    realisation_count: int
    extra_baselines: list[str]
    regions: RegionSource | None
    sources: SourceFiles  # of the regions
    note: str

    @property
    def files(self) -> list[str]:
        return self.sources.files
