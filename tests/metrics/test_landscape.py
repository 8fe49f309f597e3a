"""Landscape metrics, against hand-worked values and PyLandStats."""

import numpy as np
import pytest

from lucflow.core.tiles import NODATA
from lucflow.metrics.landscape import compute_landscape_metrics


def measure_map(land_use, class_count, cell_height=30.0, cell_width=30.0):
    land_use = np.asarray(land_use, np.uint8)
    hectares = np.full(land_use.shape, cell_height * cell_width / 1e4, np.float32)
    row_spacing = np.tile([cell_height, cell_width], (len(land_use), 1))
    return compute_landscape_metrics(land_use, class_count, hectares, row_spacing)


def test_metrics_of_a_small_map_with_oblong_cells():
    land_use = [[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1], [1, 1, NODATA, 0]]
    metrics = measure_map(land_use, class_count=3, cell_height=200.0, cell_width=50.0)
    edge_metres = 3 * 200 + 3 * 50
    expected = {
        "patch_count": [1, 2, 0],
        "mean_patch_ha": [10, 2.5, np.nan],
        "largest_patch_index": [100 * 10 / 15, 100 * 3 / 15, 0],
        "edge_density": [edge_metres / 15, edge_metres / 15, 0],
        "aggregation_index": [100 * 12 / 13, 100 * 3 / 5, np.nan],
        "core_area_ha": [1, 0, 0],
    }
    assert list(metrics) == list(expected)
    np.testing.assert_allclose(list(metrics.values()), list(expected.values()))


def test_metrics_equal_those_of_pylandstats():
    rows, cols = np.indices((40, 50))
    land_use = (rows * rows // 37 + cols * cols // 53 + rows * cols // 29) // 3 % 3
    land_use[(rows - 20) ** 2 + (cols - 10) ** 2 < 30] = NODATA
    land_use[:3, 30:] = NODATA
    # From PyLandStats 3.1.0 with its defaults. It has no aggregation index.
    expected = {
        "patch_count": [25, 19, 20],
        "mean_patch_ha": [2.322, 2.88, 2.655],
        "largest_patch_index": [5.69723, 4.17797, 4.01519],
        "edge_density": [248.327, 252.84862, 249.41219],
        "core_area_ha": [7.38, 3.15, 2.07],
    }
    metrics = measure_map(land_use, class_count=3)
    for name, values in expected.items():
        assert metrics[name] == pytest.approx(values, rel=1e-5)
