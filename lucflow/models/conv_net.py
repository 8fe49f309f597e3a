"""conv-net: convolutions with spatial weights, and Table 1's features (paper, section 2.1.2)."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from lucflow.core.tiles import Array, iter_batches
from lucflow.models.layers import (
    SpatialWeight,
    build_conv_block,
    build_hidden_layers,
    build_mlp_classifier,
)
from lucflow.models.settings import ConvNetSettings
from lucflow.models.window_net import WindowNet
from lucflow.trainers.device import get_device

if TYPE_CHECKING:
    from lucflow.models.winograd import WinogradConvolutions

WINDOW_SIZE = 27
POOL_SIZE = 3
# The filter counts and the dense layers' sizes, by preset and size. The preset `paper` is the
# paper's Table 2, whose last column is `wide`.
LAYER_SIZES = {
    ("paper", "narrow"): ((128, 256, 512, 1024), (1036, 400, 80, 7)),
    ("paper", "wide"): ((256, 512, 1024, 2048), (2048, 800, 300, 120, 60)),
    ("compact", "narrow"): ((16, 32, 48, 64), (76, 48, 16, 7)),
    ("compact", "wide"): ((32, 64, 96, 128), (128, 96, 48, 24, 16)),
}
_BRANCH_HIDDEN_SIZE = 32
_WINOGRAD_BATCH_SIZE = 256


class ConvNetwork(nn.Module):
    """The network of the paper's Table 2: an image branch, a feature branch and a classifier."""

    def __init__(
        self,
        band_count: int,
        feature_count: int,
        filter_counts: Sequence[int],
        hidden_sizes: Sequence[int],
        kernel_size: int = 3,
        use_spatial_weight: bool = True,
        pooling: str = "max",
    ) -> None:
        super().__init__()
        # The first convolution reads real neighbours instead of padding.
        self.window_size = WINDOW_SIZE + kernel_size - 1
        pooling_class = nn.MaxPool2d if pooling == "max" else nn.AvgPool2d
        layers: list[nn.Module] = []
        map_size = WINDOW_SIZE
        for depth, (in_channels, out_channels) in enumerate(pairwise([band_count, *filter_counts])):
            padding = kernel_size // 2 if depth else 0
            layers += build_conv_block(in_channels, out_channels, kernel_size, padding)
            if use_spatial_weight:
                layers.append(SpatialWeight(out_channels, map_size))
            if depth < 2:
                layers.append(pooling_class(POOL_SIZE))
                map_size //= POOL_SIZE
        self.convolutions = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.branch = nn.Sequential(
            *build_hidden_layers([feature_count, _BRANCH_HIDDEN_SIZE]),
            nn.Linear(_BRANCH_HIDDEN_SIZE, feature_count),
        )
        self.classifier = build_mlp_classifier(filter_counts[-1] + feature_count, hidden_sizes)

    def classify_features(self, spatial_features: Tensor, features: Tensor) -> Tensor:
        """Return log-odds (batch,) from the output of `convolutions` and Table 1's features."""
        logits: Tensor = self.classifier(
            torch.cat([spatial_features, self.branch(features)], dim=1)
        )
        return logits

    def forward(self, windows: Tensor, features: Tensor) -> Tensor:
        return self.classify_features(self.convolutions(windows), features)


class ConvNet(WindowNet[ConvNetSettings]):
    network: ConvNetwork

    def build_network(self) -> nn.Module:
        settings = self.spec.settings
        filter_counts, hidden_sizes = LAYER_SIZES[settings.preset, settings.size]
        return ConvNetwork(
            band_count=self.band_count,
            feature_count=len(self.feature_extractor.feature_names),
            filter_counts=filter_counts,
            hidden_sizes=hidden_sizes,
            kernel_size=settings.filter_size,
            use_spatial_weight=settings.spatial_weight,
            pooling=settings.pooling,
        )

    @property
    def window_size(self) -> int:
        return self.network.window_size

    def predict_tile(self, image: Tensor, rows: Array, cols: Array, features: Tensor) -> Tensor:
        def predict_fast(indices: Array) -> Tensor:
            batches = self._predict_winograd(image, rows[indices], cols[indices], features[indices])
            return torch.cat(list(batches))

        def predict_plain(indices: Array) -> Tensor:
            return WindowNet.predict_tile(
                self, image, rows[indices], cols[indices], features[indices]
            )

        settings = self.spec.settings
        has_paper_layers = (
            settings.spatial_weight and settings.pooling == "max" and settings.filter_size == 3
        )
        use_winograd = (
            has_paper_layers
            and get_device().type == "cpu"
            and self.fast_path.is_valid(predict_fast, predict_plain, len(rows))
        )
        return (predict_fast if use_winograd else predict_plain)(np.arange(len(rows)))

    def _predict_winograd(
        self, image: Tensor, rows: Array, cols: Array, features: Tensor
    ) -> Iterator[Tensor]:
        """Yield the same log-odds as the network, sharing the first convolution."""
        feature_map = self._winograd_convolutions.compute_shared_feature_map(image)
        for batch in iter_batches(len(rows), _WINOGRAD_BATCH_SIZE):
            spatial_features = self._winograd_convolutions(feature_map, rows[batch], cols[batch])
            yield self.fused_network.classify_features(spatial_features, features[batch])

    @cached_property
    def _winograd_convolutions(self) -> WinogradConvolutions:
        # It imports numba, which prediction on a GPU does not need.
        from lucflow.models.winograd import WinogradConvolutions

        return WinogradConvolutions(self.fused_network.convolutions)


MODEL = ConvNet
