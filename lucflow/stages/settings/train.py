"""Settings of the stages that sample a period and train models on it."""

from dataclasses import dataclass

from lucflow.core.serialization import StrictModel
from lucflow.results.specs import TrainingPairSpec
from lucflow.scenarios.forecast_spec import Period


@dataclass(frozen=True)
class SelectTransitionsSettings:
    training_periods: list[Period]
    transitions: list[str]  # those that the user listed
    is_required: bool  # False for a backtest, which omits those that its maps cannot train
    coverage: float  # of the change, by the default transitions


@dataclass(frozen=True)
class ExtractPatchesSettings:
    training_periods: list[Period]
    test_year: int | None  # if set, part of the period up to it is the validation set, as published
    seed: int


@dataclass(frozen=True)
class TrainModelSettings:
    period: Period
    model: str
    transition_key: str
    model_settings: StrictModel
    seed: int
    training_pairs: list[TrainingPairSpec]
    overrides: dict[str, object]  # those of `model_settings` that the study file sets
    members: tuple[str, ...] = ()  # of an ensemble
    is_tuned: bool = False
    plugin_digest: str = ""

    @property
    def executed_models(self) -> list[str]:
        return [self.model]


@dataclass(frozen=True)
class ChooseBestModelSettings:
    period: Period
    models: list[str]
