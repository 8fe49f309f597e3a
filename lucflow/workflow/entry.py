"""What a Snakefile starts from: the run of a study, or the runs of an experiment."""

from collections.abc import Sequence

from lucflow.config.experiment import is_experiment_file
from lucflow.config.load import Document
from lucflow.core.files import PathLike
from lucflow.workflow.configure import (
    exit_on_error,
    load_plan,
    remove_workflow_keys,
    resolve_study,
)
from lucflow.workflow.experiment_runs import ExperimentRuns
from lucflow.workflow.invocation import Invocation
from lucflow.workflow.run import Run


def load_run(
    config: Document, config_files: Sequence[PathLike], cli_files: Sequence[PathLike]
) -> Run | ExperimentRuns:
    """Load the file that `resolve_study` finds, and audit its results; or exit with the problem."""
    with exit_on_error():
        path, overrides = resolve_study(config, config_files, cli_files)
        overrides = remove_workflow_keys(overrides)
        run: Run | ExperimentRuns
        if is_experiment_file(path):
            run = ExperimentRuns(path, overrides)
        else:
            plan = load_plan(path, overrides)
            run = Run(plan, Invocation(plan.layout))
        if run.invocation.is_main:
            run.invocation.write_stamp()
    return run
