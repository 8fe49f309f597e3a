"""A rerun leaves no stale result, retrains only what has changed, and does not crash."""

import json
import os
import resource
import shutil
import signal
import time

import numpy as np
import pytest
import rasterio
from support import (
    CLASSES,
    MAPS,
    build_command,
    hash_fresh_results,
    hash_results,
    list_pending_jobs,
    list_workers,
    read_raster,
    read_result_files,
    run_command,
    run_study,
    start_run,
    start_run_until_file,
    write_raster,
    write_study,
)

pytestmark = pytest.mark.slow

SETTINGS = {
    "land_use": {"maps": MAPS, "classes": CLASSES, "crs": "EPSG:32654"},
    "drivers": {"height": {"raster": "elevation.tif"}},
    "scenarios": {"trend": {"years": [2020], "realisations": 1}},
}
# Reruns of the backtest and the report are left to test_never_stale.py.
TARGETS = ("simulate", "project")
SLOW_TRAINING_SETTINGS = {"models": ["forest"], "model_settings": {"forest": {"trees": 150}}}


@pytest.fixture(scope="module")
def finished_study(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(landscape_directory, tmp_path_factory.mktemp("reruns") / "study")
    for file in MAPS.values():
        write_raster(directory / file, read_raster(directory / file), crs=None, nodata=0)
    write_raster(directory / "elevation.tif", read_raster(directory / "elevation.tif"), crs=None)
    write_study(directory, **SETTINGS)
    run_study(directory, *TARGETS)
    return directory


@pytest.fixture
def study_copy(finished_study, tmp_path):
    """A copy without hidden files such as .snakemake/, and with new modification times."""
    ignore_hidden = shutil.ignore_patterns(".*")
    return shutil.copytree(
        finished_study, tmp_path / "copy", ignore=ignore_hidden, copy_function=shutil.copy
    )


def edit_study(study_copy, **changes):
    write_study(study_copy, **SETTINGS | changes)


def override_land_use(**changes):
    return {"land_use": SETTINGS["land_use"] | changes}


def count_restored_jobs(console_output):
    """Count the jobs whose output was restored from the archive."""
    return console_output.count("still holds, and is kept")


@pytest.mark.extended
def test_a_killed_training_job_is_rerun(study_copy, tmp_path):
    edit_study(study_copy, models=["forest"], model_settings={"forest": {"trees": 2}})
    run_study(study_copy, "project")
    shutil.rmtree(study_copy / "results/study/logs")
    edit_study(study_copy, **SLOW_TRAINING_SETTINGS)
    process = start_run_until_file(study_copy, "logs/train_model/*/forest/all.log", "project")
    (job,) = list_workers(process)
    job.kill()
    assert process.wait() == 1 and "was killed" in (study_copy / "console.txt").read_text()
    assert not (study_copy / "results/study/projection").exists()
    run_study(study_copy, *TARGETS)
    assert hash_results(study_copy) == hash_fresh_results(study_copy, tmp_path / "fresh", *TARGETS)


def test_a_copy_is_current_and_detects_changes(study_copy):
    assert "Nothing to be done" in run_study(study_copy, *TARGETS)
    assert "train_model 2000-2005 logistic all" in list_pending_jobs(
        study_copy, "--config", "seed=1"
    )
    edit_study(study_copy, scenarios=SETTINGS["scenarios"] | {"other": {"years": [2015]}})
    jobs = list_pending_jobs(study_copy)
    assert "summarise_scenario other" in jobs and not any("train" in job for job in jobs)


@pytest.mark.parametrize(
    "change", [{"crs": "EPSG:32653"}, {"classes": CLASSES | {2: "agriculture", 3: "forest"}}]
)
@pytest.mark.extended
def test_a_change_applied_by_a_partial_run_leaves_no_stale_result(study_copy, tmp_path, change):
    edit_study(study_copy, **override_land_use(**change))
    run_study(study_copy, "features")
    assert not (study_copy / "results/study/simulation").exists()
    run_study(study_copy, *TARGETS)
    assert hash_results(study_copy) == hash_fresh_results(study_copy, tmp_path / "fresh", *TARGETS)


def test_deleted_and_truncated_files_are_rebuilt_without_training(study_copy, finished_study):
    results = study_copy / "results/study"
    (results / "probability/best/3-4.tif").unlink()
    (results / "projection/trend/2020.tif").unlink()
    for name in ("maps/2005.npy", "periods/2000-2005/transitions.json", "checksums.json"):
        os.truncate(results / "work" / name, 20)
    console_output = run_study(study_copy, *TARGETS)
    assert count_restored_jobs(console_output) == 2 and "trained again" not in console_output
    assert hash_results(study_copy) == hash_results(finished_study)


@pytest.mark.extended
def test_results_removed_from_the_study_are_archived_and_can_be_restored(
    study_copy, finished_study
):
    results = study_copy / "results/study"
    (results / "tables/my own.csv").write_text("mine")
    old_files = read_result_files(
        results, "projection/trend/*.*", "models/*/logistic/all/*.*", "prepared/*2000.tif"
    )
    maps = {year: MAPS[year] for year in (2005, 2010)}
    scenarios = {"other": {"years": [2015], "realisations": 1}}
    edit_study(study_copy, **override_land_use(maps=maps), models=["boosting"], scenarios=scenarios)
    console_output = run_study(study_copy, "project")
    (archive,) = results.glob("set-aside/*")
    assert f"moved to results/study/set-aside/{archive.name}" in console_output
    assert {name: (archive / name).read_bytes() for name in old_files} == old_files
    assert not [
        name
        for name in hash_results(study_copy)
        if "logistic" in name or "projection/trend" in name or "2000" in name
    ]
    assert "hindcast maps" not in console_output and (results / "tables/my own.csv").exists()
    edit_study(study_copy)
    assert count_restored_jobs(run_study(study_copy, *TARGETS)) == 2
    assert hash_results(study_copy).items() > hash_results(finished_study).items()


def test_stale_results_are_archived_even_if_no_stage_runs(study_copy):
    edit_study(study_copy, scenarios={})
    console_output = run_study(study_copy, "train")
    assert "train model" not in console_output and "set-aside" in console_output
    assert not (study_copy / "results/study/projection").exists()


def test_bad_input_and_a_dry_run_move_nothing(study_copy, finished_study):
    run_study(study_copy, "--dry-run", "--config", "seed=1")
    edit_study(study_copy, transitions=["water -> forest"])
    run_study(study_copy, expect_success=False)
    assert hash_results(study_copy) == hash_results(finished_study)


def test_a_colour_and_saved_statistics_train_nothing(study_copy):
    with rasterio.open(study_copy / MAPS[2000]) as file:
        file.stats()
    assert (study_copy / f"{MAPS[2000]}.aux.xml").exists() and list_pending_jobs(
        study_copy, *TARGETS
    ) == set()
    edit_study(
        study_copy,
        **override_land_use(classes=CLASSES | {2: {"name": "forest", "color": "#010203"}}),
    )
    assert not [
        job
        for job in list_pending_jobs(study_copy)
        if job.startswith(("prepare", "train", "predict"))
    ]
    run_study(study_copy, *TARGETS)
    for name in ("prepared/landuse_2000", "simulation/best/ranked", "projection/trend/2020"):
        with rasterio.open(study_copy / f"results/study/{name}.tif") as file:
            assert file.colormap(1)[2] == (1, 2, 3, 255)


def test_a_run_and_a_dry_run_report_which_models_are_retrained_and_why(study_copy):
    edit_study(study_copy, model_settings={"logistic": {"cells": 500}})
    notice = "trained again:\n  logistic (2000-2005): `cells` has changed from 64000 to 500."
    assert notice in run_study(study_copy, "train", "--dry-run") and notice in run_study(
        study_copy, "train"
    )
    write_raster(study_copy / "elevation.tif", np.ones((96, 96), np.float32), crs=None)
    assert "logistic (2000-2005): elevation.tif has changed." in run_study(
        study_copy, "train", "--dry-run"
    )


def test_keep_models_retrains_after_a_change_of_the_study(study_copy):
    edit_study(study_copy, keep_models=True, seed=1)
    assert not count_restored_jobs(run_study(study_copy, "train"))
    stored = json.loads(
        (study_copy / "results/study/models/2000-2005/logistic/all/model.json").read_bytes()
    )
    assert stored["seed"] == 1


@pytest.mark.extended
def test_keep_models_retrains_a_model_whose_manifest_is_missing(study_copy, finished_study):
    edit_study(study_copy, keep_models=True)
    shutil.rmtree(study_copy / "results/study/records/models")
    assert not count_restored_jobs(run_study(study_copy, *TARGETS))
    assert read_result_files(study_copy, "results/*/*/trend/*.*") == read_result_files(
        finished_study, "results/*/*/trend/*.*"
    )


def test_a_forced_stage_runs_again(study_copy, finished_study):
    console_output = run_study(study_copy, *TARGETS, "--forcerun", "train_model")
    assert "you asked for that" in console_output and not count_restored_jobs(console_output)
    assert hash_results(study_copy) == hash_results(finished_study)


def test_an_input_that_changes_during_a_run_fails_it(study_copy):
    edit_study(study_copy, **SLOW_TRAINING_SETTINGS)
    process = start_run_until_file(study_copy, "logs/train_model/*/forest/all.log", "train")
    write_raster(study_copy / "elevation.tif", np.ones((96, 96), np.float32), crs=None)
    assert process.wait() == 1
    assert "During the run, elevation.tif has changed" in (study_copy / "console.txt").read_text()
    assert not (study_copy / "results/study/models").exists()


@pytest.mark.extended
def test_inputs_and_results_dated_in_the_future_rerun_nothing_and_stop_nothing(study_copy):
    future = time.time() + 10**6
    for path in [study_copy / "elevation.tif", *study_copy.glob("results/study/work/maps/*")]:
        os.utime(path, (future, future))
    assert "Nothing to be done" in run_study(study_copy, *TARGETS)
    assert "prepare driver height" in run_study(
        study_copy, "features", "--forcerun", "prepare_driver"
    )


@pytest.mark.extended
def test_a_run_accepts_braces_in_names(study_directory, tmp_path):
    study_copy = shutil.copytree(study_directory, tmp_path / "{my} study")
    shutil.move(study_copy / MAPS[2000], study_copy / "map {2000}.tif")
    shutil.move(study_copy / "roads.gpkg", study_copy / "{roads.gpkg")
    maps = MAPS | {2000: "map {2000}.tif"}
    write_study(
        study_copy, "{a}", land_use={"maps": maps}, drivers={"}": {"distance_to": "{roads.gpkg"}}
    )
    run_study(study_copy, "train", study="{a}.yaml")
    assert list(study_copy.glob("results/*/models/2000-2005/best/choice.json"))


@pytest.mark.parametrize(
    "trigger", [0.5, "logs/check_study.log", "logs/train_model/*/forest/all.log"]
)
def test_ctrl_c_prints_no_traceback(study_copy, trigger):
    edit_study(study_copy, **SLOW_TRAINING_SETTINGS)
    shutil.rmtree(study_copy / "results/study/logs")
    if isinstance(trigger, str):
        process = start_run_until_file(study_copy, trigger)
    else:
        process = start_run(study_copy)
        time.sleep(trigger)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() != 0
    assert "Traceback" not in (study_copy / "console.txt").read_text()


def test_a_grid_too_large_for_the_memory_is_rejected_early(study_directory):
    for year in MAPS:
        (study_directory / f"{year}.vrt").write_text(
            '<VRTDataset rasterXSize="40000" rasterYSize="40000">'
            '<VRTRasterBand dataType="Byte"/></VRTDataset>'
        )
    write_study(study_directory, land_use={"maps": {year: f"{year}.vrt" for year in MAPS}})

    def limit_address_space():
        resource.setrlimit(resource.RLIMIT_AS, (8 * 10**9, 8 * 10**9))

    for subcommand in ("check", "run"):
        console_output = run_command(
            build_command(subcommand, "study.yaml"),
            study_directory,
            expect_success=False,
            preexec_fn=limit_address_space,
        )
        assert (
            "40,000 × 40,000 cells needs about" in console_output
            and "Traceback" not in console_output
        )
