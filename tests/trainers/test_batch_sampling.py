"""Sampling and augmentation of training batches, against the paper's section 2.1.4."""

import numpy as np
import pytest
import torch
from support import make_smooth_field

from lucflow.datasets.state import Imagery, LandscapeState
from lucflow.trainers.device import get_device
from lucflow.trainers.sampling import BalancedBootstrap, ColourJitter


def test_batches_are_balanced_and_sampled_with_replacement():
    is_changed = np.arange(1000) < 3
    indices = BalancedBootstrap(is_changed).sample_indices(64, np.random.default_rng(0))
    assert len(indices) == 64
    assert is_changed[indices].sum() == 32


def test_colour_jitter_shifts_windows_along_the_principal_components():
    land_use = np.zeros((60, 60), np.uint8)
    brightness = make_smooth_field((60, 60), scale=1)
    imagery = Imagery(np.dstack([brightness, -2 * brightness]), land_use, np.zeros((1, 2)))
    state = LandscapeState(land_use, class_count=1, row_spacing=np.ones((60, 2)), imagery=imagery)
    rng = np.random.default_rng(0)
    apply_jitter = ColourJitter(state, strength=0.1, rng=rng)
    shifted = apply_jitter(torch.zeros(2000, 3, 3, 2, device=get_device()), rng).cpu().numpy()
    assert np.ptp(shifted, axis=(1, 2)).max() == 0
    assert shifted[..., 1] == pytest.approx(-2 * shifted[..., 0], abs=1e-3)
    assert shifted[..., 0].std() == pytest.approx(0.1, rel=0.1)
