"""Means, deviations and paired differences of scores over seeds."""

from collections.abc import Mapping, Sequence

import pandas as pd
from scipy.stats import t as student_t

CONFIDENCE = 0.95


def summarise_replicates(
    runs: pd.DataFrame, keys: Sequence[str], scores: Sequence[str], reference: Mapping[str, object]
) -> pd.DataFrame:
    """Return a row for each combination of `keys` and each score.

    A difference is paired with the row of the same seed and other keys that has the values of
    `reference`. Its interval is mean ± t · std / √n, over the n seeds that both have.

    Args:
        runs: The columns `keys`, `seed` and `scores`.
        keys: The columns that identify a row, apart from its seed.
        scores: The columns to summarise.
        reference: The reference's values of some of `keys`.

    Returns:
        `keys`, and `score, mean, std, count, difference, difference_low, difference_high`.
    """
    # Stacking, unlike melting, keeps each row's scores together.
    values = runs.set_index([*keys, "seed"])[list(scores)].rename_axis(columns="score").stack()
    rows = values.astype(float).reset_index(name="value")
    is_reference = (rows[list(reference)] == pd.Series(reference)).all(axis=1)
    pair_keys = [*(key for key in keys if key not in reference), "seed", "score"]
    reference_rows = rows.loc[is_reference, [*pair_keys, "value"]]
    rows = rows.merge(reference_rows, "left", pair_keys, suffixes=("", "_reference"))
    rows["difference"] = rows["value"] - rows["value_reference"]
    groups = rows.groupby([*keys, "score"], sort=False, dropna=False)
    summary = groups["value"].agg(["mean", "std", "count"])
    differences = groups["difference"].agg(["mean", "sem", "count"])
    margin = student_t.ppf((1 + CONFIDENCE) / 2, differences["count"] - 1) * differences["sem"]
    summary["difference"] = differences["mean"]
    summary["difference_low"] = differences["mean"] - margin
    summary["difference_high"] = differences["mean"] + margin
    return pd.DataFrame(summary.reset_index())
