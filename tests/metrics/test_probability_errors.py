import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from lucflow.core.tiles import NODATA
from lucflow.demand.groups import CellGroups
from lucflow.metrics.probability_errors import ProbabilityErrors, encode_one_hot


def compute_errors(probabilities, initial, actual, class_count, regions=None):
    return ProbabilityErrors.from_forecast(
        lambda tile: probabilities[:, *tile.slices],
        initial,
        actual,
        class_count,
        np.full(initial.shape, 2, np.float32),
        regions or CellGroups(),
    )


def test_errors_of_no_change_have_hand_worked_values():
    initial = np.zeros((8, 24), np.uint8)
    actual = initial.copy()
    actual[0, :3] = 1  # a class that the forecast lacks
    actual[:, 16:] = NODATA
    regions = CellGroups(np.repeat([[1, 0, 2]], 8, axis=1).repeat(8, axis=0), 3)
    errors = compute_errors(encode_one_hot(initial, 1), initial, actual, 2, regions)
    assert errors.brier_score == pytest.approx(2 * 3 / 128)
    assert errors.block_sizes == [8, 16, 32]
    assert errors.compute_block_rmse(8) == pytest.approx(np.sqrt(2 * 6**2 / 4))
    assert errors.compute_block_rmse(32) == errors.region_rmse == pytest.approx(6)


def test_errors_across_tiles_equal_those_of_the_whole_arrays():
    rng = np.random.default_rng(0)
    shape = 45, 800
    actual = rng.integers(3, size=shape, dtype=np.uint8)
    probabilities = np.moveaxis(rng.dirichlet([1, 2, 3], shape), -1, 0).astype(np.float32)
    errors = compute_errors(probabilities, actual, actual, 3)
    expected = brier_score_loss(actual.ravel(), probabilities.reshape(3, -1).T)
    assert errors.brier_score == pytest.approx(expected)
    cell_errors = np.pad(2 * (probabilities - encode_one_hot(actual, 3)), [(0, 0), (0, 19), (0, 0)])
    block_errors = cell_errors.reshape(3, 2, 32, 25, 32).sum(axis=(2, 4))
    assert errors.compute_block_rmse(32) == pytest.approx(np.sqrt(np.mean(block_errors**2)), 1e-5)
