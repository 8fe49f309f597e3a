"""Inference-time rewriting of trained networks: BatchNorm fusion and faster linear layers."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

# With at most this many weights, converting the inputs for oneDNN takes longer than it saves.
_ONEDNN_WEIGHT_THRESHOLD = 10_000


class InferenceLinear(nn.Module):
    """inputs @ weight.T + bias. On AMD processors oneDNN is twice as fast as torch's default."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        use_onednn = (
            weight.is_cpu
            and weight.numel() > _ONEDNN_WEIGHT_THRESHOLD
            and torch.backends.mkldnn.is_available()
        )
        self.weight = weight.to_mkldnn() if use_onednn else weight
        self.bias = bias

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.weight.is_mkldnn:
            return nn.functional.linear(inputs, self.weight, self.bias)
        product = nn.functional.linear(inputs.to_mkldnn(), self.weight).to_dense()
        return product if self.bias is None else product.add_(self.bias)


def fuse_batch_norm(network: nn.Module) -> nn.Module:
    """Return a faster copy of `network`, which must be in eval mode, with the same outputs.

    Each BatchNorm is fused into the layer before it, and each Linear becomes an `InferenceLinear`.
    """
    fused_network = copy.deepcopy(network).requires_grad_(False)
    containers = [module for module in fused_network.modules() if isinstance(module, nn.Sequential)]
    for container in containers:
        layers: list[nn.Module] = []
        for layer in container:
            if isinstance(layer, nn.BatchNorm1d) and isinstance(layers[-1], nn.Linear):
                layers[-1] = fuse_linear_bn_eval(layers[-1], layer)
            elif isinstance(layer, nn.BatchNorm2d) and isinstance(layers[-1], nn.Conv2d):
                layers[-1] = fuse_conv_bn_eval(layers[-1], layer)
            else:
                layers.append(layer)
        del container[:]
        container.extend(
            InferenceLinear(layer.weight, layer.bias) if isinstance(layer, nn.Linear) else layer
            for layer in layers
        )
    return fused_network
