"""The `lucflow` command. Each subcommand imports what it needs, so that all start quickly."""

import gc
import json
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from lucflow.core.errors import LucflowError
from lucflow.core.files import quote_path
from lucflow.core.progress import configure_stdout_escaping

app = typer.Typer(
    help="Forecast land-use change.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
StudyFile = Annotated[
    Path, typer.Argument(help="A study file or an experiment file.", show_default=False)
]


@app.command("run", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run_workflow(study: StudyFile, context: typer.Context) -> None:
    """Run a study or an experiment. A target and any of Snakemake's options may follow.

    Targets: prepare, features, train, predict, simulate, evaluate, backtest, project, report;
    and on request tune, ablation, figures.
    """
    from lucflow.workflow.launch import launch_snakemake

    launch_snakemake(study, context.args)


@app.command("check")
def print_study_check(study: StudyFile) -> None:
    """List every problem in a study and its files, or describe the run if there is none."""
    from lucflow.workflow.describe import check_study

    print(check_study(study))


@app.command("init")
def initialize_study(
    directory: Annotated[Path, typer.Argument(help="A directory with your maps.")] = Path(),
) -> None:
    """Write a commented study file, filled in from the files in a directory."""
    from lucflow.config.template import write_template

    path, summary = write_template(directory)
    print(f"{summary}\n\nWrote {path}. Review it, then: lucflow run {quote_path(path)}")


@app.command("compare")
def print_map_scores(
    initial: Path,
    actual: Path,
    simulated: Path,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    nodata: Annotated[float | None, typer.Option(help="Overrides the files' nodata value.")] = None,
) -> None:
    """Score any simulated map against the initial and the actual map."""
    from lucflow.stages.evaluate.external_maps import compare_maps

    scores = compare_maps(initial, actual, simulated, "file" if nodata is None else nodata)
    if as_json:
        json_scores = {name: None if math.isnan(value) else value for name, value in scores.items()}
        print(json.dumps(json_scores))
    else:
        for name, value in scores.items():
            number_format = "," if isinstance(value, int) else ".6f"
            print(f"{name:<18}{value:>12{number_format}}")


@app.command("example")
def write_example(
    directory: Annotated[Path, typer.Argument(help="A new directory.")],
    size: Annotated[int, typer.Option(min=96, max=12_000, help="Cells along each side.")] = 160,
) -> None:
    """Write generated maps, imagery and drivers to practise on."""
    from lucflow.demo.export import write_landscape

    if directory.exists():
        raise LucflowError(f"{directory} exists already. Name a new directory.")
    write_landscape(directory, size)
    print(f"Wrote a generated landscape to {directory}.")


def main() -> None:
    gc.set_threshold(50_000)  # garbage collection would otherwise take 10 % of start-up time
    configure_stdout_escaping()
    try:
        app()
    except LucflowError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except MemoryError:
        sys.exit(
            "Error: The maps do not fit in memory. Clip them, or resample them to larger cells."
        )
    finally:
        gc.freeze()  # the interpreter would scan all objects again as it exits
