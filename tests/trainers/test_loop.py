"""Training: gradient noise, learning-rate schedules, early stopping, resuming and logging."""

import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from lucflow.core.errors import StudyError
from lucflow.trainers.config import TENSORBOARD_ENV_VAR, SgdConfig
from lucflow.trainers.loop import fit_task
from lucflow.trainers.tasks import NetworkTask, compute_linear_decay, compute_step_decay

# Each step subtracts the gradient from the weights.
PLAIN_SGD_SETTINGS = {
    "learning_rate": 1.0,
    "momentum": 1e-9,
    "weight_decay": 0,
    "decay_every": 1,
    "patience": 2,
    "gradient_noise": 0,
}


class CountingTask(NetworkTask):
    """Each training step adds `batch[0]` to every weight. The validation loss is lowest at 3."""

    def compute_loss(self, batch):
        total = self.network.weight.sum()
        return -batch[0] * total if self.training else (total - 3).abs()


def fit_weights(size=1, increment=1.0, has_validation=True, directory=None, **settings):
    network = nn.Linear(size, size, bias=False)
    nn.init.zeros_(network.weight)
    config = SgdConfig(**PLAIN_SGD_SETTINGS | {"steps": 10, "rounds": 10} | settings)
    batch = (torch.tensor(increment),)
    task = CountingTask.from_config(network, config)
    history = fit_task(task, config, lambda rng: batch, [batch] * has_validation, [0], directory)
    return network.weight, [metrics.step for metrics in history]


def test_gradient_noise_has_the_variance_in_the_paper():
    weights, _ = fit_weights(300, increment=0.0, steps=3, rounds=1, gradient_noise=0.3)
    assert weights.var().item() == pytest.approx(0.3 * (1 + 2**-0.55 + 3**-0.55), rel=0.02)


def test_learning_rate_schedules():
    assert [compute_step_decay(step, 100, 0.25) for step in (0, 24, 25, 99)] == [1, 1, 0.5, 0.125]
    assert [compute_linear_decay(step, 100) for step in (0, 9, 55)] == [0.1, 1, 0.5]


def test_without_validation_the_last_epoch_is_kept_and_the_schedule_runs_by_step():
    weight, steps = fit_weights(has_validation=False, steps=8, rounds=3, decay_every=0.5)
    assert steps == [3, 6, 8]
    assert weight.item() == pytest.approx(4 * 1 + 4 * 0.5)


def test_a_fit_stops_early_with_its_best_epoch_also_if_resumed_or_moved(tmp_path):
    expected = pytest.approx(3), [1, 2, 3, 4, 5]
    for increment in (1.0, 50.0):  # the second fit resumes, and takes no step
        weight, steps = fit_weights(increment=increment, directory=tmp_path / "first")
        assert (weight.item(), steps) == expected
    weight, steps = fit_weights(directory=shutil.copytree(tmp_path / "first", tmp_path / "second"))
    assert (weight.item(), steps) == expected


def test_divergence_names_the_learning_rate():
    with pytest.raises(StudyError, match=r"diverged.* learning_rate, which is 1\.0"):
        fit_weights(increment=float("inf"))


def test_tensorboard_gets_each_epoch(tmp_path, monkeypatch):
    monkeypatch.setenv(TENSORBOARD_ENV_VAR, str(tmp_path))
    fit_weights()
    events = EventAccumulator(str(tmp_path / "version_0")).Reload()
    assert [event.value for event in events.Scalars("validation_loss")] == [2, 1, 0, 1, 2]
    assert "learning_rate: 1.0" in (tmp_path / "version_0/hparams.yaml").read_text()
