"""The targets `tune`, `ablation` and `figures`, on a tiny study."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import (
    MAPS,
    list_pending_jobs,
    make_smooth_field,
    read_raster,
    run_study,
    write_raster,
    write_study,
)

from lucflow.core.tiles import Window
from lucflow.datasets.imagery import add_imagery_noise
from lucflow.datasets.state import Imagery, LandscapeState
from lucflow.models.registry import MODELS
from lucflow.trainers.search import sample_hyperparameters

SEARCH_SPACE = MODELS["conv-net"].search_space
STUDY_KEYS = {
    "imagery": {2000: "imagery_2000.tif", 2005: "imagery_2005.tif"},
    "transitions": ["agriculture -> built-up"],
    "models": ["conv-net", "cdae-net"],
    "model_settings": {
        name: {"steps": steps, "rounds": 1}
        for name, steps in {"conv-net": 120, "cdae": 30, "cdae-net": 120}.items()
    },
    "tuning": {"trials": 2, "use": True},
    "ablation": {"seeds": 1, "noise": [3]},
}


@pytest.fixture(scope="module")
def completed_study(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(
        landscape_directory, tmp_path_factory.mktemp("experiments") / "study"
    )
    write_study(directory, **STUDY_KEYS)
    run_study(directory, "tune", "ablation", "figures")
    return directory


def read_result_table(completed_study, name):
    return pd.read_csv(completed_study / f"results/study/tables/{name}.csv")


@pytest.mark.slow
def test_training_uses_the_best_trial(completed_study):
    for model, trials in read_result_table(completed_study, "tuning").groupby("model"):
        best_trial = trials.loc[trials["validation_auc_pr"].idxmax()]
        assert best_trial["chosen"] and trials["learning_rate"].nunique() == 2
        metadata = json.loads(
            (
                completed_study / f"results/study/models/2000-2005/{model}/3-4/model.json"
            ).read_bytes()
        )
        assert [metadata["settings"][name] for name in SEARCH_SPACE] == best_trial[
            list(SEARCH_SPACE)
        ].tolist()
        assert metadata["transitions"][0]["validation_auc_pr"] == pytest.approx(
            best_trial["validation_auc_pr"]
        )


@pytest.mark.slow
def test_tuning_never_reads_the_test_map(completed_study, tmp_path):
    study_copy = shutil.copytree(completed_study, tmp_path / "copy")
    write_raster(study_copy / MAPS[2010], read_raster(study_copy / MAPS[2010])[::-1], nodata=0)
    assert list_pending_jobs(study_copy, "tune") == set()


def test_trials_are_seeded_and_span_the_search_range():
    trials = pd.DataFrame(
        [sample_hyperparameters(SEARCH_SPACE, trial, seed=0) for trial in range(1, 13)]
    )
    assert (
        sample_hyperparameters(SEARCH_SPACE, 5, seed=0)
        == trials.iloc[4].to_dict()
        != sample_hyperparameters(SEARCH_SPACE, 5, seed=1)
    )
    assert trials["learning_rate"].min() < 0.01 and trials["learning_rate"].max() > 0.1
    assert trials["momentum"].between(0.5, 0.97).all()


@pytest.mark.slow
def test_each_variant_is_a_different_network(completed_study):
    runs = read_result_table(completed_study, "ablation")
    assert ",".join(runs.columns).startswith(
        "variant,from,to,seed,auc_roc,auc_pr,train_loss,test_loss"
    )
    assert runs["variant"].tolist() == [
        "baseline",
        "filter-5",
        "filter-7",
        "no-spatial-weight",
        "average-pooling",
    ]
    assert runs["test_loss"].nunique() == 5 and (runs["auc_roc"] > 0.6).all()
    assert (
        read_result_table(completed_study, "ablation_summary")["auc_pr_mean"].tolist()
        == runs["auc_pr"].tolist()
    )


@pytest.mark.slow
def test_noise_lowers_the_auc_pr_of_conv_net(completed_study):
    scores = read_result_table(completed_study, "noise").set_index(["model", "noise"])["auc_pr"]
    assert len(scores) == 4 and scores["conv-net", 3] < scores["conv-net", 0]


def test_noise_is_constant_for_each_cell_and_has_the_requested_std():
    land_use = np.zeros((200, 200), np.uint8)
    clean_image = make_smooth_field((200, 200), 2)[..., None]
    state = LandscapeState(
        land_use,
        class_count=1,
        row_spacing=np.ones((200, 2)),
        imagery=Imagery(clean_image, land_use, np.zeros((1, 1))),
    )
    noisy_state = add_imagery_noise(state, 2, np.random.default_rng(0))
    noisy_image = noisy_state.read_image(Window(0, 0, 200, 200))
    assert np.array_equal(noisy_state.read_image(Window(50, 70, 9, 9)), noisy_image[50:59, 70:79])
    assert noisy_image.std() == pytest.approx(1, abs=0.02)
    assert np.corrcoef(noisy_image.ravel(), clean_image.ravel())[0, 1] == pytest.approx(
        5**-0.5, abs=0.02
    )


@pytest.mark.slow
@pytest.mark.extended
def test_figures_are_drawn_and_included_in_the_report(completed_study):
    figures = {
        path.stem: path.read_text()
        for path in (completed_study / "results/study/figures").glob("*/*.svg")
    }
    assert "Land use in 2010" in figures["3-observed"] and "C: best" in figures["4-simulated"]
    assert figures["5-activations"].count("<image") == 14
    assert "autoencoder, agriculture → built-up" in figures["6-tsne"]
    assert "layer 4" in figures["spatial-weights"] and "cdae-net" in figures["noise"]
    run_study(completed_study)
    report_html = (completed_study / "results/study/report.html").read_text()
    assert "t-SNE" in report_html and "as noise is added" in report_html
    assert list_pending_jobs(completed_study) == set()


@pytest.mark.slow
@pytest.mark.extended
def test_stale_figures_are_archived_and_not_redrawn_by_default(completed_study, tmp_path):
    study_copy = shutil.copytree(completed_study, tmp_path / "copy")
    write_study(study_copy, **STUDY_KEYS, momentum=0.3)
    run_study(study_copy)
    report_html = (study_copy / "results/study/report.html").read_text()
    assert "t-SNE" not in report_html and "as noise is added" in report_html
    assert list(study_copy.glob("results/study/set-aside/*/figures/paper/6-tsne.svg"))
