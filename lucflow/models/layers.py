"""Layers and weight utilities that the networks share."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lucflow.core.tiles import Array
from lucflow.trainers.device import get_device


def compute_distances_from_centre(size: int) -> Tensor:
    """Return each cell's Euclidean distance, in cells, from the centre of a size×size window."""
    offsets = torch.arange(size) - size // 2
    return torch.hypot(offsets[:, None].float(), offsets.float())


class SpatialWeight(nn.Module):
    """y = x · (exp(a · distance) + b), with a and b learned per channel (equations 1 and 2)."""

    distance: Tensor

    def __init__(self, channel_count: int, map_size: int) -> None:
        super().__init__()
        self.register_buffer("distance", compute_distances_from_centre(map_size), persistent=False)
        # From slow to fast decay, so that some channels cover the window and some only its centre.
        self.a = nn.Parameter(-torch.logspace(start=-1, end=0.3, steps=channel_count))
        self.b = nn.Parameter(torch.zeros(channel_count))

    def compute_weights(self, distance: Tensor) -> Tensor:
        """Return the weights at `distance`, in cells; the shape is (*distance.shape, channel)."""
        return torch.exp(distance[..., None] * self.a) + self.b

    def compute_weight_map(self) -> Tensor:
        """Return the weight of each cell of the feature map, with the shape (channel, y, x)."""
        return self.compute_weights(self.distance).permute(2, 0, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.compute_weight_map()


def build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, padding: int = 0
) -> nn.Sequential:
    """Return a Conv2d without bias, a BatchNorm2d and a ReLU."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, padding=padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def build_hidden_layers(sizes: Sequence[int]) -> list[nn.Module]:
    """Return a Linear, a BatchNorm1d and a ReLU for each consecutive pair of `sizes`."""
    return [
        layer
        for in_features, out_features in pairwise(sizes)
        for layer in (
            nn.Linear(in_features, out_features, bias=False),
            nn.BatchNorm1d(out_features),
            nn.ReLU(inplace=True),
        )
    ]


def build_mlp_classifier(in_features: int, hidden_sizes: Sequence[int]) -> nn.Sequential:
    """Return a multi-layer perceptron that outputs log-odds of shape (batch,).

    The paper's final sigmoid is applied by the loss and by the calibration.
    """
    return nn.Sequential(
        *build_hidden_layers([in_features, *hidden_sizes]),
        nn.Linear(hidden_sizes[-1], out_features=1),
        nn.Flatten(start_dim=0),
    )


def initialise_network(network: nn.Module) -> nn.Module:
    """Apply Glorot initialisation, and move `network` to the device in channels-last format."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network.to(get_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def export_weights(network: nn.Module) -> dict[str, Array]:
    """Return the state dict of `network` as NumPy arrays."""
    return {name: values.cpu().numpy() for name, values in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    """Load the result of `export_weights` into `network`, and set it to eval mode."""
    network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
    network.eval()
