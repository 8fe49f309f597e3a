"""An edited network gets its own forward pass's probabilities, whatever the fast paths assume."""

from functools import cache

import numpy as np
import pytest
import torch
from model_helpers import SPLITS, TEST_STATE, build_spec
from torch import nn

from lucflow.core.tiles import Cells, Window
from lucflow.models.fast_path import FastPath
from lucflow.models.plugins import import_model_class

CELLS = Cells.from_mask(TEST_STATE.land_use[40:60, 50:70] == 0, Window(40, 50, 20, 20))


class DoubledLinear(nn.Linear):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


class ShiftedBatchNorm(nn.BatchNorm2d):
    def forward(self, inputs):
        return super().forward(inputs) + 1


def build_model(name):
    dependencies = {"cdae": load_briefly_trained("cdae")} if name == "cdae-net" else {}
    return import_model_class(name)(build_spec(name, steps=2, rounds=1), dependencies)


@cache
def train_briefly(name):
    model = build_model(name)
    model.validation_batch_count = 1
    model.fit(SPLITS, checkpoint_directory=None)
    return model.get_state()


def load_briefly_trained(name):
    model = build_model(name)
    model.load_state(train_briefly(name))
    return model


def edit_layers(network, layer_class, edit_layer):
    for container in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, layer in enumerate(container):
            if isinstance(layer, layer_class):
                container[index] = edit_layer(layer)


def change_class(new_class):
    def edit_layer(layer):
        layer.__class__ = new_class
        return layer

    return edit_layer


@pytest.mark.parametrize(
    ("name", "layer_class", "edit_layer"),
    [
        ("conv-net", nn.ReLU, lambda layer: nn.ELU()),
        ("conv-net", nn.MaxPool2d, lambda layer: nn.AvgPool2d(3)),
        ("conv-net", nn.BatchNorm2d, lambda layer: nn.Sequential(layer)),
        ("geo-net", nn.Linear, change_class(DoubledLinear)),
        ("cdae-net", nn.MaxPool2d, lambda layer: nn.AvgPool2d(3)),
        ("field-net", nn.BatchNorm2d, change_class(ShiftedBatchNorm)),
        *((name, (), None) for name in ("conv-net", "cdae-net", "field-net")),
    ],
)
def test_predictions_are_those_of_the_network(name, layer_class, edit_layer, monkeypatch):
    model = load_briefly_trained(name)
    edit_layers(model.dependencies.get("cdae", model).network, layer_class, edit_layer)
    verdicts = []
    is_valid = FastPath.is_valid

    def record_verdict(*arguments):
        verdicts.append(is_valid(*arguments))
        return verdicts[-1]

    monkeypatch.setattr(FastPath, "is_valid", record_verdict)
    actual = model.predict_logits(TEST_STATE, CELLS)
    monkeypatch.setattr(FastPath, "is_valid", lambda *arguments: False)
    np.testing.assert_allclose(actual, model.predict_logits(TEST_STATE, CELLS), atol=1e-4)
    if not torch.cuda.is_available():  # where conv-net has no fast path
        assert all(verdicts) == (edit_layer is None)
