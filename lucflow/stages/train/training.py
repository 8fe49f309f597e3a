"""Training one model, for one transition or for all.

A stored model is retrained when a module that this one imports is edited, so it imports no stage.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lucflow.core.errors import RunError
from lucflow.core.files import Paths, read_json
from lucflow.core.tables import write_table
from lucflow.models.base import ModelSpec
from lucflow.models.calibrated_model import CalibratedModel, fit_model
from lucflow.models.metadata import read_validation_results
from lucflow.models.registry import MODELS
from lucflow.results.loaders import StateLoader, load_dataset_splits
from lucflow.results.metadata import PeriodTransitions
from lucflow.results.patterns import PENDING
from lucflow.results.trained_models import TrainedModels
from lucflow.stages.settings.train import TrainModelSettings


def fit_with_hyperparameters(
    settings: TrainModelSettings,
    hyperparameters: Mapping[str, float],
    checkpoint_directory: Path | None,
    *,
    raster_metadata: str,
    transitions: str,
    samples: str,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    trained_models: Paths = (),
) -> CalibratedModel:
    """Train and calibrate a model, without saving it.

    Args:
        hyperparameters: Values that replace those of `settings.model_settings`.
        checkpoint_directory: Where training saves and resumes its state; None for nowhere.
        trained_models: The directories of the model's encoders, or of an ensemble's members.
    """
    model = settings.model
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    if settings.transition_key == PENDING:
        raise RunError(f"The transitions of {settings.period} were not yet selected. Run again.")
    model_transitions = (
        ()
        if MODELS[model].scope == "no transition"
        else period_transitions.select_transitions(settings.transition_key)
    )
    model_settings = settings.model_settings.model_copy(update=hyperparameters)
    class_names = tuple(period_transitions.legend.names)
    spec = ModelSpec(class_names, model_transitions, model_settings, settings.seed)
    upstream_models = TrainedModels(period_transitions, trained_models)
    member_results = {
        name: read_validation_results(upstream_models.list_directories(name))
        for name in settings.members
    }
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    splits = load_dataset_splits(
        samples, loader, settings.period, period_transitions, settings.training_pairs
    )
    dependencies = {**upstream_models.load_encoders(model), **member_results}
    return fit_model(model, spec, splits, dependencies, checkpoint_directory)


def train_model(
    settings: TrainModelSettings,
    *,
    tuning: str | None = None,
    checkpoint_directory: str,
    model_directory: str,
    **inputs: Any,
) -> None:
    """Train and save one model. `inputs` are the paths that `fit_with_hyperparameters` takes."""
    hyperparameters_by_key = read_json(tuning)["chosen"] if tuning else {}
    hyperparameters = hyperparameters_by_key.get(settings.transition_key, {})
    trained_model = fit_with_hyperparameters(
        settings, hyperparameters, Path(checkpoint_directory), **inputs
    )
    trained_model.save(Path(model_directory))
    if trained_model.model.history:
        history = pd.DataFrame(trained_model.model.history).dropna(axis=1, how="all")
        history.to_csv(Path(model_directory, "log.csv"), index=False)
    if weights := trained_model.model.list_weights():
        write_table(Path(model_directory, "weights.csv"), weights)
