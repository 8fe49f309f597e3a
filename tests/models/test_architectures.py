"""The networks against the paper's Tables 2 and 3, its equations 1 and 2, and section 2.1.4."""

import numpy as np
import pytest
import torch
from torch import nn

from lucflow.models import cdae, cdae_net, conv_net, field_net
from lucflow.models.layers import SpatialWeight, build_mlp_classifier, initialise_network


def describe_layers(network):
    formatters = {
        nn.Conv2d: lambda layer: f"conv-{layer.out_channels}",
        nn.ConvTranspose2d: lambda layer: f"deconv-{layer.out_channels}",
        nn.Linear: lambda layer: f"dense-{layer.out_features}",
        SpatialWeight: lambda _: "weight",
        nn.MaxPool2d: lambda layer: f"max-{layer.kernel_size}/{layer.stride}",
        nn.MaxUnpool2d: lambda _: "unpool",
        nn.AdaptiveAvgPool2d: lambda _: "average",
        nn.Dropout: lambda _: "dropout",
    }
    return " ".join(
        formatters[type(layer)](layer) for layer in network.modules() if type(layer) in formatters
    )


def build_conv_network(preset, size):
    filter_counts, hidden_sizes = conv_net.LAYER_SIZES[preset, size]
    return conv_net.ConvNetwork(
        band_count=7, feature_count=12, filter_counts=filter_counts, hidden_sizes=hidden_sizes
    )


@pytest.mark.parametrize(
    ("size", "expected_convolutions", "expected_in_features", "expected_classifier"),
    [
        (
            "narrow",
            "conv-128 weight max-3/3 conv-256 weight max-3/3 "
            "conv-512 weight conv-1024 weight average",
            1036,
            "dense-1036 dense-400 dense-80 dense-7 dense-1",
        ),
        (
            "wide",
            "conv-256 weight max-3/3 conv-512 weight max-3/3 "
            "conv-1024 weight conv-2048 weight average",
            2060,
            "dense-2048 dense-800 dense-300 dense-120 dense-60 dense-1",
        ),
    ],
)
def test_conv_net_matches_table_2(
    size, expected_convolutions, expected_in_features, expected_classifier
):
    network = build_conv_network("paper", size)
    assert describe_layers(network.convolutions) == expected_convolutions
    assert describe_layers(network.classifier) == expected_classifier
    assert network.classifier[0].in_features == expected_in_features
    weight_shapes = [
        layer.compute_weight_map().shape[1:]
        for layer in network.modules()
        if isinstance(layer, SpatialWeight)
    ]
    assert weight_shapes == [(27, 27), (9, 9), (3, 3), (3, 3)]
    assert network(torch.zeros(2, 7, 29, 29), torch.zeros(2, 12)).shape == (2,)
    compact_network = build_conv_network("compact", size)
    assert list(map(type, compact_network.modules())) == list(map(type, network.modules()))


def test_cdae_net_matches_table_3():
    network = cdae.Autoencoder(band_count=7, filter_counts=cdae.FILTER_COUNTS["paper"])
    windows = torch.zeros(2, 7, 89, 89)
    assert describe_layers(network.encoder) == "conv-64 max-3/3 conv-128 max-3/3 conv-7"
    assert describe_layers(network.decoder) == "conv-128 unpool deconv-64 unpool deconv-7"
    assert network.encoder(windows).flatten(1).shape == (2, 567)
    assert network(windows).shape == (2, 7, 81, 81)
    narrow, wide = (
        describe_layers(build_mlp_classifier(579, cdae_net.HIDDEN_SIZES["paper", size]))
        for size in ("narrow", "wide")
    )
    assert narrow == "dense-579 dense-579 dense-579 dense-1"
    assert wide == "dense-579 dense-579 dense-579 dense-100 dense-1"


def test_spatial_weight_matches_equations_1_and_2():
    layer = SpatialWeight(channel_count=2, map_size=5)
    with torch.no_grad():
        layer.a.copy_(torch.tensor([-0.5, -2.0]))
        layer.b.copy_(torch.tensor([0.1, 0.0]))
    y = layer(torch.full((1, 2, 5, 5), 3.0))
    assert y[0, 0, 2, 2].item() == pytest.approx(3 * 1.1)
    assert y[0, 0, 0, 3].item() == pytest.approx(3 * (np.exp(-0.5 * np.sqrt(5)) + 0.1))
    assert y[0, 1, 2, 4].item() == pytest.approx(3 * np.exp(-4))
    y.sum().backward()
    assert layer.a.grad.all() and layer.b.grad.all()


def test_field_net_halo_covers_the_receptive_field():
    network = field_net.FieldNetwork(in_channels=2, out_channels=1, width=8).eval()
    for offset in range(field_net.STRIDE):
        inputs = torch.randn(4, 2, 160, 160, requires_grad=True)
        centre = 80 + offset
        network(inputs)[:, 0, centre, centre].sum().backward()
        radius = (inputs.grad.abs().sum(dim=(0, 1)).nonzero() - centre).abs().max()
        assert 30 < radius <= field_net.HALO_SIZE


def test_initial_weights_have_the_glorot_variance():
    (layer,) = initialise_network(nn.Sequential(nn.Linear(in_features=300, out_features=100)))
    assert layer.weight.var().item() == pytest.approx(2 / 400, rel=0.05)
