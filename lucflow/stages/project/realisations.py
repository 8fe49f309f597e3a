"""Projecting from an origin: a scenario from the last map, or the backtest from an early one."""

import shutil
from pathlib import Path

import pandas as pd

from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.errors import DemandError, StudyError
from lucflow.core.files import Paths, write_text
from lucflow.core.progress import track_progress
from lucflow.core.tables import write_table
from lucflow.core.tiles import iter_tiles
from lucflow.demand.transitions import list_transitions
from lucflow.geo.raster_writer import write_map, write_tiles
from lucflow.results.layout import FAILURE_FILE
from lucflow.results.metadata import RasterMetadata
from lucflow.results.serialization import load_automaton
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.projection import Projection
from lucflow.stages.project.scenario_inputs import ScenarioInputs
from lucflow.stages.settings.project import SimulateRealisationsSettings

MOST_LIKELY = 0  # the realisation number that denotes the most likely map
_MIN_BLOCKED_CELLS = 0.5


def _build_blocked_change_table(model: ProbabilityModel, years: list[int]) -> pd.DataFrame:
    """Return what zones, protection and conversions remove from the trend's flows.

    `moved_ha` is the part of it that other source classes supply instead.
    """
    demand_model = model.demand_model
    min_area = _MIN_BLOCKED_CELLS * demand_model.mean_cell_hectares.max()
    rows = []
    for year in years if model.displacement and model.suitability.has_closed_land else ():
        assert model.displacement
        trend_areas = demand_model.compute_trend_areas(year).gross
        differences = trend_areas - model.displacement.get_step(year).flow_areas.sum(axis=0)
        blocked, added = differences.clip(0), (-differences).clip(0)
        moved = blocked * divide_or_zero(added.sum(axis=0), blocked.sum(axis=0)).clip(0, 1)
        rows += [
            {
                "year": year,
                **demand_model.legend.get_transition_columns(transition),
                "trend_ha": trend_areas[transition],
                "held_back_ha": blocked[transition],
                "moved_ha": moved[transition],
            }
            for transition in list_transitions(blocked >= min_area)
        ]
    columns = ["year", "from", "to", "trend_ha", "held_back_ha", "moved_ha"]
    return pd.DataFrame(rows, columns=columns).round(3)


def _write_most_likely(
    projection: Projection, metadata: RasterMetadata, years: list[int], output_directory: Path
) -> None:
    """Write each year's most likely map and class probabilities, and held_back.csv."""
    grid, legend = metadata
    for year, land_use in projection.simulate_most_likely(years):
        write_map(output_directory / f"{year}.tif", land_use, grid, legend)
    windows = list(iter_tiles(grid.shape))
    states = projection.model.iter_states()
    for year in years:
        state = next(state for state_year, state in states if state_year == year)
        tile_probabilities = projection.model.iter_class_probabilities(state, year, windows)
        write_tiles(
            output_directory / f"{year}-probability.tif", grid, legend.names, tile_probabilities
        )
    blocked_change = _build_blocked_change_table(projection.model, years)
    write_table(output_directory / "held_back.csv", blocked_change)


def simulate_realisations(
    settings: SimulateRealisationsSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    trend: str,
    suitability: Paths,
    automaton: str,
    output_directory: str,
) -> None:
    """Write a batch of a scenario's maps.

    An infeasible scenario writes its error to `FAILURE_FILE` instead, so that the others still run.
    """
    directory = Path(output_directory)
    inputs = ScenarioInputs(settings, raster_metadata, maps, trend, suitability)
    grid, legend = inputs.initial_state.metadata
    legend = legend.with_colors(settings.colors)
    calibrated_automaton = load_automaton(automaton)
    try:
        scenario = inputs.resolve_scenario()
        if MOST_LIKELY in settings.realisation_numbers:
            scenario.validate_feasibility(max(settings.years))
        projection = inputs.build_projection(scenario)
        for number in track_progress(settings.realisation_numbers, "realisations"):
            if number == MOST_LIKELY:
                metadata = RasterMetadata(grid, legend)
                _write_most_likely(projection, metadata, settings.years, directory)
                continue
            seed = [settings.seed, number]
            land_uses = projection.simulate_realisation(settings.years, calibrated_automaton, seed)
            for year, land_use in land_uses:
                write_map(directory / f"realisations/{year}-{number}.tif", land_use, grid, legend)
    except (StudyError, DemandError) as error:
        shutil.rmtree(directory)
        write_text(directory / FAILURE_FILE, str(error))
