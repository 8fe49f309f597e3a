"""Settings of the jobs that make the report, its figures and the provenance."""

import json
from dataclasses import replace

from lucflow.core.versions import get_versions
from lucflow.report.settings import ReportDriver, ReportScenario, ReportSettings
from lucflow.results.layout import CHANGE_TABLES, SCORE_TABLES
from lucflow.stages.settings.report import (
    DescribeDriversSettings,
    DrawMapsSettings,
    WriteProvenanceSettings,
)
from lucflow.workflow.notes import get_data_note
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.preprocess import list_fetched_sources
from lucflow.workflow.settings.project import get_weighted_models, require_scenario
from lucflow.workflow.settings.registry import register_settings, require_in_study


@register_settings("describe_drivers")
def get_driver_description_settings(plan: Plan) -> DescribeDriversSettings:
    """Return the settings for the latest period that has trained models."""
    period = (plan.projection_spec if plan.has_projection else plan.hindcast_spec).period
    models, weights = get_weighted_models(plan, plan.get_models(period))
    return DescribeDriversSettings(
        period=period,
        start_state=plan.inputs.get_state_spec(period.start),
        end_state=plan.inputs.get_state_spec(period.end),
        models=models,
        model_weights=weights,
        note=get_data_note(plan.study),
    )


@register_settings("provenance")
def get_provenance_settings(plan: Plan) -> WriteProvenanceSettings:
    plugin_files = (name for name in plan.study.plugins if name.endswith(".py"))
    return WriteProvenanceSettings(
        study=json.dumps(plan.study.model_dump(mode="json")),
        study_file=str(plan.study_file),
        sources=list_fetched_sources(plan, includes_last_imagery=plan.has_projection),
        files=[*plan.inputs.files, *map(plan.inputs.resolve_path, plugin_files)],
        versions=get_versions(),
    )


@register_settings("draw_maps")
def get_print_map_settings(plan: Plan, scenario: str) -> DrawMapsSettings:
    require_in_study(plan.has_projection, "scenarios")
    require_scenario(plan, scenario)
    return DrawMapsSettings(
        name=plan.scenario_names[scenario],
        origin=plan.projection_spec.origin,
        years=plan.get_scenario_years(scenario),
        colors=plan.study.land_use.colors,
        regions=plan.study.regions,
        sources=plan.inputs.get_assessment_files(has_impacts=False),
        note=get_data_note(plan.study),
    )


def get_hindcast_report_settings(plan: Plan) -> ReportSettings:
    """Return the report's settings without the scenarios, tables and experiments."""
    study, inputs, years = plan.study, plan.inputs, plan.timeline.years
    start_states = [inputs.get_state_spec(year) for year in years[:-1]]
    keys = dict.fromkeys(driver.key for state in start_states for driver in state.drivers.values())
    drivers = [
        ReportDriver(key, inputs.drivers[key].name, inputs.drivers[key].year) for key in keys
    ]
    return ReportSettings(
        name=str(study.name),
        directory=plan.layout.root,
        years=years,
        period=plan.hindcast_spec.period,
        models=plan.get_models(plan.hindcast_spec.period),
        colors=study.land_use.colors,
        drivers=drivers,
        imagery_years=sorted({state.imagery.year for state in start_states if state.imagery}),
        note=get_data_note(study),
        trend_start_year=inputs.get_trend_years(years[-1])[0],
        next_year=plan.projection_spec.target_year,
        other_map_names=plan.other_map_names,
        projection_models=plan.projection_models,
    )


@register_settings("write_report")
def get_report_settings(plan: Plan) -> ReportSettings:
    tables = [*CHANGE_TABLES, "landscape", "importance", "driver_association", "response"]
    if plan.study.land_use.classify:
        tables.append("classification")
    if plan.has_hindcast:
        tables += [*SCORE_TABLES, *plan.backtest_tables]
    scenarios = []
    if plan.has_projection:
        tables += plan.scenario_tables
        scenarios = [
            ReportScenario(
                name=name,
                directory_name=key,
                years=plan.get_scenario_years(key),
                settings=plan.get_scenario(key),
                has_interventions=plan.has_interventions(key),
            )
            for key, name in plan.scenario_names.items()
        ]
    return replace(
        get_hindcast_report_settings(plan),
        scenarios=tuple(scenarios),
        impacts=plan.study.impacts,
        tables=tuple(tables),
        experiments=tuple(plan.experiments),
    )
