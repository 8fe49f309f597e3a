"""A random forest on conventional features, which the established tools also offer."""

import numpy as np

from lucflow.core.tiles import Array
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import ConventionalFeatureExtractor, FeatureExtractor
from lucflow.legend import Transition
from lucflow.models.calibration import compute_smoothed_logits
from lucflow.models.settings import ForestSettings
from lucflow.models.tabular import EstimatorArrays, TabularModel, TrainingTable
from lucflow.models.trees import Tree, pack_trees, predict_raw_scores


class Forest[S: ForestSettings](TabularModel[S]):
    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> FeatureExtractor:
        return ConventionalFeatureExtractor(self.spec.class_names, driver_encoder)

    def fit_estimator(self, transition: Transition, table: TrainingTable) -> EstimatorArrays:
        # Slow to import, and only training needs it.
        from sklearn.ensemble import RandomForestClassifier

        settings = self.spec.settings
        forest = RandomForestClassifier(
            n_estimators=settings.trees,
            max_depth=settings.depth,
            min_samples_leaf=settings.leaf_cells,
            max_features=settings.split_share,
            max_samples=0.5,
            monotonic_cst=table.monotonic_signs,
            random_state=self.spec.seed,
        ).fit(table.features, table.is_changed)
        trees = (
            Tree(
                is_leaf=tree.children_left < 0,
                feature=tree.feature,
                threshold=tree.threshold,
                left=tree.children_left,
                right=tree.children_right,
                value=tree.value[:, 0, 1] / settings.trees,
                depth=tree.max_depth,
            )
            for tree in (estimator.tree_ for estimator in forest.estimators_)
        )
        return {**pack_trees(trees), "bias": np.array(table.prior_correction)}

    def predict_estimator(self, estimator: EstimatorArrays, features: Array) -> Array:
        probabilities = predict_raw_scores(estimator, features)
        return np.asarray(compute_smoothed_logits(probabilities) + estimator["bias"])


MODEL = Forest
