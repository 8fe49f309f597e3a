"""The interface that every model implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lucflow.core.rows import Row
from lucflow.core.serialization import StrictModel
from lucflow.core.tiles import Array, Cells
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits
from lucflow.legend import Transition
from lucflow.trainers.history import EpochMetrics


class Predictor(Protocol):
    """A source of transition probabilities."""

    @property
    def transitions(self) -> tuple[Transition, ...]: ...

    def predict_proba(self, state: LandscapeState, cells: Cells) -> Array:
        """Return probabilities of shape (cell, transition) for `cells`, which lie in one tile.

        A probability is 0 where the cell is not of the transition's source class.
        """


@dataclass(frozen=True)
class ModelSpec[S: StrictModel]:
    """The transitions that one model is trained on, and its settings."""

    class_names: tuple[str, ...]
    transitions: tuple[Transition, ...]
    settings: S
    seed: int = 0

    def create_rng(self, *stream_key: int) -> np.random.Generator:
        """Return a new generator, seeded with `seed` and `stream_key`."""
        return np.random.default_rng([self.seed, *stream_key])


@dataclass
class ModelState:
    """The result of training, as plain data.

    Attributes:
        fitted_attributes: JSON data, which each model parses into its own type. It is stored in
            model.json under the key "learned".
        arrays: The contents of arrays.npz.
    """

    fitted_attributes: Any
    arrays: dict[str, Array] = field(default_factory=dict)


class Model[S: StrictModel](ABC):
    """An uncalibrated transition model.

    Args:
        spec: Its transitions and settings.
        dependencies: By name, the trained models that it is built on according to the registry.
    """

    def __init__(self, spec: ModelSpec[S], dependencies: Mapping[str, Any]) -> None:
        self.spec = spec
        self.dependencies = dependencies
        self.history: list[EpochMetrics] = []

    @abstractmethod
    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        """Train on `splits.train`. A long training run resumes from `checkpoint_directory`."""

    def refit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> bool:
        """Optionally train on `splits.train_and_validation` after validation.

        Returns:
            Whether the model was trained further.
        """
        return False

    @abstractmethod
    def predict_logits(self, state: LandscapeState, cells: Cells) -> Array:
        """Return log-odds of shape (cell, transition) for `cells`, which lie in one tile.

        They are at the true prevalence of change. Callers read only the columns of the
        transitions from each cell's class.
        """

    def predict_validation_logits(self, splits: DatasetSplits) -> dict[Transition, Array]:
        """Return the log-odds of the cells in each transition's validation sample."""
        pair = splits.validation
        transitions = self.spec.transitions
        cell_sets = [pair.samples[transition].cells for transition in transitions]
        if not cell_sets:
            return {}
        cells, indices_by_set = Cells.merge_sets(cell_sets)
        logits = np.zeros((len(cells), len(transitions)), np.float32)
        for indices in cells.group_by_tile():
            logits[indices] = self.predict_logits(pair.state, cells[indices])
        return {
            transition: logits[indices_by_set[column], column]
            for column, transition in enumerate(transitions)
        }

    def list_weights(self) -> list[Row]:
        """Return the rows of weights.csv, if the model has weights that a person can read."""
        return []

    @abstractmethod
    def get_state(self) -> ModelState:
        """Return everything that `load_state` needs to reproduce the predictions."""

    @abstractmethod
    def load_state(self, model_state: ModelState) -> None:
        """Restore a trained model from the result of `get_state`."""
