"""What all projections from one origin start from: the trend, and the cells' suitability."""

from lucflow.core.files import Paths
from lucflow.core.tiles import iter_tiles
from lucflow.demand.rate_forecast import forecast_trend
from lucflow.demand.transitions import list_transitions
from lucflow.demand.trend import cross_tabulate_year_pairs
from lucflow.results.loaders import StateLoader
from lucflow.results.metadata import PeriodTransitions, RasterMetadata, load_map
from lucflow.results.serialization import load_scores, load_trend, save_scores, save_trend
from lucflow.results.stored_predictions import StoredPredictor, save_predictions
from lucflow.results.trained_models import TrainedModels
from lucflow.scenarios.demand_model import find_possible_flows
from lucflow.scenarios.interventions.monotonicity import enforce_driver_directions
from lucflow.scenarios.suitability import compute_suitability_scores
from lucflow.stages.settings.project import (
    ComputeSuitabilitySettings,
    FitTrendSettings,
    RatePartSettings,
)


def fit_trend(settings: FitTrendSettings, *, raster_metadata: str, maps: Paths, trend: str) -> None:
    """Forecast the transition rates from the maps of `settings.years`, and store them."""
    class_count = len(RasterMetadata.from_file(raster_metadata).legend)
    land_uses = {year: load_map(maps, year, memory_map=True) for year in settings.years}
    cross_tables = cross_tabulate_year_pairs(land_uses, class_count)
    save_trend(trend, forecast_trend(cross_tables, settings.years, settings.coefficients))


def rate_part(
    settings: RatePartSettings,
    *,
    raster_metadata: str,
    transitions: str,
    trained_models: Paths = (),
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    prediction: str,
) -> None:
    """Store the projection's probabilities for every `part_count`-th tile, starting at `part`."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    state = loader.load_observed_state(settings.state)
    predictor = None
    if period_transitions.transitions:
        models = TrainedModels(period_transitions, trained_models)
        predictor = models.build_projection_predictor(settings.models, settings.model_weights)
    windows = list(iter_tiles(state.land_use.shape, settings.tile_size))
    save_predictions(prediction, predictor, state, windows[settings.part :: settings.part_count])


def compute_suitability(
    settings: ComputeSuitabilitySettings,
    *,
    raster_metadata: str,
    transitions: str,
    trend: str,
    predictions: Paths,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    origin_suitability: str | None = None,
    suitability: str,
) -> None:
    """Store each cell's suitability for every possible transition, under one set of drivers."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    state = loader.load_observed_state(settings.state)
    maps_by_age = {
        settings.period.end - year: load_map(maps, year, memory_map=True)
        for year in settings.earlier_years
    }
    is_possible = find_possible_flows(load_trend(trend), state.class_cell_counts)
    windows = list(iter_tiles(state.land_use.shape, settings.tile_size))
    predictor = StoredPredictor.from_files(
        predictions,
        settings.driver_set_id,
        range(settings.part_count),
        period_transitions.transitions,
    )
    scores = compute_suitability_scores(
        predictor,
        state,
        maps_by_age,
        list_transitions(is_possible),
        settings.weights,
        windows,
        settings.seed,
    )
    if settings.origin_state and origin_suitability:
        origin_scores = load_scores(origin_suitability)
        origin_state = loader.load_observed_state(settings.origin_state)
        scores = enforce_driver_directions(
            scores, state, origin_scores, origin_state, period_transitions.legend.names
        )
    save_scores(suitability, scores)
