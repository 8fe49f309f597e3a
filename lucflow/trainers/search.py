"""A seeded quasi-random search over a model's hyperparameters."""

from collections.abc import Mapping

from scipy.stats import qmc

from lucflow.trainers.config import SearchRange


def _compute_quantile(search_range: SearchRange, fraction: float) -> float:
    low, high, is_complement = search_range
    value = low * (high / low) ** fraction
    if isinstance(low, int) and isinstance(high, int):
        return round(value)
    return float(f"{1 - value if is_complement else value:.3g}")


def sample_hyperparameters(
    search_space: Mapping[str, SearchRange], trial: int, seed: int
) -> dict[str, float]:
    """Return the settings that the trial with the index `trial` overrides.

    Trial 0 overrides none. The others follow a Halton sequence, so adding trials leaves the
    earlier ones unchanged.
    """
    if trial == 0:
        return {}
    point = qmc.Halton(len(search_space), seed=seed).random(trial)[-1].tolist()
    return {
        name: _compute_quantile(search_range, fraction)
        for (name, search_range), fraction in zip(search_space.items(), point, strict=True)
    }
