import numpy as np
import pytest

from lucflow.demand.coefficients import DemandCoefficients
from lucflow.demand.rate_forecast import RecordSummary, forecast_trend
from lucflow.demand.trend import Trend, cross_tabulate_year_pairs

COEFFICIENTS = DemandCoefficients(intercept=-0.4, one_way=1.1, reversal=-0.8, swap=0.9)


def cross_tabulate(built_ranges):
    """Each map has 1,000 cells, of which the (start, stop) of `built_ranges` is class 1."""
    cells = np.arange(1000)[None]
    maps = {
        year: np.uint8((start <= cells) & (cells < stop))
        for year, (start, stop) in built_ranges.items()
    }
    return cross_tabulate_year_pairs(maps, 2), list(maps)


@pytest.mark.parametrize(
    ("built_ranges", "net_fraction", "reversal", "steadiness"),
    [
        ({2000: (0, 100), 2010: (0, 150)}, 1, 0, 0),
        ({2000: (0, 100), 2010: (20, 160)}, 0.5, 0, 0),
        ({2000: (0, 100), 2005: (0, 250), 2010: (0, 150)}, 1, 0.8, 0),
        ({2000: (0, 100), 2005: (0, 150), 2015: (0, 250)}, 1, 0, 0.75),
        ({2000: (0, 100), 2005: (0, 145), 2010: (0, 200)}, 1, 0, 0.6),
        ({2000: (0, 100), 2010: (0, 100)}, 0, 0, 0),
    ],
)
def test_record_summary_has_hand_worked_values(built_ranges, net_fraction, reversal, steadiness):
    record = RecordSummary.from_tables(*cross_tabulate(built_ranges))
    actual = record.net_fraction, record.reversal, record.steadiness
    assert actual == pytest.approx((net_fraction, reversal, steadiness))


def test_rates_and_swap_are_scaled_by_the_formula():
    tables, years = cross_tabulate({2000: (0, 100), 2010: (20, 160)})
    observed, forecast = Trend.fit(tables, years), forecast_trend(tables, years, COEFFICIENTS)
    assert forecast.rate_factor == pytest.approx(np.exp(-0.4 + 1.1 * 0.5**8))
    assert forecast.rates == pytest.approx(forecast.rate_factor * observed.rates)
    assert forecast.swap == pytest.approx(np.exp(0.9 * 0.5) * observed.swap)


def test_without_coefficients_the_observed_rates_continue():
    tables, years = cross_tabulate({2000: (0, 100), 2010: (0, 150)})
    trend = forecast_trend(tables, years, None)
    assert trend.rate_factor == trend.spread == 1
    assert forecast_trend(tables, years, COEFFICIENTS).spread == COEFFICIENTS.spread
    assert trend.project_flows(np.array([900, 100]), 10).net[0, 1] == pytest.approx(50, rel=1e-3)


def test_by_default_a_steady_record_keeps_its_rate_and_a_reversed_boom_fades():
    def compute_factor(built_ranges):
        return forecast_trend(*cross_tabulate(built_ranges), DemandCoefficients()).rate_factor

    steady = {2000 + step: (0, 100 + 10 * step) for step in range(6)}
    assert compute_factor(steady) == pytest.approx(1, abs=0.04)
    assert compute_factor({2000: (0, 100), 2001: (300, 500), 2002: (30, 220)}) < 0.5


def test_maps_outside_the_years_change_nothing():
    built_ranges = {2000: (0, 100), 2005: (10, 150), 2010: (5, 180)}
    tables, years = cross_tabulate(built_ranges)
    later_tables, _ = cross_tabulate(built_ranges | {2020: (500, 900)})
    first, second = (forecast_trend(t, years, COEFFICIENTS) for t in (tables, later_tables))
    assert np.array_equal(first.rates, second.rates) and np.array_equal(first.swap, second.swap)
