"""Validation across a study's keys. It checks that files exist, but reads none.

Each `find_*` function returns or yields messages of the form "key: problem. Remedy."
"""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lucflow.config.input_files import (
    iter_drivers,
    iter_inputs,
    iter_selectors,
    iter_user_files,
    list_grid_files,
)
from lucflow.config.scenario_schema import ConversionSettings, Scenario
from lucflow.config.schema import MAX_PROJECTION_PERIODS, Study
from lucflow.config.sources import (
    CLASSIFIED,
    ELEVATION,
    LAND_COVERS,
    LANDSAT,
    SLOPE,
    get_product,
    is_managed_source,
    is_url,
)
from lucflow.config.timeline import Timeline, find_effective_year
from lucflow.models.registry import MODELS


def _iter_transition_references(study: Study) -> Iterator[tuple[str, str]]:
    """Yield (key, name) for each transition in `study`. Under `favours` it may be a class."""
    yield from (("transitions", name) for name in study.transitions or [])
    yield from (("allocation.transitions", name) for name in study.allocation.transitions)
    for model in study.registered_models:
        for name in getattr(getattr(study.model_settings, model), "transitions", {}):
            yield f"model_settings.{model}.transitions", name
    for scenario_name, scenario in study.scenarios.items():
        yield from ((f"scenarios.{scenario_name}.multiply", name) for name in scenario.multiply)
    for driver_name, driver in study.drivers.items():
        yield from ((f"drivers.{driver_name}.favours", name) for name in driver.favours)


def _iter_class_references(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Yield (key, class name) for each class that an intervention of `scenario` names."""
    if isinstance(scenario.area_ha, dict):
        for areas in scenario.area_ha.values():
            yield from (("area_ha", name) for name in areas)
    for key, intervention in scenario.iter_zones_and_conversions():
        yield from ((key, name) for name in intervention.sources or ())
        if isinstance(intervention, ConversionSettings):
            yield key, intervention.target
        else:
            yield from ((key, name) for name in intervention.targets or ())
    yield from (("compactness", name) for name in scenario.compactness)
    if scenario.population:
        yield "population.class", scenario.population.land_class


def find_unknown_classes(study: Study, class_names: list[str]) -> Iterator[str]:
    """Yield a message for each reference to a class that is not in `class_names`."""
    references = [
        (key, name)
        for key, transition in _iter_transition_references(study)
        for name in transition.split(" -> ")
    ]
    for scenario_name, scenario in study.scenarios.items():
        for key, name in _iter_class_references(scenario):
            references.append((f"scenarios.{scenario_name}.{key}", name))
    for impact_name, impact in study.impacts.items():
        references += [(f"impacts.{impact_name}.per_ha", name) for name in impact.per_ha or ()]
    for key, name in references:
        if name not in class_names:
            yield f"{key}: there is no class '{name}'. Use one of: {', '.join(class_names)}."


def _find_date_problems(study: Study) -> Iterator[str]:
    first_year = min(study.land_use.maps)
    driver_files: dict[str, Mapping[Any, object]] = {
        f"drivers.{name}": driver.files for name, driver in study.drivers.items()
    }
    for key, files in {**driver_files, "imagery": study.imagery}.items():
        if files and None not in files and find_effective_year(files, first_year) is None:
            message = (
                f"{key}: no file is dated {first_year} or earlier, when the first period starts. "
                f"Add one, or remove the map of {first_year}."
            )
            if key in driver_files:
                message += " If the driver is static, as terrain is, give it without a year."
            yield message
    for year in study.land_use.maps:
        if year > date.today().year and not study.generated:
            yield (
                f"land_use.maps.{year}: a map of the future is a forecast, not an "
                "observation. Remove it, or correct its year."
            )


def _find_unavailable_year(study: Study, key: str, source: str) -> Iterator[str]:
    """Yield a message if the year that ends `key` is outside the range of the STAC `source`."""
    name = source.removeprefix("stac:")
    if year_range := study.stac.get_year_range(name):
        first_year, last_year = year_range
        if not first_year <= int(key.rpartition(".")[2]) <= last_year:
            yield (
                f"{key}: {source} has the years {first_year} to {last_year}. Choose one of those "
                f"or, if the catalogue has more, give stac.collections.{name} its `id` and `years`."
            )


def _find_source_problems(study: Study) -> Iterator[str]:
    sources_by_key: dict[str, tuple[str, ...]] = {
        "land_use.maps": (*LAND_COVERS, CLASSIFIED),
        "imagery": (LANDSAT,),
    }
    sources_by_key |= {
        key: (ELEVATION, SLOPE) for key, driver in iter_drivers(study) if driver.raster
    }
    for key, file in iter_inputs(study):
        allowed_sources = sources_by_key.get(key) or sources_by_key.get(key.rpartition(".")[0], ())
        if is_managed_source(file) and file not in allowed_sources:
            choices = "".join(f" or {source}" for source in allowed_sources if source != CLASSIFIED)
            yield f"{key}: '{file}' is not a source for this key. Use a file{choices}."
        elif get_product(file):
            yield from _find_unavailable_year(study, key, file)
    land_covers = sorted({file for _, file in iter_inputs(study) if file in LAND_COVERS})
    if len(land_covers) > 1:
        yield f"land_use.maps: {' and '.join(land_covers)} have different classes. Keep one."
    non_raster_keys = {key for key, driver in iter_drivers(study) if not driver.raster}
    non_raster_keys.add("land_use.classify.samples")
    for key, file in iter_user_files(study):
        is_table = key.startswith("scenarios.") and key.endswith(("area_ha", "population"))
        if is_url(file) and (is_table or key in non_raster_keys):
            yield f"{key}: only a raster can be read from the web. Download {file}."
    if all(map(is_managed_source, list_grid_files(study))) and not (study.mask or study.stac.bbox):
        yield "mask: sources need the study area. Give its outline as `mask`, or as stac.bbox."
    classify = study.land_use.classify
    if classify and None not in classify.files:
        for year in sorted(set(study.imagery) - set(classify.files)):
            yield f"land_use.classify.samples: there is no file for {year}. Add one."


def _format_driver_names(study: Study) -> str:
    return ", ".join(study.drivers) or "(the study has none)"


def _find_scenario_problems(study: Study, key: str, scenario: Scenario) -> Iterator[str]:
    timeline = Timeline.from_study(study)
    last_year = timeline.years[-1]
    max_horizon = MAX_PROJECTION_PERIODS * timeline.projection_spec.period.year_count
    years = [*scenario.years, *(scenario.area_ha if isinstance(scenario.area_ha, dict) else ())]
    if min(years) <= last_year:
        yield (
            f"{key}: use only years after {last_year}, the year of the last map, not {min(years)}."
        )
    elif max(years) - last_year > max_horizon:
        yield (
            f"{key}.years: the limit is {MAX_PROJECTION_PERIODS} periods ahead, and {max(years)} "
            "is beyond it. Use earlier years."
        )
    for number, conversion in enumerate(scenario.convert, start=1):
        conversion_key = f"{key}.convert.{number}"
        start_year = max(last_year, conversion.since or last_year)
        if conversion.by <= start_year:
            yield (
                f"{conversion_key}: `by` must be after {start_year}, when the conversion starts, "
                f"but is {conversion.by}."
            )
        if conversion.target in conversion.sources:
            yield f"{conversion_key}: remove '{conversion.target}' from `from`, as it is the `to`."
    for name, driver in scenario.drivers.items():
        driver_key = f"{key}.drivers.{name}"
        if name not in study.drivers:
            yield (
                f"{driver_key}: a scenario can only replace a driver that the models were "
                f"trained on. Use one of: {_format_driver_names(study)}."
            )
        elif driver.add and not study.drivers[name].distance_to:
            yield (
                f"{driver_key}: `add` needs a `distance_to` driver. Make drivers.{name} "
                "one, or give the complete new layer here."
            )
        elif driver.categorical != study.drivers[name].categorical:
            yield f"{driver_key}: set `categorical` as in drivers.{name}."
        if driver.favours:
            yield f"{driver_key}: move `favours` to drivers.{name}, as it applies in training."


def find_broken_references(study: Study) -> Iterator[str]:
    """Yield a message for each year or name that the trend or a scenario uses but `study` lacks."""
    years = Timeline.from_study(study).years
    if study.trend.since is not None and study.trend.since > years[-2]:
        yield (
            f"trend.since: a trend needs two maps. Use {years[-2]} or an earlier year, "
            f"not {study.trend.since}."
        )
    if study.trend.by_region and not study.regions:
        yield "trend.by_region: the study has no `regions`. Add them."
    for name, scenario in study.scenarios.items():
        yield from _find_scenario_problems(study, f"scenarios.{name}", scenario)
    for key, selector in iter_selectors(study):
        if selector.driver and selector.driver not in study.drivers:
            yield (
                f"{key}: there is no driver '{selector.driver}'. "
                f"Use one of: {_format_driver_names(study)}."
            )
    for key, names in (
        ("scenarios", study.scenarios),
        ("drivers", study.drivers),
        ("other_maps", study.other_maps),
    ):
        for name, count in Counter(name.casefold() for name in names).items():
            if count > 1:
                yield f"{key}: two names differ from '{name}' only in letter case. Rename one."


def _find_unknown_models(study: Study) -> Iterator[str]:
    known = [
        name
        for name in study.registered_models
        if MODELS[name].scope != "no transition" and not MODELS[name].is_ensemble
    ]
    # The attribute is created at run time, so mypy does not know it.
    for key, names in {
        "model_settings.ensemble.prior": getattr(study.model_settings, "ensemble").prior,  # noqa: B009
        "tuning.models": study.tuning.models or (),
        "tuning.ranges": study.tuning.ranges,
    }.items():
        for name in (name for name in names if name not in known):
            matches = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {matches[0]}?" if matches else f"Use one of: {', '.join(known)}."
            yield f"{key}: there is no model '{name}'. {hint}"


def _find_search_problems(study: Study) -> Iterator[str]:
    """Both bounds of each range in `tuning.ranges` must be valid settings."""
    for model in study.tuning.ranges.keys() & study.registered_models:
        keys = dict(study.get_model_settings(model))
        for key, bounds in study.tuning.ranges[model].items():
            if key not in keys:
                yield f"tuning.ranges.{model}: there is no setting '{key}'. Use: {', '.join(keys)}."
                continue
            try:
                for bound in bounds:
                    MODELS[model].build_settings({key: bound})
            except ValidationError as error:
                yield f"tuning.ranges.{model}.{key}: {error.errors()[0]['msg']}, not {bound}."


def find_inconsistencies(study: Study, study_directory: Path) -> list[str]:
    """List every missing file, and every conflict between the keys of `study`.

    Args:
        study: The parsed study.
        study_directory: The directory that the study's paths are relative to.
    """
    problems = [
        f"{key}: there is no file {study_directory / file}. Paths are relative to the study file."
        for key, file in iter_user_files(study)
        if not (is_url(file) or (study_directory / Path(file).expanduser()).exists())
    ]
    problems += _find_date_problems(study)
    problems += _find_source_problems(study)
    problems += find_broken_references(study)
    problems += _find_unknown_models(study)
    problems += _find_search_problems(study)
    if class_names := list(dict.fromkeys(study.land_use.names.values())):
        problems += find_unknown_classes(study, class_names)
    for key in ("models", "projection_models"):
        models = getattr(study, key) or []
        if any(MODELS[name].is_ensemble for name in models) and len(models) < 2:
            problems.append(f"{key}: an ensemble blends the other models. List at least one more.")
    for name in sorted(
        {*study.registered_models, "best", "no-change", "random"} & set(study.other_maps)
    ):
        problems.append(f"other_maps.{name}: lucflow has a map of that name. Choose another.")
    if not Timeline.from_study(study).has_hindcast:
        if study.other_maps:
            problems.append("other_maps: scoring needs three maps. Use `lucflow compare`.")
        if study.validation == "paper":
            problems.append("validation: `paper` needs three maps. Add one, or use `blocks`.")
        if study.demand.method != "markov":
            problems.append("demand: it sets the hindcast, which needs three maps. Remove it.")
    return problems
