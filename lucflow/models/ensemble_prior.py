"""An ensemble's prior weights. Planning a run needs them, without the ensemble's imports."""

from collections.abc import Mapping, Sequence

_DEFAULT_WEIGHT = 0.1


def compute_prior_weights(prior: Mapping[str, float], member_names: Sequence[str]) -> list[float]:
    """Return the weight of each of `member_names` in `prior`, normalised to sum to 1."""
    weights = [prior.get(name, _DEFAULT_WEIGHT) for name in member_names]
    return [weight / sum(weights) for weight in weights]
