"""A random forest on the latent code and Table 1's features, as the paper's conclusion suggests."""

from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import FeatureExtractor
from lucflow.models.cdae import LatentFeatureExtractor
from lucflow.models.forest import Forest
from lucflow.models.settings import CdaeForestSettings


class CdaeForest(Forest[CdaeForestSettings]):
    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> FeatureExtractor:
        return LatentFeatureExtractor(
            self.spec.class_names,
            driver_encoder,
            window_size=self.spec.settings.enrichment_window,
            autoencoder=self.dependencies["cdae"],
        )


MODEL = CdaeForest
