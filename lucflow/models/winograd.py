"""conv-net's convolutions for many windows of one image, exactly and several times faster.

The spatial weights depend on the position in the window, so only the first convolution is shared
between windows. The later ones output 3×3 blocks, which Winograd's F(3×3, 3×3) computes with 25
matrix products instead of 81. Arrays are channels-last, so that the inner loops vectorise.

In the kernels, n indexes windows, (i, j) blocks, (u, v) the cells of a block, (p, q) the
interpolation points, and c channels.
"""

import numpy as np
import torch
from torch import Tensor, nn

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array, iter_batches
from lucflow.models.fusion import InferenceLinear
from lucflow.models.layers import SpatialWeight

# The Toom-Cook transforms for the interpolation points 0, 1, -1, 2 and infinity.
_INPUT_TRANSFORM = np.array(
    [[2, -1, -2, 1, 0], [0, -2, -1, 1, 0], [0, 2, -3, 1, 0], [0, -1, 0, 1, 0], [0, 2, -1, -2, 1]],
    np.float32,
)
_FILTER_TRANSFORM = np.array([[3, 0, 0], [-3, -3, -3], [-1, 1, -1], [1, 2, 4], [0, 0, 6]]) / 6
_OUTPUT_TRANSFORM = np.array([[1, 1, 1, 1, 0], [0, 1, -1, 2, 0], [0, 1, 1, 4, 1]], np.float32)
_MAP_SIZES = (27, 9, 3, 3)  # the side of each convolution's output
_CPU_CACHE_BYTES = 8 << 20
_BYTES_PER_BLOCK_CHANNEL = 25 * 4  # a float32 at each of 5×5 points


@compile_kernel(fastmath=True)
def _apply_weights_and_pool(feature_map: Array, rows: Array, cols: Array, weights: Array) -> Array:
    """Weight and max-pool each window of `feature_map`, and pad it with one cell of zeros."""
    pooled_size = len(weights) // 3
    channel_count = feature_map.shape[2]
    pooled = np.zeros((len(rows), pooled_size + 2, pooled_size + 2, channel_count), np.float32)
    for n in range(len(rows)):
        for i in range(pooled_size):
            for j in range(pooled_size):
                out = pooled[n, i + 1, j + 1]
                col = cols[n] + 3 * j
                out[:] = -1e30
                for u in range(3):
                    x = feature_map[rows[n] + 3 * i + u, col:]
                    w = weights[3 * i + u, 3 * j :]
                    for c in range(channel_count):
                        pair_max = max(x[0, c] * w[0, c], x[1, c] * w[1, c])
                        out[c] = max(out[c], pair_max, x[2, c] * w[2, c])
    return pooled


@compile_kernel(fastmath=True, inline="always")
def _combine_rows(out: Array, coefficients: Array, x: Array) -> None:
    """Set `out` to the linear combination of the first five rows of `x`."""
    k0, k1, k2 = coefficients[0], coefficients[1], coefficients[2]
    k3, k4 = coefficients[3], coefficients[4]
    for c in range(len(out)):
        out[c] = k0 * x[0, c] + k1 * x[1, c] + k2 * x[2, c] + k3 * x[3, c] + k4 * x[4, c]


@compile_kernel(fastmath=True)
def _transform_inputs(padded: Array) -> Array:
    """Apply the input transform to each 5×5 patch; the result's shape is (25, block, channel)."""
    window_count = len(padded)
    blocks_per_side = (padded.shape[1] - 2) // 3
    channel_count = padded.shape[3]
    block_count = window_count * blocks_per_side * blocks_per_side
    transformed = np.empty((25, block_count, channel_count), np.float32)
    row_transformed = np.empty((5, 5, channel_count), np.float32)
    for block in range(block_count):
        n = block // blocks_per_side**2
        i = block // blocks_per_side % blocks_per_side
        j = block % blocks_per_side
        for u in range(5):
            for q in range(5):
                patch_row = padded[n, 3 * i + u, 3 * j :]
                _combine_rows(row_transformed[q, u], _INPUT_TRANSFORM[q], patch_row)
        for q in range(5):
            for p in range(5):
                out = transformed[5 * p + q, block]
                _combine_rows(out, _INPUT_TRANSFORM[p], row_transformed[q])
    return transformed


@compile_kernel(fastmath=True)
def _transform_outputs(
    products: tuple[Array, ...], bias: Array, weights: Array, output: Array
) -> None:
    """Transform `products` back to 3×3 blocks in `output`, with bias, ReLU and spatial weights.

    If a window has nine blocks, each is max-pooled.
    """
    blocks_per_side = len(weights) // 3
    channel_count = len(bias)
    product_row = np.empty((5, channel_count), np.float32)
    row_transformed = np.empty((3, 5, channel_count), np.float32)
    value = np.empty(channel_count, np.float32)
    zero = np.float32(0)
    for block in range(len(products[0])):
        n = block // blocks_per_side**2
        i = block // blocks_per_side % blocks_per_side
        j = block % blocks_per_side
        for p in range(5):
            for q in range(5):
                product = products[5 * p + q][block]
                for c in range(channel_count):
                    product_row[q, c] = product[c]
            for v in range(3):
                _combine_rows(row_transformed[v, p], _OUTPUT_TRANSFORM[v], product_row)
        for u in range(3):
            for v in range(3):
                _combine_rows(value, _OUTPUT_TRANSFORM[u], row_transformed[v])
                w = weights[3 * i + u, 3 * j + v]
                is_first_write = blocks_per_side == 1 or u + v == 0
                out = output[n, i + 1, j + 1] if blocks_per_side > 1 else output[n, u + 1, v + 1]
                for c in range(channel_count):
                    weighted = max(value[c] + bias[c], zero) * w[c]
                    out[c] = weighted if is_first_write else max(out[c], weighted)


def _export_weight_map(layer: SpatialWeight) -> Array:
    """Return the layer's weights as a contiguous array of shape (y, x, channel)."""
    return np.ascontiguousarray(layer.compute_weight_map().permute(1, 2, 0).numpy())


class _WinogradLayer:
    """A padded 3×3 convolution with its ReLU and spatial weight; it outputs 3×3 cells a window."""

    def __init__(self, convolution: nn.Conv2d, spatial_weight: SpatialWeight) -> None:
        assert convolution.bias is not None
        transformed = np.einsum(
            "pu,qv,oiuv->pqoi",
            _FILTER_TRANSFORM,
            _FILTER_TRANSFORM,
            convolution.weight.numpy(),
            optimize=True,
        )
        filters = torch.from_numpy(np.ascontiguousarray(transformed, np.float32)).flatten(0, 1)
        self._linear_layers = [InferenceLinear(matrix) for matrix in filters]
        self._bias = convolution.bias.numpy()
        self._weights = _export_weight_map(spatial_weight)
        block_count = (len(self._weights) // 3) ** 2
        channel_count = convolution.in_channels + convolution.out_channels
        self.bytes_per_window = _BYTES_PER_BLOCK_CHANNEL * block_count * channel_count

    def __call__(self, padded: Array) -> Array:
        transformed = torch.from_numpy(_transform_inputs(padded))
        products = tuple(
            linear(inputs).numpy()
            for inputs, linear in zip(transformed, self._linear_layers, strict=True)
        )
        output = np.zeros((len(padded), 5, 5, len(self._bias)), np.float32)
        _transform_outputs(products, self._bias, self._weights, output)
        return output


class WinogradConvolutions:
    """Equivalent to the `convolutions` of a ConvNetwork with the paper's layers.

    The network's BatchNorm layers must have been fused.

    Raises:
        ValueError: The layers have other shapes, for which the kernels would read out of bounds.
    """

    def __init__(self, convolutions: nn.Sequential) -> None:
        conv_layers = [layer for layer in convolutions if isinstance(layer, nn.Conv2d)]
        spatial_weights = [layer for layer in convolutions if isinstance(layer, SpatialWeight)]
        actual = [(*layer.weight.shape[1:], *layer.stride) for layer in conv_layers[1:]]
        actual += [(len(layer.a), len(layer.distance)) for layer in spatial_weights]
        channel_counts = [layer.out_channels for layer in conv_layers]
        expected: list[tuple[int, ...]] = [(count, 3, 3, 1, 1) for count in channel_counts[:-1]]
        expected += zip(channel_counts, _MAP_SIZES, strict=True)
        if actual != expected or conv_layers[0].weight.shape[2:] + conv_layers[0].stride != (
            3,
            3,
            1,
            1,
        ):
            raise ValueError(f"the layers have the shapes {actual}, and not {expected}")
        self._first_convolution = conv_layers[0]
        self._first_weights = _export_weight_map(spatial_weights[0])
        self._layers = [
            _WinogradLayer(layer, spatial_weight)
            for layer, spatial_weight in zip(conv_layers[1:], spatial_weights[1:], strict=True)
        ]

    def compute_shared_feature_map(self, image: Tensor) -> Array:
        """Return the first convolution and ReLU of `image` (1, band, y, x), as (y, x, channel)."""
        feature_map = self._first_convolution(image).relu_()[0]
        return np.ascontiguousarray(feature_map.permute(1, 2, 0).numpy())

    def __call__(self, feature_map: Array, rows: Array, cols: Array) -> Tensor:
        """Return features (window, channel) of the windows with top-left corners (rows, cols)."""
        second_layer, third_layer, fourth_layer = self._layers
        # The second convolution has the most cells; small batches keep them in the CPU cache.
        batch_size = max(_CPU_CACHE_BYTES // second_layer.bytes_per_window, 1)
        second_outputs = [
            second_layer(
                _apply_weights_and_pool(feature_map, rows[batch], cols[batch], self._first_weights)
            )
            for batch in iter_batches(len(rows), batch_size)
        ]
        padded_output = fourth_layer(third_layer(np.concatenate(second_outputs)))
        return torch.from_numpy(padded_output[:, 1:4, 1:4].mean(axis=(1, 2)))
