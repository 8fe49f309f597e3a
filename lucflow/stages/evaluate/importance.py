"""Permutation importance: the AUC-PR that `best` loses when one input is shuffled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lucflow.core.array_io import load_arrays
from lucflow.core.files import Paths
from lucflow.core.progress import track_progress
from lucflow.core.tables import write_table
from lucflow.core.tiles import NODATA, Array, Cells, Layer, Window
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import BlockMask
from lucflow.legend import Transition
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.models.base import Predictor
from lucflow.models.inference import find_eligible_cells
from lucflow.results.layout import BEST
from lucflow.results.loaders import VALIDATION_SPLIT, StateLoader
from lucflow.results.metadata import PeriodTransitions
from lucflow.results.trained_models import TrainedModels
from lucflow.stages.settings.hindcast import MeasureImportanceSettings

_MAX_CELLS = 200_000
_ROW_STRIDE = 7919  # a prime, so that adjacent rows read unrelated values
_SHIFT_FRACTIONS = ((0.38, 0.24), (0.19, 0.62), (0.71, 0.85))  # of the height and the width
_COLUMNS = ("from", "to", "driver", "auc_pr", "auc_pr_loss", "note")


def _read_cell_values(layer: Layer, cell_batches: list[Cells]) -> Array:
    return np.concatenate([cells.read_values(layer) for cells in cell_batches])


@dataclass(frozen=True, eq=False)
class _ShuffledLayer:
    """A layer in which each cell holds one of `shuffled_values`."""

    shape: tuple[int, ...]
    shuffled_values: Array

    @classmethod
    def from_layer(
        cls, layer: Layer, cell_batches: list[Cells], rng: np.random.Generator
    ) -> _ShuffledLayer:
        return cls(layer.shape, rng.permutation(_read_cell_values(layer, cell_batches)))

    def __getitem__(self, slices: tuple[slice, slice]) -> Array:
        rows, cols = np.ogrid[slices]
        indices = (rows * _ROW_STRIDE + cols) % len(self.shuffled_values)
        return np.asarray(self.shuffled_values[indices])


def _iter_shuffled_states(
    state: LandscapeState, cell_batches: list[Cells], seed: int
) -> Iterator[tuple[str, LandscapeState]]:
    """Yield the name of each input, and `state` with that input shuffled."""
    rng = np.random.default_rng(seed)
    for name, driver in sorted(state.drivers.items()):
        layer = _ShuffledLayer.from_layer(driver.values, cell_batches, rng)
        yield name, replace(state, drivers={**state.drivers, name: replace(driver, values=layer)})
    if state.imagery:
        layer = _ShuffledLayer.from_layer(state.imagery.values, cell_batches, rng)
        yield "(imagery)", replace(state, imagery=replace(state.imagery, values=layer))


def _shift_land_use(state: LandscapeState, fractions: tuple[float, float]) -> LandscapeState:
    """Roll the land-use maps by `fractions` of the grid, under the same drivers and imagery."""
    shifts = np.multiply(fractions, state.land_use.shape).astype(int)
    land_use = np.roll(state.land_use, shifts, axis=(0, 1))
    previous = state.previous_land_use
    return replace(
        state,
        land_use=land_use,
        previous_land_use=None if previous is None else np.roll(previous, shifts, axis=(0, 1)),
        imagery=state.imagery and replace(state.imagery, land_use=land_use),
    )


def _predict_in_other_neighbourhoods(
    predictor: Predictor, state: LandscapeState, cell_batches: list[Cells]
) -> tuple[Array, Array]:
    """Predict each cell with the surroundings of a distant cell of its own class.

    Returns:
        True for the cells for which one of `_SHIFT_FRACTIONS` finds such a cell, and the
        probabilities of shape (cell, transition).
    """
    is_found = [np.zeros(len(cells), bool) for cells in cell_batches]
    probabilities = [np.zeros((len(cells), len(predictor.transitions))) for cells in cell_batches]
    for fractions in _SHIFT_FRACTIONS:
        shifted = _shift_land_use(state, fractions)
        for cells, was_found, values in zip(cell_batches, is_found, probabilities, strict=True):
            has_same_class = cells.read_values(shifted.land_use) == cells.read_values(
                state.land_use
            )
            if len(indices := np.flatnonzero(has_same_class & ~was_found)):
                values[indices] = predictor.predict_proba(shifted, cells[indices])
                was_found[indices] = True
    return np.concatenate(is_found), np.concatenate(probabilities)


def _select_validation_cells(
    samples_path: str,
    transitions: tuple[Transition, ...],
    start_map: Array,
    end_map: Array,
    seed: int,
) -> list[Cells]:
    """Return the eligible cells of random validation blocks, in a batch for each tile."""
    arrays = load_arrays(samples_path)
    validation_mask = BlockMask(int(arrays["block"]), arrays[VALIDATION_SPLIT])
    block_size = validation_mask.block_size
    shape = end_map.shape
    block_indices = np.random.default_rng(seed).permutation(
        np.argwhere(validation_mask.is_selected)
    )
    flat_indices: list[Array] = []
    for top, left in (block_indices * block_size).tolist():
        window = Window(top, left, block_size, block_size).clip(shape)
        cells = find_eligible_cells(start_map, transitions, window)
        has_label = end_map[cells.rows, cells.cols] != NODATA
        flat_indices.append((cells.rows * shape[1] + cells.cols)[has_label])
        if sum(map(len, flat_indices)) > _MAX_CELLS:
            break
    cells = Cells.from_flat_indices(np.sort(np.concatenate(flat_indices)), shape)
    return [cells[indices] for indices in cells.group_by_tile()]


def measure_importance(
    settings: MeasureImportanceSettings,
    *,
    raster_metadata: str,
    transitions: str,
    samples: str,
    trained_models: Paths,
    choice: str,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    table: str,
) -> None:
    """Write each input's permutation importance, on the validation blocks in the test period."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    models = TrainedModels(period_transitions, trained_models)
    predictor = models.build_forecaster(BEST, settings.recent_change_weight, choice)
    state = loader.load_observed_state(settings.test_pair.state)
    end_map = loader.load_land_use(settings.test_pair.end_year)
    cell_batches = _select_validation_cells(
        samples, period_transitions.transitions, state.land_use, end_map, settings.seed
    )
    rows = []
    if cell_batches:
        start_classes = _read_cell_values(state.land_use, cell_batches)
        end_classes = _read_cell_values(end_map, cell_batches)

        def predict_cells(input_state: LandscapeState) -> Array:
            return np.concatenate(
                [predictor.predict_proba(input_state, cells) for cells in cell_batches]
            )

        def compute_auc_pr(probabilities: Array, is_counted: Array | bool = True) -> Array:
            scores = []
            for transition, column in zip(predictor.transitions, probabilities.T, strict=True):
                is_eligible = (start_classes == transition.source) & is_counted
                is_changed = end_classes[is_eligible] == transition.target
                scores.append(ThresholdCurve.from_scores(column[is_eligible], is_changed).auc_pr)
            return np.array(scores)

        unshuffled = predict_cells(state)
        scores = compute_auc_pr(unshuffled)
        shuffled_states = list(_iter_shuffled_states(state, cell_batches, settings.seed))
        losses = {
            name: scores - compute_auc_pr(predict_cells(shuffled_state))
            for name, shuffled_state in track_progress(shuffled_states, "inputs")
        }
        is_found, shifted = _predict_in_other_neighbourhoods(predictor, state, cell_batches)
        shifted_scores = compute_auc_pr(shifted, is_found)
        losses["(neighbourhood)"] = compute_auc_pr(unshuffled, is_found) - shifted_scores
        rows = [
            period_transitions.legend.get_transition_columns(transition)
            | {"driver": name, "auc_pr": score, "auc_pr_loss": loss, "note": settings.note}
            for name, input_losses in losses.items()
            for transition, score, loss in zip(
                predictor.transitions, scores, input_losses, strict=True
            )
        ]
    write_table(table, pd.DataFrame(rows, columns=_COLUMNS))
