"""The Lightning callbacks that are particular to lucflow."""

import math
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch

from lucflow.core.errors import StudyError
from lucflow.core.progress import Progress
from lucflow.trainers.history import EpochMetrics

NOISE_DECAY_EXPONENT = 0.55


class StepSeed(pl.Callback):
    """Seeds torch with `get_seed(step)`, so that a resumed fit has the same noise and dropout."""

    def __init__(self, get_seed: Callable[[int], int]) -> None:
        self._get_seed = get_seed

    def on_train_batch_start(self, trainer: pl.Trainer, task: pl.LightningModule, *_: Any) -> None:
        # `torch.manual_seed` would seed every kind of device, which takes longer than a small step.
        seed = self._get_seed(trainer.global_step)
        if task.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)


class GradientNoise(pl.Callback):
    """Adds Neelakantan's Gaussian noise, of variance `eta` / (1 + step)^0.55, to the gradients."""

    def __init__(self, eta: float) -> None:
        self.eta = eta

    def on_before_optimizer_step(
        self, trainer: pl.Trainer, task: pl.LightningModule, optimizer: torch.optim.Optimizer
    ) -> None:
        std = math.sqrt(self.eta / (1 + trainer.global_step) ** NOISE_DECAY_EXPONENT)
        parameters = (
            parameter for group in optimizer.param_groups for parameter in group["params"]
        )
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        sizes = [gradient.numel() for gradient in gradients]
        noise = torch.randn(sum(sizes), device=task.device)
        for gradient, gradient_noise in zip(gradients, noise.split(sizes), strict=True):
            gradient.add_(gradient_noise.view(gradient.shape), alpha=std)


class History(pl.Callback):
    """Reports progress, and keeps each epoch's metrics for log.csv, also in the checkpoints."""

    def __init__(self, step_count: int) -> None:
        self.epochs: list[EpochMetrics] = []
        self._progress = Progress("steps", step_count)

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self._progress.update(trainer.global_step)

    def on_train_epoch_end(self, trainer: pl.Trainer, task: pl.LightningModule) -> None:
        values = {name: value.item() for name, value in trainer.callback_metrics.items()}
        logged = {name: values[name] for name in EpochMetrics._fields if name in values}
        metrics = EpochMetrics(step=trainer.global_step, **logged)
        if not math.isfinite(metrics.train_loss):
            raise StudyError(
                f"Training diverged: the loss is {metrics.train_loss} at step {metrics.step}. "
                f"Lower this model's learning_rate, which is {task.hparams['learning_rate']}."
            )
        self.epochs.append(metrics)

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": [metrics._asdict() for metrics in self.epochs]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epochs = [EpochMetrics(**metrics) for metrics in state_dict["epochs"]]
