"""The parts of the losses that prediction and scoring share with training, without Lightning."""

from torch import Tensor, nn

Batch = tuple[Tensor, ...]


def compute_cross_entropy(network: nn.Module, batch: Batch) -> Tensor:
    """Return the mean binary cross-entropy on `batch`: the network's inputs, then the labels."""
    *inputs, labels = batch
    return nn.functional.binary_cross_entropy_with_logits(network(*inputs), labels)


def compute_outcome_logits(logits: Tensor, logit_masks: Tensor) -> Tensor:
    """Add `logit_masks` to the (cell, transition) `logits`, and prepend a 0 for persistence."""
    return nn.functional.pad(logits + logit_masks, (1, 0))
