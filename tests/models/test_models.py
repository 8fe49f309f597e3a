"""Every model through the common interface, on arrays alone."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from model_helpers import (
    SHAPE,
    SPLITS,
    STEP_COUNTS,
    TEST_END_LAND_USE,
    TEST_STATE,
    TRANSITION,
    build_spec,
    build_splits,
    generate_period,
    get_dependencies,
    get_trained_model,
    predict_map,
)
from scipy import ndimage
from support import make_smooth_field

from lucflow.core.errors import FormatError
from lucflow.core.tiles import NODATA, Cells, Window
from lucflow.datasets.state import DriverLayer
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.models.calibrated_model import fit_model, load_model
from lucflow.models.registry import BUILT_IN_MODELS, MODELS
from lucflow.trainers import windows as windows_module
from lucflow.trainers.config import DEVICE_ENV_VAR
from lucflow.trainers.device import get_device, to_image_batch
from lucflow.trainers.tasks import NetworkTask
from lucflow.trainers.windows import WindowLoader, read_image_windows

TRANSITION_MODELS = [
    name for name, entry in BUILT_IN_MODELS.items() if entry.scope != "no transition"
]
FULL_WINDOW = Window(top=0, left=0, height=SHAPE[0], width=SHAPE[1])


@pytest.mark.parametrize("name", TRANSITION_MODELS)
def test_model_discriminates_and_is_calibrated_on_unseen_data(name):
    is_eligible = TEST_STATE.land_use == 0
    probabilities = predict_map(get_trained_model(name))[is_eligible]
    is_changed = TEST_END_LAND_USE[is_eligible] == 1
    assert ThresholdCurve.from_scores(probabilities, is_changed).auc_roc > 0.75
    assert probabilities.mean() == pytest.approx(is_changed.mean(), rel=0.4)


@pytest.mark.parametrize("name", TRANSITION_MODELS)
def test_predictions_are_independent_of_tile_size(name):
    tiled = predict_map(get_trained_model(name), tile_size=37)
    untiled = predict_map(get_trained_model(name), tile_size=768)
    np.testing.assert_allclose(tiled, untiled, atol=1e-5)


@pytest.mark.parametrize("name", TRANSITION_MODELS)
def test_loaded_model_predicts_the_same_as_the_saved_one(name, tmp_path):
    get_trained_model(name).save(tmp_path)
    loaded_model = load_model(tmp_path, get_dependencies(name))
    assert np.array_equal(predict_map(loaded_model), predict_map(get_trained_model(name)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", [name for name in TRANSITION_MODELS if MODELS[name].uses_torch])
def test_model_trained_on_gpu_predicts_the_same_on_cpu(name, tmp_path, monkeypatch):
    expected = predict_map(get_trained_model(name))
    dependency_names = MODELS[name].dependencies
    for model_name in (name, *dependency_names):
        (tmp_path / model_name).mkdir()
        get_trained_model(model_name).save(tmp_path / model_name)
    monkeypatch.setenv(DEVICE_ENV_VAR, "cpu")
    dependencies = {
        model_name: load_model(tmp_path / model_name, {}).model for model_name in dependency_names
    }
    actual = predict_map(load_model(tmp_path / name, dependencies))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["geo-net", "conv-net", "cdae", "field-net"])
@pytest.mark.slow
def test_resumed_training_equals_uninterrupted_training(name, tmp_path, monkeypatch):
    original_training_step = NetworkTask.training_step
    checkpoint_step = STEP_COUNTS[name] // 2
    executed_steps = []

    def interrupt_training_step(self, batch):
        executed_steps.append(self.global_step)
        if len(executed_steps) == checkpoint_step + 2:
            raise InterruptedError
        return original_training_step(self, batch)

    expected = get_trained_model(name).model
    monkeypatch.setattr(NetworkTask, "training_step", interrupt_training_step)
    with pytest.raises(InterruptedError):
        fit_model(name, build_spec(name), SPLITS, checkpoint_directory=tmp_path)
    resumed = fit_model(name, build_spec(name), SPLITS, checkpoint_directory=tmp_path).model
    assert executed_steps[checkpoint_step + 2] == checkpoint_step
    assert resumed.history == expected.history
    for key, values in expected.get_state().arrays.items():
        assert np.array_equal(resumed.get_state().arrays[key], values)


@pytest.mark.parametrize("name", ["geo-net", "boosting", "field-net"])
@pytest.mark.slow
def test_training_on_an_earlier_period_improves_auc_pr(name):
    state, end_land_use = generate_period(seed=20)
    end_land_use[5:] = NODATA  # the latest period alone has few labels
    latest_period = (state, end_land_use)
    is_eligible = TEST_STATE.land_use == 0
    is_changed = TEST_END_LAND_USE[is_eligible] == 1
    scores = []
    for periods in ([latest_period], [generate_period(seed=0), latest_period]):
        probabilities = predict_map(fit_model(name, build_spec(name), build_splits(periods)))
        scores.append(ThresholdCurve.from_scores(probabilities[is_eligible], is_changed).auc_pr)
    assert scores[1] > scores[0] + 0.02


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("conv-net", {}),
        ("conv-net", {"preset": "paper", "steps": 4, "rounds": 1}),
        (
            "conv-net",
            {"filter_size": 5, "spatial_weight": False, "pooling": "average", "steps": 20},
        ),
        ("cdae-net", {}),
    ],
)
@pytest.mark.slow
def test_optimised_inference_equals_cropped_windows_at_edges_and_next_to_nodata(
    name, overrides, monkeypatch
):
    monkeypatch.setattr("lucflow.models.paper_net._VALIDATION_BATCH_SIZE", 16)
    model = fit_model(name, build_spec(name, **overrides), SPLITS, get_dependencies(name)).model
    is_interior = ndimage.binary_erosion(TEST_STATE.land_use != NODATA)
    is_diagonal = np.eye(*SHAPE, dtype=bool)
    cells = Cells.from_mask((TEST_STATE.land_use == 0) & (~is_interior | is_diagonal), FULL_WINDOW)
    features = model.feature_extractor.extract_tile(TEST_STATE, cells)
    with torch.inference_mode():
        if name == "conv-net":
            window_size = model.network.window_size
            windows = to_image_batch(read_image_windows(TEST_STATE, cells, window_size))
            expected = model.network(windows, model.standardise_features(features))
        else:
            windows = to_image_batch(read_image_windows(TEST_STATE, cells, window_size=89))
            encoder = model.dependencies["cdae"].network.encoder
            latent_codes = encoder(windows).flatten(1).cpu().numpy()
            inputs = model.standardise_features(np.hstack([latent_codes, features]))
            expected = model.network(inputs)
        actual = model.predict_balanced_logits(TEST_STATE, cells)
        np.testing.assert_allclose(actual, expected.cpu(), atol=1e-4)
    assert expected.std() > 0.01


def test_window_loader_returns_the_same_windows_with_and_without_its_cache(monkeypatch):
    states = [TEST_STATE, SPLITS.validation.state]
    state_index = np.array([1, 0, 1, 0])
    cells = Cells(rows=np.array([0, 99, 50, 41]), cols=np.array([0, 129, 61, 7]))
    expected = np.concatenate(
        [
            read_image_windows(states[index], cells[[cell_index]], window_size=29)
            for cell_index, index in enumerate(state_index)
        ]
    )
    for max_bytes in (0, 1 << 30):
        monkeypatch.setitem(windows_module._MAX_CACHED_IMAGE_BYTES, get_device().type, max_bytes)
        actual = WindowLoader(window_size=29)(states, state_index, cells)
        assert np.array_equal(actual.cpu(), expected)


def test_image_models_read_the_one_hot_map_without_imagery():
    state, end_land_use = generate_period(seed=0)
    state = replace(state, imagery=None)
    splits = build_splits([(state, end_land_use)])
    model = fit_model("conv-net", build_spec("conv-net", steps=8), splits).model
    assert model.network.convolutions[0].in_channels == 2
    assert state.read_image(FULL_WINDOW)[..., 1].sum() == np.sum(state.land_use == 1)


@pytest.mark.parametrize(
    ("name", "overrides"), [("boosting", {"refit": True}), ("field-net", {"refit_share": 1})]
)
def test_refitted_model_predicts_the_observed_quantity_of_change(name, overrides):
    model = fit_model(name, build_spec(name, **overrides), SPLITS)
    sample = SPLITS.validation.samples[TRANSITION]
    probabilities = model.predict_proba(SPLITS.validation.state, sample.cells)[:, 0]
    observed_quantity = sample.weights @ sample.is_changed
    assert sample.weights @ probabilities == pytest.approx(observed_quantity, rel=1e-3)


def test_ensemble_validation_score_is_out_of_fold():
    sample = SPLITS.validation.samples[TRANSITION]
    rng = np.random.default_rng(0)
    block_indices = SPLITS.validation.block_mask.get_block_indices(sample.cells)
    fold_index = np.unique(block_indices, return_inverse=True)[1] % 4
    # Each member is informative in only one fold, so out-of-fold weights have no skill.
    member_probabilities = [
        np.where(
            fold_index == fold,
            sample.is_changed * 0.5 + 0.02,
            rng.uniform(low=0.02, high=0.2, size=len(sample)),
        )
        for fold in range(4)
    ]
    members = {
        str(index): SimpleNamespace(validation_probabilities={TRANSITION: probabilities})
        for index, probabilities in enumerate(member_probabilities)
    }
    ensemble = fit_model("ensemble", build_spec("ensemble", shrinkage=0), SPLITS, members)
    in_sample_scores = np.column_stack(member_probabilities) @ ensemble.model.weights[0]
    in_sample_auc_pr = ThresholdCurve.from_scores(in_sample_scores, sample.is_changed).auc_pr
    assert ensemble.validation_auc_pr[TRANSITION] < 0.5 * in_sample_auc_pr


class UnpickleDetector:
    """Creates the file `marker_path` if it is unpickled."""

    def __init__(self, marker_path):
        self.marker_path = marker_path

    def __reduce__(self):
        return self.marker_path.touch, ()


def test_loading_arrays_and_checkpoints_runs_no_pickled_code(tmp_path):
    detector = UnpickleDetector(tmp_path / "unpickled")
    get_trained_model("logistic").save(tmp_path)
    np.savez(tmp_path / "arrays.npz", weights=np.array([detector]))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_model(tmp_path)
    torch.save({"weights": detector}, tmp_path / "last.ckpt")
    retrained = fit_model("geo-net", build_spec("geo-net"), SPLITS, checkpoint_directory=tmp_path)
    assert retrained.model.history == get_trained_model("geo-net").model.history
    assert not detector.marker_path.exists()


def test_newer_format_version_raises_format_error(tmp_path):
    get_trained_model("logistic").save(tmp_path)
    metadata = json.loads((tmp_path / "model.json").read_bytes())
    assert metadata["format_version"] == 2
    assert metadata["versions"]["numpy"] == np.__version__
    (tmp_path / "model.json").write_text(json.dumps(metadata | {"format_version": 3}))
    with pytest.raises(FormatError, match="Upgrade"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("modules", "forbidden_packages"),
    [
        (["workflow.run", "workflow.check"], {"torch"}),
        (
            ["models.calibrated_model", "models.conv_net", "models.cdae_net", "models.field_net"],
            {"rasterio", "snakemake", "numba", "pytorch_lightning"},
        ),
    ],
)
def test_modules_do_not_import_unneeded_heavy_packages(modules, forbidden_packages):
    imports = ", ".join(f"lucflow.{module}" for module in modules)
    code = f"import sys, {imports}; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not forbidden_packages & set(imported_modules)


@pytest.mark.parametrize("name", ["logistic", "boosting", "forest"])
def test_predictions_are_monotonic_in_a_driver_with_a_sign(name):
    """Change increases with height, so a model constrained to decrease cannot use that driver."""
    state, end_land_use = generate_period(seed=0)
    cells = Cells.from_mask(TEST_STATE.land_use == 0, FULL_WINDOW)
    height_increase = np.where(make_smooth_field(SHAPE, scale=2, seed=7) > 0, 0.5, 0)
    raised_driver = DriverLayer(TEST_STATE.drivers["height"].values + height_increase)
    raised_state = replace(TEST_STATE, drivers={"height": raised_driver})
    for sign in (1, -1):
        signed_driver = replace(state.drivers["height"], signs={"built": sign})
        signed_state = replace(state, drivers={"height": signed_driver})
        model = fit_model(name, build_spec(name), build_splits([(signed_state, end_land_use)]))
        increase = model.predict_proba(raised_state, cells) - model.predict_proba(TEST_STATE, cells)
        assert (sign * increase).min() >= -1e-7
        assert sign < 0 or increase.mean() > 0.005
