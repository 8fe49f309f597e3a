"""A synthetic valley on arrays: forest -> crops -> built, and a river that swaps with forest."""

from itertools import islice

import numpy as np
import pytest
from affine import Affine
from support import make_grid, make_smooth_field

from lucflow.allocation.cell_index import ClassCellIndex
from lucflow.allocation.dinamica import PatchRules, PatchShape
from lucflow.core.tiles import NODATA, Window
from lucflow.demand.groups import Regions
from lucflow.demand.transitions import count_class_cells
from lucflow.demand.trend import Trend
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.legend import Legend, Transition
from lucflow.metrics.edges import compute_edge_density
from lucflow.scenarios.automaton import Automaton
from lucflow.scenarios.demand_model import DemandModel, find_possible_flows
from lucflow.scenarios.districts import Districts
from lucflow.scenarios.feasibility import validate_feasibility
from lucflow.scenarios.interventions.conversions import Conversion, schedule_conversions
from lucflow.scenarios.interventions.target_areas import WHOLE_MAP, AreaTarget, AreaTargets
from lucflow.scenarios.interventions.zoning import Zone, Zoning
from lucflow.scenarios.outcomes import Query, compute_outcomes
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.projection import Projection
from lucflow.scenarios.scenario_suitability import ScenarioSuitability
from lucflow.scenarios.valuation import Valuation

SHAPE = (120, 120)
CLASS_COUNT = 4
FOREST, CROPS, BUILT, WATER = range(CLASS_COUNT)
LEGEND = Legend().with_classes(
    range(CLASS_COUNT), dict(enumerate(["forest", "crops", "built", "water"]))
)
LAND_USE = np.digitize(make_smooth_field(SHAPE, 4), [0.2, 1.4]).astype(np.uint8)
LAND_USE[:, 50:53] = WATER
LAND_USE[:5] = NODATA
CLASS_COUNTS = count_class_cells(LAND_USE, CLASS_COUNT)
CHANGED_COUNTS = np.array([[0, 600, 0, 30], [150, 0, 250, 0], [0, 0, 0, 0], [30, 0, 0, 0]])
CROSS_TABLE = CHANGED_COUNTS + np.diag(CLASS_COUNTS - CHANGED_COUNTS.sum(axis=0))
TREND = Trend.fit({(2000, 2010): CROSS_TABLE}, [2000, 2010])
TRANSITIONS = [
    Transition(source, target)
    for source, target in np.argwhere(find_possible_flows(TREND, CLASS_COUNTS)).tolist()
]
SCORES = {
    transition: 2 * make_smooth_field(SHAPE, 3, seed)[transition.source == LAND_USE]
    for seed, transition in enumerate(TRANSITIONS, 1)
}
# Cell areas decrease by a third from south to north.
GRID = make_grid(SHAPE, Affine(0.1, 0, 10, 0, -0.1, 66), "EPSG:4326")
HECTARES = GeodeticGrid(GRID).compute_cell_hectares()
AREAS = count_class_cells(LAND_USE, CLASS_COUNT, HECTARES)
PROTECTED = make_smooth_field(SHAPE, 6, 9) > 0.5
PATCH_RULES = PatchRules(
    expander_share=0.5,
    expansions=PatchShape(mean=6, variance=20),
    new_patches=PatchShape(mean=3, variance=4),
)
AUTOMATON = Automaton(
    rules=dict.fromkeys(TRANSITIONS, PATCH_RULES),
    step=10,
    edges=compute_edge_density(LAND_USE),
)
ROWS, COLS = np.indices(SHAPE)
EAST = COLS >= 60
HAS_DATA = LAND_USE != NODATA
MAX_CELL_HECTARES = float(HECTARES.max())
CROPS_TO_BUILT = Transition(CROPS, BUILT)
ALL_CLASSES = range(CLASS_COUNT)
parametrize_map_kind = pytest.mark.parametrize("map_kind", ["most likely", "realisation"])


def make_zone(mask, weight, sources=ALL_CLASSES, targets=ALL_CLASSES, start_year=2010):
    transitions = np.outer(np.isin(ALL_CLASSES, sources), np.isin(ALL_CLASSES, targets))
    np.fill_diagonal(transitions, False)
    return Zone(mask, transitions, weight, start_year)


def make_zoning(mask, weight, **zone_options):
    return Zoning([make_zone(mask, weight, **zone_options)])


def make_square_regions(side_length):
    square_index = ROWS // side_length * (SHAPE[1] // side_length) + COLS // side_length
    index_map = np.where(HAS_DATA, square_index + 1, 0).astype(np.uint16)
    region_count = int(index_map.max())
    return Regions(index_map, region_count + 1, tuple(f"d{i}" for i in range(1, region_count + 1)))


QUADRANTS = make_square_regions(60)


def compute_region_areas(land_use, regions=QUADRANTS):
    return regions.sum_by_class(land_use, CLASS_COUNT, HECTARES)


def schedule_crop_conversion(hectares=20_000, mask=EAST, zoning=None, protected=None, target=WATER):
    conversion = Conversion(
        "convert.1", (CROPS,), target, hectares, start_year=2010, end_year=2020, mask=mask
    )
    class_index = ClassCellIndex(LAND_USE, CLASS_COUNT)
    return schedule_conversions(
        [conversion], class_index, HECTARES, SCORES, zoning or Zoning(), protected
    )


def make_projection(
    suitability=None,
    targets=None,
    leakage=1,
    compactness=None,
    hectares=HECTARES,
    regions=QUADRANTS,
    historical_rates=None,
    **interventions,
):
    """Project from 2010. `targets` holds hectares, keyed by (year, region, class)."""
    area_targets = AreaTargets.from_targets(
        CLASS_COUNT,
        [AreaTarget(*key, area, source=f"row {key}") for key, area in (targets or {}).items()],
    )
    interventions["targets"] = area_targets.select_whole_map()
    demand_model = DemandModel(LEGEND, TREND, 2010, LAND_USE, hectares, **interventions)
    districts = None
    if historical_rates is not None:
        districts = Districts(regions, area_targets, historical_rates)
    elif len(indices := area_targets.regions):
        districts = Districts(
            regions.select_groups(indices), area_targets.renumber_regions(indices)
        )
    validate_feasibility(districts.apply_to(demand_model) if districts else demand_model, 9999)
    suitability = ScenarioSuitability(
        demand_model, suitability or {2010: SCORES}, compactness or {}
    )
    return Projection(ProbabilityModel(suitability, districts, leakage))


def compute_probabilities(projection, years):
    """Return the (class, height, width) probabilities, by year."""
    model, windows = projection.model, [Window(0, 0, *SHAPE)]
    return {
        year: next(model.iter_class_probabilities(state, year, windows))
        for year, state in islice(model.iter_states(), max(years) - 2009)
        if year in years
    }


def estimate_areas(projection, years, groups=QUADRANTS, mask=None):
    """Return the `Outcome` of the classes' hectares, by (year, group, class)."""
    query = Query(groups, mask, [Valuation.for_hectares(CLASS_COUNT)])
    ((outcome,),) = compute_outcomes(
        projection, projection.simulate_most_likely(years), [query], years
    )
    return outcome


def run_projection(map_kind, projection, years, automaton=AUTOMATON):
    """Return the maps of `map_kind`, by year."""
    if map_kind == "realisation":
        return dict(projection.simulate_realisation(years, automaton, seed=[0]))
    return dict(projection.simulate_most_likely(years))


def make_map_targets(year, areas):
    """Return the `targets` of the whole map, from hectares by class."""
    return {(year, WHOLE_MAP, land_class): area for land_class, area in areas.items()}


def compute_areas(land_use):
    return count_class_cells(land_use, CLASS_COUNT, HECTARES)


def compute_trend_areas(year):
    """Return the classes' hectares under the trend, with each class's mean cell area."""
    flows = TREND.project_flows(CLASS_COUNTS, year - 2010).net * (AREAS / CLASS_COUNTS)[:, None]
    return AREAS + flows.sum(axis=0) - flows.sum(axis=1)


def simulate_maps(map_kind, years, automaton=AUTOMATON, **options):
    """Run the projection that `make_projection` builds from `options`."""
    return run_projection(map_kind, make_projection(**options), years, automaton)
