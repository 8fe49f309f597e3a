"""The trained models of a results directory, as predictors."""

from collections.abc import Mapping, Sequence
from typing import Any

from lucflow.core.files import Paths, read_json, select_path
from lucflow.legend import Transition
from lucflow.models.base import Model, Predictor
from lucflow.models.calibrated_model import load_model
from lucflow.models.metadata import read_model_metadata, read_validation_results
from lucflow.models.predictors import CachedPredictor, EnsemblePredictor, PerTransitionPredictor
from lucflow.models.registry import MODELS
from lucflow.results.layout import ALL_TRANSITIONS, BEST
from lucflow.results.metadata import PeriodTransitions
from lucflow.scenarios.forecaster import build_forecaster


class TrainedModels:
    """The trained models of one period.

    Args:
        period_transitions: The period's legend and transitions.
        directories: The models' directories, each ending in `<model>/<transition key>`.
        predictors: By model name, predictors that replace the stored models, such as those that
            read stored predictions.
    """

    def __init__(
        self,
        period_transitions: PeriodTransitions,
        directories: Paths,
        predictors: Mapping[str, Predictor] | None = None,
    ) -> None:
        self.period_transitions = period_transitions
        self._directories = directories
        self._predictors = dict(predictors or {})
        self._transition_keys = {
            transition: period_transitions.legend.get_transition_key(transition)
            for transition in period_transitions.transitions
        }

    def list_directories(self, model: str) -> Sequence[str]:
        """Return the directories of `model`: one for each transition, or one for all."""
        is_per_transition = MODELS[model].scope == "one transition"
        keys = list(self._transition_keys.values()) if is_per_transition else [ALL_TRANSITIONS]
        return [select_path(self._directories, f"{model}/{key}") for key in keys]

    def load_encoders(self, model: str) -> dict[str, Model[Any]]:
        """Load the encoders that `model` depends on, by name."""
        return {
            name: load_model(self.list_directories(name)[0]).model
            for name in MODELS[model].dependencies
        }

    def load_predictor(self, model: str) -> Predictor:
        """Return the predictor of `model`'s calibrated probabilities for every transition."""
        if model not in self._predictors:
            dependencies: dict[str, object] = dict(self.load_encoders(model))
            directories = self.list_directories(model)
            if MODELS[model].is_ensemble:
                members = read_model_metadata(directories[0]).fitted_attributes["members"]
                dependencies |= {name: self.load_predictor(name) for name in members}
            calibrated_models = [load_model(directory, dependencies) for directory in directories]
            predictor = PerTransitionPredictor.from_predictors(calibrated_models)
            self._predictors[model] = CachedPredictor(predictor)
        return self._predictors[model]

    def select_best_models(self, models: Sequence[str]) -> dict[Transition, str]:
        """Return, for each transition, the one of `models` with the highest validation AUC-PR."""
        auc_pr_by_model = {
            model: read_validation_results(self.list_directories(model)).auc_pr
            for model in sorted(models)
        }
        best_models = {}
        for transition in self.period_transitions.transitions:
            scores = {model: auc_pr[transition] or 0 for model, auc_pr in auc_pr_by_model.items()}
            best_models[transition] = max(scores, key=scores.__getitem__)
        return best_models

    def build_projection_predictor(
        self, models: Sequence[str], model_weights: Sequence[float] | None
    ) -> Predictor:
        """Return the weighted ensemble of `models` or, without weights, each transition's best."""
        if model_weights:
            members = list(zip(map(self.load_predictor, models), model_weights, strict=True))
            return PerTransitionPredictor.from_predictors([EnsemblePredictor(members)])
        best_models = self.select_best_models(models)
        return PerTransitionPredictor(
            {transition: self.load_predictor(model) for transition, model in best_models.items()}
        )

    def build_forecaster(
        self, model: str, recent_change_weight: float, choice_path: str | None
    ) -> Predictor:
        """Return the hindcast's predictor for `model`, with the recent-change prior if it uses one.

        Args:
            model: A model's name, or `best`. That uses the prior if any of its candidates does,
                whichever of them was chosen.
            recent_change_weight: The weight of the prior.
            choice_path: The path of choice.json, which only `best` needs.
        """
        candidates = [model]
        model_by_key = dict.fromkeys(self._transition_keys.values(), model)
        if model == BEST:
            assert choice_path
            choice = read_json(choice_path)
            candidates = list(next(iter(choice["validation_auc_pr"].values())))
            model_by_key = choice["chosen"]
        uses_recent_change = any(MODELS[name].uses_recent_change for name in candidates)
        predictors = {
            transition: self.load_predictor(model_by_key[key])
            for transition, key in self._transition_keys.items()
        }
        weight = recent_change_weight if uses_recent_change else 0
        return build_forecaster(predictors, self.period_transitions.cell_counts, weight)
