"""The input files that a study names, each with its dotted key in the study file."""

from collections.abc import Iterator
from pathlib import Path

from lucflow.config.input_schema import Driver
from lucflow.config.scenario_schema import SpatialSelector
from lucflow.config.schema import Study
from lucflow.config.sources import is_managed_source
from lucflow.config.timeline import Timeline
from lucflow.core.files import get_relative_path


def iter_drivers(study: Study) -> Iterator[tuple[str, Driver]]:
    """Yield (key, driver) for the drivers of the study and of its scenarios."""
    yield from ((f"drivers.{name}", driver) for name, driver in study.drivers.items())
    for scenario_name, scenario in study.scenarios.items():
        for name, driver in scenario.drivers.items():
            yield f"scenarios.{scenario_name}.drivers.{name}", driver


def iter_selectors(study: Study) -> Iterator[tuple[str, SpatialSelector]]:
    """Yield (key, selector) for the spatial selectors of the scenarios and the impacts."""
    for name, scenario in study.scenarios.items():
        for key, selector in scenario.iter_selectors():
            yield f"scenarios.{name}.{key}", selector
    for name, impact in study.impacts.items():
        yield from ((f"impacts.{name}.within", selector) for selector in impact.within or ())


def iter_inputs(study: Study) -> Iterator[tuple[str, str]]:
    """Yield (key, file) for every path, URL and managed source."""
    if classify := study.land_use.classify:
        yield from (("land_use.classify.samples", file) for file in classify.files.values())
    for year in study.land_use.maps:
        for part in study.land_use.get_map_parts(year):
            yield f"land_use.maps.{year}", part.file
    for year, files in study.imagery.items():
        yield from ((f"imagery.{year}", file) for file in files)
    if study.mask:
        yield "mask", study.mask
    for key, driver in iter_drivers(study):
        yield from ((key, file) for file in driver.files.values())
    yield from ((key, selector.file) for key, selector in iter_selectors(study) if selector.file)
    for name, scenario in study.scenarios.items():
        yield from ((f"scenarios.{name}.{key}", file) for key, file in scenario.table_files.items())
    yield from ((f"other_maps.{name}", file) for name, file in study.other_maps.items())
    if study.regions:
        yield "regions", study.regions.file


def iter_user_files(study: Study) -> Iterator[tuple[str, str]]:
    """Yield (key, file) for every path and URL, without the managed sources."""
    return ((key, file) for key, file in iter_inputs(study) if not is_managed_source(file))


def list_grid_files(study: Study) -> list[str]:
    """List the inputs that define the grid: the map, or classified imagery, of the first origin."""
    origin = Timeline.from_study(study).hindcast_spec.origin
    if study.land_use.classify:
        return study.imagery[origin]
    return [part.file for part in study.land_use.get_map_parts(origin)]


def resolve_input_path(study_directory: Path, file: str) -> str:
    """Return a study's `file` relative to the working directory, so that a project can move."""
    path = study_directory / Path(file).expanduser()
    return get_relative_path(path.parent.resolve() / path.name)
