"""What a job asks of a scheduler. benchmarks/throughput.py measures the networks' throughput."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from lucflow.config.load import Document
from lucflow.config.schema import Study
from lucflow.core.errors import StudyError
from lucflow.core.serialization import StrictModel
from lucflow.models.registry import MODELS
from lucflow.stages.settings.experiments import RunExperimentSettings, RunTrialSettings
from lucflow.stages.settings.hindcast import PredictPartSettings
from lucflow.stages.settings.project import RatePartSettings
from lucflow.stages.settings.train import TrainModelSettings
from lucflow.workflow.plan import Plan, add_encoders

_NODE_SLOWDOWN = 2  # a cluster's node may be this many times as slow as the machine measured
_WIDE_NETWORK_THREADS = 4


class ResourceLimits(BaseModel):
    """What a cluster's jobs may ask for. These `--config` keys are no part of the study."""

    gpus: NonNegativeInt = 0
    max_hours: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 23

    @classmethod
    def from_config(cls, config: Document, study: Study) -> Self:
        try:
            limits = cls(**{"gpus": int(study.device == "cuda")} | config)
        except ValidationError as error:
            (key, *_), problem = error.errors()[0]["loc"], error.errors()[0]["msg"]
            raise StudyError(f"--config {key}: {problem}.") from error
        return limits.model_copy(update={"gpus": 0}) if study.device == "cpu" else limits


@dataclass(frozen=True, kw_only=True)
class ResourceEstimate:
    """A rule's memory and time, as sums of terms in the study's size. A retry doubles both."""

    base_mb: int
    bytes_per_cell: float = 0
    bytes_per_cell_and_map: float = 0
    bytes_per_cell_and_class: float = 0  # a cell has at most one transition for each class
    mb_per_feature: float = 0
    mb_per_transition: float = 0
    base_minutes: int = 5
    minutes_per_million_cells: float = 0
    group_size: int = 1  # how many rules share a cluster job with it, and so its time limit

    def estimate_memory_mb(self, plan: Plan, attempt: int) -> int:
        cell_bytes = (
            self.bytes_per_cell
            + self.bytes_per_cell_and_map * len(plan.timeline.years)
            + self.bytes_per_cell_and_class * plan.class_count
        )
        table_mb = (
            self.mb_per_feature * plan.feature_count
            + self.mb_per_transition * plan.transition_count
        )
        return int(self.base_mb + table_mb + plan.cell_count * cell_bytes / 1e6) << attempt - 1

    def estimate_minutes(
        self, plan: Plan, settings: object, attempt: int, limits: ResourceLimits
    ) -> int:
        minutes = self.base_minutes + plan.cell_count * self.minutes_per_million_cells / 1e6
        minutes += _NODE_SLOWDOWN * estimate_network_minutes(plan, settings)
        max_minutes = max(int(60 * limits.max_hours) // self.group_size, 1)
        return min(math.ceil(minutes) << attempt - 1, max_minutes)


class Throughput(NamedTuple):
    """On one core, with the default batch size."""

    seconds_per_step: float
    seconds_per_million_cells: float


_THROUGHPUTS = {
    "geo-net": {"compact": Throughput(0.003, 0.3), "paper": Throughput(0.004, 1.4)},
    "conv-net": {"compact": Throughput(0.02, 37), "paper": Throughput(0.65, 680)},
    "conv-net wide": {"compact": Throughput(0.04, 78), "paper": Throughput(3.3, 2250)},
    "cdae": {"compact": Throughput(0.033, 0), "paper": Throughput(0.11, 0)},
    "cdae-net": {"compact": Throughput(0.005, 3), "paper": Throughput(0.033, 20)},
    "field-net": {"compact": Throughput(0.05, 1.2), "paper": Throughput(0.05, 1.2)},
}


def _get_throughput(plan: Plan, model: str, settings: StrictModel) -> Throughput:
    by_preset = _THROUGHPUTS.get(f"{model} {getattr(settings, 'size', '')}") or _THROUGHPUTS[model]
    return by_preset[plan.study.preset]


def _estimate_training_minutes(plan: Plan, model: str, settings: Any) -> float:
    if model not in _THROUGHPUTS:
        return 0
    default_batch_size = MODELS[model].settings_class.model_fields["batch_size"].default
    step_count = settings.steps * settings.batch_size / default_batch_size
    return float(step_count * _get_throughput(plan, model, settings).seconds_per_step / 60)


def _estimate_prediction_minutes(plan: Plan, models: Iterable[str], cell_count: float) -> float:
    """For every transition's probability. A cell is input only to the models of its class."""
    study, seconds = plan.study, 0.0
    source_count = len({name.partition("->")[0].strip() for name in study.transitions or ()})
    transitions: list[str | None]
    for model in _THROUGHPUTS.keys() & models:
        if MODELS[model].scope != "one transition":
            transitions, weight = [None], 1.0
        elif study.transitions:
            transitions, weight = [*study.transitions], 1 / source_count
        else:
            transitions, weight = [None], plan.transition_count / plan.class_count
        for transition in transitions:
            throughput = _get_throughput(plan, model, study.get_model_settings(model, transition))
            seconds += weight * throughput.seconds_per_million_cells * cell_count / 1e6
    return seconds / 60


def estimate_network_minutes(plan: Plan, settings: object) -> float:
    """Return the time that a job with these stage settings spends in networks, on one core."""
    match settings:
        case TrainModelSettings(model=model, model_settings=model_settings):
            return _estimate_training_minutes(plan, model, model_settings)
        case RunTrialSettings(training=training):
            return estimate_network_minutes(plan, training)
        case RunExperimentSettings(model=model, model_settings=by_model):
            names = add_encoders([model])
            minutes = sum(_estimate_training_minutes(plan, name, by_model[name]) for name in names)
            return minutes * plan.transition_count
        case PredictPartSettings(model=model, part_count=part_count):
            return _estimate_prediction_minutes(plan, [model], plan.cell_count / part_count)
        case RatePartSettings(models=models, part_count=part_count):
            return _estimate_prediction_minutes(plan, models, plan.cell_count / part_count)
    return 0


def get_thread_count(study: Study, model: str) -> int:
    """Small networks gain more from running side by side than from threads."""
    is_wide = getattr(study.get_model_settings(model), "preset", None) == "paper"
    return _WIDE_NETWORK_THREADS if is_wide else 1
