"""A scenario's expected areas and impacts, their 80 % ranges, and their differences."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.expected_change import ExpectedChange
from lucflow.scenarios.uncertainty import draw_flows
from lucflow.scenarios.valuation import Valuation, compute_values, list_required_years

RANGE_QUANTILES = (0.1, 0.9)


class Estimate(NamedTuple):
    """Values whose last axes are (year, region, class) or a part of them."""

    expected: Array
    draws: Array  # has a leading axis of draws

    def transform(self, function: Callable[[Array], Array]) -> Estimate:
        """Apply a linear `function` of the last axes."""
        return Estimate(function(self.expected), function(self.draws))

    def subtract(self, other: Estimate) -> Estimate:
        """Subtract draw by draw, so that the uncertainty that both share cancels."""
        return Estimate(self.expected - other.expected, self.draws - other.draws)

    def compute_range(self) -> tuple[Array, Array]:
        """Return the lower and upper ends of the range, which contains the expected value."""
        lowest, highest = np.quantile(self.draws, RANGE_QUANTILES, axis=0)
        return np.minimum(lowest, self.expected), np.maximum(highest, self.expected)


def estimate_values(
    demand_model: DemandModel,
    expected_change: ExpectedChange,
    regions: CellGroups,
    valuations: Sequence[Valuation],
    years: Sequence[int],
) -> list[Estimate]:
    """Return an estimate for each of `valuations`, by (year, region, class).

    Args:
        demand_model: The scenario's, which has its conversions.
        expected_change: The scenario's, in bins that lie within one of `regions` each.
        regions: Over which values are summed.
        valuations: The values of a hectare.
        years: In ascending order.
    """
    change = expected_change.divide_into(regions)
    required_years = list_required_years(valuations, demand_model.origin, years)
    origin_areas = regions.sum_by_class(
        demand_model.land_use, change.class_count, demand_model.hectares
    )

    def add_conversions(flows_by_year: Iterable[tuple[int, Array]]) -> Iterator[tuple[int, Array]]:
        for year, flows in flows_by_year:
            yield year, flows + demand_model.sum_conversions(regions, year)

    expected, *batches = (
        compute_values(add_conversions(flows_by_year), origin_areas, valuations, years)
        for flows_by_year in (
            change.iter_flows(required_years),
            *draw_flows(change, required_years),
        )
    )
    draws = np.concatenate(batches, axis=2).swapaxes(1, 2)
    is_fixed = np.array([change.find_fixed_classes(year) for year in years])
    return [
        Estimate(values, np.where(is_fixed, values, value_draws))
        for values, value_draws in zip(expected, draws, strict=True)
    ]


def estimate_trend_areas(demand_model: DemandModel, year: int) -> Estimate:
    """Return each class's hectares on the whole map under the trend. It needs no suitability."""
    change = ExpectedChange.from_trend(demand_model, year)
    valuations = [Valuation.for_hectares(change.class_count)]
    (estimate,) = estimate_values(demand_model, change, CellGroups(), valuations, [year])
    return estimate.transform(lambda values: values[..., 0, 0, :])
