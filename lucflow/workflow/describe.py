"""`lucflow check`: a study's problems, or else a description of its data and jobs."""

import math
from pathlib import Path

from pyproj import CRS

from lucflow.config.experiment import is_experiment_file, load_experiment
from lucflow.config.load import Document, build_study_error, parse_study
from lucflow.config.schema import Study
from lucflow.config.validation import find_inconsistencies
from lucflow.core.errors import prefix_errors
from lucflow.core.files import PathLike
from lucflow.demand.transitions import compute_transition_matrix, count_class_cells
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.grid import Grid
from lucflow.legend import Legend
from lucflow.models.registry import MODELS, Plugin
from lucflow.results.layout import Layout
from lucflow.workflow.check import CheckResult, find_problems
from lucflow.workflow.downloads import download_rasters
from lucflow.workflow.inputs import StudyInputs
from lucflow.workflow.misplaced_inputs import find_misplaced_inputs
lazy from lucflow.workflow.configure import validate_plugin_names
lazy from lucflow.workflow.experiment_runs import load_run_plan

_KEYS_WITHOUT_DATA = {"seed", "model_settings", "momentum", "preset", "tuning"}
_SOURCE_PREFIXES = {
    "raster": "",
    "distance_to": "the distance to ",
    "interpolate": "interpolated from ",
}


def check_study(study_file: PathLike) -> str:
    """Check a study or an experiment, and all its files, as `lucflow check` does.

    Args:
        study_file: The study file, or the experiment file.

    Returns:
        A description of the grid, the classes, the transitions and the size of the job.

    Raises:
        LucflowError: Lists each problem with its remedy.

    Examples:
        >>> lucflow.check_study("valley/study.yaml").splitlines()[0]
        'valley/study.yaml is ready to run.'
    """
    study_file = Path(study_file)
    if is_experiment_file(study_file):
        lines = _check_experiment(study_file)
    else:
        lines = _describe_study(*_check_inputs(study_file))
    return "\n".join([f"{study_file} is ready to run.", *lines])


def _check_experiment(path: Path) -> list[str]:
    """Check the keys of every run, and the files of every run that reads them differently."""
    experiment, specs = load_experiment(path)
    checked = set()
    loaded_plugins: dict[str, Plugin] = {}
    for spec in specs:
        plan = load_run_plan(experiment, spec)
        validate_plugin_names(plan, loaded_plugins)
        key = spec.study_file, plan.study.model_dump_json(exclude=_KEYS_WITHOUT_DATA)
        if key not in checked:
            checked.add(key)
            with prefix_errors(f"In the run {spec.name}"):
                _check_inputs(spec.study_file, spec.overrides, plan.layout)
    values = {
        key: dict.fromkeys(str(spec.labels[key]) for spec in specs) for key in specs[0].labels
    }
    return [
        "",
        *(f"{key}: {', '.join(labels)}" for key, labels in values.items()),
        f"Runs: {len(specs):,}, to the target {experiment.target}",
    ]


def _check_inputs(
    study_file: Path, overrides: Document | None = None, layout: Layout | None = None
) -> tuple[StudyInputs, CheckResult]:
    study = parse_study(study_file, overrides)
    inputs = StudyInputs(study, study_file.parent, layout)
    problems = find_inconsistencies(study, study_file.parent)
    problems = problems or find_misplaced_inputs(inputs, study_file)
    if not problems:
        download_rasters(inputs, study_file)
    result = find_problems(inputs, has_projection=bool(study.scenarios))
    if problems := problems + result.problems:
        raise build_study_error(study_file, problems)
    return inputs, result


def _describe_study(inputs: StudyInputs, result: CheckResult) -> list[str]:
    lines = ["", _describe_grid(inputs.grid), "", *_describe_layers(inputs.study)]
    if not result.maps:
        return [*lines, "A run makes the maps, and checks them before it trains."]
    legend = result.metadata[inputs.timeline.years[-1]].legend
    return [
        *lines,
        "",
        *_describe_classes(result, legend, inputs.grid),
        *_describe_transitions(result, legend),
        "",
        *_describe_jobs(inputs, result),
    ]


def _describe_grid(grid: Grid) -> str:
    height, width = grid.shape
    cell_size = GeodeticGrid(grid).cell_size
    crs_name = CRS(grid.crs).name if grid.crs else "no CRS, so its unit is taken as a metre"
    if crs_name == "unknown":
        crs_name = "a custom CRS"
    return f"Grid: {height:,} × {width:,} cells of about {cell_size:.3g} m; {crs_name}"


def _describe_layers(study: Study) -> list[str]:
    lines = [
        "Drivers:" if study.drivers else "Drivers: none. The models will see no terrain or roads."
    ]
    for name, driver in study.drivers.items():
        files = ", ".join(f"{file} ({year or 'undated'})" for year, file in driver.files.items())
        type_prefix = "codes of " if driver.categorical else ""
        lines.append(f"  {name:<22} {type_prefix}{_SOURCE_PREFIXES[driver.source]}{files}")
    if study.imagery:
        lines.append(f"Imagery: {', '.join(map(str, study.imagery))}")
    return lines


def _describe_classes(result: CheckResult, legend: Legend, grid: Grid) -> list[str]:
    """Return a table of cell counts, with a row for each class and a column for each map."""
    height, width = grid.shape
    counts_by_map = [count_class_cells(land_use, len(legend)) for land_use in result.maps.values()]
    lines = [f"Classes, with their cells in {', '.join(map(str, result.maps))}:"]
    for index, (code, name, _) in enumerate(legend.classes):
        columns = "".join(f"{counts[index]:>13,}" for counts in counts_by_map)
        lines.append(f"{code:>7}  {name:<20}{columns}")
    nodata_counts = [height * width - counts.sum() for counts in counts_by_map]
    count_columns = "".join(f"{count:>13,}" for count in nodata_counts)
    fraction_columns = "".join(f"{count / height / width:>13.1%}" for count in nodata_counts)
    return [
        *lines,
        f"{'':>7}  {'left out: no data':<20}{count_columns}",
        f"{'':>7}  {'  as a share':<20}{fraction_columns}",
    ]


def _describe_transitions(result: CheckResult, legend: Legend) -> list[str]:
    lines = []
    for period, selection in result.period_transitions.items():
        lines += ["", f"Transitions to model in {period}:"]
        rates = compute_transition_matrix(selection.cell_counts)
        for transition in selection.transitions:
            label = legend.format_transition(transition)
            cell_count = selection.cell_counts[transition]
            lines.append(f"  {label:<36}{cell_count:>12,} cells{rates[transition]:>8.1%}")
        changed_count = selection.cell_counts.sum() - selection.cell_counts.trace()
        left_count = changed_count - sum(selection.cell_counts[t] for t in selection.transitions)
        lines.append(
            f"  Without a model: {left_count:,} cells, "
            f"{left_count / max(changed_count, 1):.0%} of that period's change"
        )
    return lines


def _count_training_jobs(inputs: StudyInputs, result: CheckResult) -> int:
    """Count the training jobs of the checked periods, those of the encoders included."""
    study, job_count = inputs.study, 0
    for period, selection in result.period_transitions.items():
        is_latest = period == inputs.timeline.projection_spec.period
        models = study.projection_models if is_latest and study.projection_models else study.models
        for name in {name for model in models for name in (model, *MODELS[model].dependencies)}:
            job_count += len(selection.transitions) if MODELS[name].scope == "one transition" else 1
    return job_count


def _describe_jobs(inputs: StudyInputs, result: CheckResult) -> list[str]:
    study, timeline = inputs.study, inputs.timeline
    years = timeline.years
    horizon = max(
        (max(scenario.years) - years[-1] for scenario in study.scenarios.values()), default=None
    )
    backtest = "none"
    if specs := timeline.list_backtest_specs(horizon):
        backtest = f"{specs[0].origin} to {specs[-1].target_year}"
    if timeline.has_hindcast:
        hindcast, default_scenarios = f"{years[-2]} to {years[-1]}", "none"
    else:
        hindcast, default_scenarios = "none, as there are only two maps", "the trend"
    lines = [f"Backtest: {backtest}", f"Hindcast: {hindcast}"]
    if names := result.region_names:
        lines.append(f"Regions: {len(names):,}, such as {', '.join(names[:5])}")
    job_count, cell_count = _count_training_jobs(inputs, result), math.prod(inputs.grid.shape)
    return [
        *lines,
        f"Scenarios: {', '.join(study.scenarios) or default_scenarios}",
        f"Job: {job_count} fits of {', '.join(study.models)}, on {cell_count:,} cells",
    ]
