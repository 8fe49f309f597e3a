"""Fitting a task with Lightning's trainer, early stopping and checkpoints.

Importing Lightning takes seconds, so a model imports this module only in `fit`.
"""

import logging
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import TensorBoardLogger

from lucflow.core.progress import log
from lucflow.datasets.data_module import SampledDataModule
from lucflow.trainers.callbacks import GradientNoise, History, StepSeed
from lucflow.trainers.config import TENSORBOARD_ENV_VAR, SgdConfig, TrainingConfig
from lucflow.trainers.device import get_device, has_native_bfloat16
from lucflow.trainers.history import EpochMetrics
from lucflow.trainers.losses import Batch
from lucflow.trainers.tasks import NetworkTask


def _read_callback_states(path: Path, best: ModelCheckpoint) -> dict[str, Any]:
    """Return the callbacks' states in the checkpoint `path`; none if a fit cannot resume from it.

    Lightning forgets the best epoch of a checkpoint whose directory has moved.
    """
    if not path.exists():
        return {}
    try:
        states = torch.load(path, map_location="cpu", weights_only=True).get("callbacks", {})
    except pickle.UnpicklingError, RuntimeError, EOFError, OSError:
        states = {}
    if not os.path.exists(states.get(best.state_key, {}).get("best_model_path", "")) or (
        states[best.state_key]["dirpath"] != best.dirpath
    ):
        log.info("restarting at step 0: %s is not a checkpoint of this directory's fit", path)
        return {}
    return dict(states)


def _build_trainer(data: SampledDataModule, callbacks: list[pl.Callback]) -> pl.Trainer:
    device = get_device()
    logger = None
    if log_directory := os.environ.get(TENSORBOARD_ENV_VAR):
        logger = TensorBoardLogger(log_directory, name="", default_hp_metric=False, flush_secs=5)
        callbacks = [*callbacks, LearningRateMonitor(logging_interval="epoch")]
    return pl.Trainer(
        accelerator=device.type,
        devices=1 if device.index is None else [device.index],
        precision="bf16-mixed" if has_native_bfloat16(device) else "32-true",
        max_epochs=data.epoch_count,
        reload_dataloaders_every_n_epochs=1,
        num_sanity_val_steps=0,
        limit_val_batches=None if data.validation_batches else 0,
        callbacks=callbacks,
        logger=logger or False,
        enable_progress_bar=False,
        enable_model_summary=False,
        # Snakemake manages the cluster job; Lightning must not read Slurm's variables.
        plugins=[LightningEnvironment()],
    )


def _fit_in_directory(
    task: NetworkTask, data: SampledDataModule, config: TrainingConfig, directory: Path
) -> list[EpochMetrics]:
    history = History(config.steps)
    callbacks = [StepSeed(lambda step: data.create_generators(step)[0]), history]
    if isinstance(config, SgdConfig) and config.gradient_noise:
        callbacks.append(GradientNoise(config.gradient_noise))
    # The last epoch is the best if there is no validation.
    best = last = ModelCheckpoint(directory, "last", enable_version_counter=False)
    early_stopping = EarlyStopping(task.monitor, patience=config.patience, mode=task.monitor_mode)
    if data.validation_batches:
        best = ModelCheckpoint(
            directory,
            "best",
            monitor=task.monitor,
            mode=task.monitor_mode,
            save_weights_only=True,
            enable_version_counter=False,
        )
        callbacks += [early_stopping, best]
    last_path = directory / "last.ckpt"
    if states := _read_callback_states(last_path, best):
        for callback in (history, best):
            callback.load_state_dict(states[callback.state_key])
        log.info("resuming at step %d", history.epochs[-1].step)
    # Lightning would go on with a fit that has stopped early.
    if not states.get(early_stopping.state_key, {}).get("stopped_epoch"):
        trainer = _build_trainer(data, [*callbacks, last])
        trainer.fit(task, data, ckpt_path=last_path if states else None, weights_only=True)
    checkpoint = torch.load(best.best_model_path, map_location="cpu", weights_only=True)
    task.load_state_dict(checkpoint["state_dict"])
    return history.epochs


def fit_task(
    task: NetworkTask,
    config: TrainingConfig,
    sample_batch: Callable[[np.random.Generator], Batch],
    validation_batches: Sequence[Batch],
    seed: Sequence[int],
    checkpoint_directory: Path | None,
) -> list[EpochMetrics]:
    """Train `task` in place, and leave its network in eval mode with its best epoch's weights.

    Args:
        task: Has the network, the loss and the optimiser.
        config: Gives the steps, the epochs, the early stopping and the gradient noise.
        sample_batch: Returns a training batch, drawn with the generator that it is passed.
        validation_batches: If there are none, the last epoch is the best.
        seed: With the step number, seeds each step's batch and torch.
        checkpoint_directory: Written after each epoch. Training resumes from what it holds.

    Returns:
        The metrics of each epoch.
    """
    data = SampledDataModule(sample_batch, validation_batches, seed, config.steps, config.rounds)
    device = get_device()
    for logger_name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with (
        TemporaryDirectory() as temporary_directory,
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        directory = checkpoint_directory or Path(temporary_directory)
        history = _fit_in_directory(task.train(), data, config, directory)
    task.to(device).eval()
    return history
