"""Converting flows into each class's hectares, or into an impact."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lucflow.core.arithmetic import divide_or_zero
from lucflow.core.tiles import Array
from lucflow.demand.flows import compute_net_gains


@dataclass(frozen=True, eq=False)
class Valuation:
    """Both fields are by class."""

    per_ha: Array
    maturity_years: Array  # over which new land reaches its value; 0 is at once

    @classmethod
    def for_hectares(cls, class_count: int) -> Valuation:
        return cls(np.ones(class_count), np.zeros(class_count))

    def sum_growing_areas(self, flows: Array) -> Array:
        """Sum (..., source, target) `flows` by target, weighted by the value that must still grow.

        New land keeps its earlier value if that lies between 0 and the new one, or starts at 0.
        """
        kept_fractions = divide_or_zero(self.per_ha[:, None], self.per_ha)
        kept_fractions *= (kept_fractions >= 0) & (kept_fractions <= 1)
        return np.asarray(np.einsum("...ij,ij->...j", flows, 1 - kept_fractions))

    def compute_immature_fractions(self, age_years: float) -> Array:
        return divide_or_zero((self.maturity_years - age_years).clip(0), self.maturity_years)


def list_required_years(
    valuations: Iterable[Valuation], origin: int, years: Sequence[int]
) -> Sequence[int]:
    """Return the years whose flows give the values of `years`: all, if any land must mature."""
    has_maturity = any(valuation.maturity_years.any() for valuation in valuations)
    return range(origin + 1, max(years) + 1) if has_maturity else years


def compute_values(
    flows_by_year: Iterable[tuple[int, Array]],
    origin_areas: Array,
    valuations: Sequence[Valuation],
    years: Sequence[int],
) -> Array:
    """Return the values by (valuation, year, ..., region, class).

    Args:
        flows_by_year: For each of `list_required_years`, the hectares that have changed since the
            origin, by (..., region, source, target).
        origin_areas: Hectares, by (region, class).
        valuations: The values of a hectare.
        years: In ascending order.
    """
    areas: list[Array] = []
    growing_areas: dict[int, Array] = {}
    immature_areas: dict[tuple[int, int], Array] = {}
    for year, flows in flows_by_year:
        if year in years:
            areas.append(origin_areas + compute_net_gains(flows))
        for index, valuation in enumerate(valuations):
            if not valuation.maturity_years.any():
                continue
            growing = valuation.sum_growing_areas(flows)
            added = growing - growing_areas.get(index, 0)
            growing_areas[index] = growing
            for later_year in (later_year for later_year in years if later_year >= year):
                # Land changes in the middle of the year before the first map that shows it.
                fractions = valuation.compute_immature_fractions(later_year - year + 0.5)
                immature = immature_areas.get((index, later_year), 0) + added * fractions
                immature_areas[index, later_year] = immature.clip(0, growing)
    return np.array(
        [
            [
                valuation.per_ha * (year_areas - immature_areas.get((index, year), 0))
                for year, year_areas in zip(years, areas, strict=True)
            ]
            for index, valuation in enumerate(valuations)
        ]
    )
