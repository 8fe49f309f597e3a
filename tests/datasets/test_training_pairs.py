"""The spatial holdout, and the sampling of training cells."""

import numpy as np
import pytest
from scipy import ndimage
from support import make_smooth_field

from lucflow.core.tiles import NODATA, Window
from lucflow.datasets import training_pairs
from lucflow.datasets.holdout import select_validation_blocks, select_validation_strip
from lucflow.datasets.training_pairs import BlockMask, draw_samples
from lucflow.legend import Transition

TRANSITION = Transition(0, 1)


def test_holdout_covers_15_percent_and_splits_a_clustered_transition():
    start_map = np.zeros((1100, 1100), np.uint8)
    end_map = (make_smooth_field(start_map.shape, scale=2) > 1.5).astype(np.uint8)
    full_window = Window(top=0, left=0, height=1100, width=1100)
    block_mask = select_validation_blocks(start_map, end_map, [TRANSITION], seed=0)
    assert block_mask.block_size == 81
    assert block_mask.read_window(full_window).mean() == pytest.approx(0.15, abs=0.01)

    end_map[10:30, 10:30] = 2
    transitions = [TRANSITION, Transition(0, 2)]
    block_mask = select_validation_blocks(start_map, end_map, transitions, seed=0)
    assert 0 < block_mask.read_window(full_window)[end_map == 2].mean() < 1

    strip_mask = select_validation_strip(start_map, end_map, [TRANSITION]).read_window(full_window)
    assert strip_mask.mean() == pytest.approx(0.15, abs=0.02)
    assert ndimage.label(strip_mask)[1] == 1


def test_samples_lie_in_block_mask_and_weights_sum_to_its_cell_count(monkeypatch):
    monkeypatch.setattr(training_pairs, "MAX_UNCHANGED_CELLS", 500)
    start_map = (make_smooth_field((90, 90), scale=4) > 1).astype(np.uint8)
    end_map = (make_smooth_field((90, 90), scale=1, seed=1) > 1).astype(np.uint8)
    end_map[:10] = NODATA
    block_mask = BlockMask(block_size=45, is_selected=np.array([[True, False], [True, False]]))
    full_sample = draw_samples(start_map, end_map, block_mask, [TRANSITION], seed=0)[TRANSITION]
    assert full_sample.cells.cols.max() < 45
    assert full_sample.cells.rows.min() >= 10
    assert np.array_equal(full_sample.is_changed, full_sample.cells.read_values(end_map) == 1)
    assert np.sum(~full_sample.is_changed) == 500

    is_eligible = (start_map == 0)[10:, :45]
    changed_count = np.sum(is_eligible & (end_map[10:, :45] == 1))
    rng = np.random.default_rng(0)
    for sample in (full_sample, full_sample.subsample(max_changed=20, max_unchanged=30, rng=rng)):
        assert sample.weights.sum() == pytest.approx(is_eligible.sum())
        assert sample.weights[sample.is_changed].sum() == pytest.approx(changed_count)
