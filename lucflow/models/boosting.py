"""Gradient-boosted trees on multiscale features."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from lucflow.core.tiles import Array
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import MultiscaleFeatureExtractor
from lucflow.datasets.training_pairs import DatasetSplits
from lucflow.legend import Transition
from lucflow.models.settings import BoostingSettings
from lucflow.models.tabular import EstimatorArrays, TabularModel, TrainingTable
from lucflow.models.trees import Tree, pack_trees, predict_raw_scores

# The trees use the features of this many most common classes, and of their transition's two.
_COMMON_CLASS_COUNT = 4
# A transition with at most this many changed cells gets half as many trees.
_MAX_RARE_TRANSITION_CELLS = 2000


class Boosting(TabularModel[BoostingSettings]):
    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> MultiscaleFeatureExtractor:
        return MultiscaleFeatureExtractor(
            self.spec.class_names,
            driver_encoder,
            self.encoding.bands,
            self.encoding.history,
            self.encoding.coordinates,
        )

    def fit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> None:
        cell_counts = splits.train[-1].state.class_cell_counts
        self._rare_classes = np.argsort(-cell_counts, kind="stable")[_COMMON_CLASS_COUNT:].tolist()
        super().fit(splits, checkpoint_directory)

    def refit(self, splits: DatasetSplits, checkpoint_directory: Path | None) -> bool:
        if self.spec.settings.refit:
            self.fit_all_estimators(splits.train_and_validation)
        return self.spec.settings.refit

    def fit_estimator(self, transition: Transition, table: TrainingTable) -> EstimatorArrays:
        # Slow to import, and only training needs it.
        from sklearn.ensemble import HistGradientBoostingClassifier

        settings = self.spec.settings
        signs = table.monotonic_signs
        monotonic_features = () if signs is None else np.flatnonzero(signs)
        extractor = self.build_feature_extractor(self.feature_extractor.driver_encoder)
        feature_indices = extractor.get_feature_indices(
            excluded_classes=[index for index in self._rare_classes if index not in transition],
            excluded_reliefs=monotonic_features,
        )
        is_rare = table.is_changed.sum() <= _MAX_RARE_TRANSITION_CELLS
        booster = HistGradientBoostingClassifier(
            learning_rate=settings.learning_rate,
            max_iter=math.ceil(settings.trees / 2) if is_rare else settings.trees,
            max_depth=settings.depth,
            min_samples_leaf=min(settings.leaf_cells, len(table.is_changed) // 20 + 1),
            l2_regularization=10,
            max_features=settings.split_share,
            max_bins=63,
            monotonic_cst=None if signs is None else signs[feature_indices],
            early_stopping=False,
            random_state=self.spec.seed,
        ).fit(table.features[:, feature_indices], table.is_changed)
        tree_arrays = export_booster(booster, table.prior_correction)
        return tree_arrays | {"feature": feature_indices[tree_arrays["feature"]].astype(np.uint32)}

    def predict_estimator(self, estimator: EstimatorArrays, features: Array) -> Array:
        return np.asarray(predict_raw_scores(estimator, features) + estimator["bias"])


def export_booster(booster: Any, logit_offset: float) -> EstimatorArrays:
    """Convert a fitted HistGradientBoostingClassifier to arrays; `logit_offset` adds to its bias.

    scikit-learn has no public API for these trees, so a test compares the predictions.
    """
    trees = (
        Tree(
            is_leaf=nodes["is_leaf"].astype(bool),
            feature=nodes["feature_idx"],
            threshold=nodes["num_threshold"],
            left=nodes["left"],
            right=nodes["right"],
            value=nodes["value"],
            depth=nodes["depth"].max(),
        )
        for nodes in (predictor.nodes for (predictor,) in booster._predictors)
    )
    bias = booster._baseline_prediction.item() + logit_offset
    return {**pack_trees(trees), "bias": np.array(bias)}


MODEL = Boosting
