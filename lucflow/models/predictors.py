"""Predictors that combine or wrap other predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lucflow.core.tiles import Array, Cells
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.base import Predictor
from lucflow.models.calibration import compute_logits

_MAX_TOTAL_PROBABILITY = np.float32(1 - 1e-6)  # below 1, to allow for rounding error in a sum


@dataclass(frozen=True)
class PerTransitionPredictor:
    """Takes each transition from its own predictor, and keeps each cell's total below 1."""

    predictors: Mapping[Transition, Predictor]

    @classmethod
    def from_predictors(cls, predictors: Sequence[Predictor]) -> PerTransitionPredictor:
        """Use each of `predictors` for all of its transitions."""
        return cls(
            {
                transition: predictor
                for predictor in predictors
                for transition in predictor.transitions
            }
        )

    @property
    def transitions(self) -> tuple[Transition, ...]:
        return tuple(sorted(self.predictors))

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        predictors_by_id = {id(predictor): predictor for predictor in self.predictors.values()}
        outputs_by_id = {
            predictor_id: predictor.predict_proba(state, cells)
            for predictor_id, predictor in predictors_by_id.items()
        }
        if [predictor.transitions for predictor in predictors_by_id.values()] == [self.transitions]:
            (probabilities,) = outputs_by_id.values()
        else:
            columns = []
            for transition in self.transitions:
                predictor = self.predictors[transition]
                column = predictor.transitions.index(transition)
                columns.append(outputs_by_id[id(predictor)][:, column])
            probabilities = np.stack(columns).T
        excess_ratio = probabilities.sum(axis=1, keepdims=True) / _MAX_TOTAL_PROBABILITY
        if (excess_ratio > 1).any():
            probabilities = probabilities / np.maximum(excess_ratio, 1)
        return np.asarray(probabilities)


@dataclass(frozen=True)
class EnsemblePredictor:
    """A weighted mean of the log-odds of predictors that have the same transitions."""

    members: Sequence[tuple[Predictor, float]]  # each with its weight

    @property
    def transitions(self) -> tuple[Transition, ...]:
        first_predictor, _ = self.members[0]
        return first_predictor.transitions

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        from scipy.special import expit  # slow to import

        weighted_logits = [
            weight * compute_logits(predictor.predict_proba(state, cells))
            for predictor, weight in self.members
        ]
        return np.asarray(expit(np.sum(weighted_logits, axis=0)), np.float32)


class CachedPredictor:
    """Caches the last prediction, because `best` and the ensemble query the same members."""

    def __init__(self, predictor: Predictor) -> None:
        self.transitions = predictor.transitions
        self._predictor = predictor
        self._cache: tuple[LandscapeState, Cells, Array] | None = None

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        if self._cache:
            cached_state, cached_cells, probabilities = self._cache
            if cached_state is state and cached_cells is cells:
                return probabilities
        probabilities = self._predictor.predict_proba(state, cells)
        self._cache = state, cells, probabilities
        return probabilities


@dataclass(frozen=True)
class HorizonScaledPredictor:
    """Predicts for a horizon that is `horizon_ratio` times the predictor's training period."""

    predictor: Predictor
    horizon_ratio: float

    @property
    def transitions(self) -> tuple[Transition, ...]:
        return self.predictor.transitions

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        return scale_to_horizon(self.predictor.predict_proba(state, cells), self.horizon_ratio)


def scale_to_horizon(probabilities: Array, horizon_ratio: float) -> Array:
    """Convert `probabilities` (cell, transition) from one period to `horizon_ratio` periods.

    A cell's total p becomes 1 - (1 - p)^horizon_ratio, and its transitions keep their proportions.
    """
    if horizon_ratio == 1:
        return probabilities
    total = probabilities.sum(axis=1, keepdims=True, dtype=float)
    total = np.clip(total, 1e-30, _MAX_TOTAL_PROBABILITY)
    scaled_total = np.minimum(-np.expm1(horizon_ratio * np.log1p(-total)), _MAX_TOTAL_PROBABILITY)
    return np.asarray(probabilities * (scaled_total / total), np.float32)
