"""Settings of the jobs that simulate the last map from those before it, and evaluate that."""

from lucflow.config.schema import PatchSettings
from lucflow.results.layout import BEST
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings import hindcast as stage
from lucflow.workflow.notes import get_data_note, get_score_notes
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.registry import register_settings, require_in_study


def _require_hindcast(plan: Plan, model: str = BEST) -> None:
    require_in_study(plan.has_hindcast, "third map to test on")
    require_in_study(model in plan.scored_models, f"model {model}")


@register_settings("predict_part")
def get_prediction_settings(plan: Plan, model: str, part: int) -> stage.PredictPartSettings:
    _require_hindcast(plan, model)
    require_in_study(
        model != BEST and part < plan.part_count, f"part {part} of {model}'s prediction"
    )
    period = plan.hindcast_spec.period
    return stage.PredictPartSettings(
        period=period,
        model=model,
        state=plan.inputs.get_state_spec(period.end),
        members=plan.get_members(period, model),
        tile_size=plan.study.tile_size,
        part=part,
        part_count=plan.part_count,
    )


@register_settings("write_probability")
def get_probability_settings(plan: Plan, model: str) -> stage.WriteProbabilitySettings:
    _require_hindcast(plan, model)
    return stage.WriteProbabilitySettings(
        forecast_spec=plan.hindcast_spec,
        model=model,
        state=plan.inputs.get_state_spec(plan.hindcast_spec.origin),
        source_models=sorted(plan.study.models) if model == BEST else [model],
        tile_size=plan.study.tile_size,
        part_count=plan.part_count,
        recent_change_weight=plan.study.momentum,
    )


def get_patch_settings(plan: Plan, period: Period) -> stage.CalibratePatchesSettings:
    allocation = plan.study.allocation
    overrides = PatchSettings(**allocation.model_dump(include=set(PatchSettings.model_fields)))
    return stage.CalibratePatchesSettings(
        period, overrides, allocation.transitions, allocation.expander_threshold
    )


@register_settings("calibrate_patches")
def get_patch_calibration_settings(plan: Plan, period: Period) -> stage.CalibratePatchesSettings:
    require_in_study(
        plan.has_hindcast and period == plan.hindcast_spec.period, f"hindcast from {period}"
    )
    return get_patch_settings(plan, period)


@register_settings("simulate_model")
def get_simulation_settings(plan: Plan, model: str) -> stage.SimulateModelSettings:
    _require_hindcast(plan, model)
    return stage.SimulateModelSettings(
        forecast_spec=plan.hindcast_spec,
        model=model,
        demand=plan.study.demand,
        prune_factor=plan.study.allocation.prune_factor,
        colors=plan.study.land_use.colors,
        seed=plan.study.seed,
    )


@register_settings("score_model")
def get_scoring_settings(plan: Plan, model: str) -> stage.ScoreModelSettings:
    _require_hindcast(plan, model)
    return stage.ScoreModelSettings(plan.hindcast_spec, model, plan.study.seed)


@register_settings("score_other")
def get_other_map_settings(plan: Plan, other: str) -> stage.ScoreOtherMapSettings:
    require_in_study(other in plan.other_map_names, f"other_maps.{other}")
    study, name = plan.study, plan.other_map_names[other]
    return stage.ScoreOtherMapSettings(
        forecast_spec=plan.hindcast_spec,
        name=name,
        key=other,
        path=plan.inputs.resolve_path(study.other_maps[name]),
        reader=plan.inputs.reader,
        colors=study.land_use.colors,
        seed=study.seed,
    )


@register_settings("tabulate_scores")
def get_score_table_settings(plan: Plan) -> stage.TabulateScoresSettings:
    _require_hindcast(plan)
    notes = list(get_score_notes(plan.study).items())
    return stage.TabulateScoresSettings(
        plan.hindcast_spec.period, notes, list(plan.other_map_names)
    )


@register_settings("importance")
def get_importance_settings(plan: Plan) -> stage.MeasureImportanceSettings:
    period = plan.hindcast_spec.period
    return stage.MeasureImportanceSettings(
        period=period,
        test_pair=plan.test_pair,
        executed_models=sorted(plan.get_models(period)),
        recent_change_weight=plan.study.momentum,
        seed=plan.study.seed,
        note=get_data_note(plan.study),
    )
