"""Time and peak memory of every stage, through `lucflow run`, on generated studies.

Usage: python benchmarks/stages.py [SIDE ...] [-cCORES]
The paper's size is 3600, and 11385 has ten times its cells.
"""

import shutil
import sys

import pandas as pd
import yaml
from reference import WORKING_DIRECTORY, run_study

from lucflow.demo.export import write_landscape
from lucflow.workflow import WORKFLOW_ROOT

_DEMO_ONLY_KEYS = ("models", "projection_models", "model_settings", "scenarios")


def generate_study(side_length):
    """Write the demo's layers at another size, with default settings; return the study file."""
    directory = WORKING_DIRECTORY / f"generated-{side_length}"
    study_file = directory / "study.yaml"
    if not study_file.exists():
        write_landscape(directory, side_length)
        demo = yaml.safe_load((WORKFLOW_ROOT / "config/demo.yaml").read_bytes())
        study = {key: value for key, value in demo.items() if key not in _DEMO_ONLY_KEYS}
        study_file.write_text(yaml.safe_dump(study | {"name": directory.name}))
    return study_file


def read_job_benchmarks(results_directory):
    """Yield (stage, seconds, peak memory in MB) for each job of a finished run."""
    for path in results_directory.glob("benchmarks/**/*.tsv"):
        job = path.relative_to(results_directory / "benchmarks").with_suffix("")
        rule, *wildcards = job.parts
        model = {"train_model": wildcards[1:2], "predict_part": wildcards[:1]}.get(rule, [])
        seconds, peak_mb = pd.read_csv(path, sep="\t").loc[0, ["s", "max_rss"]]
        yield " ".join([rule, *model]), seconds, peak_mb


def benchmark_stages(side_length, snakemake_options):
    """Run a generated study from scratch, and print and save the table of its stages."""
    study_file = generate_study(side_length)
    results_directory = WORKING_DIRECTORY / f"results/generated-{side_length}"
    shutil.rmtree(results_directory, ignore_errors=True)
    wall_seconds = run_study(study_file, *snakemake_options)
    jobs = read_job_benchmarks(results_directory)
    by_stage = pd.DataFrame(jobs, columns=["stage", "seconds", "peak_mb"]).groupby("stage")
    table = by_stage.agg(
        jobs=("seconds", "size"), seconds=("seconds", "sum"), peak_mb=("peak_mb", "max")
    )
    total_row = [table["jobs"].sum(), wall_seconds, table["peak_mb"].max()]
    table.loc["whole run, by the clock"] = total_row
    table = table.round().astype(int).sort_values("seconds")
    table.to_csv(f"results/stages-{side_length}.csv")
    print(f"\n{side_length} × {side_length} generated cells\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    side_lengths = [int(argument) for argument in sys.argv[1:] if argument.isdigit()]
    snakemake_options = [argument for argument in sys.argv[1:] if not argument.isdigit()]
    for side_length in side_lengths or (256, 3600):
        benchmark_stages(side_length, snakemake_options)
