"""One run of a sensitivity analysis: a model, a variant and a seed, for every transition."""

from dataclasses import replace

import numpy as np

from lucflow.core.files import Paths, write_json
from lucflow.core.progress import track_progress
from lucflow.datasets.imagery import add_imagery_noise
from lucflow.datasets.training_pairs import DatasetSplits, TrainingPair
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.models.base import ModelSpec
from lucflow.models.calibrated_model import fit_model
from lucflow.models.plugins import import_model_class
from lucflow.models.registry import MODELS
from lucflow.results.loaders import StateLoader, load_dataset_splits, load_test_pair
from lucflow.results.metadata import PeriodTransitions
from lucflow.stages.settings.experiments import RunExperimentSettings


def _add_noise(pairs: list[TrainingPair], noise_std: float, seed: int) -> list[TrainingPair]:
    """Return `pairs` with noisy imagery. Pairs that share a state also share its noise."""
    rng = np.random.default_rng(seed)
    states = dict.fromkeys(pair.state for pair in pairs)
    noisy_states = {state: add_imagery_noise(state, noise_std, rng) for state in states}
    return [replace(pair, state=noisy_states[pair.state]) for pair in pairs]


def run_experiment(
    settings: RunExperimentSettings,
    *,
    raster_metadata: str,
    transitions: str,
    samples: str,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    result: str,
) -> None:
    """Train a network for each transition, and write its AUCs and losses on the test period."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    legend = period_transitions.legend
    class_names = tuple(legend.names)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    clean_splits = load_dataset_splits(
        samples, loader, settings.period, period_transitions, settings.training_pairs
    )
    clean_test_pair = load_test_pair(
        loader, period_transitions, settings.test_pair, clean_splits.validation
    )
    clean_pairs = [*clean_splits.train, clean_splits.validation, clean_test_pair]
    *train_pairs, validation_pair, test_pair = _add_noise(
        clean_pairs, settings.noise, settings.seed
    )
    splits = DatasetSplits(train_pairs, validation_pair, train_and_validation=train_pairs)
    test_splits = replace(splits, validation=test_pair)

    encoders = {}
    for name in MODELS[settings.model].dependencies:
        encoder_spec = ModelSpec(class_names, (), settings.model_settings[name], settings.seed)
        encoders[name] = fit_model(name, encoder_spec, splits).model
    rows = []
    for transition in track_progress(period_transitions.transitions, "transitions"):
        model_settings = settings.model_settings.get(
            legend.format_transition(transition), settings.model_settings[settings.model]
        )
        spec = ModelSpec(class_names, (transition,), model_settings, settings.seed)
        model = import_model_class(settings.model)(spec, encoders)
        model.fit(splits, checkpoint_directory=None)
        test_sample = test_pair.samples[transition]
        logits = model.predict_validation_logits(test_splits)[transition]
        curve = ThresholdCurve.from_scores(logits, test_sample.is_changed, test_sample.weights)
        rows.append(
            {
                "model": settings.model,
                "variant": settings.variant,
                "noise": settings.noise,
                **legend.get_transition_columns(transition),
                "seed": settings.seed,
                "auc_roc": curve.auc_roc,
                "auc_pr": curve.auc_pr,
                "train_loss": model.compute_balanced_loss(train_pairs[-1]),
                "test_loss": model.compute_balanced_loss(test_pair),
            }
        )
    write_json(result, rows)
