"""Encoding of a landscape state as the input channels of a fully convolutional network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lucflow.core.tiles import NODATA, Array, Window
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.state import LandscapeState


@dataclass(frozen=True)
class ChannelEncoder:
    """Stacks the one-hot map, the drivers, the image bands and, optionally, the last change."""

    class_names: Sequence[str]
    driver_encoder: DriverEncoder
    band_count: int
    has_history: bool

    @property
    def channel_names(self) -> list[str]:
        names = [*self.class_names, *self.driver_encoder.feature_names]
        names += [f"band {band}" for band in range(1, self.band_count + 1)]
        if self.has_history:
            names += [*(f"was {name}" for name in self.class_names), "history is known"]
        return names

    @property
    def driver_slice(self) -> slice:
        """The channels that hold the drivers."""
        start = len(self.class_names)
        return slice(start, start + len(self.driver_encoder.feature_names))

    def encode_window(self, state: LandscapeState, window: Window) -> Array:
        """Return channels of shape (y, x, channel), which are 0 outside the study area."""
        one_hot = state.read_one_hot(window)
        driver_channels = self.driver_encoder.encode_window(state, window)
        channel_groups = [one_hot, *(values[..., None] for values in driver_channels)]
        if self.band_count:
            channel_groups.append(state.read_image(window))
        if self.has_history and state.previous_land_use is not None:
            previous_state = replace(state, land_use=state.previous_land_use)
            previous_one_hot = previous_state.read_one_hot(window)
            history_mask = previous_one_hot.sum(axis=2, keepdims=True)
            channel_groups += [(previous_one_hot - one_hot) * history_mask, history_mask]
        elif self.has_history:
            channel_groups.append(np.zeros((*window.shape, state.class_count + 1), np.float32))
        channels = np.concatenate(channel_groups, axis=2)
        channels[window.read_padded(state.land_use, NODATA) == NODATA] = 0
        return channels
