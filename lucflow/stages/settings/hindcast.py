"""Settings of the stages that simulate the last map, and score the simulation."""

from dataclasses import dataclass

from lucflow.config.schema import DemandSettings, PatchSettings
from lucflow.geo.map_reader import MapReader
from lucflow.results.specs import StateSpec, TrainingPairSpec
from lucflow.scenarios.forecast_spec import ForecastSpec, Period


@dataclass(frozen=True)
class PredictPartSettings:
    period: Period
    model: str
    state: StateSpec
    members: list[str]  # of an ensemble
    tile_size: int
    part: int
    part_count: int

    @property
    def executed_models(self) -> list[str]:
        return [self.model]


@dataclass(frozen=True)
class WriteProbabilitySettings:
    forecast_spec: ForecastSpec
    model: str
    state: StateSpec
    source_models: list[str]  # those whose stored predictions are read
    tile_size: int
    part_count: int
    recent_change_weight: float


@dataclass(frozen=True)
class CalibratePatchesSettings:
    period: Period
    overrides: PatchSettings  # replace the calibrated values of all transitions
    transition_overrides: dict[str, PatchSettings]  # by label, such as "forest -> built"
    expander_threshold: float


@dataclass(frozen=True)
class SimulateModelSettings:
    forecast_spec: ForecastSpec
    model: str
    demand: DemandSettings
    prune_factor: float | None
    colors: dict[str, str]
    seed: int


@dataclass(frozen=True)
class ScoreModelSettings:
    forecast_spec: ForecastSpec
    model: str
    seed: int


@dataclass(frozen=True)
class ScoreOtherMapSettings:
    forecast_spec: ForecastSpec
    name: str
    key: str
    path: str
    reader: MapReader
    colors: dict[str, str]
    seed: int

    @property
    def files(self) -> list[str]:
        return [self.path]


@dataclass(frozen=True)
class TabulateScoresSettings:
    period: Period
    notes: list[tuple[str, str]]  # each model's or reference's name, and its `note` column
    other_map_keys: list[str]


@dataclass(frozen=True)
class MeasureImportanceSettings:
    period: Period
    test_pair: TrainingPairSpec
    executed_models: list[str]
    recent_change_weight: float
    seed: int
    note: str
