"""Settings of the jobs that learn from a period. They serve any origin."""

from lucflow.models.registry import MODELS
from lucflow.results.layout import ALL_TRANSITIONS
from lucflow.results.patterns import PENDING
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings import train as stage
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.registry import register_settings, require_in_study


@register_settings("select_transitions")
def get_selection_settings(plan: Plan, period: Period) -> stage.SelectTransitionsSettings:
    require_in_study(
        period in [*plan.required_periods, *plan.projected_periods], f"period {period}"
    )
    return plan.inputs.get_selection_settings(period, is_required=period in plan.required_periods)


@register_settings("extract_patches")
def get_patch_extraction_settings(plan: Plan, period: Period) -> stage.ExtractPatchesSettings:
    periods = get_selection_settings(plan, period).training_periods
    return stage.ExtractPatchesSettings(periods, plan.get_validation_year(period), plan.study.seed)


@register_settings("train_model")
def get_training_settings(
    plan: Plan, period: Period, model: str, transition: str
) -> stage.TrainModelSettings:
    require_in_study(
        model in plan.get_trained_models(period), f"model {model} for the period {period}"
    )
    return build_training_settings(plan, period, model, transition)


def build_training_settings(
    plan: Plan, period: Period, model: str, transition: str
) -> stage.TrainModelSettings:
    """Return the settings for one transition key, without checking that the study has the job."""
    study = plan.study
    label = None
    if transition not in (ALL_TRANSITIONS, PENDING):
        names = study.land_use.names
        label = " -> ".join(names.get(int(code), code) for code in transition.split("-"))
    return stage.TrainModelSettings(
        period=period,
        model=model,
        transition_key=transition,
        model_settings=study.get_model_settings(model, label),
        seed=study.seed,
        training_pairs=plan.get_training_pairs(period),
        overrides=study.get_model_overrides(model, label),
        members=tuple(plan.get_members(period, model)),
        is_tuned=study.tuning.use and bool(study.get_search_space(model)),
        plugin_digest=MODELS[model].plugin_digest,
    )


@register_settings("choose_best")
def get_choice_settings(plan: Plan, period: Period) -> stage.ChooseBestModelSettings:
    require_in_study(period in plan.required_periods, f"best model for the period {period}")
    return stage.ChooseBestModelSettings(period, sorted(plan.get_models(period)))
