"""Training hyperparameters. The configuration's class selects the optimiser."""

from typing import Annotated, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from lucflow.core.serialization import NonNegative, StrictModel

BatchSize = Annotated[int, Field(ge=2, le=65536)]

DEVICE_ENV_VAR = "LUCFLOW_DEVICE"  # the study's `device`
TENSORBOARD_ENV_VAR = "LUCFLOW_TENSORBOARD"  # the directory of a job's curves; empty for none
GPU_SLOT_ENV_VAR = "LUCFLOW_GPU_SLOT"  # modulo the GPU count, the GPU that a job tries first


class SearchRange(NamedTuple):
    """A log-uniform distribution of a setting; of integers if both bounds are integers."""

    low: float
    high: float
    is_complement: bool = False  # the bounds are those of 1 minus the setting


class TrainingConfig(StrictModel):
    steps: PositiveInt = 1000
    """Maximum number of optimiser steps, of one mini-batch each."""
    batch_size: BatchSize = 256
    """Number of cells, windows or crops in a mini-batch."""
    learning_rate: PositiveFloat = 0.05
    """Peak learning rate."""
    weight_decay: NonNegative = 3e-3
    """Weight decay coefficient, which shrinks the weights towards zero."""
    rounds: PositiveInt = 10
    """Number of epochs that `steps` is divided into; each ends with validation and a checkpoint."""
    patience: PositiveInt = 4
    """Early stopping: stop after this many epochs (`rounds`) without a better validation score."""


class SgdConfig(TrainingConfig):
    """The paper's optimiser: stochastic gradient descent with step decay and gradient noise."""

    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """Momentum coefficient of stochastic gradient descent."""
    decay_every: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Interval at which the learning rate halves, as a fraction of `steps`."""
    gradient_noise: NonNegative = 3e-3
    """η: the gradient noise at step t has the variance η / (1 + t)^0.55."""


class AdamWConfig(TrainingConfig):
    """AdamW, with a linear warm-up of the learning rate and then a linear decay."""
