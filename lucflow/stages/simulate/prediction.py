"""The hindcast's probabilities: predicted in parts, and then joined into rasters."""

from contextlib import ExitStack

import numpy as np

from lucflow.core.files import Paths
from lucflow.core.tiles import iter_tiles
from lucflow.geo.raster_writer import create_raster
from lucflow.models.inference import predict_tiles
from lucflow.models.predictors import HorizonScaledPredictor
from lucflow.results.loaders import StateLoader
from lucflow.results.metadata import PeriodTransitions
from lucflow.results.stored_predictions import StoredPredictor, save_predictions
from lucflow.results.trained_models import TrainedModels
from lucflow.stages.settings.hindcast import PredictPartSettings, WriteProbabilitySettings


def predict_part(
    settings: PredictPartSettings,
    *,
    raster_metadata: str,
    transitions: str,
    trained_models: Paths,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    member_predictions: Paths = (),
    prediction: str,
) -> None:
    """Store a model's probabilities for every `part_count`-th tile, starting at `part`.

    An ensemble reads the same part of its members' predictions.
    """
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    modelled = period_transitions.transitions
    member_predictors = {
        name: StoredPredictor.from_files(member_predictions, name, [settings.part], modelled)
        for name in settings.members
    }
    models = TrainedModels(period_transitions, trained_models, member_predictors)
    predictor = models.load_predictor(settings.model)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    state = loader.load_observed_state(settings.state)
    windows = list(iter_tiles(period_transitions.grid.shape, settings.tile_size))
    save_predictions(prediction, predictor, state, windows[settings.part :: settings.part_count])


def write_probability(
    settings: WriteProbabilitySettings,
    *,
    raster_metadata: str,
    transitions: str,
    predictions: Paths,
    choice: str | None = None,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    probability_directory: str,
) -> None:
    """Write each transition's probability raster, scaled to the length of the test period.

    Cells that lack the transition's source class are NaN.
    """
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    grid, legend, _, modelled = period_transitions
    stored_predictors = {
        name: StoredPredictor.from_files(predictions, name, range(settings.part_count), modelled)
        for name in settings.source_models
    }
    models = TrainedModels(period_transitions, directories=(), predictors=stored_predictors)
    forecaster = models.build_forecaster(settings.model, settings.recent_change_weight, choice)
    predictor = HorizonScaledPredictor(forecaster, settings.forecast_spec.horizon_ratio)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    state = loader.load_observed_state(settings.state)
    windows = list(iter_tiles(grid.shape, settings.tile_size))
    with ExitStack() as stack:
        writers = []
        for transition in modelled:
            path = f"{probability_directory}/{legend.get_transition_key(transition)}.tif"
            band_names = [legend.format_transition(transition)]
            writers.append(stack.enter_context(create_raster(path, grid, band_names)))
        for window, cells, probabilities in predict_tiles(predictor, state, windows):
            indices = cells.get_relative_indices(window)
            for transition, writer, column in zip(modelled, writers, probabilities.T, strict=True):
                values = np.empty(window.shape, np.float32)
                values[indices] = column
                values[state.land_use[window.slices] != transition.source] = np.nan
                writer.write_window(window, values)
