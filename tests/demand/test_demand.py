"""Transition matrices, Markov and threshold demand, and area targets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lucflow.core.errors import DemandError
from lucflow.demand.area_targets import interpolate_targets
from lucflow.demand.quantity import (
    compute_markov_demand,
    compute_threshold_demand,
    rescale_transition_matrix,
    round_demand,
)
from lucflow.demand.transitions import (
    compute_transition_matrix,
    cross_tabulate,
    find_frequent_transitions,
)
from lucflow.legend import Transition

PLUM_ISLAND_TABLE = np.array([[46672, 1926, 415], [0, 37085, 37], [359, 1339, 25730]])


def test_frequent_transitions_of_paper_table_4_are_the_three_published():
    built, forest, agriculture = 0, 1, 2
    cross_table = [
        [4090795, 13672, 20508, 7522],
        [22787, 2693884, 435253, 13672],
        [419344, 575959, 4601687, 10937],
        [478, 888, 683, 121397],
    ]
    expected = {(forest, agriculture), (agriculture, forest), (agriculture, built)}
    assert set(find_frequent_transitions(np.array(cross_table))) == expected


def test_frequent_transition_requires_100_cells():
    assert find_frequent_transitions(np.array([[100, 99], [100, 900]])) == [(1, 0)]


def test_cross_tabulate_excludes_nodata_at_either_date():
    start_map, end_map = np.uint8([[0, 0, 1, 255, 1]]), np.uint8([[0, 1, 1, 0, 255]])
    assert cross_tabulate(start_map, end_map, class_count=2).tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("horizon_ratio", "expected_cells"), [(1, 190), (0.5, 100), (1.5, 271), (2, 343.9)]
)
def test_markov_rates_compound_over_the_horizon(horizon_ratio, expected_cells):
    transition = Transition(0, 1)
    cross_table = np.array([[81, 19], [0, 50]])
    demand = compute_markov_demand(cross_table, horizon_ratio, np.array([1000, 5]), [transition])
    assert demand[transition] == pytest.approx(expected_cells)


def test_negative_entries_of_matrix_root_are_clipped():
    annual_matrix = rescale_transition_matrix(PLUM_ISLAND_TABLE, horizon_ratio=1 / 6)
    assert annual_matrix[1, 0] == 0
    expected = compute_transition_matrix(PLUM_ISLAND_TABLE)
    assert np.linalg.matrix_power(annual_matrix, 6) == pytest.approx(expected, abs=1e-4)


def test_matrix_without_real_root_scales_linearly():
    matrix = rescale_transition_matrix(np.array([[2, 8], [9, 1]]), horizon_ratio=0.5)
    assert matrix == pytest.approx(np.array([[0.6, 0.4], [0.45, 0.55]]))


def test_absent_class_gets_identity_row():
    matrix = rescale_transition_matrix(np.array([[9, 1], [0, 0]]), horizon_ratio=0.7)
    assert matrix[1].tolist() == [0, 1]


@given(arrays(np.int64, (4, 4), elements=st.integers(0, 1000)), st.floats(0.05, 6))
def test_rounded_demand_never_exceeds_source_class(cross_table, horizon_ratio):
    class_cell_counts = cross_table.sum(axis=0)
    transitions = [
        Transition(source, target) for source, target in np.ndindex(4, 4) if source != target
    ]
    demand = compute_markov_demand(cross_table, horizon_ratio, class_cell_counts, transitions)
    rounded = round_demand(demand)
    for transition in transitions:
        assert rounded[transition] >= 0
        assert abs(rounded[transition] - demand[transition]) < 1
    for source in range(4):
        outgoing = [transition for transition in transitions if transition.source == source]
        assert sum(rounded[transition] for transition in outgoing) <= class_cell_counts[source]


def test_threshold_demand_counts_cells_and_raises_if_there_are_none():
    probabilities = {Transition(0, 1): np.array([[0.2, 0.5, 0.7, np.nan]])}
    assert compute_threshold_demand(probabilities, threshold=0.4) == {(0, 1): 2}
    with pytest.raises(DemandError, match=r"highest is 0\.7"):
        compute_threshold_demand(probabilities, threshold=0.9)


def test_area_targets_are_interpolated_and_nan_after_the_last():
    targets_by_year = {2030: np.array([np.nan, 200]), 2040: np.array([-60, 220])}
    interpolated = [
        interpolate_targets(targets_by_year, start_year=2010, year=year)
        for year in (2020, 2035, 2050)
    ]
    np.testing.assert_allclose(interpolated, [[-20, 100], [-50, 210], [np.nan, np.nan]])
