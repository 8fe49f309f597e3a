"""The LightningModule of each task."""

from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from lucflow.metrics.ranking import ThresholdCurve
from lucflow.trainers.config import SgdConfig, TrainingConfig
from lucflow.trainers.losses import Batch, compute_cross_entropy, compute_outcome_logits

_STEP_DECAY_FACTOR = 0.5
_WARMUP_FRACTION = 0.1


def compute_step_decay(step: int, step_count: int, decay_every: float) -> float:
    """Return the factor on the learning rate, which halves every `decay_every` of the steps."""
    return _STEP_DECAY_FACTOR ** int(step / step_count / decay_every)


def compute_linear_decay(step: int, step_count: int) -> float:
    """Return the factor on the learning rate: a linear warm-up, and then a linear decay."""
    warmup_steps = max(_WARMUP_FRACTION * step_count, 1)
    decay_factor = (step_count - step) / max(step_count - warmup_steps, 1)
    return min((step + 1) / warmup_steps, decay_factor)


class NetworkTask(pl.LightningModule):
    """Trains `network` on a subclass's `compute_loss`. The other arguments are the study's keys.

    SGD follows `compute_step_decay`, and AdamW `compute_linear_decay`.

    Attributes:
        monitor: The logged metric that selects the best epoch.
        monitor_mode: Whether its lowest or its highest value is best.
    """

    monitor = "validation_loss"
    monitor_mode: Literal["min", "max"] = "min"

    def __init__(
        self,
        network: nn.Module,
        optimizer: Literal["sgd", "adamw"],
        steps: int,
        learning_rate: float,
        weight_decay: float,
        momentum: float = 0,
        decay_every: float = 1,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="network")
        self.network = network

    @classmethod
    def from_config(cls, network: nn.Module, config: TrainingConfig, **arguments: Any) -> Self:
        """Take the optimiser's arguments from `config`."""
        keys = {"steps", "learning_rate", "weight_decay", "momentum", "decay_every"}
        optimizer: Any = "sgd" if isinstance(config, SgdConfig) else "adamw"
        return cls(network, optimizer=optimizer, **config.model_dump(include=keys), **arguments)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        hparams = self.hparams
        options = {"lr": hparams["learning_rate"], "weight_decay": hparams["weight_decay"]}
        optimizer: torch.optim.Optimizer
        if hparams["optimizer"] == "sgd":
            options["momentum"] = hparams["momentum"]
            optimizer = torch.optim.SGD(self.parameters(), fused=True, **options)
            schedule = partial(compute_step_decay, decay_every=hparams["decay_every"])
        else:
            optimizer = torch.optim.AdamW(self.parameters(), fused=True, **options)
            schedule = partial(compute_linear_decay)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: schedule(step, hparams["steps"])
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def forward(self, *inputs: Tensor) -> Tensor:
        outputs: Tensor = self.network(*inputs)
        return outputs

    def compute_loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.compute_loss(batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=1)
        return loss

    def validation_step(self, batch: Batch) -> None:
        self.log("validation_loss", self.compute_loss(batch), batch_size=1)


class TransitionTask(NetworkTask):
    """Classifies one transition. A batch is class-balanced: the network's inputs, then the labels.

    Calibration corrects overconfidence later, so the best epoch is that of the highest AUC-PR, at
    the prevalence of `prior_log_odds`.
    """

    monitor = "validation_auc_pr"
    monitor_mode = "max"

    def __init__(self, network: nn.Module, prior_log_odds: float, **arguments: Any) -> None:
        super().__init__(network, **arguments)
        self._validation_outputs: list[tuple[Tensor, Tensor]] = []

    def compute_loss(self, batch: Batch) -> Tensor:
        return compute_cross_entropy(self.network, batch)

    def validation_step(self, batch: Batch) -> None:
        *inputs, labels = batch
        self._validation_outputs.append((self(*inputs).float(), labels))

    def on_validation_epoch_end(self) -> None:
        logits, labels = (
            torch.cat(values).cpu() for values in zip(*self._validation_outputs, strict=True)
        )
        self._validation_outputs.clear()
        self.log("validation_loss", nn.functional.binary_cross_entropy_with_logits(logits, labels))
        is_changed = labels.bool().numpy()
        weights = np.where(is_changed, np.exp(self.hparams["prior_log_odds"]), 1)
        curve = ThresholdCurve.from_scores(logits.nan_to_num().numpy(), is_changed, weights)
        self.log("validation_auc_pr", curve.auc_pr)


class AutoencoderTask(NetworkTask):
    """Denoises windows. A batch is the corrupted windows, and what the network should return."""

    def compute_loss(self, batch: Batch) -> Tensor:
        corrupted, clean = batch
        return nn.functional.mse_loss(self(corrupted), clean)


class SegmentationTask(NetworkTask):
    """Classifies each cell of a crop as persistence or as one of all transitions.

    A batch is the crops' channels and, for the cells that count, their flat indices, the masks of
    `compute_outcome_logits` and their outcomes.
    """

    def compute_loss(self, batch: Batch) -> Tensor:
        channels, indices, logit_masks, labels = batch
        logits = self(channels).permute(0, 2, 3, 1).flatten(0, 2).index_select(0, indices)
        outcome_logits = compute_outcome_logits(logits, logit_masks)
        total_loss = nn.functional.cross_entropy(outcome_logits, labels, reduction="sum")
        return total_loss / max(len(indices), 1)
