"""Zones, which forbid, discourage or encourage transitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.flows import CapacityConstraint
from lucflow.demand.groups import CellGroups
from lucflow.legend import Transition

_FULL_MATCH_WEIGHT = 2.0  # from this weight on, a zone is at least as suitable as the whole map


@dataclass(frozen=True, eq=False)
class Zone:
    """An area in which the odds of some transitions are multiplied by `weight`; 0 forbids them."""

    mask: Array  # (height, width)
    transitions: Array  # (source, target), true for those that it applies to
    weight: float
    start_year: int  # it applies to the change that follows this year's map


def _raise_to_map_quantiles(scores: Array, mask: Array, weight: float) -> Array:
    """Raise `scores[mask]` towards the values that have the same quantiles in all `scores`.

    On undeveloped land the odds are so low that multiplying them would have no effect.
    """
    zone_scores = scores[mask]
    quantiles = (np.argsort(np.argsort(zone_scores, kind="stable")) + 0.5) / len(zone_scores)
    map_scores = np.sort(scores)[(quantiles * len(scores)).astype(np.intp)]
    match_fraction = min(1, np.log(weight) / np.log(_FULL_MATCH_WEIGHT))
    return np.asarray(zone_scores + match_fraction * (map_scores - zone_scores).clip(0))


@dataclass(frozen=True, eq=False)
class Zoning:
    """A scenario's zones. Where they overlap, their weights multiply."""

    zones: Sequence[Zone] = ()

    @property
    def start_years(self) -> set[int]:
        return {zone.start_year for zone in self.zones}

    def select_active(self, year: int) -> Zoning:
        """Keep the zones that apply to the change from `year` to the next."""
        return Zoning([zone for zone in self.zones if zone.start_year <= year])

    @cached_property
    def forbidding_zones(self) -> list[Zone]:
        return [zone for zone in self.zones if not zone.weight]

    @cached_property
    def weighting_zones(self) -> list[Zone]:
        return [zone for zone in self.zones if zone.weight not in (0, 1)]

    def get_forbidden_mask(self, transition: Transition, cells: Array) -> Array | None:
        """Return true for the flat indices `cells` where `transition` is forbidden.

        The result is None if no zone forbids `transition`.
        """
        masks = [
            zone.mask.take(cells) for zone in self.forbidding_zones if zone.transitions[transition]
        ]
        return np.logical_or.reduce(masks) if masks else None

    def apply_weights(self, transition: Transition, scores: Array, cells: Array) -> Array:
        """Weight the `scores` of the flat indices `cells`; forbidden cells get -inf.

        If no zone applies, the result is `scores` itself and not a copy.
        """
        weighted_masks = [
            (zone.weight, mask)
            for zone in self.zones
            if zone.transitions[transition] and (mask := zone.mask.take(cells)).any()
        ]
        if not weighted_masks:
            return scores
        result = scores.copy()
        for weight, mask in weighted_masks:
            if weight > 1:
                raised_scores = _raise_to_map_quantiles(scores, mask, weight)
                result[mask] = np.maximum(result[mask], raised_scores)
        for weight, mask in weighted_masks:
            result[mask] += np.log(weight) if weight else -np.inf
        return result

    def adjust_scores(self, scores: Scores, class_index: ClassCellIndex) -> Scores:
        """Call `apply_weights` for each transition of `scores`."""
        return {
            transition: self.apply_weights(transition, values, class_index.cells[transition.source])
            for transition, values in scores.items()
        }

    def iter_constraints(
        self, unlocked_land_use: Array, groups: CellGroups, class_count: int
    ) -> Iterator[CapacityConstraint]:
        """Yield the capacity that each set of transitions shares outside its forbidding zones.

        `unlocked_land_use` is the map with NODATA where cells may not change.
        """
        if not (zones := self.forbidding_zones):
            return
        # (source, target, zone)
        is_forbidden = np.stack([zone.transitions for zone in zones], axis=-1)
        zone_sets = np.unique(is_forbidden.reshape(-1, len(zones)), axis=0)
        for zone_set in sorted(zone_sets, key=sum, reverse=True):
            if zone_set.any():
                excluded = np.logical_or.reduce([zones[i].mask for i in np.flatnonzero(zone_set)])
                allowed_land_use = np.where(excluded, NODATA, unlocked_land_use)
                cell_counts = groups.sum_by_class(allowed_land_use, class_count)
                sources = np.flatnonzero((is_forbidden == zone_set).all(axis=-1).any(axis=1))
                for source in sources.tolist():
                    target_mask = (is_forbidden[source] >= zone_set).all(axis=-1)
                    yield CapacityConstraint(source, target_mask, cell_counts[:, source])
