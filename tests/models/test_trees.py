"""Decision trees as plain arrays."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from lucflow.models.boosting import export_booster
from lucflow.models.trees import predict_raw_scores


def test_exported_trees_match_scikit_learn_and_reject_missing_features():
    features = np.random.default_rng(0).integers(50, size=(3000, 5)).astype(np.float32) / 7
    labels = np.sin(features).sum(axis=1) > 0
    booster = HistGradientBoostingClassifier(max_iter=30).fit(features, labels)
    tree_arrays = export_booster(booster, logit_offset=0)
    actual = predict_raw_scores(tree_arrays, features) + tree_arrays["bias"]
    assert actual == pytest.approx(booster.decision_function(features), abs=1e-5)
    with pytest.raises(ValueError, match=r"\['feature'\] contains index 4, expected less than 2"):
        predict_raw_scores(tree_arrays, features[:, :2])
