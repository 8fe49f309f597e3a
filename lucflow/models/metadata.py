"""Reading a stored model's model.json and validation.npz, without importing the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from lucflow.core.array_io import load_arrays
from lucflow.core.errors import FormatError
from lucflow.core.files import PathLike, read_json
from lucflow.core.migrations import migrate_model_metadata
from lucflow.core.serialization import StrictModel, from_json
from lucflow.core.tiles import Array
from lucflow.legend import Transition
from lucflow.models.calibration import Calibration
from lucflow.models.registry import MODELS

FORMAT_VERSION = 2


@dataclass(frozen=True)
class TransitionMetadata:
    """An entry of "transitions" in model.json. `source` and `target` are class names."""

    source: Annotated[str, Field(alias="from")]
    target: Annotated[str, Field(alias="to")]
    calibration: Calibration
    validation_auc_pr: float | None


@dataclass(frozen=True)
class ModelMetadata:
    """The parsed contents of model.json."""

    model_name: str
    settings: StrictModel
    seed: int
    class_names: tuple[str, ...]
    transitions: dict[Transition, TransitionMetadata]
    fitted_attributes: Any
    versions: dict[str, str]


def read_model_metadata(directory: PathLike) -> ModelMetadata:
    """Read model.json in `directory`, migrating it if its format is an earlier one.

    Raises:
        FormatError: Its format version or its model is unknown to this release, or its plugin
            has been edited.
    """
    stored = read_json(Path(directory, "model.json"))
    version = stored.get("format_version")
    model_name = stored.get("model")
    plugin_digest = MODELS[model_name].plugin_digest if model_name in MODELS else ""
    if stored.get("plugin_digest", "") != plugin_digest:
        raise FormatError(
            f"The model in {directory} was trained by other code than the study's `plugins` now "
            f"have for '{model_name}'. Run the study again, or restore that code."
        )
    if version not in range(1, FORMAT_VERSION + 1) or model_name not in MODELS:
        raise FormatError(
            f"model.json in {directory} has model '{model_name}' and format_version {version}, "
            "which this version of lucflow cannot read. Upgrade lucflow."
        )
    stored = migrate_model_metadata(stored)
    class_names = tuple(stored["classes"])
    transitions = {
        Transition(class_names.index(entry.source), class_names.index(entry.target)): entry
        for entry in from_json(list[TransitionMetadata], stored["transitions"])
    }
    return ModelMetadata(
        model_name=model_name,
        settings=MODELS[model_name].build_settings(stored["settings"]),
        seed=stored["seed"],
        class_names=class_names,
        transitions=transitions,
        fitted_attributes=stored["learned"],
        versions=stored["versions"],
    )


class ValidationResults(NamedTuple):
    """The calibrated probabilities and the AUC-PR on each transition's validation sample."""

    validation_probabilities: dict[Transition, Array]
    auc_pr: dict[Transition, float | None]


def read_validation_results(directories: Iterable[PathLike]) -> ValidationResults:
    """Merge the results of the models in `directories`, without importing their libraries."""
    results = ValidationResults(validation_probabilities={}, auc_pr={})
    for directory in directories:
        arrays = load_arrays(Path(directory, "validation.npz"))
        transitions = read_model_metadata(directory).transitions
        for index, (transition, entry) in enumerate(transitions.items()):
            results.validation_probabilities[transition] = arrays[str(index)]
            results.auc_pr[transition] = entry.validation_auc_pr
    return results
