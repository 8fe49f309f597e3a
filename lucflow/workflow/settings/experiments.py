"""Settings of the paper's experiments, which run only on request."""

from dataclasses import replace

from lucflow.config.schema import ABLATION_VARIANTS, PAPER_BASELINE_SETTINGS
from lucflow.models.registry import MODELS
from lucflow.stages.settings import experiments as stage
from lucflow.workflow.notes import get_data_note
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings.registry import register_settings, require_in_study
from lucflow.workflow.settings.report import get_hindcast_report_settings
from lucflow.workflow.settings.train import build_training_settings

_NOISE_PREFIX = "noise-"


def _require_tunable(plan: Plan, model: str) -> None:
    listed = [*plan.study.models, *plan.projection_models]
    is_tunable = model in listed and plan.study.get_search_space(model)
    require_in_study(is_tunable, f"tunable model {model}")


@register_settings("run_trial")
def get_trial_settings(
    plan: Plan, model: str, transition: str, trial: int
) -> stage.RunTrialSettings:
    _require_tunable(plan, model)
    require_in_study(trial < plan.study.tuning.trials, f"trial {trial}")
    training = build_training_settings(plan, plan.hindcast_spec.period, model, transition)
    return stage.RunTrialSettings(
        replace(training, is_tuned=False), trial, plan.study.get_search_space(model)
    )


@register_settings("choose_trials")
def get_trial_choice_settings(plan: Plan, model: str) -> stage.ChooseTrialsSettings:
    _require_tunable(plan, model)
    return stage.ChooseTrialsSettings(
        plan.hindcast_spec.period,
        model,
        plan.study.tuning.trials,
        list(plan.study.get_search_space(model)),
    )


@register_settings("tabulate_tuning")
def get_tuning_table_settings(plan: Plan) -> stage.TabulateTuningSettings:
    models = list(filter(plan.study.get_search_space, plan.study.models))
    require_in_study(models, "tunable model")
    return stage.TabulateTuningSettings(models, get_data_note(plan.study))


@register_settings("tabulate_ablation")
def get_ablation_settings(plan: Plan) -> stage.TabulateAblationSettings:
    require_in_study(plan.has_hindcast, "third map to test on")
    study = plan.study
    levels = sorted(set(study.ablation.noise)) if study.imagery else []  # noise is added to imagery
    noise_variants = [f"{_NOISE_PREFIX}{level:g}" for level in levels]
    variants = {
        "conv-net": [*ABLATION_VARIANTS, *noise_variants],
        "cdae-net": ["baseline", *noise_variants] if noise_variants else [],
    }
    seeds = range(study.seed, study.seed + study.ablation.seeds)
    runs = [(model, name, seed) for model in variants for name in variants[model] for seed in seeds]
    return stage.TabulateAblationSettings(runs, get_data_note(study))


@register_settings("run_experiment")
def get_experiment_settings(
    plan: Plan, model: str, variant: str, seed: int
) -> stage.RunExperimentSettings:
    runs = get_ablation_settings(plan).runs
    require_in_study(
        (model, variant, seed) in runs, f"variant {variant} of {model} with seed {seed}"
    )
    study, period = plan.study, plan.hindcast_spec.period
    overrides = (
        PAPER_BASELINE_SETTINGS | ABLATION_VARIANTS.get(variant, {}) if model == "conv-net" else {}
    )
    model_settings = {
        name: study.get_model_settings(model, name).model_copy(update=overrides)
        for name in (model, *getattr(study.model_settings, model).transitions)
    }
    is_noisy = variant.startswith(_NOISE_PREFIX)
    return stage.RunExperimentSettings(
        period=period,
        model=model,
        variant=variant,
        seed=seed,
        noise=float(variant.removeprefix(_NOISE_PREFIX)) if is_noisy else 0.0,
        model_settings=model_settings
        | {name: study.get_model_settings(name) for name in MODELS[model].dependencies},
        training_pairs=plan.get_training_pairs(period),
        test_pair=plan.test_pair,
    )


@register_settings("draw_figures")
def get_paper_figure_settings(plan: Plan) -> stage.DrawFiguresSettings:
    require_in_study(plan.has_hindcast, "third map to test on")
    require_in_study({"conv-net", "cdae-net"} & set(plan.study.models), "conv-net or cdae-net")
    return stage.DrawFiguresSettings(
        report_settings=get_hindcast_report_settings(plan),
        training_pairs=plan.get_training_pairs(plan.hindcast_spec.period),
        test_pair=plan.test_pair,
        seed=plan.study.seed,
    )
