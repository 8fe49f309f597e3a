"""Intensity analysis, against Pontius and Khallaghi's R package intensity.analysis.

The tables and results are those that J. D. De Alban published for Tanintharyi, Myanmar, at
github.com/dondealban/learning-intensity-analysis.
"""

import numpy as np
import pytest

from lucflow.demand.intensity import compute_gains_and_losses, compute_intensities

# fmt: off
CROSS_TABLES = {
    (1992, 1997): [
        [357443, 1840, 2049, 1, 1069, 49], [58, 58808, 304, 0, 13, 11], [5, 0, 17359, 2, 0, 0],
        [191, 3, 51, 9727, 2, 2], [0, 1, 0, 0, 23371, 0], [0, 0, 0, 0, 0, 963],
    ],
    (1997, 2004): [
        [291273, 15817, 46846, 3670, 16, 75], [18, 24427, 9, 0, 1, 0], [181, 207, 59644, 619, 0, 1],
        [12, 2, 0, 19743, 6, 0], [8, 1, 0, 9, 9710, 2], [0, 0, 0, 0, 0, 1025],
    ],
    (2004, 2015): [
        [283838, 2816, 4212, 24, 599, 3], [200, 40181, 59, 0, 0, 14], [783, 335, 104849, 0, 532, 0],
        [2, 6, 0, 1088, 0, 7], [65, 12, 27, 0, 23877, 60], [66, 1, 2, 1, 5, 9658],
    ],
}
# fmt: on
PERIOD_1, PERIOD_2, PERIOD_3 = CROSS_TABLES


@pytest.mark.parametrize(
    ("key", "expected_intensity", "expected_uniform", "expected_verdict"),
    [
        (("interval", "change", PERIOD_1, None, None), 0.00238780365, 0.00762253401, "slow"),
        (("interval", "change", PERIOD_2, None, None), 0.0203727212, 0.00762253401, "fast"),
        (("category", "loss", PERIOD_1, 0, None), 0.00276340802, 0.00238780365, "active"),
        (("category", "gain", PERIOD_1, None, 0), 0.000142019642, 0.00238780365, "dormant"),
        (("category", "gain", PERIOD_3, None, 2), 0.00358142622, 0.00188820142, "active"),
        (("transition", "gain", PERIOD_1, 3, 0), 0.00382919006, 0.000458190149, "targets"),
        (("transition", "gain", PERIOD_1, 1, 2), 0.00102713113, 0.00105448771, "avoids"),
        (("transition", "gain", PERIOD_2, 0, 1), 0.00631699855, 0.00510077914, "targets"),
    ],
)
def test_intensities_match_published_example(
    key, expected_intensity, expected_uniform, expected_verdict
):
    cross_tables = {period: np.array(table) for period, table in CROSS_TABLES.items()}
    entries = {
        (entry.level, entry.kind, entry.period, entry.source, entry.target): entry
        for entry in compute_intensities(cross_tables)
    }
    assert entries[key].intensity == pytest.approx(expected_intensity, rel=1e-8)
    assert entries[key].uniform_intensity == pytest.approx(expected_uniform, rel=1e-8)
    assert entries[key].verdict == expected_verdict


def test_loss_intensity_equals_gain_intensity_of_reversed_period():
    cross_table = np.array(CROSS_TABLES[PERIOD_1])
    losses = {
        (entry.source, entry.target): (entry.area, entry.intensity, entry.uniform_intensity)
        for entry in compute_intensities({PERIOD_1: cross_table})
        if (entry.level, entry.kind) == ("transition", "loss")
    }
    reversed_gains = {
        (entry.target, entry.source): (entry.area, entry.intensity, entry.uniform_intensity)
        for entry in compute_intensities({PERIOD_1: cross_table.T})
        if (entry.level, entry.kind) == ("transition", "gain")
    }
    assert len(losses) == 25
    assert losses == reversed_gains


def test_gains_losses_and_annual_rate_match_published_example():
    columns = compute_gains_and_losses(np.array(CROSS_TABLES[PERIOD_1]), year_count=5)
    forest_row = {name: values[0] for name, values in columns.items()}
    expected = {
        "gain_ha": 5 * 50.8,
        "loss_ha": 5 * 1001.6,
        "net_ha": -4754,
        "annual_rate": np.log(357697 / 362451) / 5,
    }
    assert forest_row == pytest.approx(expected)
