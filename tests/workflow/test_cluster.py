import os
import re
import shutil
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from support import (
    MAPS,
    ROOT,
    build_command,
    read_result_files,
    run_command,
    run_study,
    write_study,
)

from lucflow.workflow.plan import Plan
from lucflow.workflow.resources import ResourceEstimate, ResourceLimits, estimate_network_minutes
from lucflow.workflow.settings import get_job_settings

pytestmark = pytest.mark.slow

SETTINGS = {
    "drivers": {
        "elevation": {"raster": "elevation.tif"},
        **{name: {"distance_to": f"{name}.gpkg"} for name in ("roads", "stations", "centres")},
    },
    "transitions": ["agriculture -> built-up"],
    "models": ["geo-net"],
    "model_settings": {"geo-net": {"steps": 50}},
}
# The test cluster keeps no accounts, and its jobs are short.
POLLING_OPTIONS = "--slurm-status-command squeue --slurm-init-seconds-before-status-checks 2"
POLLING_OPTIONS += " --seconds-between-status-checks 1 --slurm-keep-successful-logs"


@pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid(), reason="needs Slurm's daemons, and root"
)
def test_slurm_runs_each_job_once_and_gives_the_tables_of_a_local_run(study_directory, tmp_path):
    write_study(study_directory, **SETTINGS | {"drivers": {"roads": SETTINGS["drivers"]["roads"]}})
    local_directory = shutil.copytree(study_directory, tmp_path / "local")
    run_study(local_directory, "evaluate")
    submit_command = build_command(
        "run", "study.yaml", "evaluate", "--profile", "profiles/slurm", *POLLING_OPTIONS.split()
    )
    console_output = run_command(
        ["timeout", "-k", "10", "600", "bash", ROOT / "tests/slurm.sh", *submit_command],
        study_directory,
    )
    assert "SLURM jobid" in console_output
    execution_counts = Counter(
        job
        for log in study_directory.glob(".snakemake/slurm_logs/**/*.log")
        for job in set(re.findall(r"log: results/study/logs/(\S+)", log.read_text()))
    )
    assert set(execution_counts.values()) == {1} and "prepare_driver/roads.log" in execution_counts
    assert read_result_files(
        study_directory / "results/study", "tables/*.csv"
    ) == read_result_files(local_directory / "results/study", "tables/*.csv")


def list_cluster_jobs(directory, *arguments, **options):
    """Return each pending job's rule and its description, from a dry run on a cluster."""
    cluster_options = ["--profile", "profiles/slurm", "--dry-run", "--quiet", "host"]
    console_output = run_command(
        ["timeout", "200", *build_command("run", "study.yaml", *arguments, *cluster_options)],
        directory,
        **options,
    )
    jobs = re.findall(r"^ *rule (\w+):\n((?: +\w+: .*\n)+)", console_output, re.M)
    return [(rule, job) for rule, job in jobs if "log: " in job and "runtime=" in job]


def get_max_runtime(jobs):
    return max(int(re.search(r"runtime=(\d+)", job)[1]) for _, job in jobs)


def test_a_dry_run_lists_each_job_once_and_respects_max_hours(study_directory):
    write_study(study_directory, **SETTINGS, scenarios={"trend": {"years": [2020]}})
    run_study(study_directory, "prepare")
    jobs = list_cluster_jobs(study_directory, "--config", "max_hours=0.25")
    logs = [re.search(r"log: (.*)", job)[1] for _, job in jobs]
    assert len(logs) == len(set(logs)) > 20
    assert get_max_runtime(jobs) == 15
    long_jobs = list_cluster_jobs(
        study_directory, "--config", "model_settings={geo-net: {steps: 90000000}}"
    )
    assert get_max_runtime(long_jobs) == 23 * 60
    assert "--config max_hours" in run_study(
        study_directory, "--config", "max_hours=0", expect_success=False
    )


def test_each_job_of_the_papers_study_fits_in_a_day(study_directory):
    paper = yaml.safe_load((ROOT / "config/saitama.yaml").read_bytes())
    keys = {key: paper[key] for key in ("transitions", "models", "preset", "model_settings")}
    write_study(study_directory, **keys, imagery={year: f"imagery_{year}.tif" for year in MAPS})
    plan = Plan("study.yaml")
    plan.cell_count = 7300 * 4100  # its bbox, at 15 m
    suitability = get_job_settings(plan, "rate_part/2000-2005/origin/0")
    assert 8 < estimate_network_minutes(plan, suitability) / 60 < 16
    estimate = ResourceEstimate(base_mb=0, base_minutes=60, minutes_per_million_cells=0.5)
    hours = [
        estimate.estimate_minutes(plan, settings, attempt=1, limits=ResourceLimits()) // 60
        for key in ("2-3", "3-2", "3-4")
        for settings in [get_job_settings(plan, f"train_model/2000-2005/conv-net/{key}")]
    ]
    assert sorted(hours) == [4, 4, 19]


@pytest.mark.extended
def test_a_job_that_requested_a_gpu_does_not_train_on_the_cpu(study_directory):
    write_study(study_directory, **SETTINGS | {"drivers": {}})
    output = run_command(
        build_command("run", "study.yaml", "train", "--config", "gpus=1"),
        study_directory,
        expect_success=False,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    assert "detects no GPU" in output


@pytest.mark.extended
def test_only_jobs_that_can_use_a_gpu_request_one(study_directory):
    write_study(study_directory, **SETTINGS | {"models": ["conv-net", "logistic"]})
    run_study(study_directory, "features")
    jobs = list_cluster_jobs(study_directory, "report", "figures", "--config", "gpus=1")
    gpu_jobs = [(rule, job) for rule, job in jobs if "gpu=1" in job]
    assert {rule for rule, _ in gpu_jobs} == {
        *("train_model", "predict_part", "rate_part"),
        *("importance", "describe_drivers", "draw_figures"),
    }
    assert not [job for _, job in gpu_jobs if "model=logistic" in job]
    assert not [
        job
        for _, job in list_cluster_jobs(study_directory, "--config", "gpus=1", "device=cpu")
        if "gpu=" in job
    ]


def test_memory_estimate_scales_with_the_grid_and_doubles_with_each_retry():
    small, large = (
        SimpleNamespace(
            cell_count=count,
            class_count=4,
            feature_count=50,
            transition_count=6,
            timeline=SimpleNamespace(years=[1, 2]),
        )
        for count in (10**6, 10**8)
    )
    estimate = ResourceEstimate(base_mb=1000, bytes_per_cell=8, bytes_per_cell_and_map=1)
    estimate_mb = estimate.estimate_memory_mb
    assert [estimate_mb(small, 1), estimate_mb(large, 1), estimate_mb(large, 3)] == [
        1010,
        2000,
        8000,
    ]
    table_estimate = ResourceEstimate(
        base_mb=0, bytes_per_cell_and_class=2, mb_per_feature=10, mb_per_transition=5
    )
    assert table_estimate.estimate_memory_mb(large, 1) == 800 + 500 + 30


def test_a_prediction_in_parts_equals_one_in_a_single_job(study_directory):
    write_study(study_directory, **SETTINGS | {"models": ["logistic"], "tile_size": 32})
    targets = ["predict", "results/study/work/periods/2000-2005/suitability-origin.npz"]
    run_study(study_directory, *targets)

    def read_outputs():
        results = study_directory / "results/study"
        with np.load(study_directory / targets[1]) as archive:
            suitability = {name: values.tobytes() for name, values in archive.items()}
        return read_result_files(results, "probability/logistic/*.tif"), suitability

    single_job_outputs = read_outputs()
    code = "from lucflow import cli; from lucflow.workflow import plan\n"
    code += "plan.CELLS_PER_JOB = 2500; cli.main()"
    console_output = run_command(
        [sys.executable, "-c", code, "run", "study.yaml", *targets], study_directory
    )
    assert console_output.count("predict part logistic") == 4
    assert console_output.count("rate part 2000-2005") == 4
    assert read_outputs() == single_job_outputs
