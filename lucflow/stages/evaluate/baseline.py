"""The backtest's years as the established method projects them."""

from lucflow.core.files import Paths
from lucflow.core.tiles import iter_tiles
from lucflow.geo.raster_writer import write_map, write_tiles
from lucflow.models.registry import BASELINE_MODEL
from lucflow.results.loaders import StateLoader
from lucflow.results.metadata import RasterMetadata
from lucflow.scenarios.baseline import Baseline
from lucflow.stages.settings.project import ProjectBaselineSettings


def project_baseline(
    settings: ProjectBaselineSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    drivers: Paths = (),
    baseline: str,
) -> None:
    """Write each learner's map and class probabilities, for each of the backtest's years."""
    metadata = RasterMetadata.from_file(raster_metadata)
    grid, legend = metadata
    loader = StateLoader(metadata, maps, drivers)
    first_state = loader.load_observed_state(settings.first_state)
    origin_state = loader.load_observed_state(settings.origin_state)
    origin = settings.origin_state.year
    for model in settings.executed_models:
        directory = baseline if model == BASELINE_MODEL else f"{baseline}/{model}"
        forecast = Baseline.fit(first_state, origin_state, legend, model, settings.seed)
        for year in settings.years:
            ratio = (year - origin) / (origin - settings.first_state.year)
            land_use = forecast.simulate_map(ratio, settings.seed)
            write_map(
                f"{directory}/{year}.tif", land_use, grid, legend.with_colors(settings.colors)
            )
            tiles = (
                forecast.compute_class_probabilities(ratio, tile) for tile in iter_tiles(grid.shape)
            )
            write_tiles(f"{directory}/{year}-probability.tif", grid, legend.names, tiles)
