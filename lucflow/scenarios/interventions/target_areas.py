"""The areas that classes must reach, on the whole map or in a district.

A target is given directly, or predicted from population by a regression on past areas.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lucflow.core.errors import DemandError
from lucflow.core.tiles import Array

WHOLE_MAP = 0  # the region index that denotes the whole map

_POPULATION_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "linear": np.asarray,
    "logarithmic": np.log,
}
_MIN_YEARS_TO_SELECT_FORM = 3
_MIN_POPULATION_CHANGE = 0.01  # as a fraction; a slope fitted to less would be noise


class AreaTarget(NamedTuple):
    """The area that one class must have in one region and year."""

    year: int
    region: int
    land_class: int
    hectares: float
    source: str  # the study key or table row that sets it


@dataclass(frozen=True, eq=False)
class AreaTargets:
    """A scenario's area targets, keyed by (year, region, class)."""

    class_count: int = 0
    entries: Mapping[tuple[int, int, int], AreaTarget] = field(default_factory=dict)

    @classmethod
    def from_targets(cls, class_count: int, targets: Iterable[AreaTarget]) -> AreaTargets:
        """Index `targets`, merging equal ones.

        Raises:
            DemandError: Two targets have different areas for the same year, region and class.
        """
        entries: dict[tuple[int, int, int], AreaTarget] = {}
        for target in targets:
            existing = entries.setdefault((target.year, target.region, target.land_class), target)
            if existing.hectares != target.hectares:
                raise DemandError(
                    f"{target.source} gives another area than {existing.source} for the same "
                    "class, place and year. Keep one of them."
                )
        return cls(class_count, entries)

    @cached_property
    def regions(self) -> Array:
        """The sorted indices of the regions that have a target, without WHOLE_MAP."""
        return np.array(sorted({region for _, region, _ in self.entries} - {WHOLE_MAP}), int)

    def select_whole_map(self) -> AreaTargets:
        """Drop the targets of individual regions."""
        targets = (target for target in self.entries.values() if target.region == WHOLE_MAP)
        return AreaTargets.from_targets(self.class_count, targets)

    def renumber_regions(self, regions: Array) -> AreaTargets:
        """Number `regions`, which are in ascending order, from 1."""
        new_indices = {region: i for i, region in enumerate([WHOLE_MAP, *regions.tolist()])}
        targets = (
            target._replace(region=new_indices[target.region]) for target in self.entries.values()
        )
        return AreaTargets.from_targets(self.class_count, targets)

    def to_tables(self, region_count: int) -> dict[int, Array]:
        """Return each year's hectares, of shape (region_count, class_count); NaN is no target."""
        years = sorted({year for year, _, _ in self.entries})
        tables = {year: np.full((region_count, self.class_count), np.nan) for year in years}
        for year, region, land_class, hectares, _ in self.entries.values():
            tables[year][region, land_class] = hectares
        return tables


@dataclass(frozen=True, eq=False)
class PopulationHistory:
    """A region's population and class area in each map year. The last year is the origin."""

    years: Array
    population: Array
    hectares: Array

    @classmethod
    def from_series(
        cls, population: Mapping[int, float], hectares: Mapping[int, float]
    ) -> PopulationHistory:
        """Interpolate `population` to the years of `hectares` that its own years span."""
        table_years, table_values = zip(*sorted(population.items()), strict=True)
        years = [year for year in sorted(hectares) if table_years[0] <= year <= table_years[-1]]
        areas = np.array([hectares[year] for year in years])
        return cls(np.array(years), np.interp(years, table_years, table_values), areas)

    @property
    def is_informative(self) -> bool:
        """Whether the population varies enough to fit a slope."""
        return len(self.years) > 1 and bool(
            np.ptp(self.population) > _MIN_POPULATION_CHANGE * self.population.max()
        )


@dataclass(frozen=True)
class AreaRegression:
    """A regression of a class's area on population."""

    form: str  # "linear" or "logarithmic"
    slope: float  # hectares per person, or per unit of log population

    @classmethod
    def fit(cls, history: PopulationHistory) -> AreaRegression:
        """Fit the form with the least squared error. With two years, the form is linear."""
        can_select_form = (
            len(history.years) >= _MIN_YEARS_TO_SELECT_FORM and history.population.min() > 0
        )
        candidates = []
        for form in _POPULATION_TRANSFORMS if can_select_form else ["linear"]:
            transformed = _POPULATION_TRANSFORMS[form](history.population)
            x = transformed - transformed.mean()
            y = history.hectares - history.hectares.mean()
            slope = float(x @ y / (x @ x))
            squared_error = round(float(np.sum((y - slope * x) ** 2)), 6)
            candidates.append((squared_error, form, slope))
        _, form, slope = min(candidates)
        return cls(form, slope)

    def predict_areas(self, history: PopulationHistory, population: Array) -> Array:
        """Predict hectares for the `population` of later years, in chronological order.

        Predictions start from the last observed area, not from the fitted curve. A class that has
        grown does not shrink when the population falls, since buildings remain.
        """
        x = _POPULATION_TRANSFORMS[self.form](np.r_[history.population[-1], population].clip(1))
        areas = (history.hectares[-1] + self.slope * (x - x[0])).clip(0)
        has_grown = history.hectares[-1] >= history.hectares[0]
        return np.asarray((np.maximum.accumulate(areas) if has_grown else areas)[1:])


def fit_area_regressions(
    histories: Mapping[int, PopulationHistory],
) -> dict[int, AreaRegression] | None:
    """Fit a regression for each region; return None if no history is informative.

    A region gets the pooled linear slope if its history is uninformative, or if its own slope has
    the opposite sign.
    """
    informative = {
        region: history for region, history in histories.items() if history.is_informative
    }
    if not informative:
        return None
    x = np.concatenate(
        [history.population - history.population.mean() for history in informative.values()]
    )
    y = np.concatenate(
        [history.hectares - history.hectares.mean() for history in informative.values()]
    )
    pooled = AreaRegression("linear", float(x @ y / (x @ x)))
    regressions = dict.fromkeys(histories, pooled)
    for region, history in informative.items():
        regression = AreaRegression.fit(history)
        if regression.slope * pooled.slope >= 0:
            regressions[region] = regression
    return regressions
