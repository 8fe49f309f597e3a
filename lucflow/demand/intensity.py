"""Intensity analysis (Aldwaik and Pontius 2012), and each class's gains and losses."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import Array

# For each level: the verdict below the uniform intensity, and above it.
_VERDICTS = {
    "interval": ("slow", "fast"),
    "category": ("dormant", "active"),
    "transition": ("avoids", "targets"),
}


class Intensity(NamedTuple):
    """One result of the analysis. Intensities are fractions per year."""

    level: str  # interval, category or transition
    kind: str  # change, gain or loss
    period: tuple[int, int]
    source: int | None  # None means all classes
    target: int | None  # None means all classes
    area: float
    intensity: float
    uniform_intensity: float  # the intensity if the change were distributed uniformly

    @property
    def verdict(self) -> str:
        if np.isclose(self.intensity, self.uniform_intensity, rtol=1e-9, atol=0):
            return "uniform"
        return _VERDICTS[self.level][int(self.intensity > self.uniform_intensity)]


def _compute_period_intensities(period: tuple[int, int], cross_table: Array) -> Iterator[Intensity]:
    """Yield the category level of one period, and then its transition level."""
    year_count = period[1] - period[0]
    flows = cross_table - np.diag(np.diag(cross_table))
    change_rate = flows.sum() / cross_table.sum() / year_count
    start_areas, end_areas = cross_table.sum(axis=1), cross_table.sum(axis=0)
    gains, losses = flows.sum(axis=0), flows.sum(axis=1)
    start_classes = np.flatnonzero(start_areas).tolist()
    end_classes = np.flatnonzero(end_areas).tolist()
    for target in end_classes:
        yield Intensity(
            level="category",
            kind="gain",
            period=period,
            source=None,
            target=target,
            area=gains[target],
            intensity=gains[target] / year_count / end_areas[target],
            uniform_intensity=change_rate,
        )
    for source in start_classes:
        yield Intensity(
            level="category",
            kind="loss",
            period=period,
            source=source,
            target=None,
            area=losses[source],
            intensity=losses[source] / year_count / start_areas[source],
            uniform_intensity=change_rate,
        )
    for target, source in product(np.flatnonzero(gains).tolist(), start_classes):
        if source != target:
            other_area = start_areas.sum() - start_areas[target]
            yield Intensity(
                level="transition",
                kind="gain",
                period=period,
                source=source,
                target=target,
                area=flows[source, target],
                intensity=flows[source, target] / year_count / start_areas[source],
                uniform_intensity=gains[target] / year_count / other_area,
            )
    for source, target in product(np.flatnonzero(losses).tolist(), end_classes):
        if source != target:
            other_area = end_areas.sum() - end_areas[source]
            yield Intensity(
                level="transition",
                kind="loss",
                period=period,
                source=source,
                target=target,
                area=flows[source, target],
                intensity=flows[source, target] / year_count / end_areas[target],
                uniform_intensity=losses[source] / year_count / other_area,
            )


def compute_intensities(cross_tables: Mapping[tuple[int, int], Array]) -> Iterator[Intensity]:
    """Yield the interval level, and then each period's category and transition levels.

    Args:
        cross_tables: (from, to) areas, keyed by (start_year, end_year).
    """
    cross_tables = {period: table for period, table in cross_tables.items() if table.any()}
    changed_areas = {
        period: table.sum() - np.trace(table) for period, table in cross_tables.items()
    }
    area_years = {
        (start_year, end_year): table.sum() * (end_year - start_year)
        for (start_year, end_year), table in cross_tables.items()
    }
    for period, changed_area in changed_areas.items():
        yield Intensity(
            level="interval",
            kind="change",
            period=period,
            source=None,
            target=None,
            area=changed_area,
            intensity=changed_area / area_years[period],
            uniform_intensity=sum(changed_areas.values()) / sum(area_years.values()),
        )
    for period, table in cross_tables.items():
        yield from _compute_period_intensities(period, table)


def compute_gains_and_losses(cross_table: Array, year_count: int) -> dict[str, Array]:
    """Compute each class's gain_ha, loss_ha, net_ha and annual_rate from (from, to) hectares.

    The annual rate is ln(end area / start area) / `year_count`, and NaN if either area is 0.
    """
    start_areas, end_areas = cross_table.sum(axis=1), cross_table.sum(axis=0)
    persistent_areas = np.diag(cross_table)
    with np.errstate(all="ignore"):
        annual_rates = np.where(
            start_areas * end_areas > 0, np.log(end_areas / start_areas) / year_count, np.nan
        )
    areas = {
        "gain_ha": end_areas - persistent_areas,
        "loss_ha": start_areas - persistent_areas,
        "net_ha": end_areas - start_areas,
    }
    # Adding 0 converts -0.0 to 0.0.
    rounded_areas = {name: values.round(3) + 0 for name, values in areas.items()}
    return rounded_areas | {"annual_rate": annual_rates}
