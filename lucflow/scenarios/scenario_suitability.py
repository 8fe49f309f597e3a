"""Where a scenario lets each transition happen, and how suitable each cell is for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.tiles import Array
from lucflow.scenarios.cell_bins import CellBins
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.interventions.compactness import apply_compactness, compute_scatter
from lucflow.scenarios.interventions.zoning import Zoning


class Permissions(NamedTuple):
    """What the cells of each bin may do in one year. Both are by (bin, target class)."""

    may_change: Array
    may_revert: Array  # from the target class, back to their class at the origin


def get_active_scores(scores_by_year: Mapping[int, Scores], year: int) -> Scores:
    """Return the scores that apply to the change from `year` to the next."""
    return scores_by_year[max(start_year for start_year in scores_by_year if start_year <= year)]


@dataclass(frozen=True, eq=False)
class ScenarioSuitability:
    """Each mapping of scores is keyed by the years from which its scores apply."""

    demand_model: DemandModel  # has the map, the zones and the locked cells
    driver_scores: Mapping[int, Scores]  # under the scenario's drivers
    compactness: Mapping[int, float] = field(default_factory=dict)  # by target class

    @cached_property
    def class_index(self) -> ClassCellIndex:
        return ClassCellIndex(self.demand_model.land_use, len(self.demand_model.legend))

    def _apply_zones(self, zoning: Zoning, scores: Mapping[int, Scores]) -> dict[int, Scores]:
        return {
            year: zoning.select_active(year).adjust_scores(
                get_active_scores(scores, year), self.class_index
            )
            for year in sorted({*scores, *zoning.start_years})
        }

    @cached_property
    def weighted_scores(self) -> dict[int, Scores]:
        """The scores with compactness and the zones' weights, as if nothing were forbidden."""
        scores = apply_compactness(self.driver_scores, self.compactness, self.class_index)
        return self._apply_zones(Zoning(self.demand_model.zoning.weighting_zones), scores)

    @cached_property
    def _bans(self) -> Zoning:
        return Zoning(self.demand_model.zoning.forbidding_zones)

    @cached_property
    def permitted_scores(self) -> dict[int, Scores]:
        """The maps' ranking: `weighted_scores` with sprawl's scatter, and -inf where forbidden."""
        origin_scores = self.driver_scores[self.demand_model.origin]
        scatter = compute_scatter(origin_scores, self.compactness, self.class_index)
        scattered_scores = {
            year: dict(scores) | {key: scores[key] + noise for key, noise in scatter.items()}
            for year, scores in self.weighted_scores.items()
        }
        return self._apply_zones(self._bans, scattered_scores)

    @property
    def has_closed_land(self) -> bool:
        return bool(self._bans.zones) or self.demand_model.locked is not None

    def build_bins(self, label_maps: Sequence[Array | None] = ()) -> CellBins:
        """Sort the cells by their permissions and by those of `label_maps` that are not None."""
        labels = [*label_maps, self.demand_model.locked, *(zone.mask for zone in self._bans.zones)]
        return CellBins.from_labels(
            self.class_index,
            self.demand_model.hectares,
            [label_map for label_map in labels if label_map is not None],
        )

    def get_permissions(self, bins: CellBins, year: int) -> Permissions:
        """Return the permissions for the change from `year` to the next."""
        may_change, may_revert = np.ones((2, len(bins.sources), len(bins.classes)), bool)
        if (locked := self.demand_model.locked) is not None:
            may_change[locked.take(bins.cells)] = False
        for zone in self._bans.select_active(year).zones:
            is_inside = zone.mask.take(bins.cells)[:, None]
            may_change &= ~(is_inside & zone.transitions[bins.sources])
            may_revert &= ~(is_inside & zone.transitions.T[bins.sources])
        return Permissions(may_change, may_revert)
