"""Logistic regression on conventional features: the established tools' baseline."""

import numpy as np

from lucflow.core.tiles import Array
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import ConventionalFeatureExtractor, FeatureExtractor
from lucflow.legend import Transition
from lucflow.models.settings import LogisticSettings
from lucflow.models.tabular import EstimatorArrays, TabularModel, TrainingTable


class Logistic(TabularModel[LogisticSettings]):
    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> FeatureExtractor:
        return ConventionalFeatureExtractor(self.spec.class_names, driver_encoder)

    def fit_estimator(self, transition: Transition, table: TrainingTable) -> EstimatorArrays:
        # Slow to import, and only training needs it.
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler()
        features = scaler.fit_transform(table.features.astype(float))
        while True:  # drop the drivers whose coefficients violate their sign, and refit
            regression = LogisticRegression(
                alpha=self.spec.settings.penalty, solver="newton-cholesky"
            )
            regression.fit(features, table.is_changed)
            if table.monotonic_signs is None:
                break
            has_wrong_sign = regression.coef_[0] * table.monotonic_signs < 0
            if not has_wrong_sign.any():
                break
            features[:, has_wrong_sign] = 0
        weights = regression.coef_[0] / scaler.scale_
        bias = regression.intercept_[0] - weights @ scaler.mean_ + table.prior_correction
        return {"weights": weights, "bias": np.array(bias)}

    def predict_estimator(self, estimator: EstimatorArrays, features: Array) -> Array:
        return np.asarray(features @ estimator["weights"] + estimator["bias"])


MODEL = Logistic
