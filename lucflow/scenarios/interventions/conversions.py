"""Scheduled conversions: the same cells in every map, which change once and permanently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.errors import DemandError
from lucflow.core.tiles import Array
from lucflow.legend import Transition
from lucflow.scenarios.interventions.zoning import Zoning

_FILTER_SIZE = 3  # cells
_FILTER_PASS_COUNT = 2


@dataclass(frozen=True, eq=False)
class Conversion:
    """A request to convert `hectares` of the `sources` classes to the `target` class."""

    name: str
    sources: Sequence[int]
    target: int
    hectares: float
    start_year: int
    end_year: int
    mask: Array | None  # true where it may take cells; None for the whole map

    @property
    def transitions(self) -> list[Transition]:
        return [Transition(source, self.target) for source in self.sources]


class ScheduledConversions(NamedTuple):
    """Flat cell indices, each with its new class and the first year whose map shows it."""

    cells: Array = np.empty(0, np.intp)
    classes: Array = np.empty(0, np.uint8)
    years: Array = np.empty(0, int)

    def select_until(self, year: int) -> ScheduledConversions:
        """Keep the conversions that the map of `year` shows."""
        is_due = self.years <= year
        return ScheduledConversions(self.cells[is_due], self.classes[is_due], self.years[is_due])

    def apply_until(self, land_use: Array, year: int) -> Array:
        """Return a copy of `land_use` with the conversions that the map of `year` shows."""
        cells, classes, _ = self.select_until(year)
        land_use = land_use.copy()
        land_use.ravel()[cells] = classes
        return land_use


def _rank_eligible_cells(
    conversion: Conversion,
    class_index: ClassCellIndex,
    scores: Scores,
    zoning: Zoning,
    available: Array,
) -> Array:
    """Map each eligible cell's rank in its class, from 0 to 1, with NaN elsewhere."""
    ranks = np.full(class_index.land_use.shape, np.nan, np.float32)
    zoning = zoning.select_active(conversion.end_year - 1)
    available = available if conversion.mask is None else available & conversion.mask
    for transition in conversion.transitions:
        cells = class_index.cells[transition.source]
        values = scores.get(transition, np.zeros(len(cells), np.float32))
        values = zoning.apply_weights(transition, values, cells)
        eligible = available.take(cells) & (values > -np.inf)
        sorted_cells = cells[eligible][np.argsort(values[eligible])]
        ranks.ravel()[sorted_cells] = np.linspace(0, 1, eligible.sum())
    return ranks


def schedule_conversions(
    conversions: Sequence[Conversion],
    class_index: ClassCellIndex,
    hectares: Array,
    scores: Scores,
    zoning: Zoning,
    protected: Array | None,
) -> ScheduledConversions:
    """Give each conversion its most suitable cells, spread evenly over its years.

    The conversion with the smallest eligible area goes first. `hectares` maps each cell's area.

    Raises:
        DemandError: A conversion's eligible area is smaller than its `hectares`.
    """
    land_use = class_index.land_use
    schedules = [ScheduledConversions()]
    available = np.ones(land_use.shape, bool) if protected is None else ~protected

    def compute_eligible_area(conversion: Conversion) -> float:
        ranks = _rank_eligible_cells(conversion, class_index, {}, zoning, available)
        return float(hectares[ranks >= 0].sum(dtype=float))

    for conversion in sorted(conversions, key=compute_eligible_area):
        ranks = _rank_eligible_cells(conversion, class_index, scores, zoning, available)
        cells = np.flatnonzero(ranks >= 0)
        # Ineligible neighbours lower a cell's priority, so that patches are contiguous.
        priority = np.where(land_use == conversion.target, 1, np.nan_to_num(ranks))
        for _ in range(_FILTER_PASS_COUNT):
            priority = ndimage.uniform_filter(priority, _FILTER_SIZE)
        cells = cells[np.argsort(-priority.take(cells), kind="stable")]
        cell_areas = hectares.take(cells)
        eligible_area = cell_areas.sum(dtype=float)
        if eligible_area < conversion.hectares - cell_areas.max(initial=0) / 2:
            raise DemandError(
                f"{conversion.name}: only {eligible_area:,.1f} ha are open to it, and not "
                f"{conversion.hectares:,.1f} ha. Lower area_ha, widen `from` or `where`, or forbid "
                "and protect less."
            )
        cumulative_fraction = (
            cell_areas.cumsum(dtype=float) - cell_areas / 2
        ) / conversion.hectares
        is_selected = cumulative_fraction <= 1
        cells = cells[is_selected]
        year_count = conversion.end_year - conversion.start_year
        year_offsets = np.ceil(cumulative_fraction[is_selected] * year_count).astype(int)
        classes = np.full(len(cells), conversion.target, np.uint8)
        schedules.append(ScheduledConversions(cells, classes, conversion.start_year + year_offsets))
        available.ravel()[cells] = False
    cells, classes, years = map(np.concatenate, zip(*schedules, strict=True))
    return ScheduledConversions(cells, classes, years)
