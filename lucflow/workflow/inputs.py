"""A study's input files: their paths, and which is in effect in each year."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from lucflow.config.input_files import iter_user_files, list_grid_files, resolve_input_path
from lucflow.config.scenario_schema import Interventions, SpatialSelector
from lucflow.config.schema import Study
from lucflow.config.sources import (
    CLASSIFIED,
    get_product,
    get_source_id,
    is_managed_source,
    is_url,
)
from lucflow.config.timeline import Timeline, find_effective_year
from lucflow.core.files import compute_fingerprint, sanitize_file_name
from lucflow.demand.selection import DEFAULT_COVERAGE
from lucflow.geo.driver_files import DriverFile
from lucflow.geo.grid import Grid
from lucflow.geo.map_reader import MapFile, MapReader
from lucflow.geo.rasters import find_finest_grid, open_raster
from lucflow.geo.sources.products import Landsat
from lucflow.results.layout import Layout
from lucflow.results.specs import DriverSpec, ImagerySpec, StateSpec, TrainingPairSpec
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings.preprocess import PrepareMapsSettings
from lucflow.stages.settings.project import ScenarioSpec, SourceFiles
from lucflow.stages.settings.train import SelectTransitionsSettings

_MAX_DOWNLOAD_STEM_LENGTH = 40


class DatedDriver(NamedTuple):
    name: str
    year: int | None  # None if the file is undated
    file: DriverFile


class StudyInputs:
    """Resolves a study's file names, and builds the specs from which the stages read them.

    Args:
        directory: The directory of the study file, to which its paths are relative.
        layout: By default that of the study's `name`.
    """

    def __init__(self, study: Study, directory: Path, layout: Layout | None = None) -> None:
        self.study = study
        self.directory = directory
        self.timeline = Timeline.from_study(study)
        self.layout = layout or Layout.from_name(str(study.name))
        self.reader = MapReader(
            study.land_use.names,
            study.land_use.nodata,
            study.land_use.crs,
            study.land_use.cell_size,
        )
        self.mask = self.resolve_path(study.mask) if study.mask else None

    def resolve_path(self, file: str, year: int | None = None) -> str:
        """Return the path of a user's file, or of the file that lucflow writes for a source.

        Args:
            file: As the study gives it: a path, a URL, a `stac:` source or a classified map.
            year: The date of a classified map or of a dated source.
        """
        if file == CLASSIFIED:
            return self.layout.get_classified_map_path(str(year))
        if is_managed_source(file):
            return self.layout.get_source_path(get_source_id(file, year))
        if is_url(file):
            stem = Path(urlsplit(file).path).stem.replace(".", "_")
            name = sanitize_file_name(stem[:_MAX_DOWNLOAD_STEM_LENGTH])
            key: object = file
            if self.layout.experiment_root:  # runs share a download if they clip it alike
                clip_keys = {"land_use", "imagery", "mask", "stac"}
                key = file, str(self.directory), self.study.model_dump_json(include=clip_keys)
            return self.layout.get_download_path(f"{name}-{compute_fingerprint(key)[:8]}")
        return resolve_input_path(self.directory, file)

    def is_user_file(self, path: str) -> bool:
        """Return False if `path` is fetched or classified by a rule."""
        return not path.startswith((self.layout / "sources/", self.layout / "classified/"))

    @cached_property
    def grid(self) -> Grid:
        """The grid of the map at the hindcast's origin, even before a rule has written that map."""
        study, crs = self.study, self.reader.crs
        origin = self.timeline.hindcast_spec.origin
        if study.land_use.classify:
            if user_imagery := list(filter(self.is_user_file, self.get_imagery_paths(origin))):
                return find_finest_grid(user_imagery, crs)
        elif self.is_user_file(self.get_map_files(origin)[0].path):
            return self._read_map_grid(origin)
        # geopandas is slow to import.
        from lucflow.geo.outline import build_outline_grid, read_outline

        product = get_product(list_grid_files(study)[0])
        cell_size = study.stac.cell_size or (product or Landsat).cell_size
        outline = read_outline(study.stac.bbox, self.mask, crs)
        return build_outline_grid(outline, cell_size, align_to_landsat=product is Landsat)

    def _read_map_grid(self, origin: int) -> Grid:
        """Without land_use.cell_size, the latest raster map up to `origin` sets the grid."""
        land_use = self.study.land_use
        candidates = [
            self.get_map_files(year)
            for year in reversed(self.timeline.hindcast_spec.observed_years)
            if year == origin or not is_url(land_use.get_map_parts(year)[0].file)
        ]
        rasters = (
            files
            for files in candidates
            if self.is_user_file(files[0].path) and not files[0].is_vector
        )
        return self.reader.read_grid(
            candidates[0] if land_use.cell_size else next(rasters, candidates[0])
        )

    def get_label_path(self, year: int) -> str:
        """Return the file of labelled samples from which the imagery of `year` is classified."""
        assert self.study.land_use.classify
        files = self.study.land_use.classify.files
        return self.resolve_path(files[year if year in files else None])

    @cached_property
    def files(self) -> list[str]:
        """The path of each file that the study names, without duplicates."""
        paths = (self.resolve_path(file) for _, file in iter_user_files(self.study))
        return list(dict.fromkeys(paths))

    @cached_property
    def source_layers(self) -> list[str]:
        """The paths of the maps and drivers that a rule fetches or classifies."""
        files = [file for year in self.timeline.years for file in self.get_map_files(year)]
        paths = [file.path for file in files] + [entry.file.path for entry in self.drivers.values()]
        return [path for path in dict.fromkeys(paths) if not self.is_user_file(path)]

    def get_map_files(self, year: int) -> list[MapFile]:
        """Return the parts of the land-use map of `year`."""
        files = []
        for part in self.study.land_use.get_map_parts(year):
            options = part.model_dump(exclude={"file"})
            options["encoding"] = part.encoding or self.study.encoding
            files.append(MapFile(self.resolve_path(part.file, year), **options))
        return files

    def get_map_settings(
        self, years: Iterable[int], base_year: int | None = None
    ) -> PrepareMapsSettings:
        """Return the settings for reading the maps of `years`.

        Args:
            base_year: The year whose grid and legend these maps take. If None, they set their own.
        """
        files = {year: self.get_map_files(year) for year in years}
        sets_grid = not base_year and all(
            self.is_user_file(parts[0].path) for parts in files.values()
        )
        grid = self.grid if sets_grid else None
        return PrepareMapsSettings(files, self.reader, self.mask, base_year, grid)

    def _get_driver_files(self, name: str, scenario: str | None) -> dict[int | None, DriverFile]:
        """Return a driver's files by start year. A scenario's `add` joins the study's features."""
        driver = (self.study.scenarios[scenario] if scenario else self.study).drivers[name]
        options = driver.model_dump(include={"categorical", "layer", "column", "x", "y", "band"})
        options["encoding"] = driver.encoding or self.study.encoding
        crs = driver.crs or self.reader.crs
        files = {
            year: DriverFile(self.resolve_path(file), driver.source, crs, **options)
            for year, file in driver.files.items()
        }
        if not getattr(driver, "add", None):
            return files
        origin = self.timeline.years[-1]
        base_files = self._get_driver_files(name, scenario=None)
        added_files = {year or origin: file for year, file in files.items()}
        start_years = {
            max(year, origin)
            for year in {*added_files, *filter(None, base_files)}
            if year >= min(added_files)
        }
        return {
            start_year: replace(
                base_files[find_effective_year(base_files, start_year)],
                added=tuple(
                    added_files[year] for year in sorted(added_files) if year <= start_year
                ),
            )
            for start_year in sorted(start_years)
        }

    def _get_driver_keys(self, name: str, scenario: str | None) -> dict[int | None, str]:
        """Return a driver's keys by start year."""
        return {entry.year: key for key, entry in self._drivers_by_scenario[scenario, name].items()}

    @cached_property
    def _drivers_by_scenario(self) -> dict[tuple[str | None, str], dict[str, DatedDriver]]:
        """The files by key, for each (scenario, driver name). The study's own scenario is None."""
        pairs: list[tuple[str | None, str]] = [(None, name) for name in self.study.drivers]
        pairs += [
            (scenario, name)
            for scenario, settings in self.study.scenarios.items()
            for name in settings.drivers
            if name in self.study.drivers
        ]
        drivers = {}
        for scenario, name in pairs:
            stem = "/".join(map(sanitize_file_name, filter(None, [scenario, name])))
            drivers[scenario, name] = {
                stem if year is None else f"{stem}.{year}": DatedDriver(name, year, file)
                for year, file in self._get_driver_files(name, scenario).items()
            }
        return drivers

    @cached_property
    def drivers(self) -> dict[str, DatedDriver]:
        """Each file of each driver, the scenarios' too, by its key in the results directory."""
        return {
            key: entry
            for entries in self._drivers_by_scenario.values()
            for key, entry in entries.items()
        }

    def get_imagery_paths(self, year: int) -> list[str]:
        return [self.resolve_path(file, year) for file in self.study.imagery[year]]

    @property
    def band_count(self) -> int:
        """The number of bands of the earliest imagery; 0 without imagery."""
        if not self.study.imagery:
            return 0
        band_count = 0
        for path in self.get_imagery_paths(min(self.study.imagery)):
            if self.is_user_file(path):
                with open_raster(path) as raster:
                    band_count += len(raster.bands)
            else:
                band_count += len(Landsat.bands)
        return band_count

    def find_map_year(self, imagery_year: int) -> int:
        """Return the year of the map that imagery is taken to show: the first that is not older."""
        return min(year for year in self.timeline.years if year >= imagery_year)

    def get_state_spec(self, year: int, scenario: str | None = None) -> StateSpec:
        """Return the layers in effect in `year`. Those of `scenario` replace the study's."""
        scenario_drivers = self.study.scenarios[scenario].drivers if scenario else {}
        drivers = {}
        for scope, settings_by_name in ((None, self.study.drivers), (scenario, scenario_drivers)):
            for name, driver in settings_by_name.items():
                keys = self._get_driver_keys(name, scope)
                if (start_year := find_effective_year(keys, year)) in keys:
                    signs = self.study.drivers[name].signs
                    drivers[name] = DriverSpec(keys[start_year], driver.categorical, signs)
        map_years = self.timeline.years
        imagery = None
        imagery_year = find_effective_year(self.study.imagery, min(year, map_years[-1]))
        if imagery_year is not None:
            imagery = ImagerySpec(imagery_year, self.find_map_year(imagery_year))
        previous_year = max((map_year for map_year in map_years if map_year < year), default=None)
        return StateSpec(year, previous_year, dict(sorted(drivers.items())), imagery)

    def get_training_pair(self, start_year: int) -> TrainingPairSpec:
        """Return the pair from the map of `start_year` to the next map."""
        end_year = min(year for year in self.timeline.years if year > start_year)
        return TrainingPairSpec(self.get_state_spec(start_year), end_year)

    def get_selection_settings(
        self, period: Period, is_required: bool = True
    ) -> SelectTransitionsSettings:
        """Return the settings for selecting the transitions of `period`.

        Args:
            is_required: Whether it is an error if `period` has no transition to learn.
        """
        periods = self.timeline.get_forecast_spec(period.end).training_periods
        coverage = 0 if self.study.preset == "paper" else DEFAULT_COVERAGE
        transitions = sorted(self.study.transitions or [])
        return SelectTransitionsSettings(periods, transitions, is_required, coverage)

    def get_trend_years(self, origin: int) -> tuple[int, ...]:
        """Return the map years up to `origin`, from `trend.since` on if that leaves two or more."""
        observed_years = self.timeline.get_forecast_spec(origin).observed_years
        recent_years = tuple(y for y in observed_years if y >= (self.study.trend.since or 0))
        return recent_years if len(recent_years) > 1 else observed_years

    def _get_source_files(
        self,
        selectors: Iterable[SpatialSelector],
        files: Iterable[str],
        scenario: str | None = None,
    ) -> SourceFiles:
        """Resolve `files`, and the files and drivers that `selectors` name, at the last map."""
        selectors = list(selectors)
        state = self.get_state_spec(self.timeline.years[-1], scenario)
        selector_files = [selector.file for selector in selectors if selector.file]
        paths = {file: self.resolve_path(file) for file in [*files, *selector_files]}
        drivers = {
            selector.driver: self.drivers[state.drivers[selector.driver].key].file
            for selector in selectors
            if selector.driver
        }
        return SourceFiles(paths, drivers, self.reader.crs, self.study.encoding)

    def get_scenario_spec(self, origin: int, scenario: str | None = None) -> ScenarioSpec:
        """Return the spec of `scenario` for a projection from `origin`; None gives the trend's."""
        study = self.study
        forecast_spec = self.timeline.get_forecast_spec(origin)
        interventions = study.scenarios[scenario].interventions if scenario else Interventions()
        regions = study.regions if interventions.table_files or study.trend.by_region else None
        files = list(interventions.table_files.values())
        if regions:
            files.append(regions.file)
        selectors = (selector for _, selector in interventions.iter_selectors())
        first_year = self.get_trend_years(origin)[0]
        start_years = [start for start, _ in forecast_spec.training_periods if start >= first_year]
        return ScenarioSpec(
            interventions=interventions,
            sources=self._get_source_files(selectors, files, scenario),
            regions=regions,
            regional_trend_years=(*start_years, origin) if study.trend.by_region else (),
            population_years=forecast_spec.observed_years if interventions.population else (),
        )

    def get_assessment_files(self, has_impacts: bool = True) -> SourceFiles:
        """Return the files of the regions and, with `has_impacts`, of the impacts."""
        impacts, regions = self.study.impacts.values() if has_impacts else (), self.study.regions
        selectors = (selector for impact in impacts for selector in impact.within or ())
        return self._get_source_files(selectors, [regions.file] if regions else [])
