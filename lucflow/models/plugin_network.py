"""The model of a torch module that a plugin registered."""

from typing import ClassVar

from torch import Tensor, nn

from lucflow.core.errors import StudyError
from lucflow.models.plugins import Registration
from lucflow.models.settings import PluginNetworkSettings
from lucflow.models.window_net import WindowNet
from lucflow.trainers.device import get_device


class _ShapeAdapter(nn.Module):
    """Passes `module` contiguous windows, which `view` needs, and returns log-odds (batch,)."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, windows: Tensor, features: Tensor) -> Tensor:
        logits: Tensor = self.module(windows.contiguous(), features)
        if logits.shape not in ((len(features),), (len(features), 1)):
            raise StudyError(
                f"{type(self.module).__name__}.forward must return one log-odds for each of the "
                f"{len(features)} cells of a batch, but returned the shape {tuple(logits.shape)}."
            )
        return logits.reshape(-1)


class PluginNetwork(WindowNet[PluginNetworkSettings]):
    registration: ClassVar[Registration]

    @property
    def window_size(self) -> int:
        return self.spec.settings.window

    def build_network(self) -> nn.Module:
        feature_count = len(self.feature_extractor.feature_names)
        arguments = self.registration.get_arguments(self.spec.settings)
        return _ShapeAdapter(self.registration.model(self.band_count, feature_count, **arguments))

    def initialise_network(self, network: nn.Module) -> nn.Module:
        """The module keeps its own initial weights, which may be pretrained."""
        return network.to(get_device())


MODEL = PluginNetwork
