"""The study, and the functions that the rules share.

`layout` gives the paths under results/<name>/. A stage that writes a whole directory declares the
flag file `.done` in it, since Snakemake would delete a `directory()` with any file of the user's.
"""

import os
import re

from lucflow.core.errors import StudyError
from lucflow.core.files import read_json
from lucflow.models.registry import MODELS
from lucflow.results.layout import (
    ABLATION_TABLES,
    ALL_TRANSITIONS,
    ALLOCATORS,
    BEST,
    CHANGE_TABLES,
    SCORE_TABLES,
    get_flag,
)
from lucflow.results.patterns import (
    PENDING,
    get_output_directory,
    get_regexes,
    get_wildcard_constraints,
)
from lucflow.results.specs import get_layer_paths
from lucflow.stages.settings.project import ORIGIN_DRIVER_SET
from lucflow.workflow.conda import write_environment_file
from lucflow.workflow.configure import exit_on_error
from lucflow.workflow.context import get_run_variable, needs_torch
from lucflow.workflow.plan import add_encoders
from lucflow.workflow.resources import ResourceEstimate, ResourceLimits, get_thread_count

plan = lucflow_run.plan
layout = plan.layout
with exit_on_error():
    resource_limits = ResourceLimits.from_config(config, plan.study)
lucflow_run.requests_gpus = resource_limits.gpus > 0

STAMP = lucflow_run.invocation.stamp
CONDA_ENVIRONMENT = write_environment_file(gpu=resource_limits.gpus > 0)
SOURCE_RULES = ("fetch", "derive_slope", "classify", "tabulate_classification")
YEARS = plan.timeline.years
# The hindcast learns from HINDCAST.period and simulates HINDCAST.target_year from its origin.
HINDCAST = plan.hindcast_spec
# Scenarios start from the last map, PROJECTION.origin.
PROJECTION = plan.projection_spec


envvars:
    get_run_variable(layout),


wildcard_constraints:
    **get_wildcard_constraints(),


# What every stage's rule has. lucflow/workflow/settings/ builds each job's settings from the study.


def get_settings(rule, wildcards):
    return lucflow_run.get_settings(rule, wildcards)


def get_job(rule):
    """Return the function for a rule's `params.job`, which holds the stage's settings."""
    return lambda wildcards: lucflow_run.build_stage_job(rule, wildcards)


def get_stamps(is_current, follows_sources=False):
    """Return inputs that make a job run after `check_study`, unless it `is_current`.

    `before_update` detaches a current job from `check_study`. Snakemake would otherwise skip all
    that follows the `ancient` input, and so a user's rule, whenever `check_study` runs.
    A job that `follows_sources` also runs after `check_sources`.
    """
    flags = [lucflow_run.checked_flag]
    if follows_sources:
        flags.append(lucflow_run.sources_checked_flag)
    if is_current:
        return [ancient(STAMP), *(ancient(before_update(flag)) for flag in flags)]
    return [STAMP, *flags]


def get_source_files(paths, is_current):
    """A current job's user files are `ancient`, since the manifests compare them by content."""
    made_by_rules = [path for path in paths if not plan.inputs.is_user_file(path)]
    user_files = lucflow_run.list_declarable_files(paths)
    return made_by_rules + [ancient(path) if is_current else path for path in user_files]


def get_study_inputs(rule):
    """Return the input function for the source files in a job's settings, and for its stamps."""

    def get_inputs(wildcards):
        is_current = lucflow_run.is_job_current(rule, wildcards)
        paths = getattr(get_settings(rule, wildcards), "files", ())
        stamps = get_stamps(is_current, plan.inputs.source_layers and rule not in SOURCE_RULES)
        return {"source_files": get_source_files(paths, is_current), "stamps": stamps}

    return get_inputs


def get_check_inputs(wildcards):
    is_current = lucflow_run.is_check_current()
    return {
        "source_files": get_source_files(plan.inputs.files, is_current),
        "stamps": ancient(STAMP) if is_current else STAMP,
    }


def get_resources(rule, **terms):
    """Return a rule's resources. `terms` are the fields of ResourceEstimate."""
    estimate = ResourceEstimate(**terms)
    lucflow_run.remote_rules.add(rule)
    resources = {
        "mem_mb": lambda wildcards, attempt: estimate.estimate_memory_mb(plan, attempt),
        "runtime": lambda wildcards, attempt: estimate.estimate_minutes(
            plan, get_settings(rule, wildcards), attempt, resource_limits
        ),
    }
    if resource_limits.gpus:
        resources["gpu"] = lambda wildcards: (
            resource_limits.gpus if needs_torch(get_settings(rule, wildcards)) else 0
        )
    return resources


def get_training_threads(wildcards):
    return get_thread_count(plan.study, wildcards.model)


def list_tables(*names):
    return [layout.get_table_path(name) for name in names]


def list_maps(*years):
    return [layout.get_index_map_path(year) for year in sorted(set(years))]


def list_metadata_paths(*years):
    return [layout.get_metadata_path(year) for year in sorted(set(years))]


def mark_for_report(path, category, caption):
    """Snakemake's --report fails on a marked file that is missing, as after a partial run."""
    return report(path, category=category, caption=caption) if os.path.exists(path) else path


# Periods and trained models


def get_origin(period):
    return int(str(period).partition("-")[2])


def get_period_inputs(period):
    """Return the grid and legend of a period such as "2000-2005", and its selected transitions."""
    return {
        "raster_metadata": layout.get_metadata_path(get_origin(period)),
        "transitions": layout.get_transitions_path(period),
    }


def list_transition_keys(period):
    """Return keys such as "3-4", or [PENDING] until the checkpoint has selected them.

    Snakemake evaluates the inputs of the checkpoint's dependents again once it has run.
    `checkpoints.select_transitions.get()` would hide the training from a dry run until then.
    """
    path = layout.get_transitions_path(period)
    is_selected = lucflow_run.is_output_current(path) or lucflow_run.invocation.has_written(path)
    return list(read_json(path)["transitions"]) if is_selected else [PENDING]


def list_model_keys(period, model):
    """Return the transition key of each of a model's fits."""
    is_per_transition = MODELS[model].scope == "one transition"
    return list_transition_keys(period) if is_per_transition else [ALL_TRANSITIONS]


def list_trained_models(period, models):
    """Return the flags of the trained `models`, and of the encoders that they need."""
    has_transitions = bool(list_transition_keys(period))  # a backtest may have nothing to learn
    return [
        get_flag(layout.get_model_directory(period, model, key))
        for model in (add_encoders(models) if has_transitions else ())
        for key in list_model_keys(period, model)
    ]


def get_training_inputs(settings):
    """Return what one training job reads, given its TrainModelSettings."""
    period, model = settings.period, settings.model
    return {
        **get_period_inputs(period),
        **get_layer_paths(layout, settings.training_pairs),
        "samples": layout.get_samples_path(period),
        "trained_models": list_trained_models(
            period, [*MODELS[model].dependencies, *settings.members]
        ),
        "tuning": layout.get_tuning_path(model) if settings.is_tuned else [],
    }


def list_training_maps(settings):
    return list_maps(*(year for period in settings.training_periods for year in period))


def list_patch_maps(wildcards):
    settings = get_settings("extract_patches", wildcards)
    return list_training_maps(settings) + list_maps(*filter(None, [settings.test_year]))


# The hindcast


def get_hindcast_layers(wildcards):
    """Return the layers of the state at the hindcast's origin."""
    return get_layer_paths(layout, [plan.inputs.get_state_spec(HINDCAST.origin)])


def list_predictions(models, parts):
    return [layout.get_prediction_path(model, part) for model in models for part in parts]


def list_simulations(*models):
    return [
        layout.get_simulation_path(model, allocator)
        for model in models
        for allocator in ALLOCATORS
    ]


def list_simulation_maps():
    """Only `demand: {method: observed}` lets the test date reach a simulation."""
    is_observed = plan.study.demand.method == "observed"
    return list_maps(HINDCAST.origin, *([HINDCAST.target_year] if is_observed else []))


# Projections


def get_rating_inputs(wildcards):
    settings = get_settings("rate_part", wildcards)
    return {
        **get_period_inputs(settings.period),
        **get_layer_paths(layout, [settings.state]),
        "trained_models": list_trained_models(settings.period, settings.models),
    }


def get_suitability_inputs(wildcards):
    settings = get_settings("rate_cells", wildcards)
    states, origin_suitability = [settings.state], []
    if settings.origin_state:
        states.append(settings.origin_state)
        origin_suitability = layout.get_suitability_path(settings.period, ORIGIN_DRIVER_SET)
    return {
        **get_period_inputs(settings.period),
        **get_layer_paths(layout, states, settings.earlier_years),
        "predictions": [
            layout.get_rating_path(settings.period, settings.driver_set_id, part)
            for part in range(settings.part_count)
        ],
        "origin_suitability": origin_suitability,
    }


def get_projection_inputs(settings):
    """Return what a projection starts from, given its `period`, `scenario` and `driver_set_ids`."""
    period, scenario = settings.period, settings.scenario
    driver_sets = sorted({ORIGIN_DRIVER_SET, *settings.driver_set_ids.values()})
    return {
        "raster_metadata": layout.get_metadata_path(period.end),
        "maps": list_maps(period.end, *scenario.regional_trend_years, *scenario.population_years),
        "trend": layout.get_trend_path(period),
        "suitability": [layout.get_suitability_path(period, name) for name in driver_sets],
    }


def list_batches(wildcards):
    batches = range(get_settings("summarise_scenario", wildcards).batch_count)
    return [get_flag(layout.get_batch_directory(wildcards.scenario, batch)) for batch in batches]


def list_changed_drivers(wildcards):
    drivers = get_settings("measure_levers", wildcards).drivers
    keys = {key for driver in drivers for key in (driver.origin_key, driver.final_key)}
    return sorted(map(layout.get_driver_path, keys))


def list_projections(*scenarios):
    return [get_flag(layout.get_projection_directory(scenario)) for scenario in scenarios]


def list_assessments():
    return [get_flag(layout.get_assessment_directory(key)) for key in plan.scenario_names]


def list_intervention_results(*scenarios):
    return [
        get_flag(layout.get_interventions_directory(key))
        for key in scenarios
        if plan.has_interventions(key)
    ]


def get_baseline_inputs(wildcards):
    settings = get_settings("project_baseline", wildcards)
    layers = get_layer_paths(layout, [settings.first_state, settings.origin_state])
    return {"raster_metadata": layout.get_metadata_path(settings.origin_state.year), **layers}


def list_backtest_years():
    return [year for spec in plan.backtest_specs for year in (spec.origin, spec.target_year)]


# Experiments


def list_trials(wildcards):
    keys, trials = list_model_keys(HINDCAST.period, wildcards.model), range(plan.study.tuning.trials)
    return [layout.get_trial_path(wildcards.model, key, trial) for key in keys for trial in trials]


def get_experiment_layers(rule, years=()):
    """Return the input function for the layers of the training periods and the test period."""

    def get_layers(wildcards):
        settings = get_settings(rule, wildcards)
        return get_layer_paths(layout, [*settings.training_pairs, settings.test_pair], years)

    return get_layers


# The report


def get_driver_description_inputs(wildcards):
    settings = get_settings("describe_drivers", wildcards)
    return {
        **get_period_inputs(settings.period),
        **get_layer_paths(layout, [settings.start_state, settings.end_state]),
        "trained_models": list_trained_models(settings.period, settings.models),
    }


def get_report_inputs(wildcards):
    """Return the inputs of the report's sections that depend on what the study has."""
    settings = get_settings("write_report", wildcards)
    scenarios = [scenario.directory_name for scenario in settings.scenarios]
    inputs = {
        "tables": list_tables(*settings.tables),
        "trained_models": list_trained_models(settings.period, settings.models),
        "driver_summaries": [
            layout.get_driver_summary_path(driver.key) for driver in settings.drivers
        ],
        "image_summaries": [layout.get_image_summary_path(year) for year in settings.imagery_years],
        "projections": list_projections(*scenarios),
        "interventions": list_intervention_results(*scenarios),
        "experiment_figures": [
            get_flag(layout.get_figure_directory(name)) for name in settings.experiments
        ],
    }
    if plan.has_hindcast:
        inputs["probability"] = get_flag(layout.get_probability_directory(BEST))
        inputs["simulations"] = list_simulations(BEST)
        inputs["scores"] = [layout.get_scores_path(model) for model in plan.scored_models]
        inputs["other_maps"] = [layout.get_other_map_path(key) for key in settings.other_map_names]
        inputs["backtest"] = get_flag(layout.get_backtest_directory("projection"))
    return inputs


# Targets


def get_target_inputs(target, results, needs_hindcast=False, needs_model=()):
    """Return the input function of a target, which exits if the study cannot have that target."""

    def get_inputs(wildcards):
        with exit_on_error():
            if needs_model and not set(needs_model) & set(plan.study.models):
                raise StudyError(
                    f"The target {target} needs {' or '.join(needs_model)} in `models`."
                )
            if needs_hindcast and not plan.has_hindcast:
                raise StudyError(
                    f"The target {target} needs a third map to test on, but land_use.maps has "
                    f"{list(YEARS)}. Add a map, or use the target project."
                )
        return {"results": results, "stamps": lucflow_run.checked_flag}

    return get_inputs


def get_target_job(target):
    return lambda wildcards: lucflow_run.build_target_job(target)


def get_target_flag(target):
    return touch(lucflow_run.create_target_flag(target))


def list_report_figures():
    """Their names are known only once the report has been written."""
    directory = layout.get_figure_directory("report")
    is_current = lucflow_run.is_output_current(directory) and os.path.isdir(directory)
    names = sorted(os.listdir(directory)) if is_current else []
    return [f"{directory}/{name}" for name in names if re.fullmatch(r"[\w-]+\.svg", name)]
