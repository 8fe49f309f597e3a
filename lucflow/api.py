"""Running a study or an experiment from Python, and opening its results."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lucflow.config.experiment import is_experiment_file, load_experiment
from lucflow.core.errors import RunError, StudyError
from lucflow.core.files import PathLike
from lucflow.core.tables import read_table
from lucflow.notebook import StudyResults
from lucflow.results.layout import Layout


def _run_command(path: PathLike, arguments: Sequence[str], working_directory: PathLike) -> None:
    """Call `lucflow run`, and raise RunError with the cause if it fails."""
    command = [sys.executable, "-m", "lucflow", "run", os.path.abspath(path), *arguments]
    output_lines = []
    with subprocess.Popen(
        command,
        cwd=working_directory,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr)  # a notebook hides a subprocess's output
            output_lines.append(line)
    if process.returncode:
        output = "".join(output_lines)
        raise RunError(output.partition("\nError: ")[2].strip() or output[-2000:])


def run_study(
    study_file: PathLike, *arguments: str, working_folder: PathLike = "."
) -> StudyResults:
    """Run a study, as `lucflow run` does. Only stale outputs are recomputed.

    Args:
        study_file: Path of the study file.
        *arguments: A target, such as "evaluate", and any of Snakemake's options.
        working_folder: The working directory, which contains `results/`.

    Returns:
        The study's results.

    Raises:
        LucflowError: The run failed. The message gives the cause.

    Examples:
        >>> results = lucflow.run_study("valley/study.yaml", "evaluate", "--cores", "1")
        >>> "kappa_simulation" in results.table("simulation")
        True
    """
    if is_experiment_file(study_file):
        raise StudyError(f"{study_file} is an experiment. Use lucflow.run_experiment.")
    _run_command(study_file, arguments, working_folder)
    return open_results(study_file, working_folder)


def run_experiment(
    experiment_file: PathLike, *arguments: str, working_folder: PathLike = "."
) -> pd.DataFrame:
    """Run an experiment, as `lucflow run` does. Only stale runs are recomputed.

    Args:
        experiment_file: Path of the experiment file.
        *arguments: Any of Snakemake's options.
        working_folder: The working directory, which contains `results/`.

    Returns:
        Its table summary.csv.

    Raises:
        LucflowError: The file is invalid, or a run failed. The message gives the cause.
    """
    experiment, _ = load_experiment(experiment_file)
    _run_command(experiment_file, arguments, working_folder)
    summary_path = Layout.from_name(experiment.name).get_table_path("summary")
    return read_table(Path(working_folder, summary_path))


def open_results(
    study_file: PathLike, working_folder: PathLike = ".", *, run: str | None = None
) -> StudyResults:
    """Open a study's existing results, written by this or any earlier release.

    Args:
        study_file: Path of the study file, or with `run` of the experiment file.
        working_folder: The working directory, which contains `results/`.
        run: A run's directory under the experiment's `runs/`, such as "valley/deep/seed-0".

    Returns:
        The study's results.

    Raises:
        LucflowError: The study is invalid, or its results are missing or damaged.

    Examples:
        >>> lucflow.open_results("valley/study.yaml").land_use(2005).dims
        ('y', 'x')
    """
    return StudyResults(study_file, working_folder, run=run)
