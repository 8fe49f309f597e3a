"""The model of a scikit-learn classifier that a plugin registered."""

from typing import Any, ClassVar

import numpy as np
import skops.io
from sklearn.base import clone

from lucflow.core.tiles import Array
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import (
    ConventionalFeatureExtractor,
    FeatureExtractor,
    MultiscaleFeatureExtractor,
)
from lucflow.legend import Transition
from lucflow.models.base import ModelState
from lucflow.models.calibration import compute_smoothed_logits
from lucflow.models.plugins import Registration, is_seed_parameter
from lucflow.models.settings import PluginEstimatorSettings
from lucflow.models.tabular import TabularModel, TrainingTable


class PluginEstimator(TabularModel[PluginEstimatorSettings]):
    """Each of `estimators` has a fitted "classifier", which is stored in skops's format."""

    registration: ClassVar[Registration]

    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> FeatureExtractor:
        if self.spec.settings.features == "conventional":
            return ConventionalFeatureExtractor(self.spec.class_names, driver_encoder)
        return MultiscaleFeatureExtractor(
            self.spec.class_names, driver_encoder, self.encoding.bands
        )

    def fit_estimator(self, transition: Transition, table: TrainingTable) -> dict[str, Any]:
        classifier = clone(self.registration.model)
        seeds = dict.fromkeys(filter(is_seed_parameter, classifier.get_params()), self.spec.seed)
        classifier.set_params(**self.registration.get_arguments(self.spec.settings), **seeds)
        classifier.fit(table.features, table.is_changed.astype(int))
        return {"classifier": classifier, "bias": np.array(table.prior_correction)}

    def predict_estimator(self, estimator: dict[str, Any], features: Array) -> Array:
        classifier = estimator["classifier"]
        if hasattr(classifier, "predict_proba"):
            logits = compute_smoothed_logits(classifier.predict_proba(features)[:, 1])
        else:
            logits = classifier.decision_function(features)
        return np.asarray(logits + estimator["bias"])

    def get_state(self) -> ModelState:
        model_state = super().get_state()
        for name, value in model_state.arrays.items():
            if name.endswith("classifier"):
                model_state.arrays[name] = np.frombuffer(skops.io.dumps(value), np.uint8)
        return model_state

    def load_state(self, model_state: ModelState) -> None:
        """Only the types of scikit-learn, and of the packages of the registered one, are loaded."""
        super().load_state(model_state)
        registered = self.registration.model
        parts = [registered, *registered.get_params().values()]
        modules = [type(part).__module__ for part in parts if hasattr(part, "fit")]
        packages = {"sklearn", *(module.partition(".")[0] for module in modules)}
        # skops names a type or a function by its import path.
        functions = {
            f"{part.__module__}.{part.__name__}" for part in parts if hasattr(part, "__name__")
        }
        for estimator in self.estimators:
            data = estimator["classifier"].tobytes()
            trusted = [
                name
                for name in skops.io.get_untrusted_types(data=data)
                if name.partition(".")[0] in packages or name in {*functions, "numpy.dtype"}
            ]
            estimator["classifier"] = skops.io.loads(data, trusted=trusted)


MODEL = PluginEstimator
