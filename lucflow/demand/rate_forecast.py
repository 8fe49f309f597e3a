"""The forecast of a trend's rates, from how real records of the same kind went on.

One-way change tends to accelerate. Net change amid much swap or reversal tends to fade, since part
of it is noise or a boom. docs/projections.md has the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import Array
from lucflow.demand.coefficients import DemandCoefficients
from lucflow.demand.flows import compute_net_gains
from lucflow.demand.trend import CrossTables, Trend

_ONE_WAY_EXPONENT = 8
_MAX_STEADY_DEVIATION = 0.5  # of the periods' net gains from a constant rate, as a fraction of them


@dataclass(frozen=True, eq=False)
class RecordSummary:
    """The character of the change in a series of maps. Every value is from 0 to 1.

    Attributes:
        net_fraction: Net change over all change, from the first map to the last.
        reversal: The fraction of the periods' change that is not seen between those two maps.
        steadiness: 0 for one period or uneven ones, and near 1 for many of one net rate.
        imbalance: By (from, to), a flow's difference from its opposite, over their sum.
    """

    net_fraction: float
    reversal: float
    steadiness: float
    imbalance: Array

    @classmethod
    def from_tables(cls, cross_tables: CrossTables, years: Sequence[int]) -> RecordSummary:
        """Use only the tables between `years` (ascending)."""
        pairs = [(years[0], years[-1]), *pairwise(years)]
        counts = np.array([cross_tables[pair] for pair in pairs], float)
        flows = counts * (1 - np.eye(counts.shape[1]))
        whole_flows, period_flows = flows[0], flows[1:]
        period_gains = compute_net_gains(period_flows)
        even_gains = np.outer(np.diff(years) / (years[-1] - years[0]), period_gains.sum(axis=0))
        deviation = np.abs(period_gains - even_gains).sum() / max(np.abs(period_gains).sum(), 1)
        evenness = max(1 - deviation / _MAX_STEADY_DEVIATION, 0)
        net_change = np.abs(compute_net_gains(whole_flows)).sum() / 2
        undone_change = max(period_flows.sum() - whole_flows.sum(), 0)
        return cls(
            net_fraction=net_change / max(whole_flows.sum(), 1),
            reversal=undone_change / max(period_flows.sum(), 1),
            steadiness=evenness * (1 - len(period_flows) ** -2),
            imbalance=divide_or_zero(
                np.abs(whole_flows - whole_flows.T), whole_flows + whole_flows.T
            ),
        )

    def compute_log_rate_factor(self, coefficients: DemandCoefficients) -> float:
        """Return the log of the forecast rates over the observed ones; 0 for a steady record."""
        return (1 - self.steadiness) * (
            coefficients.intercept
            + coefficients.one_way * self.net_fraction**_ONE_WAY_EXPONENT
            + coefficients.reversal * self.reversal
        )

    def compute_swap_factors(self, coefficients: DemandCoefficients) -> Array:
        """Return (from, to) factors, as the smaller of two opposite flows tends to catch up."""
        return np.asarray(np.exp((1 - self.steadiness) * coefficients.swap * self.imbalance))


def forecast_trend(
    cross_tables: CrossTables, years: Sequence[int], coefficients: DemandCoefficients | None
) -> Trend:
    """Fit the trend to the tables between `years`, and forecast its rates.

    Without `coefficients`, the observed rates continue.
    """
    trend = Trend.fit(cross_tables, years)
    if coefficients is None:
        return trend
    record = RecordSummary.from_tables(cross_tables, years)
    rate_factor = float(np.exp(record.compute_log_rate_factor(coefficients)))
    return replace(
        trend,
        rates=rate_factor * trend.rates,
        swap=trend.swap * record.compute_swap_factors(coefficients),
        unsteadiness=rate_factor * trend.unsteadiness,
        rate_factor=rate_factor,
        spread=coefficients.spread,
    )
