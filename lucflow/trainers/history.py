"""The entries of a network's training log."""

from typing import NamedTuple


class EpochMetrics(NamedTuple):
    """The metrics at the end of an epoch. The field names are stored in log.csv and checkpoints."""

    step: int
    train_loss: float
    validation_loss: float | None = None
    validation_auc_pr: float | None = None
