"""One study with every model, through `lucflow run`: its results, reruns and independence of t2."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import yaml
from affine import Affine
from support import (
    CLASSES,
    MAPS,
    ORIGIN,
    ROOT,
    list_pending_jobs,
    read_raster,
    read_result_files,
    run_study,
    write_raster,
    write_study,
)

from lucflow.notebook import StudyResults

pytestmark = pytest.mark.slow

NETWORKS = ["geo-net", "conv-net", "cdae-net", "field-net"]
MODELS = ["logistic", "forest", *NETWORKS, "cdae-forest", "boosting", "ensemble"]
SETTINGS = {
    "imagery": {2000: "imagery_2000.tif", 2005: "imagery_2005.tif"},
    "drivers": {
        "roads": {"distance_to": "roads.gpkg"},
        "population": {"raster": {year: f"population_{year}.tif" for year in MAPS}},
    },
    "transitions": ["agriculture -> forest", "agriculture -> built-up"],
    "models": MODELS,
    "model_settings": {name: {"steps": 20, "rounds": 2} for name in [*NETWORKS, "cdae"]}
    | {name: {"trees": 10} for name in ("forest", "cdae-forest", "boosting")},
}
HINDCAST_PATTERNS = ("probability/*/*.tif", "simulation/*/*.tif", "models/**/*.*")


@pytest.fixture(scope="module")
def finished_study(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(landscape_directory, tmp_path_factory.mktemp("workflow") / "first")
    write_study(directory, **SETTINGS)
    inputs = read_result_files(directory, "*.*")
    console_output = run_study(directory)
    assert read_result_files(directory, "*.*") == inputs
    assert "nanobind" not in console_output and "Traceback" not in console_output
    assert "Kappa simulation" in console_output and "results/study" in console_output
    return directory


@pytest.fixture
def results(finished_study):
    return finished_study / "results/study"


@pytest.fixture
def study_copy(finished_study, tmp_path):
    return shutil.copytree(finished_study, tmp_path / "moved")


def get_trained_models(jobs):
    return {job.split()[2] for job in jobs if job.startswith("train_model")}


def test_tables_have_their_columns_and_reference_rows(results):
    header_prefixes = {
        "transitions": "start,end,from,to,cells,rate,modelled",
        "probability": "model,from,to,auc_roc,auc_pr,brier,prevalence",
        "simulation": "model,allocator,accuracy,quantity,allocation,kappa,kappa_simulation,"
        "fks_3,fks_7,fks_11,figure_of_merit",
    }
    for name, header in header_prefixes.items():
        assert (results / f"tables/{name}.csv").read_text().startswith(header)
    scores = pd.read_csv(results / "tables/simulation.csv").set_index("model")
    assert list(scores.index.unique()) == [*MODELS, "best", "no-change", "random"]
    assert scores.loc["no-change", "kappa_simulation"] == pytest.approx(0, abs=1e-9)
    assert (
        abs(scores.loc["random", "kappa_simulation"])
        < 0.05
        < scores.loc["best", "kappa_simulation"].min()
    )
    intervals = pd.read_csv(results / "tables/simulation_intervals.csv").set_index("model")
    assert (intervals.loc["logistic", ["lead", "lead_low", "lead_high"]] == 0).all(axis=None)
    assert intervals["value"].between(intervals["low"] - 1e-9, intervals["high"] + 1e-9).all()


def test_every_map_meets_the_markov_demand(results):
    start, end = (read_raster(results / f"prepared/landuse_{year}.tif") for year in (2000, 2005))
    for path in results.glob("simulation/*/*.tif"):
        simulated = read_raster(path)
        for code in (2, 4):
            expected = round(np.sum(end == 3) * np.mean(end[start == 3] == code))
            assert np.sum((end == 3) & (simulated == code)) == expected
        assert np.array_equal(simulated[end != 3], end[end != 3])


def test_rasters_have_georeferencing_compression_and_a_colormap(results):
    with rasterio.open(results / "simulation/best/ranked.tif") as file:
        assert (file.transform, file.crs.to_epsg(), file.nodata) == (ORIGIN, 32654, 255)
        assert file.profile["tiled"] and file.compression
        assert file.colormap(1)[2] == (0x11, 0x77, 0x33, 255)


def test_probabilities_sum_to_at_most_one_and_best_is_the_ensemble(results):
    is_eligible = read_raster(results / "prepared/landuse_2005.tif") == 3
    maps = {
        model: np.stack(
            [read_raster(results / f"probability/{model}/3-{code}.tif") for code in (2, 4)]
        )
        for model in [*MODELS, "best"]
    }
    for values in maps.values():
        assert np.isnan(values[:, ~is_eligible]).all()
        assert values[:, is_eligible].min() >= 0 and values[:, is_eligible].sum(axis=0).max() <= 1
    assert set(pd.read_csv(results / "tables/validation.csv").query("chosen")["model"]) == {
        "ensemble"
    }
    np.testing.assert_allclose(maps["best"], maps["ensemble"], atol=1e-6)


@pytest.mark.extended
def test_without_an_ensemble_best_is_the_validated_winner(study_copy):
    write_study(study_copy, **SETTINGS | {"models": MODELS[:-1], "momentum": 0})
    run_study(study_copy, "evaluate")
    study = StudyResults(study_copy / "study.yaml", study_copy)
    validation = study.table("validation")
    winners = validation.loc[validation.groupby("to", sort=False)["auc_pr"].idxmax()]
    assert winners["chosen"].all()
    winning_maps = np.stack(
        [study.predict(model)[index] for index, model in enumerate(winners["model"])]
    )
    np.testing.assert_allclose(
        study.predict(), winning_maps / np.maximum(winning_maps.sum(axis=0), 1), atol=1e-5
    )


def test_model_metadata_and_provenance_record_features_and_settings(results):
    model = json.loads((results / "models/2000-2005/geo-net/3-4/model.json").read_bytes())
    assert model["learned"]["features"][3:] == [
        "enrichment of built-up",
        "population",
        "roads",
        "x",
        "y",
    ]
    assert pd.read_csv(results / "models/2000-2005/geo-net/3-4/log.csv")["step"].tolist() == [
        10,
        20,
    ]
    provenance = json.loads((results / "provenance.json").read_bytes())
    assert (
        provenance["format_version"] == 1
        and len(provenance["inputs"]["roads.gpkg"]["sha256"]) == 64
    )
    assert provenance["settings"]["model_settings"]["ensemble"]["shrinkage"] == 10
    assert not list(results.glob("work/checkpoints/**/*.ckpt"))


def test_python_interface_gives_the_workflows_results(finished_study, results):
    study = StudyResults(finished_study / "study.yaml", finished_study)
    probability = study.predict("ensemble").sel(band="agriculture -> built-up")
    stored = read_raster(results / "probability/ensemble/3-4.tif")
    np.testing.assert_allclose(probability, np.nan_to_num(stored), atol=1e-5)
    assert np.array_equal(
        study.features().sel(band="roads"), read_raster(results / "features/roads.tif")
    )
    assert study.predict("boosting", land_use=0 * study.land_use(2005)).sum() == 0


def test_the_hindcast_is_independent_of_the_test_dates_data(landscape_directory, results, tmp_path):
    """A fresh run, so it also shows that a seed gives the same bytes."""
    study_directory = shutil.copytree(landscape_directory, tmp_path / "second")
    shuffled = np.random.default_rng(0).permuted(read_raster(study_directory / MAPS[2010]))
    shuffled[:15], shuffled[40:50] = 0, 7
    write_raster(
        study_directory / MAPS[2010],
        shuffled[:88, 5:],
        ORIGIN @ Affine.translation(7, -2),
        nodata=0,
    )
    write_raster(study_directory / "population_2010.tif", np.ones((96, 96), np.float32))
    write_study(
        study_directory, **SETTINGS, land_use={"maps": MAPS, "classes": CLASSES | {7: "quarry"}}
    )
    run_study(study_directory, "simulate", "results/study/tables/simulation.csv")
    assert read_result_files(
        study_directory / "results/study", *HINDCAST_PATTERNS
    ) == read_result_files(results, *HINDCAST_PATTERNS)


def test_a_second_run_does_nothing_even_after_a_move(study_copy):
    assert "Nothing to be done" in run_study(study_copy)


def test_an_allocation_setting_reruns_no_training(study_copy):
    jobs = list_pending_jobs(study_copy, "--config", "allocation={prune_factor: 3}")
    assert "simulate_model best" in jobs
    assert not any(job.startswith(("train", "predict", "write_probability")) for job in jobs)


def test_a_models_settings_rerun_only_it_and_downstream_jobs(study_copy):
    changed = SETTINGS["model_settings"]["conv-net"] | {
        "transitions": {"agriculture -> built-up": {"size": "wide"}}
    }
    write_study(
        study_copy,
        **SETTINGS | {"model_settings": SETTINGS["model_settings"] | {"conv-net": changed}},
    )
    jobs = list_pending_jobs(study_copy)
    training_jobs = {
        job.removeprefix("train_model 2000-2005 ") for job in jobs if job.startswith("train")
    }
    assert training_jobs == {"conv-net 3-4", "ensemble all"}
    assert {job.split()[1] for job in jobs if job.startswith("simulate")} == {
        "conv-net",
        "ensemble",
        "best",
    }


def test_a_models_code_reruns_only_it_and_a_comment_nothing(study_copy, tmp_path):
    code = tmp_path / "code"
    for name in ("lucflow", "workflow", "profiles", "envs"):
        shutil.copytree(
            ROOT / name,
            code / name,
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copy,
        )
    shutil.copy(ROOT / "Snakefile", code)
    source = code / "lucflow/models/geo_net.py"
    env = {"PYTHONPATH": str(code)}
    source.write_text(source.read_text().replace('"""geo-net', '# A comment.\n"""The geo-net'))
    assert list_pending_jobs(study_copy, env=env) == set()
    source.write_text(source.read_text() + "\nUNUSED = 1\n")
    assert get_trained_models(list_pending_jobs(study_copy, env=env)) == {"geo-net", "ensemble"}


def test_replacing_an_input_with_an_older_file_reruns_the_jobs_that_read_it(study_copy):
    os.utime(
        shutil.copy(study_copy / "population_2010.tif", study_copy / "population_2005.tif"),
        (1e9, 1e9),
    )
    jobs = list_pending_jobs(study_copy)
    assert {"prepare_driver population.2005", "predict_part logistic 0"} <= jobs
    assert not get_trained_models(jobs) and "prepare_driver roads" not in jobs


def test_a_new_test_map_reruns_only_scoring(study_copy):
    write_raster(study_copy / MAPS[2010], read_raster(study_copy / MAPS[2010])[::-1], nodata=0)
    jobs = list_pending_jobs(study_copy)
    assert "score_model best" in jobs
    assert not any(
        job.startswith(("train", "predict", "simulate", "write_probability")) for job in jobs
    )


def test_another_study_of_the_same_name_is_rejected(study_copy):
    (study_copy / "other.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((study_copy / "study.yaml").read_text()) | {"name": "study"})
    )
    assert "Set another `name`" in run_study(study_copy, study="other.yaml", expect_success=False)
