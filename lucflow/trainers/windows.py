"""Extraction of square image windows around cells, on the network's device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lucflow.core.tiles import Array, Cells, Window
from lucflow.datasets.state import LandscapeState
from lucflow.trainers.device import get_device, to_tensor

_MAX_CACHED_IMAGE_BYTES = {"cpu": 64 << 20, "cuda": 1 << 30}
_FLOAT32_BYTES = 4


def read_image_windows(state: LandscapeState, cells: Cells, window_size: int) -> Array:
    """Read the window centred on each of `cells` separately; the shape is (cell, y, x, band)."""
    return np.stack(
        [
            state.read_image(Window(top=row, left=col, height=1, width=1).pad(window_size // 2))
            for row, col in zip(cells.rows.tolist(), cells.cols.tolist(), strict=True)
        ]
    )


def extract_windows(image: Tensor, rows: Array, cols: Array, window_size: int) -> Tensor:
    """Copy the windows of `image` (y, x, band) with top-left corners at `rows` and `cols`.

    Returns:
        A tensor of shape (window, y, x, band).
    """
    views = image.unfold(0, window_size, 1).unfold(1, window_size, 1).permute(0, 1, 3, 4, 2)
    return views[to_tensor(rows), to_tensor(cols)].contiguous()


class WindowLoader:
    """Caches a state's image on the device if it is small enough, and else reads each window."""

    def __init__(self, window_size: int) -> None:
        self._window_size = window_size
        self._cached_images: dict[LandscapeState, Tensor] = {}

    def _load_windows(self, state: LandscapeState, cells: Cells) -> Tensor:
        size = self._window_size
        height, width = state.land_use.shape
        padded_extent = Window(top=0, left=0, height=height, width=width).pad(size // 2)
        image_bytes = _FLOAT32_BYTES * state.band_count * math.prod(padded_extent.shape)
        if image_bytes > _MAX_CACHED_IMAGE_BYTES[get_device().type]:
            return to_tensor(read_image_windows(state, cells, size))
        if state not in self._cached_images:
            self._cached_images[state] = to_tensor(state.read_image(padded_extent))
        return extract_windows(self._cached_images[state], cells.rows, cells.cols, size)

    def __call__(
        self, states: Sequence[LandscapeState], state_index: Array, cells: Cells
    ) -> Tensor:
        """Return windows (cell, y, x, band); `state_index` is each cell's index in `states`."""
        windows_by_state = [
            self._load_windows(states[index], cells[state_index == index])
            for index in np.unique(state_index)
        ]
        if len(windows_by_state) == 1:
            return windows_by_state[0]
        inverse_order = np.argsort(np.argsort(state_index, kind="stable"))
        return torch.cat(windows_by_state)[to_tensor(inverse_order)]
