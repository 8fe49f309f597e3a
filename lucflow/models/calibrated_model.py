"""Training, saving and loading of calibrated models."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lucflow.core.array_io import load_arrays, save_arrays
from lucflow.core.files import PathLike, write_json
from lucflow.core.serialization import to_json
from lucflow.core.tiles import Array, Cells
from lucflow.core.versions import get_versions
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits
from lucflow.legend import Transition
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.models.base import Model, ModelSpec, ModelState
from lucflow.models.calibration import Calibration
from lucflow.models.metadata import FORMAT_VERSION, read_model_metadata, read_validation_results
from lucflow.models.plugins import import_model_class
from lucflow.models.registry import MODELS


@dataclass(frozen=True)
class CalibratedModel:
    """A trained model with a calibration for each transition. It is a `Predictor`."""

    name: str  # in the registry
    model: Model[Any]
    calibrations: Mapping[Transition, Calibration]
    validation_probabilities: Mapping[Transition, Array]  # of each validation sample's cells
    validation_auc_pr: Mapping[Transition, float | None]

    @property
    def transitions(self) -> tuple[Transition, ...]:
        return self.model.spec.transitions

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        """Return calibrated probabilities (cell, transition); 0 for cells of other classes."""
        source_classes = np.array([transition.source for transition in self.transitions])
        is_eligible = cells.read_values(state.land_use)[:, None] == source_classes
        eligible_indices = np.flatnonzero(is_eligible.any(axis=1))
        probabilities = np.zeros(is_eligible.shape, np.float32)
        if len(eligible_indices):
            logits = self.model.predict_logits(state, cells[eligible_indices])
            for column, transition in enumerate(self.transitions):
                is_source = is_eligible[eligible_indices, column]
                calibrated = self.calibrations[transition](logits[is_source, column])
                probabilities[eligible_indices[is_source], column] = calibrated
        return probabilities

    def save(self, directory: PathLike) -> None:
        """Write model.json, arrays.npz and validation.npz to `directory`."""
        spec = self.model.spec
        model_state = self.model.get_state()
        save_arrays(Path(directory, "arrays.npz"), model_state.arrays)
        validation_arrays = {
            str(index): self.validation_probabilities[transition]
            for index, transition in enumerate(self.transitions)
        }
        save_arrays(Path(directory, "validation.npz"), validation_arrays)
        transition_entries = [
            {
                "from": spec.class_names[transition.source],
                "to": spec.class_names[transition.target],
                "calibration": self.calibrations[transition]._asdict(),
                "validation_auc_pr": self.validation_auc_pr[transition],
            }
            for transition in self.transitions
        ]
        metadata = {
            "format_version": FORMAT_VERSION,
            "model": self.name,
            "settings": to_json(spec.settings),
            "seed": spec.seed,
            "classes": spec.class_names,
            "transitions": transition_entries,
            "learned": model_state.fitted_attributes,
            "versions": get_versions(),
        }
        if plugin_digest := MODELS[self.name].plugin_digest:
            metadata["plugin_digest"] = plugin_digest
        write_json(Path(directory, "model.json"), metadata)


def fit_model(
    name: str,
    spec: ModelSpec[Any],
    splits: DatasetSplits,
    dependencies: Mapping[str, Any] | None = None,
    checkpoint_directory: Path | None = None,
) -> CalibratedModel:
    """Train a model, calibrate and score it on the validation split, and then let it refit.

    Args:
        name: The model's name in the registry.
        spec: Its transitions and settings.
        splits: The training and validation data.
        dependencies: By name, the trained models that it is built on.
        checkpoint_directory: Where a network writes checkpoints, and resumes from.
    """
    model: Model[Any] = import_model_class(name)(spec, dependencies or {})
    model.fit(splits, checkpoint_directory)
    calibrations, probabilities, auc_pr_scores = {}, {}, {}
    for transition, logits in model.predict_validation_logits(splits).items():
        sample = splits.validation.samples[transition]
        calibrations[transition] = Calibration.fit(logits, sample.is_changed, sample.weights)
        probabilities[transition] = calibrations[transition](logits)
        auc_pr = ThresholdCurve.from_scores(
            probabilities[transition], sample.is_changed, sample.weights
        ).auc_pr
        auc_pr_scores[transition] = None if np.isnan(auc_pr) else auc_pr
    if model.refit(splits, checkpoint_directory):
        # The model has now been trained on the validation cells. That would inflate a refitted
        # slope, but hardly biases the intercept.
        for transition, logits in model.predict_validation_logits(splits).items():
            sample = splits.validation.samples[transition]
            calibrations[transition] = calibrations[transition].refit_intercept(
                logits, sample.is_changed, sample.weights
            )
    return CalibratedModel(name, model, calibrations, probabilities, auc_pr_scores)


def load_model(
    directory: PathLike, dependencies: Mapping[str, Any] | None = None
) -> CalibratedModel:
    """Load the model saved in `directory`. It runs no code that is stored there.

    Args:
        directory: Holds the files that `CalibratedModel.save` wrote.
        dependencies: By name, the trained models that it is built on.
    """
    metadata = read_model_metadata(directory)
    spec = ModelSpec(
        metadata.class_names, tuple(metadata.transitions), metadata.settings, metadata.seed
    )
    model: Model[Any] = import_model_class(metadata.model_name)(spec, dependencies or {})
    arrays = load_arrays(Path(directory, "arrays.npz"))
    model.load_state(ModelState(metadata.fitted_attributes, arrays))
    validation_results = read_validation_results([directory])
    return CalibratedModel(
        name=metadata.model_name,
        model=model,
        calibrations={
            transition: entry.calibration for transition, entry in metadata.transitions.items()
        },
        validation_probabilities=validation_results.validation_probabilities,
        validation_auc_pr=validation_results.auc_pr,
    )
