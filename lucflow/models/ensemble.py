"""An ensemble of the study's other models, with weights fitted on validation data."""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from lucflow.core.tiles import Array, Cells
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import CellSample, DatasetSplits
from lucflow.legend import Transition
from lucflow.models.base import Model, ModelState
from lucflow.models.calibration import compute_log_loss, compute_logits
from lucflow.models.ensemble_prior import compute_prior_weights
from lucflow.models.settings import EnsembleSettings

_FOLD_COUNT = 4


class Ensemble(Model[EnsembleSettings]):
    """A weighted mean of the members' log-odds.

    The members are `dependencies`. For training each must have `validation_probabilities`, and
    for prediction each must be a `Predictor`.
    """

    weights: Array  # (transition, member)

    @property
    def _member_names(self) -> list[str]:
        return sorted(self.dependencies)

    def _stack_member_logits(self, transition: Transition) -> Array:
        """Return the members' log-odds on the validation sample, of shape (cell, member)."""
        columns = [
            self.dependencies[name].validation_probabilities[transition]
            for name in self._member_names
        ]
        return compute_logits(np.column_stack(columns)).astype(float)

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        samples = splits.validation.samples
        self.weights = np.stack(
            [
                self._fit_weights(self._stack_member_logits(transition), samples[transition])
                for transition in self.spec.transitions
            ]
        )

    def predict_validation_logits(self, splits: DatasetSplits) -> dict[Transition, Array]:
        """Return out-of-fold log-odds: each block's weights are fitted on the other folds."""
        logits_by_transition = {}
        for transition in self.spec.transitions:
            sample = splits.validation.samples[transition]
            member_logits = self._stack_member_logits(transition)
            block_indices = splits.validation.block_mask.get_block_indices(sample.cells)
            fold_index = np.unique(block_indices, return_inverse=True)[1] % _FOLD_COUNT
            logits = np.zeros(len(sample))
            for fold in range(_FOLD_COUNT):
                is_in_fold = fold_index == fold
                weights = self._fit_weights(member_logits[~is_in_fold], sample[~is_in_fold])
                logits[is_in_fold] = member_logits[is_in_fold] @ weights
            logits_by_transition[transition] = logits
        return logits_by_transition

    def _fit_weights(self, member_logits: Array, sample: CellSample) -> Array:
        """Return weights that sum to 1 and minimise the log loss, shrunk towards the prior.

        The validation data lie in the calibration period, so they overrate models that memorise
        the locations of that period's change, as geo-net does from coordinates.
        """
        settings = self.spec.settings
        member_count = member_logits.shape[1]
        prior_weights = np.array(compute_prior_weights(settings.prior, self._member_names))
        if not sample.is_changed.any():
            return prior_weights
        sample_weights = sample.weights / sample.weights[sample.is_changed].sum()
        shrinkage = settings.shrinkage

        def compute_cost_and_gradient(weights: Array) -> tuple[float, Array]:
            logits = member_logits @ weights
            offset = weights - prior_weights
            gradient = (sample_weights * (expit(logits) - sample.is_changed)) @ member_logits
            loss = compute_log_loss(logits, sample.is_changed, sample_weights)
            return loss + shrinkage * offset @ offset, gradient + 2 * shrinkage * offset

        solution = minimize(
            compute_cost_and_gradient,
            prior_weights,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * member_count,
            constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        )
        return np.asarray(solution.x)

    def predict_logits(self, state: LandscapeState, cells: Cells) -> Array:
        logits = np.zeros((len(cells), len(self.spec.transitions)), np.float32)
        for name, weights in zip(self._member_names, self.weights.T, strict=True):
            logits += compute_logits(self.dependencies[name].predict_proba(state, cells)) * weights
        return logits

    def get_state(self) -> ModelState:
        return ModelState({"members": self._member_names, "weights": self.weights.tolist()})

    def load_state(self, model_state: ModelState) -> None:
        self.weights = np.array(model_state.fitted_attributes["weights"])


MODEL = Ensemble
