"""Settings of the jobs that project the scenarios and the backtest."""

from dataclasses import replace

from lucflow.models.ensemble_prior import compute_prior_weights
from lucflow.models.registry import MODELS
from lucflow.models.settings import EnsembleSettings
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings import project as stage
from lucflow.stages.settings.project import ORIGIN_DRIVER_SET
from lucflow.workflow.notes import get_backtest_note, get_data_note
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.hindcast import get_patch_settings
from lucflow.workflow.settings.registry import register_settings, require_in_study

_BACKTEST_REALISATION_COUNT = 2
_TYPICAL_STEP_YEARS = 10


def get_weighted_models(plan: Plan, listed: list[str]) -> tuple[list[str], list[float] | None]:
    """Return the models of `listed` that are no ensemble, and their weights if one is listed."""
    models = sorted(name for name in listed if not MODELS[name].is_ensemble)
    ensemble = plan.study.get_model_settings("ensemble")
    assert isinstance(ensemble, EnsembleSettings)
    weights = compute_prior_weights(ensemble.prior, models)
    return models, weights if len(models) < len(listed) else None


def _require_projected_period(plan: Plan, period: Period) -> None:
    require_in_study(period in plan.projected_periods, f"projection from the period {period}")


def require_scenario(plan: Plan, scenario: str) -> None:
    require_in_study(scenario in plan.scenario_names, f"scenario {scenario}")


def _get_scenario_projection(plan: Plan, scenario: str) -> stage.ProjectionSettings:
    require_scenario(plan, scenario)
    period = plan.projection_spec.period
    return stage.ProjectionSettings(
        period=period,
        years=plan.get_scenario_years(scenario),
        scenario=plan.inputs.get_scenario_spec(period.end, plan.scenario_names[scenario]),
        driver_set_ids={year: key for year, (key, _) in plan.get_driver_sets(scenario).items()},
    )


def _get_backtest_projection(plan: Plan) -> stage.ProjectionSettings:
    require_in_study(plan.has_hindcast, "third map to test on")
    period = plan.backtest_specs[0].period
    return stage.ProjectionSettings(
        period=period,
        years=[spec.target_year for spec in plan.backtest_specs],
        scenario=plan.inputs.get_scenario_spec(period.end),
        driver_set_ids={period.end: ORIGIN_DRIVER_SET},
    )


@register_settings("fit_trend")
def get_trend_settings(plan: Plan, period: Period) -> stage.FitTrendSettings:
    _require_projected_period(plan, period)
    years = plan.inputs.get_trend_years(period.end)
    return stage.FitTrendSettings(period, years, plan.study.demand_coefficients)


@register_settings("rate_cells")
def get_suitability_settings(
    plan: Plan, period: Period, driver_set: str
) -> stage.ComputeSuitabilitySettings:
    _require_projected_period(plan, period)
    origin = plan.inputs.get_state_spec(period.end)
    states = {ORIGIN_DRIVER_SET: origin}
    for scenario in plan.scenario_names if period == plan.projection_spec.period else ():
        states.update(plan.get_driver_sets(scenario).values())
    require_in_study(driver_set in states, f"set of drivers {driver_set}")
    has_directions = any(driver.signs for driver in origin.drivers.values())
    return stage.ComputeSuitabilitySettings(
        period=period,
        driver_set_id=driver_set,
        state=states[driver_set],
        earlier_years=plan.timeline.get_forecast_spec(period.end).observed_years[:-1],
        weights=plan.study.coefficients.suitability.scale_momentum(plan.study.momentum),
        tile_size=plan.study.tile_size,
        part_count=plan.part_count,
        seed=plan.study.seed,
        origin_state=origin if driver_set != ORIGIN_DRIVER_SET and has_directions else None,
    )


@register_settings("rate_part")
def get_rating_settings(
    plan: Plan, period: Period, driver_set: str, part: int
) -> stage.RatePartSettings:
    require_in_study(part < plan.part_count, f"part {part} of the map")
    state = get_suitability_settings(plan, period, driver_set).state
    models, weights = get_weighted_models(plan, plan.projection_models)
    return stage.RatePartSettings(
        period=period,
        state=state,
        models=models,
        model_weights=weights,
        tile_size=plan.study.tile_size,
        part=part,
        part_count=plan.part_count,
    )


@register_settings("calibrate_automaton")
def get_automaton_settings(plan: Plan, period: Period) -> stage.CalibrateAutomatonSettings:
    _require_projected_period(plan, period)
    periods = plan.timeline.get_forecast_spec(period.end).training_periods
    return stage.CalibrateAutomatonSettings(
        patches=get_patch_settings(plan, period),
        patch_period=min(
            periods, key=lambda candidate: abs(candidate.year_count - _TYPICAL_STEP_YEARS)
        ),
        driver_set_id=ORIGIN_DRIVER_SET,
        seed=plan.study.seed,
    )


@register_settings("realise")
def get_realisation_settings(
    plan: Plan, scenario: str, batch: int
) -> stage.SimulateRealisationsSettings:
    projection = _get_scenario_projection(plan, scenario)
    batches = plan.get_batches(scenario)
    require_in_study(batch < len(batches), f"batch {batch} of the scenario {scenario}")
    return stage.SimulateRealisationsSettings(
        **vars(projection),
        realisation_numbers=batches[batch],
        colors=plan.study.land_use.colors,
        seed=plan.study.seed,
    )


@register_settings("summarise_scenario")
def get_scenario_summary_settings(plan: Plan, scenario: str) -> stage.SummariseScenarioSettings:
    require_scenario(plan, scenario)
    return stage.SummariseScenarioSettings(
        batch_count=len(plan.get_batches(scenario)),
        realisation_count=plan.get_scenario(scenario).realisations,
        years=plan.get_scenario_years(scenario),
    )


@register_settings("measure_levers")
def get_intervention_settings(plan: Plan, scenario: str) -> stage.MeasureInterventionsSettings:
    projection = _get_scenario_projection(plan, scenario)
    require_in_study(plan.has_interventions(scenario), f"intervention in the scenario {scenario}")
    return stage.MeasureInterventionsSettings(
        **vars(projection),
        drivers=plan.get_changed_drivers(scenario),
    )


@register_settings("assess_scenario")
def get_assessment_settings(plan: Plan, scenario: str) -> stage.AssessScenarioSettings:
    return stage.AssessScenarioSettings(
        **vars(_get_scenario_projection(plan, scenario)),
        realisation_count=plan.get_scenario(scenario).realisations,
        is_trend=not plan.has_interventions(scenario),
        regions=plan.study.regions,
        impacts=plan.study.impacts,
        sources=plan.inputs.get_assessment_files(),
    )


@register_settings("tabulate_scenarios")
def get_scenario_table_settings(plan: Plan) -> stage.TabulateScenariosSettings:
    scenarios = [(name, key) for key, name in plan.scenario_names.items()]
    return stage.TabulateScenariosSettings(
        scenarios, plan.scenario_tables, get_data_note(plan.study)
    )


@register_settings("tabulate_landscape")
def get_landscape_settings(plan: Plan) -> stage.TabulateLandscapeSettings:
    names = list(plan.scenario_names.values()) if plan.has_projection else []
    return stage.TabulateLandscapeSettings(plan.timeline.years, names, get_data_note(plan.study))


@register_settings("project_backtest")
def get_backtest_settings(plan: Plan) -> stage.SimulateRealisationsSettings:
    return stage.SimulateRealisationsSettings(
        **vars(_get_backtest_projection(plan)),
        realisation_numbers=list(range(_BACKTEST_REALISATION_COUNT + 1)),
        colors=plan.study.land_use.colors,
        seed=plan.study.seed,
    )


@register_settings("assess_backtest")
def get_backtest_assessment_settings(plan: Plan) -> stage.AssessScenarioSettings:
    return stage.AssessScenarioSettings(
        **vars(_get_backtest_projection(plan)),
        realisation_count=0,
        is_trend=True,
        regions=plan.study.regions,
        impacts={},
        sources=plan.inputs.get_assessment_files(has_impacts=False),
    )


@register_settings("project_baseline")
def get_baseline_settings(plan: Plan) -> stage.ProjectBaselineSettings:
    require_in_study(plan.has_hindcast, "third map to test on")
    observed_years = plan.backtest_specs[0].observed_years
    return stage.ProjectBaselineSettings(
        first_state=replace(plan.inputs.get_state_spec(observed_years[0]), imagery=None),
        origin_state=replace(plan.inputs.get_state_spec(observed_years[-1]), imagery=None),
        years=[spec.target_year for spec in plan.backtest_specs],
        colors=plan.study.land_use.colors,
        seed=plan.study.seed,
        extra_baselines=sorted(set(plan.study.extra_baselines)),
    )


@register_settings("score_backtest")
def get_backtest_scoring_settings(plan: Plan) -> stage.ScoreBacktestSettings:
    require_in_study(plan.has_hindcast, "third map to test on")
    validates_on_test = plan.get_validation_year(plan.backtest_specs[0].period) is not None
    note = get_backtest_note(plan.study, validates_on_test)
    return stage.ScoreBacktestSettings(
        forecast_specs=plan.backtest_specs,
        realisation_count=_BACKTEST_REALISATION_COUNT,
        extra_baselines=sorted(set(plan.study.extra_baselines)),
        regions=plan.study.regions,
        sources=plan.inputs.get_assessment_files(has_impacts=False),
        note=note,
    )
