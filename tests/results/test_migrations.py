"""Manifests and model metadata of earlier formats are read with today's field names."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT

from lucflow.core.migrations import migrate_manifest, migrate_model_metadata
from lucflow.results.layout import Layout
from lucflow.results.manifests import flatten_settings, list_recorded_outputs, read_manifest
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings import get_job_settings

MODEL_DIRECTORY = "results/released/models/2000-2005/conv-net/3-4"


@pytest.fixture
def released_study(tmp_path, monkeypatch):
    """The study file of what release 0.2.0 stored, in the working directory."""
    with tarfile.open(ROOT / "tests/released/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Path("study.yaml")


def read_format_2_settings(plan):
    path = Path(plan.layout.get_manifest_path(MODEL_DIRECTORY))
    return json.loads(path.read_bytes())["recipe"]["settings"]


def migrate_settings(job, format_2_settings):
    manifest = {"recipe": {"job": job, "settings": format_2_settings}, "contents": {}}
    return migrate_manifest(manifest)["recipe"]["settings"]


def build_current_settings(plan, job):
    return flatten_settings(get_job_settings(plan, job))


def test_each_released_model_has_the_settings_that_its_study_gives_today(released_study):
    plan = Plan(released_study)
    manifests = [read_manifest(plan.layout, path) for path in list_recorded_outputs(plan.layout)]
    keys = [manifest.key for manifest in manifests if manifest.key.rule == "train_model"]
    assert len(keys) == 11
    for key in keys:
        assert key.settings == build_current_settings(plan, key.job), key.job


@pytest.mark.parametrize(
    ("overrides", "changed_paths"),
    [
        ({}, set()),
        ({"drivers": {"second": {"raster": "elevation.tif"}}}, {"training_pairs"}),
        ({"model_settings": {"conv-net": {"steps": 21}}}, {"overrides"}),
        ({"tuning": {"use": True}}, {"is_tuned"}),
    ],
)
def test_keep_models_detects_exactly_the_changed_settings(released_study, overrides, changed_paths):
    plan = Plan(released_study, overrides)
    stored = read_manifest(plan.layout, MODEL_DIRECTORY).key
    current = replace(stored, settings=build_current_settings(plan, stored.job))
    normalized = stored.normalize(current, keep_models=True).settings
    assert {
        path for path in normalized if normalized[path] != current.settings[path]
    } == changed_paths


def test_a_trial_is_migrated(released_study):
    plan = Plan(released_study)
    job = "run_trial/conv-net/3-4/1"
    stored = {f"training.{path}": value for path, value in read_format_2_settings(plan).items()}
    assert migrate_settings(job, stored | {"trial": 1}) == build_current_settings(plan, job)


@pytest.mark.parametrize("has_imagery", [True, False])
def test_an_experiment_is_migrated(released_study, has_imagery):
    plan = Plan(released_study)
    job = "run_experiment/conv-net/baseline/0"
    settings = get_job_settings(plan, job)
    (pair,) = read_format_2_settings(plan)["lessons"]
    stored_imagery = {"test.scene.imagery.year": 2000, "test.scene.imagery.shows": 2000}
    if not has_imagery:
        training_pair, test_pair = (
            replace(spec, state=replace(spec.state, imagery=None))
            for spec in (*settings.training_pairs, settings.test_pair)
        )
        settings = replace(settings, training_pairs=[training_pair], test_pair=test_pair)
        pair["scene"]["imagery"] = None
        stored_imagery = {"test.scene.imagery": None}
    expected = flatten_settings(settings)
    stored = {
        "period": [2000, 2005],
        "model": "conv-net",
        "variant": "baseline",
        "seed": 0,
        "noise": 0.0,
        "model_settings": expected["model_settings"],  # study-file keys, which are never renamed
        "lessons": [pair],
        "test.scene.year": 2005,
        "test.scene.previous": 2000,
        "test.scene.drivers": pair["scene"]["drivers"],
        **stored_imagery,
        "test.outcome": 2010,
    }
    assert migrate_settings(job, stored) == expected


def test_a_fetch_has_the_setting_paths_of_format_2(released_study):
    plan = Plan(released_study, {"drivers": {"dem": {"raster": "stac:elevation"}}})
    request_fields = [
        "year",
        "months",
        "max_cloud",
        "max_scenes",
        "reclassify",
        "collection",
        "assets",
    ]
    stored_paths = ["key", "catalog", "min_coverage", "mask", "crs"]
    stored_paths += ["grid.shape", "grid.transform", "grid.crs"]
    stored_paths += [f"request.{name}" for name in request_fields]
    migrated = migrate_settings("fetch/elevation", dict.fromkeys(stored_paths))
    assert migrated.keys() == build_current_settings(plan, "fetch/elevation").keys()


def test_user_names_that_equal_old_field_names_are_not_migrated():
    driver = {"key": "scene", "categorical": True, "signs": {"categorical": 1}}
    state = {"year": 2000, "previous": None, "drivers": {"previous": driver}, "imagery": None}
    stored = {"lessons": [{"scene": state, "outcome": 2005}]}
    (pair,) = migrate_settings("train_model/2000-2005/logistic/all", stored)["training_pairs"]
    assert pair["state"]["drivers"] == {
        "previous": {"key": "scene", "is_categorical": True, "signs": {"categorical": 1}}
    }


def test_a_saved_manifest_is_not_migrated_again(released_study):
    layout = Layout("results/released")
    manifest = read_manifest(layout, MODEL_DIRECTORY)
    manifest.save(layout, MODEL_DIRECTORY)
    assert read_manifest(layout, MODEL_DIRECTORY) == manifest


@pytest.mark.parametrize(
    "text", ["[]", "7", "{}", '{"recipe": {"job": "train_model/a", "settings": {"lessons": [1]}}}']
)
def test_a_corrupt_manifest_is_read_as_missing(tmp_path, text):
    layout = Layout(str(tmp_path))
    path = Path(layout.get_manifest_path("output"))
    path.parent.mkdir()
    path.write_text(text)
    assert read_manifest(layout, "output") is None


def test_model_metadata_of_format_1_gets_its_release_version():
    migrated = migrate_model_metadata({"format_version": 1, "model": "logistic"})
    assert migrated == {"format_version": 2, "model": "logistic", "versions": {"lucflow": "0.1.0"}}
    current = migrated | {"versions": {"lucflow": "0.2.0"}}
    assert migrate_model_metadata(current) == current
