"""The learned features of conv-net and the autoencoder: the paper's Figures 5 and 6."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import nn

from lucflow.core.tiles import Array, Cells, iter_batches
from lucflow.datasets.state import LandscapeState
from lucflow.datasets.training_pairs import TrainingPair
from lucflow.legend import Transition
from lucflow.models.conv_net import WINDOW_SIZE
from lucflow.models.layers import SpatialWeight
from lucflow.report.plotting import COLORS, add_color_legend, create_subplots
from lucflow.trainers.device import to_image_batch
from lucflow.trainers.windows import read_image_windows

TSNE_SAMPLE_COUNT = 2000
_TSNE_PERPLEXITY = 30  # scikit-learn's default, which the sample count must exceed
_PLOTTED_CHANNEL_COUNT = 6
_PLOTTED_WINDOW_SIZE = 81  # cells
_BATCH_SIZE = 32

# A network's convolutional layers, and the side length of their input windows in cells.
ConvolutionalBackbone = tuple[nn.Sequential, int]


@torch.inference_mode()
def plot_activations(
    extractors: Mapping[str, ConvolutionalBackbone], state: LandscapeState, centre: Cells
) -> Figure:
    """Plot a row for each network: its input, and the first layer's highest-variance channels.

    Args:
        extractors: The networks, by title.
        centre: The cell at the centre of the plotted window.
    """
    column_count = _PLOTTED_CHANNEL_COUNT + 1
    figure, axes_list = create_subplots(len(extractors) * column_count, column_count, aspect=1.05)
    for row, (name, (layers, _)) in enumerate(extractors.items()):
        margin = layers[0].get_parameter("weight").shape[-1] // 2
        image = state.read_image(centre.bounds.pad(_PLOTTED_WINDOW_SIZE // 2 + margin))
        activations = layers[:3](to_image_batch(image))[0].cpu().numpy()
        input_axes, *channel_axes = axes_list[row * column_count : (row + 1) * column_count]
        rgb = np.resize(np.moveaxis(image, 2, 0), (3, *image.shape[:2]))
        input_axes.imshow(np.clip(np.moveaxis(rgb, 0, 2) / 5 + 0.5, 0, 1), interpolation="none")
        input_axes.set_title(name.replace(", ", ",\n"), fontsize=8)
        channels_by_variance = np.argsort(-activations.std(axis=(1, 2)))
        for axes, channel in zip(channel_axes, channels_by_variance, strict=False):
            axes.imshow(activations[channel], cmap="cividis", interpolation="none")
            axes.set_title(f"channel {channel + 1}", fontsize=8)
    for axes in axes_list:
        axes.set_axis_off()
    return figure


@torch.inference_mode()
def _extract_spatial_features(
    extractor: ConvolutionalBackbone, state: LandscapeState, cells: Cells
) -> Array:
    """Return features of shape (cell_count, feature_count)."""
    layers, window_size = extractor
    features = []
    for batch in iter_batches(len(cells), _BATCH_SIZE):
        windows = to_image_batch(read_image_windows(state, cells[batch], window_size))
        features.append(layers(windows).flatten(1))
    return torch.cat(features).cpu().numpy()


def plot_embeddings(
    extractors: Mapping[str, tuple[Transition, ConvolutionalBackbone]],
    test_pair: TrainingPair,
    column_count: int,
    seed: int,
) -> Figure:
    """Plot a t-SNE embedding of the spatial features of test cells, up to half of them changed.

    Args:
        extractors: Each subplot's transition and network, by title.
    """
    figure, axes_list = create_subplots(len(extractors), max(column_count, 2), aspect=0.9)
    for axes, (name, (transition, extractor)) in zip(axes_list, extractors.items(), strict=True):
        rng = np.random.default_rng(seed)
        sample = test_pair.samples[transition]
        changed_count = min(TSNE_SAMPLE_COUNT // 2, int(sample.is_changed.sum()))
        sample = sample.subsample(changed_count, TSNE_SAMPLE_COUNT - changed_count, rng)
        axes.set(title=name, xticks=[], yticks=[])
        if len(sample) > _TSNE_PERPLEXITY:
            features = _extract_spatial_features(extractor, test_pair.state, sample.cells)
            points = TSNE(random_state=seed).fit_transform(features)
            for is_changed, color in zip((False, True), COLORS, strict=False):
                x, y = points[sample.is_changed == is_changed].T
                axes.scatter(x, y, s=5, color=color, alpha=0.7, linewidths=0, rasterized=True)
    add_color_legend(figure, COLORS[:2], ["did not change", "changed"])
    return figure


@torch.inference_mode()
def plot_spatial_weights(extractors: Mapping[str, ConvolutionalBackbone]) -> Figure | None:
    """Plot exp(a·d) + b against distance d, for each channel of each `SpatialWeight` layer.

    Returns:
        None if no network has such a layer.
    """
    weight_layers = {}
    for name, (layers, _) in extractors.items():
        matches = [layer for layer in layers if isinstance(layer, SpatialWeight)]
        for depth, layer in enumerate(matches, start=1):
            weight_layers[f"{name.removeprefix('conv-net, ')}, layer {depth}"] = layer
    if not weight_layers:
        return None
    figure, axes_list = create_subplots(len(weight_layers), column_count=4, aspect=0.7)
    for axes, (title, layer) in zip(axes_list, weight_layers.items(), strict=True):
        distances = torch.linspace(0, float(layer.distance.max()), steps=40)
        weights = layer.compute_weights(distances.to(layer.distance.device)).cpu().numpy()
        cell_distances = distances.numpy() * WINDOW_SIZE / len(layer.distance)
        channel_step = max(weights.shape[1] // 32, 1)
        axes.plot(cell_distances, weights[:, ::channel_step], color=COLORS[0], alpha=0.2)
        axes.plot(cell_distances, weights.mean(axis=1), color="black")
        axes.set(title=title, xlabel="cells from the centre", ylabel="weight")
    return figure
