"""Impacts of hand-worked flows."""

import numpy as np
import pytest

from lucflow.scenarios.valuation import Valuation, compute_values, list_required_years

CROPS, FOREST, PLANTATION = range(3)
ORIGIN_AREAS = np.array([[100.0, 50, 0]])
PER_HA = np.array([10.0, 110, 60])


def compute_conversion_values(source, target, maturity_years, years):
    """Return the classes' values by year, after 10 ha change between the maps of 2004 and 2005."""
    valuation = Valuation(PER_HA, np.array(maturity_years, float))
    flows = np.zeros((1, 3, 3))
    flows[0, source, target] = 10
    required_years = list_required_years([valuation], 2000, years)
    flows_by_year = ((year, flows * (year >= 2005)) for year in required_years)
    return compute_values(flows_by_year, ORIGIN_AREAS, [valuation], years)[0, :, 0]


def test_without_maturity_land_takes_its_new_value_at_once():
    values = compute_conversion_values(CROPS, FOREST, [0, 0, 0], [2004, 2005])
    assert values.tolist() == [[1000, 5500, 0], [900, 6600, 0]]


def test_new_land_grows_linearly_from_its_earlier_value():
    values = compute_conversion_values(CROPS, FOREST, [0, 20, 0], [2005, 2014, 2025])
    assert values[:, FOREST] - 5500 == pytest.approx([10 * (10 + 2.5), 10 * (10 + 47.5), 10 * 110])


def test_land_of_a_higher_value_is_cleared_before_it_grows():
    values = compute_conversion_values(FOREST, PLANTATION, [0, 20, 10], [2009])
    assert values[0] == pytest.approx([1000, 4400, 10 * 60 * 0.45])
