import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from model_helpers import (
    SPLITS,
    TEST_END_LAND_USE,
    TEST_STATE,
    TRANSITION,
    get_trained_model,
    predict_map,
)
from support import read_docs_files, write_study

import lucflow
from lucflow.config.load import parse_study
from lucflow.core.array_io import load_arrays, save_arrays
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.models.base import ModelSpec
from lucflow.models.calibrated_model import fit_model, load_model
from lucflow.models.registry import MODELS

DOCS_FILES = read_docs_files("plugins.md")
NETWORK_PLUGIN, TREES_PLUGIN = DOCS_FILES["my_models.py"], DOCS_FILES["my_trees.py"]
PIPELINE_PLUGIN = """
import lucflow, numpy
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler
from sklearn.svm import LinearSVC

class Machine(LinearSVC): pass
steps = FunctionTransformer(numpy.arcsinh), MinMaxScaler(), Machine()
lucflow.register_model("svm", make_pipeline(*steps), settings={"features": "conventional"})
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_plugin_study(source, **keys):
    Path("plugin.py").write_text(source)
    return parse_study(write_study(".", **{"plugins": ["plugin.py"]} | keys))


def fit_plugin_model(study, name, seed=0):
    spec = ModelSpec(("open", "built"), (TRANSITION,), study.get_model_settings(name), seed)
    return fit_model(name, spec, SPLITS)


@pytest.mark.parametrize(
    ("source", "name", "settings"),
    [
        (NETWORK_PLUGIN, "my-net", {"steps": 100, "rounds": 2, "learning_rate": 0.02}),
        (TREES_PLUGIN, "extra-trees", {"max_features": 0.5}),
        (PIPELINE_PLUGIN, "svm", {"minmaxscaler__feature_range": [-1, 1]}),
    ],
    ids=["network", "trees", "pipeline"],
)
def test_a_plugins_model_learns_and_is_restored_exactly(source, name, settings):
    study = load_plugin_study(source, models=[name], model_settings={name: settings})
    model = fit_plugin_model(study, name)
    probabilities, is_eligible = predict_map(model), TEST_STATE.land_use == 0
    is_changed = TEST_END_LAND_USE[is_eligible] == 1
    assert ThresholdCurve.from_scores(probabilities[is_eligible], is_changed).auc_roc > 0.75
    assert probabilities[is_eligible].mean() == pytest.approx(is_changed.mean(), rel=0.4)
    np.testing.assert_allclose(predict_map(model, tile_size=37), probabilities, atol=1e-5)
    model.save("model")
    assert np.array_equal(predict_map(load_model("model")), probabilities)
    model_settings = study.get_model_settings(name)
    assert settings.items() <= dict(pickle.loads(pickle.dumps(model_settings))).items()


def test_the_studys_seed_sets_a_classifiers_random_state():
    study = load_plugin_study(TREES_PLUGIN.replace("(30,", "(3, random_state=5,"))
    first, repeated, other = (
        predict_map(fit_plugin_model(study, "extra-trees", seed)) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


def test_weights_of_evidence_gives_the_same_probabilities_as_a_plugin():
    source = Path(lucflow.__file__).with_name("models").joinpath("weights_of_evidence.py")
    registration = 'import lucflow\nlucflow.register_model("woe", MODEL, settings={"ranges": 12})'
    study = load_plugin_study(source.read_text() + registration)
    expected = predict_map(get_trained_model("weights-of-evidence"))
    assert np.array_equal(predict_map(fit_plugin_model(study, "woe")), expected)


def test_weights_are_never_loaded_into_an_edited_network():
    study = load_plugin_study(NETWORK_PLUGIN, model_settings={"my-net": {"steps": 2, "rounds": 1}})
    model = fit_plugin_model(study, "my-net")
    model.save("model")
    Path("plugin.py").write_text(NETWORK_PLUGIN.replace("ELU", "ReLU"))
    with pytest.raises(lucflow.LucflowError, match="has changed since the study was loaded"):
        load_model("model")
    parse_study("study.yaml")
    with pytest.raises(lucflow.LucflowError, match="trained by other code"):
        load_model("model")
    load_plugin_study(NETWORK_PLUGIN + "# A comment.\n")
    assert np.array_equal(predict_map(load_model("model")), predict_map(model))


def test_a_stored_classifier_of_a_foreign_type_is_not_loaded():
    import skops.io

    fit_plugin_model(load_plugin_study(TREES_PLUGIN), "extra-trees").save("model")
    foreign = np.frombuffer(skops.io.dumps(re.compile), np.uint8)
    save_arrays("model/arrays.npz", load_arrays("model/arrays.npz") | {"0.classifier": foreign})
    with pytest.raises(TypeError, match=r"Untrusted types.*re\.compile"):
        load_model("model")


@pytest.mark.parametrize("plugin", ["plugin.py", "my_package.models"])
def test_an_edit_of_an_imported_module_changes_the_digest_and_the_model(plugin, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("my_package").mkdir()
    source = "from my_package.sizes import SIZE\n" + TREES_PLUGIN.replace("(30,", "(SIZE,")
    Path("my_package/models.py").write_text(source)
    digests = set()
    for size in (3, 40):
        Path("my_package/sizes.py").write_text(f"SIZE = {size}")
        study = load_plugin_study(source, plugins=[plugin])
        assert study.get_model_settings("extra-trees").n_estimators == size
        digests.add(MODELS["extra-trees"].plugin_digest)
    assert len(digests) == 2


def test_a_study_has_only_the_models_of_its_own_plugins():
    load_plugin_study(TREES_PLUGIN, models=["extra-trees"])
    with pytest.raises(lucflow.LucflowError, match=r"models.1: .* not 'extra-trees'"):
        parse_study(write_study(".", models=["extra-trees"]))


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("", {"plugins": ["absent.py"]}, "plugins: there is no file absent.py"),
        ("", {"plugins": ["absent"]}, "absent: there is no module of that name"),
        ("x = 1", {}, "plugin.py: it does not call lucflow.register_model"),
        ("x = 1\n1 / 0", {}, "plugin.py: line 2: ZeroDivisionError"),
        ("def f(:", {}, "plugin.py: SyntaxError: .*line 1"),
        (TREES_PLUGIN * 2, {}, "registers 'extra-trees' twice"),
        (TREES_PLUGIN.replace("extra-trees", "boosting"), {}, "has a model or a map named"),
        (TREES_PLUGIN.replace("extra-trees", "../x"), {}, "lower-case letters"),
        (TREES_PLUGIN.replace(", trees,", ", type(trees),"), {}, "an instance of a scikit-learn"),
        (TREES_PLUGIN.replace('{"min_samples', '{"max_samples'), {}, "no setting max_samples_leaf"),
        (TREES_PLUGIN.replace("(5, 100)", "(0, 100)"), {}, "two positive numbers"),
        (NETWORK_PLUGIN.replace(": 15", ": 14"), {}, "use an odd number"),
        (
            NETWORK_PLUGIN.replace("width=16", "width"),
            {},
            "a default for any other argument: .*'width'",
        ),
        (NETWORK_PLUGIN, {"model_settings": {"my-net": {"widht": 3}}}, "Did you mean width"),
        (NETWORK_PLUGIN, {"model_settings": {"my-net": {"width": "x"}}}, "my-net.width: .*number"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_bad_plugin_is_refused_with_its_cause(source, keys, message):
    with pytest.raises(lucflow.LucflowError, match=message):
        load_plugin_study(source, **keys)


def test_a_network_with_the_wrong_output_shape_is_refused():
    study = load_plugin_study(NETWORK_PLUGIN.replace("feature_count, 1)", "feature_count, 2)"))
    with pytest.raises(lucflow.LucflowError, match=r"MyNet.forward must .* shape \(64, 2\)"):
        fit_plugin_model(study, "my-net")
