"""The public Python API, and its documented examples."""

import doctest
import re
import shutil

import numpy as np
import pytest
from support import CLASSES, MAPS, ROOT, read_raster, run_study, write_study

import lucflow

pytestmark = pytest.mark.slow


def test_docstring_examples_and_python_manual_run(landscape_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    valley_directory = shutil.copytree(landscape_directory, tmp_path / "valley")
    write_study(valley_directory, drivers={"roads": {"distance_to": "roads.gpkg"}})
    # run_study comes first, because the other examples read its results.
    names = set(lucflow.__all__) - {"LucflowError", "run_experiment"}
    names = sorted(names, key=lambda name: name != "run_study")
    for name in names:
        docstring = getattr(lucflow, name).__doc__
        examples = doctest.DocTestParser().get_doctest(
            docstring, globs={"lucflow": lucflow}, name=name, filename=None, lineno=0
        )
        result = doctest.DocTestRunner().run(examples)
        assert result.attempted and not result.failed, name
    namespace = {}
    exec(
        "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)),
        namespace,
    )
    assert np.sum(namespace["simulated"] != namespace["t1"]) == 200


def test_failed_run_raises_an_error_with_its_cause(study_directory):
    write_study(study_directory, transitions=["water -> forest"])
    with pytest.raises(lucflow.LucflowError, match="0 cells go water -> forest"):
        lucflow.run_study("study.yaml")
    with pytest.raises(lucflow.LucflowError, match="Run the study"):
        lucflow.open_results("study.yaml")


def test_predict_matches_the_stored_probabilities_for_unequal_periods(study_directory):
    maps = {2000: MAPS[2000], 2005: MAPS[2005], 2013: MAPS[2010]}
    write_study(study_directory, land_use={"maps": maps, "classes": CLASSES})
    run_study(study_directory, "predict")
    stored = np.nan_to_num(read_raster("results/study/probability/best/3-4.tif"))
    predicted = lucflow.open_results("study.yaml").predict().sel(band="agriculture -> built-up")
    np.testing.assert_allclose(predicted, stored, atol=1e-6)
