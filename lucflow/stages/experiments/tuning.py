"""Trials of a model's hyperparameters, scored on validation data only."""

from typing import Any

import pandas as pd

from lucflow.core.files import Paths, read_json, select_path, write_json
from lucflow.core.rows import Row
from lucflow.core.tables import write_table
from lucflow.models.registry import MODELS
from lucflow.results.layout import ALL_TRANSITIONS
from lucflow.results.metadata import PeriodTransitions
from lucflow.stages.settings.experiments import (
    ChooseTrialsSettings,
    RunTrialSettings,
    TabulateTuningSettings,
)
from lucflow.stages.train.training import fit_with_hyperparameters
from lucflow.trainers.search import sample_hyperparameters


def run_trial(
    settings: RunTrialSettings,
    *,
    raster_metadata: str,
    transitions: str,
    result: str,
    **inputs: Any,
) -> None:
    """Train with one trial's hyperparameters, and write them with the validation AUC-PR.

    A model of all transitions has the mean of their scores. `inputs` are the further paths that
    `fit_with_hyperparameters` takes.
    """
    trained_model = fit_with_hyperparameters(
        settings.training,
        sample_hyperparameters(settings.search_space, settings.trial, settings.training.seed),
        checkpoint_directory=None,
        raster_metadata=raster_metadata,
        transitions=transitions,
        **inputs,
    )
    model_settings = dict(trained_model.model.spec.settings)
    transition_columns: Row = dict.fromkeys(("from", "to"), ALL_TRANSITIONS)
    if settings.training.transition_key != ALL_TRANSITIONS:
        legend = PeriodTransitions.from_files(raster_metadata, transitions).legend
        transition_columns = legend.get_transition_columns(*trained_model.transitions)
    scores = [score for score in trained_model.validation_auc_pr.values() if score is not None]
    row: Row = {
        "model": settings.training.model,
        **transition_columns,
        "trial": settings.trial,
        **{name: model_settings[name] for name in settings.search_space},
        "validation_auc_pr": sum(scores) / len(scores) if scores else None,
    }
    write_json(result, row)


def choose_trials(
    settings: ChooseTrialsSettings,
    *,
    raster_metadata: str,
    transitions: str,
    trials: Paths,
    tuning: str,
) -> None:
    """Write the hyperparameters of each transition's best trial, and the rows of all trials."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    hyperparameters_by_key = {}
    rows = []
    keys = [*map(period_transitions.legend.get_transition_key, period_transitions.transitions)]
    for key in keys if MODELS[settings.model].scope == "one transition" else [ALL_TRANSITIONS]:
        trial_rows = [
            read_json(select_path(trials, f"{key}/{trial}.json"))
            for trial in range(settings.trial_count)
        ]
        best_row = max(trial_rows, key=lambda row: row["validation_auc_pr"] or 0)
        hyperparameters_by_key[key] = {name: best_row[name] for name in settings.hyperparameters}
        rows += [row | {"chosen": row is best_row} for row in trial_rows]
    write_json(tuning, {"chosen": hyperparameters_by_key, "trials": rows})


def tabulate_tuning(settings: TabulateTuningSettings, *, tunings: Paths, table: str) -> None:
    """Concatenate all models' trials."""
    rows = [row for path in tunings for row in read_json(path)["trials"]]
    trials = pd.DataFrame(rows)
    scores = [trials.pop(name) for name in ("validation_auc_pr", "chosen")]
    write_table(table, pd.concat([trials, *scores], axis=1).assign(note=settings.note))
