"""Killed runs, failed writes and concurrent runs."""

import os
import resource
import shutil
import signal
import sys

import pytest
from support import (
    ROOT,
    read_result_files,
    run_command,
    run_study,
    start_run_until_file,
    write_study,
)

from lucflow.results.layout import Layout
from lucflow.workflow.context import RunContext
from lucflow.workflow.locks import hold_job_lock

pytestmark = pytest.mark.slow

SETTINGS = {
    "imagery": {2000: "imagery_2000.tif"},
    "drivers": {"roads": {"distance_to": "roads.gpkg"}},
    "transitions": ["agriculture -> built-up"],
    "models": ["geo-net"],
    "projection_models": ["logistic"],
    "model_settings": {"geo-net": {"steps": 1000, "patience": 10}},
    "scenarios": {"trend": {"years": [2020], "realisations": 2}},
}
RESULT_PATTERNS = ("tables/*.csv", "simulation/*/*.tif", "projection/**/*.tif")
# Targets, and the file at which each is killed, in the order of a run.
# A job opens its log when its stage begins.
KILL_POINTS = [
    ("prepare", "logs/prepare_maps.log"),
    ("features", "logs/prepare_driver/roads.log"),
    ("train", "work/checkpoints/**/fit.ckpt"),
    ("predict", "logs/predict_part/geo-net/0.log"),
    ("simulate", "logs/simulate_model/best.log"),
    ("evaluate", "logs/score_model/best.log"),
    ("project", "logs/realise/trend/0.log"),
    ("report", "work/staging/*/figures/report/*.svg"),
]


@pytest.fixture(scope="module")
def expected_results(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(
        landscape_directory, tmp_path_factory.mktemp("undisturbed") / "study"
    )
    write_study(directory, **SETTINGS)
    run_study(directory)
    return read_result_files(directory / "results/study", *RESULT_PATTERNS)


@pytest.mark.extended
def test_a_run_killed_in_each_stage_gives_the_results_of_an_uninterrupted_one(
    study_directory, expected_results
):
    write_study(study_directory, **SETTINGS)
    for target, pattern in KILL_POINTS:
        process = start_run_until_file(study_directory, pattern, target)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
    run_study(study_directory)
    results = study_directory / "results/study"
    assert read_result_files(results, *RESULT_PATTERNS) == expected_results
    assert (
        "resuming at step" in (results / "logs/train_model/2000-2005/geo-net/3-4.log").read_text()
    )
    assert not list(results.rglob(".partial.*")) and not list(results.glob("work/staging/*"))


def limit_file_size(size):
    """Return a `preexec_fn` that limits each file to `size` bytes."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.extended
def test_a_failed_write_leaves_no_result_and_the_next_run_recovers(
    study_directory, expected_results
):
    write_study(study_directory, **SETTINGS)
    console_output = run_study(
        study_directory, expect_success=False, preexec_fn=limit_file_size(200_000)
    )
    assert "File too large" in console_output
    assert not (study_directory / "results/study/work/imagery/2000.npy").exists()
    run_study(study_directory, "simulate")
    results = read_result_files(study_directory / "results/study", "simulation/*/*.tif")
    assert results.items() <= expected_results.items()


@pytest.mark.parametrize("missing_bytes", [1, 3000, 300_000])
def test_a_truncated_raster_is_deleted(tmp_path, missing_bytes):
    code = (
        "import numpy, support; from lucflow.geo.raster_writer import create_raster\n"
        "grid = support.make_grid((300, 600))\n"
        "with create_raster('a.tif', grid, ['a']) as file:\n"
        "    values = numpy.random.default_rng(0).random(grid.shape, 'float32')\n"
        "    file.write_window(grid.full_window, values)"
    )
    arguments = [sys.executable, "-c", code]
    env = {"PYTHONPATH": str(ROOT / "tests")}
    run_command(arguments, tmp_path, env=env)
    size = (tmp_path / "a.tif").stat().st_size
    (tmp_path / "a.tif").unlink()
    run_command(
        arguments,
        tmp_path,
        expect_success=False,
        env=env,
        preexec_fn=limit_file_size(size - missing_bytes),
    )
    assert not list(tmp_path.iterdir())


def test_a_run_is_rejected_while_another_run_or_an_orphaned_job_holds_a_lock(study_directory):
    write_study(study_directory, **SETTINGS)
    context = RunContext(
        main_process="", run_id="", previous_run_id="", archive="", experiments=[], forced=[]
    )
    with hold_job_lock(Layout("results/study"), context):
        assert "still writing" in run_study(study_directory, "prepare", expect_success=False)
    first_process = start_run_until_file(study_directory, "logs/prepare_maps.log", "prepare")
    os.killpg(first_process.pid, signal.SIGSTOP)
    try:
        assert "still writing" in run_study(study_directory, "prepare", expect_success=False)
    finally:
        os.killpg(first_process.pid, signal.SIGCONT)
    assert first_process.wait() == 0
