"""Calibrating the automaton that allocates the realisations."""

from dataclasses import replace

import numpy as np

from lucflow.config.schema import PatchSettings
from lucflow.core.files import Paths
from lucflow.core.tiles import Array
from lucflow.demand.transitions import compute_transition_matrix, cross_tabulate, list_transitions
from lucflow.metrics.edges import compute_edge_density
from lucflow.results.metadata import RasterMetadata, load_map
from lucflow.results.serialization import load_scores, save_automaton
from lucflow.scenarios.automaton import Automaton
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.projection import Projection, tune_automaton
from lucflow.scenarios.scenario_suitability import ScenarioSuitability
from lucflow.stages.project.resolved_scenario import InitialState
from lucflow.stages.settings.project import CalibrateAutomatonSettings
from lucflow.stages.simulate.simulation import calibrate_transition

_MIN_CHANGE_FRACTION = 0.005  # of all change, for a transition to get patch rules
_MAX_EDGE_GROWTH = 1.1
_MIN_STEP_YEARS = 5


def _extrapolate_edge_density(start_map: Array, end_map: Array) -> float:
    """Return `end_map`'s edge density, times the square root of its growth, within limits."""
    start_density = compute_edge_density(start_map)
    end_density = compute_edge_density(end_map)
    growth = np.sqrt(end_density / max(start_density, 1e-9))
    return end_density * float(np.clip(growth, 1, _MAX_EDGE_GROWTH))


def calibrate_automaton(
    settings: CalibrateAutomatonSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    trend: str,
    suitability: str,
    automaton: str,
) -> None:
    """Store patch rules that are measured on `settings.patch_period`.

    Unless the study overrides any of them, they are then tuned by a trial step of the trend.
    """
    patch_settings = settings.patches
    legend = RasterMetadata.from_file(raster_metadata).legend
    start_map = load_map(maps, settings.patch_period.start)
    end_map = load_map(maps, settings.patch_period.end)
    cell_counts = cross_tabulate(start_map, end_map, len(legend))
    changed_counts = cell_counts - np.diag(np.diag(cell_counts))
    rates = compute_transition_matrix(cell_counts)
    is_frequent = changed_counts > _MIN_CHANGE_FRACTION * changed_counts.sum()
    rules = {
        transition: calibrate_transition(
            patch_settings, start_map, end_map, legend, transition, rates[transition]
        ).rules
        for transition in list_transitions(is_frequent)
    }
    step_years = max(settings.patch_period.year_count, _MIN_STEP_YEARS)
    calibrated = Automaton(rules, step_years, edges=None)
    if patch_settings.overrides == PatchSettings() and not patch_settings.transition_overrides:
        origin = patch_settings.period.end
        initial_state = InitialState.from_files(origin, raster_metadata, trend, maps)
        scores = {origin: load_scores(suitability)}
        trend_suitability = ScenarioSuitability(initial_state.trend_demand_model, scores)
        trend_projection = Projection(ProbabilityModel(trend_suitability))
        calibrated = replace(calibrated, edges=_extrapolate_edge_density(start_map, end_map))
        calibrated = tune_automaton(calibrated, trend_projection, start_map, settings.seed)
    save_automaton(automaton, calibrated)
