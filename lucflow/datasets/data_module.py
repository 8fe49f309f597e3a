"""The Lightning data module of every network: sampled training batches, and fixed ones."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pytorch_lightning as pl
from torch import Tensor
from torch.utils.data import DataLoader

type _Batch = tuple[Tensor, ...]


class SampledDataModule(pl.LightningDataModule):
    """Each training batch depends on `seed` and its step alone, so that a fit resumes exactly.

    The trainer must reload the data loaders in every epoch.

    Args:
        sample_batch: Returns a training batch, drawn with the generator that it is passed.
        validation_batches: If there are none, validation is skipped.
        seed: Of all steps.
        step_count: The training batches of all epochs together.
        epoch_count: An upper limit; all epochs but the last are equally long.
    """

    def __init__(
        self,
        sample_batch: Callable[[np.random.Generator], _Batch],
        validation_batches: Sequence[_Batch],
        seed: Sequence[int],
        step_count: int,
        epoch_count: int,
    ) -> None:
        super().__init__()
        self.sample_batch = sample_batch
        self.validation_batches = validation_batches
        self.seed = seed
        self.step_count = step_count
        self.steps_per_epoch = math.ceil(step_count / epoch_count)
        self.epoch_count = math.ceil(step_count / self.steps_per_epoch)

    def create_generators(self, step: int) -> tuple[int, np.random.Generator]:
        """Return the seed of torch's generator in `step`, and the generator of its batch."""
        rng = np.random.default_rng([*self.seed, step])
        return int(rng.integers(1 << 62)), rng

    def _load_batch(self, step: int) -> _Batch:
        return self.sample_batch(self.create_generators(step)[1])

    def train_dataloader(self) -> DataLoader[_Batch]:
        assert self.trainer
        first_step = self.trainer.current_epoch * self.steps_per_epoch
        steps = range(first_step, min(first_step + self.steps_per_epoch, self.step_count))
        return DataLoader(steps, batch_size=None, collate_fn=self._load_batch)  # type: ignore[arg-type]

    def val_dataloader(self) -> DataLoader[_Batch]:
        return DataLoader(self.validation_batches, batch_size=None, collate_fn=tuple)  # type: ignore[arg-type]
