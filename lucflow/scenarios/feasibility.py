"""Validating that a scenario's area targets can be met. Errors quote the study's own values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lucflow.core.errors import DemandError
from lucflow.core.tiles import Array
from lucflow.demand.groups import Regions
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.interventions.target_areas import WHOLE_MAP, AreaTarget, AreaTargets

_MAX_LISTED_CAUSES = 5
_MAX_TESTED_TARGETS = 12  # each is solved on its own, to find the cause of a failure


def _get_region_name(demand_model: DemandModel, region: int) -> str:
    if isinstance(demand_model.groups, Regions) and region != WHOLE_MAP:
        return demand_model.groups.names[region - 1]
    return "the map"


def _add_whole_map_total(by_group: Array) -> Array:
    """Replace row 0, the land outside all regions, with the sum of all rows."""
    return np.vstack([by_group.sum(axis=0), by_group[1:]])


def _build_target_error(year: int, causes: list[str], remedy: str) -> DemandError:
    causes_text = "; ".join(causes[:_MAX_LISTED_CAUSES])
    if len(causes) > _MAX_LISTED_CAUSES:
        causes_text += f"; and {len(causes) - _MAX_LISTED_CAUSES} more"
    return DemandError(f"The targets cannot be met in {year}: {causes_text}. {remedy}")


def _rank_targets(demand_model: DemandModel, targets: Sequence[AreaTarget]) -> list[AreaTarget]:
    """Sort `targets` by the change that they ask for, largest first."""
    areas = _add_whole_map_total(demand_model.areas)
    return sorted(
        targets, key=lambda target: -abs(target.hectares - areas[target.region, target.land_class])
    )


def _list_sources(demand_model: DemandModel, targets: Sequence[AreaTarget]) -> str:
    sources = list(dict.fromkeys(target.source for target in _rank_targets(demand_model, targets)))
    return "; ".join([*sources[:2], *(["…"] if sources[2:] else [])])


def _find_contradictions(
    demand_model: DemandModel, year: int, target_areas: Array
) -> Iterator[str]:
    """Describe each sum of (region, class) `target_areas` that conflicts with its total."""
    region_areas = _add_whole_map_total(demand_model.areas).sum(axis=1)
    cell_hectares = demand_model.mean_cell_hectares.max()
    region_count, class_count = target_areas.shape
    targets = [target for target in demand_model.targets.entries.values() if target.year == year]

    region_sums = np.nansum(target_areas, axis=1)
    has_all_classes = ~np.isnan(target_areas).any(axis=1)
    excess = region_sums - region_areas
    excess = np.where(has_all_classes, np.abs(excess), excess)
    for region in np.flatnonzero(excess > cell_hectares * class_count / 2).tolist():
        addends = [target for target in targets if target.region == region]
        yield (
            f"the classes' areas add up to {region_sums[region]:,.1f} ha, but "
            f"{_get_region_name(demand_model, region)} has {region_areas[region]:,.1f} ha "
            f"({_list_sources(demand_model, addends)})"
        )

    class_sums = np.nansum(target_areas[1:], axis=0)
    has_all_regions = ~np.isnan(target_areas[1:]).any(axis=0)
    excess = class_sums - target_areas[WHOLE_MAP]
    excess = np.where(has_all_regions & ~demand_model.areas[0].any(), np.abs(excess), excess)
    for land_class in np.flatnonzero(excess > cell_hectares * np.sqrt(region_count)):
        addends = [target for target in targets if target.land_class == land_class]
        yield (
            f"the regions' areas of {demand_model.legend.names[land_class]} add up to "
            f"{class_sums[land_class]:,.1f} ha, but "
            f"the map's is to be {target_areas[WHOLE_MAP, land_class]:,.1f} ha "
            f"({_list_sources(demand_model, addends)})"
        )


def _find_missed_targets(
    demand_model: DemandModel, year: int, area_gains: Array | None = None
) -> dict[AreaTarget, float]:
    """Return the hectares reached for each target of `year` that is missed by more than rounding.

    `area_gains` are as in `validate_targets_met`; by default they are those of the demand.
    """
    if area_gains is None:
        area_gains = demand_model.compute_area_gains(demand_model.compute_flows(year).net)
    deficit = demand_model.compute_target_gains(year) - _add_whole_map_total(area_gains)
    # Where every class or region has a target, one of them absorbs the others' rounding errors.
    has_target = ~np.isnan(deficit)
    target_counts = np.sum(has_target, axis=1, keepdims=True)
    tolerance_cells = np.maximum(target_counts / 2, 1) * np.ones(deficit.shape)
    tolerance_cells[WHOLE_MAP] += np.sum(has_target[1:], axis=0)
    is_missed = np.abs(deficit) > tolerance_cells * demand_model.mean_cell_hectares.max()
    return {
        target: target.hectares - deficit[region, land_class]
        for region, land_class in np.argwhere(is_missed).tolist()
        if (target := demand_model.targets.entries.get((year, region, land_class)))
    }


def _find_targets_missed_with(
    demand_model: DemandModel, year: int, targets: Sequence[AreaTarget]
) -> dict[AreaTarget, float]:
    """Call `_find_missed_targets` as if `targets` were the only ones."""
    selected = AreaTargets.from_targets(len(demand_model.legend), targets)
    return _find_missed_targets(replace(demand_model, targets=selected), year)


def _describe_miss(demand_model: DemandModel, target: AreaTarget, reached_area: float) -> str:
    _, region, land_class, hectares, source = target
    origin_area = _add_whole_map_total(demand_model.areas)[region, land_class]
    return (
        f"{source}: {demand_model.legend.names[land_class]} has {origin_area:,.1f} ha in "
        f"{_get_region_name(demand_model, region)} in {demand_model.origin}, and can reach "
        f"{reached_area:,.1f} ha but not {hectares:,.1f} ha"
    )


def _describe_conflict(demand_model: DemandModel, first: AreaTarget, second: AreaTarget) -> str:
    descriptions = (
        f"{target.source} ({target.hectares:,.1f} ha of "
        f"{demand_model.legend.names[target.land_class]} in "
        f"{_get_region_name(demand_model, target.region)} in {target.year})"
        for target in _rank_targets(demand_model, [first, second])
    )
    return f"{' and '.join(descriptions)} can each be met, but not both"


def _find_causes(
    demand_model: DemandModel, year: int, missed: dict[AreaTarget, float]
) -> list[str]:
    """Describe the targets that fail on their own, or else a conflict, or else all of `missed`.

    The solver can miss a feasible target as it strives for an infeasible one.
    """
    worst = max(missed, key=lambda target: abs(target.hectares - missed[target]))
    related = [
        target
        for target in demand_model.targets.entries.values()
        if target.year <= year
        and target != worst
        and (WHOLE_MAP in (target.region, worst.region) or target.region == worst.region)
    ]
    suspects = dict.fromkeys(
        [worst, *_rank_targets(demand_model, [*missed]), *_rank_targets(demand_model, related)]
    )
    infeasible: dict[AreaTarget, float] = {}
    for target in [target for target in suspects if target.year == year][:_MAX_TESTED_TARGETS]:
        infeasible |= _find_targets_missed_with(demand_model, year, [target])
    for other in () if infeasible else _rank_targets(demand_model, related)[:_MAX_TESTED_TARGETS]:
        if _find_targets_missed_with(demand_model, year, [worst, other]):
            return [_describe_conflict(demand_model, worst, other)]
    reached_areas = infeasible or missed
    targets = _rank_targets(demand_model, [*reached_areas])
    return [_describe_miss(demand_model, target, reached_areas[target]) for target in targets]


def validate_targets_met(
    demand_model: DemandModel, year: int, area_gains: Array | None = None
) -> None:
    """Raise DemandError if `area_gains` miss a target of `year` by more than rounding.

    `area_gains` are the hectares gained by flows, without conversions, by (group, class). By
    default they are those of the demand.
    """
    if missed := _find_missed_targets(demand_model, year, area_gains):
        remedy = (
            "Land changes only in ways that the maps have shown. Ask for less change, forbid and "
            "protect less, or use `convert`."
        )
        raise _build_target_error(year, _find_causes(demand_model, year, missed), remedy)


def validate_feasibility(demand_model: DemandModel, last_year: int) -> None:
    """Raise DemandError if targets contradict each other or cannot be reached.

    Target years are checked up to and including the first that is not before `last_year`.
    """
    tables = demand_model.targets.to_tables(demand_model.groups.group_count)
    for year, target_areas in tables.items():
        if causes := list(_find_contradictions(demand_model, year, target_areas)):
            raise _build_target_error(year, causes, "Mend the areas, or leave one out.")
        validate_targets_met(demand_model, year)
        if year >= last_year:
            break
