"""The results that each release stored can be opened, predict the same, and can be updated."""

import json
import tarfile

import numpy as np
import pytest
from support import ROOT, read_raster, read_result_files, run_study

import lucflow
from lucflow.models.metadata import read_model_metadata

HINDCAST_PATTERNS = ("probability/*/*.tif", "simulation/*/*.tif")


@pytest.fixture(params=["0.1.0", "0.2.0"])
def version(request):
    return request.param


@pytest.fixture
def released_results(version, tmp_path):
    with tarfile.open(ROOT / f"tests/released/{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "results/released"


def test_released_results_open_and_their_models_predict_the_same(
    version, released_results, tmp_path
):
    before = read_result_files(tmp_path, "**/*")
    results = lucflow.open_results(tmp_path / "study.yaml", tmp_path)
    assert len(results.study.models) == 9 and results.legend.colors[1] == "#004400"
    for model in [*results.study.models, "best"]:
        stored = np.nan_to_num(read_raster(released_results / f"probability/{model}/3-4.tif"))
        np.testing.assert_allclose(results.predict(model)[0], stored, atol=1e-4)
    assert results.predict("logistic", period="2005-2010").max() > 0
    assert np.array_equal(results.land_use(2010) + 1, read_raster(tmp_path / "landuse_2010.tif"))
    assert np.array_equal(
        results.features()[-1], read_raster(released_results / "features/elevation.tif")
    )
    for path in released_results.glob("tables/*.csv"):
        assert len(results.table(path.stem)) == len(path.read_text().splitlines()) - 1
    versions = [
        read_model_metadata(path.parent).versions for path in released_results.rglob("model.json")
    ]
    assert [entry["lucflow"] for entry in versions] == [version] * 11
    assert read_result_files(tmp_path, "**/*") == before


@pytest.mark.slow
@pytest.mark.parametrize("version", [pytest.param("0.1.0", marks=pytest.mark.extended), "0.2.0"])
def test_keep_models_reuses_the_released_models(released_results, tmp_path):
    models = read_result_files(released_results, "models/2000-2005/*/*/*.*")
    scores = lucflow.open_results(tmp_path / "study.yaml", tmp_path).table("probability")
    console_output = run_study(tmp_path, "--dry-run")
    assert "conv-net (2000-2005)" in console_output and "add `keep_models: true`" in console_output
    with (tmp_path / "study.yaml").open("a") as study:
        study.write("keep_models: true\n")
    console_output = run_study(tmp_path)
    assert (
        "trained again:" not in console_output
        and console_output.count("still holds, and is kept") == 11
    )
    assert read_result_files(released_results, "models/2000-2005/*/*/*.*") == models
    new_scores = lucflow.open_results(tmp_path / "study.yaml", tmp_path).table("probability")
    before, after = (table.set_index("model")["brier"] for table in (scores, new_scores))
    before["best"] = before["ensemble"]
    assert after.to_dict() == pytest.approx(before.to_dict(), abs=1e-5)
    assert (released_results / "projection/slow/2020.tif").exists()
    assert "Nothing to be done" in run_study(tmp_path)


@pytest.mark.slow
def test_without_keep_models_released_results_are_archived_and_retrained(
    released_results, tmp_path
):
    old_files = read_result_files(
        released_results, "models/*/*/*/*.npz", "projection/*/*.tif", "tables/*", *HINDCAST_PATTERNS
    )
    run_study(tmp_path, "train", "--config", "models=[logistic]")
    (archive,) = released_results.glob("set-aside/*")
    for name, content in old_files.items():
        assert (archive / name).read_bytes() == content, name
    stored = json.loads(
        (released_results / "models/2000-2005/logistic/all/model.json").read_bytes()
    )
    assert stored["versions"]["lucflow"] == lucflow.__version__
