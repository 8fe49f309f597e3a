"""The checks of a study's input files that take only seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec

import numpy as np

from lucflow.config.validation import find_broken_references, find_unknown_classes
from lucflow.core.errors import DemandError, MissingFileError, StudyError
from lucflow.core.tiles import NODATA, Array, iter_tiles
from lucflow.demand.label_leaks import TileSample
from lucflow.geo.driver_files import DriverFile, WindowReader, open_driver
from lucflow.geo.grid import Grid
from lucflow.geo.masks import read_area_mask
from lucflow.geo.rasters import open_raster
from lucflow.geo.sources.products import Landsat
from lucflow.legend import Legend
from lucflow.results.metadata import PeriodTransitions, RasterMetadata
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.evaluate.external_maps import read_other_map
from lucflow.stages.patches.transition_selection import compute_period_transitions
from lucflow.stages.preprocess.input_layers import build_overlap_error
from lucflow.stages.preprocess.land_use_maps import read_maps
from lucflow.stages.project.masks import rasterize_regions, rasterize_selectors
from lucflow.workflow.inputs import StudyInputs
from lucflow.workflow.map_checks import find_map_anomalies
from lucflow.workflow.memory import CHECK_BYTES_PER_CELL, validate_grid_size

_OVERLAP_TILE_SIZE = 256


@dataclass
class CheckResult:
    """The problems of a study, and the data that the checks have read."""

    problems: list[str] = field(default_factory=list)
    maps: dict[int, Array] = field(default_factory=dict)  # class indices, by year
    metadata: dict[int, RasterMetadata] = field(default_factory=dict)  # by year
    period_transitions: dict[Period, PeriodTransitions] = field(default_factory=dict)
    region_names: tuple[str, ...] = ()
    has_missing_file: bool = False

    @contextmanager
    def collect_errors(self, key: str = "") -> Iterator[None]:
        """Append an error of the block to `problems`, prefixed with the study-file `key`."""
        try:
            yield
        except MissingFileError:
            self.has_missing_file = True  # `find_inconsistencies` reports it, with its key
        except (StudyError, DemandError) as error:
            self.problems.append(f"{key}: {error}" if key else str(error))


def _check_maps(inputs: StudyInputs, result: CheckResult) -> None:
    years = inputs.timeline.years
    read_mask = cache(read_area_mask)
    metadata = None
    with result.collect_errors("land_use"):
        validate_grid_size(inputs.grid.shape, CHECK_BYTES_PER_CELL + len(years))
        if inputs.grid.crs is None and inputs.grid.has_extent_like_degrees:
            raise StudyError(
                "the maps have no CRS, and their coordinates look like degrees. Set land_use.crs, "
                "for example to EPSG:4326."
            )
        metadata = RasterMetadata(inputs.grid, Legend())
    if not metadata:
        return
    for year in years:
        with result.collect_errors("land_use"):
            settings = inputs.get_map_settings([year], base_year=year)
            ((_, land_use, metadata),) = read_maps(settings, metadata, read_mask)
            result.maps[year] = land_use
            result.metadata[year] = metadata
    if len(result.maps) == len(years):
        result.problems += find_map_anomalies(inputs, result.maps, metadata.legend)


def _check_transitions(inputs: StudyInputs, result: CheckResult, has_projection: bool) -> None:
    """Check the transitions to model, and then `other_maps` and the scenarios."""
    study, timeline = inputs.study, inputs.timeline
    last_metadata = result.metadata[timeline.years[-1]]
    result.problems += find_unknown_classes(study, last_metadata.legend.names)
    periods = [timeline.hindcast_spec.period]
    if has_projection:
        periods.append(timeline.projection_spec.period)
    for period in dict.fromkeys(periods):
        if not result.problems:
            with result.collect_errors():
                result.period_transitions[period] = compute_period_transitions(
                    inputs.get_selection_settings(period),
                    result.metadata[period.end],
                    result.maps.__getitem__,
                )
    for name, file in study.other_maps.items():
        with result.collect_errors(f"other_maps.{name}"):
            initial_map = result.maps[timeline.hindcast_spec.origin]
            read_other_map(inputs.resolve_path(file), inputs.reader, last_metadata, initial_map)
    if not (result.problems or list(find_broken_references(study))):
        _check_scenarios(inputs, result)


def _check_scenarios(inputs: StudyInputs, result: CheckResult) -> None:
    """Check the regions and the impacts, and that each scenario's interventions are feasible."""
    study, origin = inputs.study, inputs.timeline.projection_spec.origin
    metadata, origin_map = result.metadata[origin], result.maps[origin]
    with result.collect_errors():
        if study.regions:
            files = inputs.get_assessment_files()
            regions = rasterize_regions(study.regions, files, metadata.grid, origin_map)
            result.region_names = regions.names
    if result.problems:  # every table of regions would repeat the error
        return
    for name, impact in study.impacts.items():
        with result.collect_errors(f"impacts.{name}"):
            files = inputs.get_assessment_files()
            rasterize_selectors(impact.within or (), files, metadata.grid, origin_map)
            if metadata.grid.crs is None:
                raise StudyError("the maps have no CRS, so hectares are unknown. Set land_use.crs.")
    scenarios = {
        name: scenario for name, scenario in study.scenarios.items() if scenario.split_by_key()
    }
    if not scenarios:
        return
    from lucflow.demand.rate_forecast import forecast_trend  # numba is slow to import
    from lucflow.demand.trend import cross_tabulate_year_pairs
    from lucflow.stages.project.resolved_scenario import InitialState, ResolvedScenario

    years = inputs.get_trend_years(origin)
    trend_maps = {year: result.maps[year] for year in years}
    cross_tables = cross_tabulate_year_pairs(trend_maps, len(metadata.legend))
    trend = forecast_trend(cross_tables, years, study.demand_coefficients)
    initial_state = InitialState(metadata, trend, origin, result.maps.__getitem__)
    for name, scenario in scenarios.items():
        with result.collect_errors(f"scenarios.{name}"):
            resolved = ResolvedScenario(initial_state, inputs.get_scenario_spec(origin, name))
            resolved.validate_feasibility(max(scenario.years))


def _check_raster(file: DriverFile, grid: Grid, land_use: Array) -> int:
    """Return the band count of `file`. Raise if it is truncated or has no data on `land_use`."""
    with open_raster(file.path, file.crs, grid, "file", file.layer, file.band) as raster:
        raster.check_not_truncated()
        for window in iter_tiles(grid.shape, _OVERLAP_TILE_SIZE):
            is_mapped = land_use[window.slices] != NODATA
            if not is_mapped.any():
                continue
            if (~np.isnan(raster.read_aligned(grid.crop(window))) & is_mapped).any():
                return len(raster.bands)
    raise build_overlap_error(file.path)


def _check_label_leak(
    inputs: StudyInputs,
    driver_key: str,
    tile_sample: TileSample,
    read_window: WindowReader,
    legend: Legend,
) -> None:
    """Raise StudyError if a driver encodes the change in a period that it is used to predict."""
    name, _, file = inputs.drivers[driver_key]
    start_years = [
        year
        for year in tile_sample.maps
        if (spec := inputs.get_state_spec(year).drivers.get(name)) and spec.key == driver_key
    ]
    if not start_years:
        return
    layer = tile_sample.read_layer(read_window)
    if match := tile_sample.find_latest_leak(layer, start_years.__contains__):
        start, end, leak = match
        raise StudyError(
            f"{file.path} leaks the change from {start} to {end}: its values pick out "
            f"{leak.recall:.0%} of the cells that go {legend.format_transition(leak.transition)}, "
            f"and {leak.precision:.0%} of the cells that they pick do so. Remove it, or date it "
            f"{end} or later. If it really was known in {start}, add `trusted: true`."
        )


def _check_label_files(inputs: StudyInputs, result: CheckResult) -> None:
    from lucflow.geo.labels import read_labels  # geopandas is slow to import

    reader, classify = inputs.reader, inputs.study.land_use.classify
    assert classify
    for path in map(inputs.resolve_path, dict.fromkeys(classify.files.values())):
        with result.collect_errors("land_use.classify.samples"):
            read_labels(
                path,
                classify.column,
                reader.classes,
                inputs.grid,
                reader.crs,
                classify.encoding or inputs.study.encoding,
            )


def _check_layers(
    inputs: StudyInputs, result: CheckResult, land_use: Array, has_sources: bool
) -> None:
    """Check the drivers and the imagery. Each raster must overlap the data of `land_use`."""
    grid = inputs.grid
    tile_sample = TileSample(result.maps) if inputs.drivers and result.period_transitions else None
    for key, (name, _, file) in inputs.drivers.items():
        if has_sources or inputs.is_user_file(file.path):
            with result.collect_errors(f"drivers.{name}"), open_driver(file, grid) as read_window:
                if file.source == "raster":
                    _check_raster(file, grid, land_use)
                if tile_sample and not inputs.study.drivers[name].trusted:
                    legend = result.metadata[max(result.metadata)].legend
                    _check_label_leak(inputs, key, tile_sample, read_window, legend)
    band_counts = {}
    for year in sorted(inputs.study.imagery):
        with result.collect_errors(f"imagery.{year}"):
            crs = inputs.study.land_use.crs
            band_counts[year] = sum(
                _check_raster(DriverFile(path, crs=crs), grid, land_use)
                if inputs.is_user_file(path)
                else len(Landsat.bands)
                for path in inputs.get_imagery_paths(year)
            )
    if len(set(band_counts.values())) > 1:
        counts_text = ", ".join(f"{count} in {year}" for year, count in band_counts.items())
        result.problems.append(
            f"imagery: the dates differ in their number of bands: {counts_text}. "
            "Give every date the same bands, in the same order."
        )


def find_problems(
    inputs: StudyInputs, has_projection: bool, has_sources: bool = False
) -> CheckResult:
    """Read the study's files, and collect every problem instead of raising the first.

    Args:
        has_projection: Whether the latest period must have transitions to learn as well.
        has_sources: Whether the maps and drivers that are fetched or classified exist by now.
    """
    result = CheckResult()
    if inputs.study.logger == "tensorboard" and not find_spec("tensorboard"):
        result.problems.append(
            'logger: tensorboard needs an extra. In the checkout: pip install ".[tensorboard]"'
        )
    map_files = (file for year in inputs.timeline.years for file in inputs.get_map_files(year))
    if has_sources or all(inputs.is_user_file(file.path) for file in map_files):
        _check_maps(inputs, result)
        if not (result.problems or result.has_missing_file):
            _check_transitions(inputs, result, has_projection)
        if (origin := inputs.timeline.hindcast_spec.origin) in result.maps:
            _check_layers(inputs, result, result.maps[origin], has_sources)
    else:  # the rule `check_sources` does the rest
        with result.collect_errors():
            whole_grid = np.broadcast_to(np.uint8(0), inputs.grid.shape)
            _check_layers(inputs, result, whole_grid, has_sources)
            if inputs.study.land_use.classify:
                _check_label_files(inputs, result)
    return result
