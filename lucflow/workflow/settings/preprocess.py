"""Settings of the jobs that bring the user's files, and public data, onto the grid."""

from dataclasses import replace

from lucflow.config.sources import ELEVATION, get_source_id
from lucflow.config.timeline import find_effective_year
from lucflow.geo.sources.products import Elevation
from lucflow.stages.settings import preprocess as stage
from lucflow.workflow.notes import get_data_note
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.registry import register_settings, require_in_study


def list_fetched_sources(plan: Plan, includes_last_imagery: bool) -> list[str]:
    """Return the keys of the public sources that the study reads."""
    study, years, inputs = plan.study, plan.timeline.years, plan.inputs
    effective_years = {
        find_effective_year(study.imagery, y)
        for y in (years if includes_last_imagery else years[:-1])
    }
    image_years = [
        year for year in study.imagery if study.land_use.classify or year in effective_years
    ]
    files = [(part.file, year) for year in years for part in study.land_use.get_map_parts(year)]
    files += [(file, year) for year in image_years for file in study.imagery[year]]
    files += [
        (ELEVATION, 0) for d in inputs.drivers.values() if not inputs.is_user_file(d.file.path)
    ]
    return sorted({get_source_id(file, year) for file, year in files if file.startswith("stac:")})


@register_settings("fetch")
def get_fetch_settings(plan: Plan, source: str) -> stage.FetchSourceSettings:
    require_in_study(
        source in list_fetched_sources(plan, includes_last_imagery=True), f"source {source}"
    )
    name, _, year = source.partition(".")
    stac, inputs = plan.study.stac, plan.inputs
    request = stac.build_request(name, int(year or 0))
    is_before_survey = plan.timeline.years[0] < Elevation.last_survey_year
    if name == "elevation" and is_before_survey and not request.collection:
        request = replace(request, collection=Elevation.early_collection)
    return stage.FetchSourceSettings(
        key=source,
        request=request,
        catalog=stac.catalog,
        min_coverage=stac.min_coverage,
        grid=inputs.grid,
        mask=inputs.mask,
        crs=inputs.reader.crs,
    )


@register_settings("derive_slope")
def get_slope_settings(plan: Plan) -> stage.DeriveSlopeSettings:
    paths = [driver.file.path for driver in plan.inputs.drivers.values()]
    require_in_study(plan.layout.get_source_path("slope") in paths, "driver stac:slope")
    return stage.DeriveSlopeSettings()


@register_settings("classify")
def get_classification_settings(plan: Plan, year: int) -> stage.ClassifyImagerySettings:
    inputs, study, classify = plan.inputs, plan.study, plan.study.land_use.classify
    require_in_study(classify and year in plan.timeline.years, f"imagery of {year} to classify")
    assert classify
    return stage.ClassifyImagerySettings(
        year=year,
        imagery=inputs.get_imagery_paths(year),
        samples=inputs.get_label_path(year),
        column=classify.column,
        min_patch=classify.min_patch,
        reader=inputs.reader,
        colors=study.land_use.colors,
        seed=study.seed,
        encoding=classify.encoding or study.encoding,
    )


@register_settings("tabulate_classification")
def get_classification_table_settings(plan: Plan) -> stage.TabulateClassificationSettings:
    require_in_study(plan.study.land_use.classify, "land_use.classify")
    return stage.TabulateClassificationSettings(plan.timeline.years, get_data_note(plan.study))


@register_settings("prepare_maps")
def get_observed_map_settings(plan: Plan) -> stage.PrepareMapsSettings:
    return plan.inputs.get_map_settings(plan.hindcast_spec.observed_years)


@register_settings("prepare_test_map")
def get_test_map_settings(plan: Plan) -> stage.PrepareMapsSettings:
    require_in_study(plan.has_hindcast, "third map to test on")
    spec = plan.hindcast_spec
    return plan.inputs.get_map_settings([spec.target_year], base_year=spec.origin)


@register_settings("write_maps")
def get_map_export_settings(plan: Plan) -> stage.WriteMapsSettings:
    return stage.WriteMapsSettings(plan.timeline.years, plan.study.land_use.colors)


@register_settings("tabulate_change")
def get_change_table_settings(plan: Plan) -> stage.TabulateChangeSettings:
    periods = plan.required_periods if plan.has_projection else [plan.hindcast_spec.period]
    return stage.TabulateChangeSettings(plan.timeline.years, periods)


@register_settings("prepare_driver")
def get_driver_settings(plan: Plan, driver: str) -> stage.PrepareDriverSettings:
    keys = {spec.key for state in plan.state_specs for spec in state.drivers.values()}
    require_in_study(driver in keys, f"driver {driver} in use")
    name, _, file = plan.inputs.drivers[driver]
    return stage.PrepareDriverSettings(driver, name, file, map_year=plan.hindcast_spec.origin)


@register_settings("prepare_imagery")
def get_imagery_settings(plan: Plan, year: int) -> stage.PrepareImagerySettings:
    image_years = {state.imagery.year for state in plan.state_specs if state.imagery}
    require_in_study(year in image_years, f"imagery of {year} in use")
    map_year = plan.inputs.find_map_year(year)
    return stage.PrepareImagerySettings(
        year=year,
        files=plan.inputs.get_imagery_paths(year),
        crs=plan.inputs.reader.crs,
        map_year=map_year,
        metadata_year=max(map_year, plan.hindcast_spec.origin),
    )
