"""The trend of a series of maps, and the selection and cycles of its transitions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lucflow.core.tiles import NODATA
from lucflow.demand.cycles import limit_flow_cycles
from lucflow.demand.selection import require_trainable_transitions
from lucflow.demand.transitions import count_class_cells, cross_tabulate
from lucflow.demand.trend import Trend, cross_tabulate_year_pairs
from lucflow.legend import Legend
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.estimates import estimate_trend_areas

CELL_COUNT = 100_000


def fit_trend(flat_maps, class_count):
    """Return the trend of 1-D maps that are keyed by year, and the last map's class counts."""
    maps = {year: np.uint8(values)[None] for year, values in flat_maps.items()}
    trend = Trend.fit(cross_tabulate_year_pairs(maps, class_count), sorted(maps))
    return trend, count_class_cells(maps[max(maps)], class_count)


def project_flows(flat_maps, horizon_years, class_count=3):
    trend, class_cell_counts = fit_trend(flat_maps, class_count)
    return trend.project_flows(class_cell_counts, horizon_years)


def make_map_pair(cross_table):
    """Return 1-D start and end maps whose cross-tabulation is `cross_table`."""
    pair_codes = np.repeat(np.arange(np.size(cross_table)), np.ravel(cross_table))
    return np.divmod(pair_codes, len(cross_table))


def make_annual_maps(built_counts, error_rate=0.0):
    """Return 1-D maps from 2000 on: class 1 in the first cells, with `error_rate` flipped."""
    rng = np.random.default_rng(0)
    return {
        year: (np.arange(CELL_COUNT) < built_count) ^ (rng.random(CELL_COUNT) < error_rate)
        for year, built_count in enumerate(built_counts, start=2000)
    }


def test_year_pair_tables_equal_direct_cross_tabulation():
    rng = np.random.default_rng(0)
    maps = {
        year: np.uint8([0, 0, 0, 1, 2, NODATA])[rng.integers(6, size=(800, 9))]
        for year in (1, 2, 4)
    }
    cross_tables = cross_tabulate_year_pairs(maps, class_count=3)
    assert list(cross_tables) == [(1, 2), (1, 4), (2, 4)]
    for (start_year, end_year), table in cross_tables.items():
        expected = cross_tabulate(maps[start_year], maps[end_year], class_count=3)
        assert np.array_equal(table, expected)


def test_class_with_equal_gains_and_losses_keeps_its_area():
    """The river (class 2) loses 10 % of its area, and gains 0.3 % of the forest's."""
    start_map, end_map = make_map_pair([[60_000, 3000, 200], [0, 30_000, 0], [200, 0, 1800]])
    trend, class_cell_counts = fit_trend({2000: start_map, 2010: end_map}, class_count=3)
    flows = trend.project_flows(class_cell_counts, horizon_years=40)
    assert abs(flows.net_gains[2]) < 0.001 * class_cell_counts[2]
    assert flows.gross[2, 0] > 200

    start_map, end_map = make_map_pair([[63_000, 0, 200], [0, 30_000, 0], [200, 0, 1800]])
    flows = project_flows({2000: start_map, 2010: end_map}, horizon_years=40)
    assert flows.net_gains == pytest.approx(0, abs=1e-6)


def test_projection_is_similar_for_map_intervals_of_8_2_and_1_years():
    start_map, end_map = make_map_pair([[44_425, 2183, 423], [8, 40_208, 134], [944, 1064, 24_174]])
    change_years = np.random.default_rng(0).uniform(1991, 1999, len(start_map))
    totals = []
    for interval in (8, 2, 1):
        maps = {
            year: np.where(change_years <= year, end_map, start_map)
            for year in range(1991, 2000, interval)
        }
        flows = project_flows(maps, horizon_years=31)
        totals.append([-flows.net_gains[0], flows.net_gains[1], flows.gross[0].sum()])
    assert totals[1] == pytest.approx(totals[0], rel=0.1)
    assert totals[2] == pytest.approx(totals[0], rel=0.1)


def test_steady_growth_continues_after_noisy_last_year():
    maps = make_annual_maps([10_000, 11_000, 12_000, 13_000, 14_000, 15_000, 14_500])
    flows = project_flows(maps, horizon_years=10, class_count=2)
    assert 5000 < flows.net_gains[1] < 10_000


def test_persistent_swaps_accumulate_but_classification_noise_does_not():
    noisy_maps = make_annual_maps([30_000] * 10, error_rate=0.02)
    annual_change = np.sum(noisy_maps[2008] != noisy_maps[2009])
    flows = project_flows(noisy_maps, horizon_years=30, class_count=2)
    assert flows.gross.sum() == pytest.approx(annual_change, rel=0.15)

    shifting_maps = {2000 + i: np.roll(np.arange(CELL_COUNT) < 30_000, 100 * i) for i in range(10)}
    flows = project_flows(shifting_maps, horizon_years=30, class_count=2)
    assert flows.gross.sum() == pytest.approx(2 * 100 * 30, rel=0.05)


def test_range_widens_with_horizon_and_with_past_variability():
    def compute_half_width(built_counts, horizon_years, variability_factor=1):
        maps = make_annual_maps(built_counts)
        trend, _ = fit_trend(maps, class_count=2)
        trend = replace(trend, unsteadiness=variability_factor * trend.unsteadiness)
        land_use = np.uint8(maps[max(maps)]).reshape(100, -1)
        legend = Legend().with_classes([0, 1], {})
        demand_model = DemandModel(legend, trend, 0, land_use, np.ones(land_use.shape))
        lowest, highest = estimate_trend_areas(demand_model, horizon_years).compute_range()
        return (highest[1] - lowest[1]) / 2

    steady_counts = [10_000, 11_000, 12_000, 13_000]
    variable_counts = [10_000, 14_000, 9000, 13_000]
    steady_half_width = compute_half_width(steady_counts, horizon_years=5)
    assert 1000 < steady_half_width < compute_half_width(steady_counts, horizon_years=20)
    assert compute_half_width(variable_counts, horizon_years=5) > 1.5 * compute_half_width(
        variable_counts, horizon_years=5, variability_factor=0
    )


def test_slow_change_in_annual_maps_is_trainable():
    flat_maps = make_annual_maps(range(1000, 1400, 40))
    maps = {year: np.uint8(values)[None] for year, values in flat_maps.items()}
    cross_tables = [
        cross_tabulate(maps[start_year], maps[2009], class_count=2) for start_year in (2000, 2008)
    ]
    transitions = require_trainable_transitions(
        cross_tables, Legend().with_classes([0, 1], {}), requested_labels=None, period_label=""
    )
    assert transitions == ((0, 1),)


@given(arrays(np.int64, (5, 5), elements=st.integers(0, 50)), st.integers(0, 60))
def test_limiting_cycles_preserves_net_gains(flows, budget):
    np.fill_diagonal(flows, 0)
    limited = limit_flow_cycles(flows, np.full(5, budget))
    acyclic = limit_flow_cycles(flows, np.full(5, 0))
    assert np.array_equal((limited - limited.T).sum(axis=0), (flows - flows.T).sum(axis=0))
    assert (acyclic <= limited).all()
    assert (limited <= flows).all()
    assert (limited - acyclic).sum(axis=1).max() <= budget
    assert not np.linalg.matrix_power(acyclic, 5).any()
