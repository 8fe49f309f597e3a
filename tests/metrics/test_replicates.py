import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lucflow.metrics.replicates import summarise_replicates

REFERENCE_SCORES = {0: 0.10, 1: 0.30, 2: 0.20, 3: 0.90}
DEEP_SCORES = {2: 0.26, 0: 0.12, 1: 0.31, 4: 0.50}


def summarise_scores(scores_by_row):
    rows = [
        {"variant": variant, "model": model, "seed": seed, "kappa": score}
        for (variant, model), scores in scores_by_row.items()
        for seed, score in scores.items()
    ]
    keys = ["variant", "model"]
    summary = summarise_replicates(pd.DataFrame(rows), keys, ["kappa"], {"variant": "default"})
    return summary.set_index(keys)


def test_differences_are_paired_over_the_seeds_that_both_have():
    summary = summarise_scores({("default", "a"): REFERENCE_SCORES, ("deep", "a"): DEEP_SCORES})
    row = summary.loc["deep", "a"]
    expected = stats.ttest_rel([0.12, 0.31, 0.26], [0.10, 0.30, 0.20]).confidence_interval(0.95)
    assert row["difference"] == pytest.approx(0.03)
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)
    values = list(DEEP_SCORES.values())
    assert row[["mean", "std", "count"]].tolist() == pytest.approx(
        [np.mean(values), np.std(values, ddof=1), 4]
    )


def test_one_seed_has_no_interval_and_a_model_without_a_reference_has_no_difference():
    summary = summarise_scores(
        {("default", "a"): {0: 0.1}, ("deep", "a"): {0: 0.3}, ("deep", "b"): {0: 0.5}}
    )
    assert summary["difference"].tolist() == pytest.approx([0, 0.2, np.nan], nan_ok=True)
    assert summary[["std", "difference_low", "difference_high"]].isna().all(axis=None)
