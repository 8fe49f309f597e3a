"""geo-net: a multi-layer perceptron on Table 1's features (paper, section 2.1.1)."""

from torch import nn

from lucflow.models.layers import build_mlp_classifier
from lucflow.models.paper_net import PaperNet
from lucflow.models.settings import PaperNetSettings

HIDDEN_SIZES = {"compact": (64, 32, 16), "paper": (256, 128, 64)}


class GeoNet(PaperNet[PaperNetSettings]):
    def build_network(self) -> nn.Module:
        feature_count = len(self.feature_extractor.feature_names)
        return build_mlp_classifier(feature_count, HIDDEN_SIZES[self.spec.settings.preset])


MODEL = GeoNet
