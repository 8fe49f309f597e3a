"""CDAE-net: a classifier on the frozen encoder's latent code and Table 1 (paper, section 2.1.3)."""

import numpy as np
from torch import nn

from lucflow.core.tiles import Array
from lucflow.datasets.features import FeatureExtractor
from lucflow.models.cdae import LATENT_SIDE, LATENT_SIZE, LatentFeatureExtractor
from lucflow.models.layers import build_mlp_classifier, compute_distances_from_centre
from lucflow.models.paper_net import PaperNet
from lucflow.models.settings import CdaeNetSettings

# By preset and size. The preset `paper` is the paper's Table 3, whose last column is `wide`.
HIDDEN_SIZES = {
    ("paper", "narrow"): (579, 579, 579),
    ("paper", "wide"): (579, 579, 579, 100),
    ("compact", "narrow"): (64, 64, 64),
    ("compact", "wide"): (64, 64, 64, 16),
}


class CdaeNet(PaperNet[CdaeNetSettings]):
    @property
    def feature_extractor(self) -> FeatureExtractor:
        return LatentFeatureExtractor(
            self.spec.class_names,
            self.driver_encoder,
            window_size=self.spec.settings.enrichment_window,
            autoencoder=self.dependencies["cdae"],
        )

    def compute_feature_scales(self) -> Array:
        """Scale latent values down with distance; otherwise all 567 would identify the location."""
        latent_scales = 0.3 / (1 + compute_distances_from_centre(LATENT_SIDE).numpy() ** 2)
        scales = super().compute_feature_scales()
        scales[:LATENT_SIZE] = np.resize(latent_scales, LATENT_SIZE)
        return scales

    def build_network(self) -> nn.Module:
        settings = self.spec.settings
        feature_count = len(self.feature_extractor.feature_names)
        return build_mlp_classifier(feature_count, HIDDEN_SIZES[settings.preset, settings.size])


MODEL = CdaeNet
