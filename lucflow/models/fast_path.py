"""Guarding an optimised forward pass, which may assume layers that someone has since edited."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lucflow.core.progress import log
from lucflow.core.tiles import Array

_SAMPLE_SIZE = 16  # cells in one comparison
_VERIFIED_CELL_COUNT = 48  # after which the fast path is trusted
_TOLERANCE = 1e-3


class FastPath:
    """Decides whether a network's fast path may stand in for its own forward pass."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._is_valid = True
        self._verified_count = 0

    def is_valid(
        self,
        compute_fast: Callable[[Array], Tensor],
        compute_plain: Callable[[Array], Tensor],
        cell_count: int,
    ) -> bool:
        """Compare both on a sample of `cell_count` cells, until enough cells have agreed.

        Each function takes the indices of the sampled cells. A fast path that fails or differs once
        is never used again.
        """
        if self._is_valid and self._verified_count < _VERIFIED_CELL_COUNT and cell_count:
            sample = np.linspace(0, cell_count - 1, min(cell_count, _SAMPLE_SIZE)).astype(np.intp)
            expected = compute_plain(sample)
            try:
                torch.testing.assert_close(
                    compute_fast(sample), expected, rtol=_TOLERANCE, atol=_TOLERANCE
                )
            except Exception as error:  # an edited network can break its assumptions in any way
                self._is_valid = False
                log.info(
                    "%s does not fit the network's layers, so the slower forward pass is used: %s",
                    self._description,
                    str(error).strip().partition("\n")[0],
                )
            self._verified_count += len(sample)
        return self._is_valid
