"""Random combinations of interventions, whose maps, probabilities and ranges must all agree."""

import os
from itertools import pairwise

import numpy as np
import pytest
from support import make_smooth_field
from valley import (
    AUTOMATON,
    BUILT,
    CLASS_COUNT,
    CROPS,
    CROPS_TO_BUILT,
    EAST,
    FOREST,
    HAS_DATA,
    HECTARES,
    LAND_USE,
    PROTECTED,
    QUADRANTS,
    SCORES,
    SHAPE,
    WATER,
    compute_probabilities,
    estimate_areas,
    make_projection,
    make_square_regions,
    make_zone,
    make_zoning,
    run_projection,
)

from lucflow.allocation.cell_index import ClassCellIndex
from lucflow.core.tiles import NODATA
from lucflow.demand.groups import CellGroups
from lucflow.demand.transitions import cross_tabulate
from lucflow.scenarios.interventions.conversions import Conversion, schedule_conversions
from lucflow.scenarios.interventions.target_areas import WHOLE_MAP
from lucflow.scenarios.interventions.zoning import Zoning

SEEDS = range(int(os.environ.get("LUCFLOW_SCENARIO_COUNT", "12")))
YEARS = list(range(2011, 2033))
GRIDS = {"projected": np.full(SHAPE, HECTARES.mean()), "geographic": HECTARES}
CLASSES = np.arange(CLASS_COUNT)[:, None, None]


def draw_interventions(seed):
    """Return options for `make_projection`. A target asks for less change than would happen."""
    rng = np.random.default_rng(seed)
    hectares = list(GRIDS.values())[seed % 2]
    zones = [
        make_zone(
            make_smooth_field(SHAPE, 8, 10 * seed + index) > rng.uniform(-0.3, 1),
            weight=rng.choice([0, 0, 0, 0.3, 4]),
            sources=rng.choice(CLASS_COUNT, rng.choice([2, 4]), replace=False),
            targets=rng.choice(CLASS_COUNT, rng.choice([1, 2, 4]), replace=False),
            start_year=rng.choice([2010, 2014, 2020]),
        )
        for index in range(rng.integers(5))
    ]
    options = {
        "hectares": hectares,
        "zoning": Zoning(zones),
        "protected": PROTECTED if rng.random() < 0.4 else None,
        "leakage": rng.choice([1, 1, 0.5, 0]),
        "compactness": {BUILT: rng.choice([0, 0, -1, 1])},
        "rate_multipliers": {CROPS_TO_BUILT: rng.choice([1, 0.5, 2])},
    }
    if rng.random() < 0.4:
        conversion = Conversion("convert.1", (CROPS,), FOREST, 200_000, 2010, 2020, mask=None)
        class_index = ClassCellIndex(LAND_USE, CLASS_COUNT)
        options["conversions"] = schedule_conversions(
            [conversion], class_index, hectares, SCORES, options["zoning"], options["protected"]
        )
    untargeted = estimate_areas(make_projection(**options), [2030])
    origin_areas, areas = untargeted.origin[0], untargeted.estimate.expected[0]
    target_areas = areas + rng.uniform(0, 0.4) * (origin_areas - areas)
    target_areas[WHOLE_MAP] = target_areas.sum(axis=0)
    keys = [(rng.integers(1, 5), BUILT), (WHOLE_MAP, FOREST)]
    return options | {
        "targets": {(2030, *key): target_areas[key] for key in keys if rng.random() < 0.4}
    }


def sum_by_quadrant(probabilities, hectares):
    """Return hectares by (group, class)."""
    bands = np.nan_to_num(probabilities) * hectares.astype(float)
    return np.transpose([np.bincount(QUADRANTS.index_map.ravel(), band.ravel()) for band in bands])


def get_target_areas(areas, targets):
    """Return the elements of (group, class) `areas` that `targets` set."""
    return [areas[region, k] if region else areas[:, k].sum() for _, region, k in targets]


def find_closed_changes(options, year):
    """Return, by class, where it may not gain and where it may not lose after `year`."""
    is_closed = np.zeros((CLASS_COUNT, CLASS_COUNT, *SHAPE), bool)
    is_closed[range(CLASS_COUNT), range(CLASS_COUNT)] = True
    for zone in options["zoning"].select_active(year).forbidding_zones:
        is_closed[zone.transitions] |= zone.mask
    if options["protected"] is not None:
        is_closed |= options["protected"]
    is_checked = HAS_DATA.copy()
    if "conversions" in options:  # they obey the zones of their last year
        is_checked.ravel()[options["conversions"].cells] = False
    return is_closed.all(axis=0) & is_checked, is_closed.all(axis=1) & is_checked


@pytest.mark.parametrize("seed", SEEDS)
def test_every_output_obeys_the_constraints_and_agrees_with_the_others(seed):
    options = draw_interventions(seed)
    projection = make_projection(**options)
    hectares, targets = options["hectares"], options["targets"]
    cell_hectares = float(hectares.max())
    probabilities = {2010: LAND_USE == CLASSES} | compute_probabilities(projection, YEARS)
    for (year, before), (_, after) in pairwise(probabilities.items()):
        may_not_gain, may_not_lose = find_closed_changes(options, year)
        assert (after - before)[may_not_gain].max(initial=0) < 1e-6
        assert (after - before)[may_not_lose].min(initial=0) > -1e-6
    expected_areas = np.array([sum_by_quadrant(probabilities[year], hectares) for year in YEARS])
    expected_targets = get_target_areas(expected_areas[YEARS.index(2030)], targets)
    assert expected_targets == pytest.approx(list(targets.values()), abs=cell_hectares / 2)

    for map_kind in ("most likely", "realisation"):
        maps = {2010: LAND_USE} | run_projection(map_kind, projection, YEARS)
        for (year, before), (_, after) in pairwise(maps.items()):
            for zone in options["zoning"].select_active(year).forbidding_zones:
                table = cross_tabulate(np.where(zone.mask, before, NODATA), after, CLASS_COUNT)
                assert not table[zone.transitions].any()
        if options["protected"] is not None:
            assert np.array_equal(maps[YEARS[-1]][PROTECTED], LAND_USE[PROTECTED])
        areas = np.array([QUADRANTS.sum_by_class(maps[y], CLASS_COUNT, hectares) for y in YEARS])
        assert areas.sum(axis=1) == pytest.approx(
            expected_areas.sum(axis=1), abs=10 * cell_hectares
        )
        actual_targets = get_target_areas(areas[YEARS.index(2030)], targets)
        assert actual_targets == pytest.approx(list(targets.values()), abs=cell_hectares)

    by_district = estimate_areas(projection, YEARS).estimate
    whole_map = estimate_areas(projection, YEARS, CellGroups()).estimate
    assert by_district.expected == pytest.approx(expected_areas, abs=0.05 * cell_hectares)
    assert whole_map.expected[:, 0] == pytest.approx(
        expected_areas.sum(axis=1), abs=0.1 * cell_hectares
    )
    for estimate in (by_district, whole_map):
        assert estimate.draws.min() > -0.05 * cell_hectares
        # The quantiles themselves, since `compute_range` widens them to hold the expected value.
        lowest, highest = np.quantile(estimate.draws, [0.1, 0.9], axis=0)
        assert (lowest - cell_hectares <= estimate.expected).all()
        assert (estimate.expected <= highest + cell_hectares).all()
    for _, region, land_class in targets:
        draws = (by_district if region else whole_map).draws[:, YEARS.index(2030), region]
        assert draws[:, land_class] == pytest.approx(
            targets[2030, region, land_class], abs=cell_hectares / 2
        )

    for zone in options["zoning"].forbidding_zones:
        may_not_gain, may_not_lose = find_closed_changes(options, zone.start_year)
        mask = zone.mask & (may_not_gain | may_not_lose).any(axis=0)
        draws = estimate_areas(projection, YEARS, mask=mask).estimate.draws
        changes = np.diff(draws[:, max(zone.start_year - 2011, 0) :], axis=1)
        assert changes[..., may_not_gain[:, mask].all(axis=1)].max(initial=0) < 0.01 * cell_hectares
        assert (
            changes[..., may_not_lose[:, mask].all(axis=1)].min(initial=0) > -0.01 * cell_hectares
        )


@pytest.mark.parametrize("hectares", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize(
    "options",
    [
        {"zoning": make_zoning(EAST, weight=1, start_year=2014), "compactness": {BUILT: 0}},
        {"zoning": make_zoning(EAST, weight=0, sources=BUILT), "leakage": 0.3},
        {"zoning": make_zoning(EAST, weight=0, start_year=2030)},
        {"rate_multipliers": {CROPS_TO_BUILT: 1}},
    ],
)
def test_a_scenario_that_changes_nothing_equals_the_trend(hectares, options):
    trend, scenario = (
        make_projection(hectares=hectares),
        make_projection(hectares=hectares, **options),
    )
    actual, expected = (
        compute_probabilities(projection, [2030])[2030] for projection in (scenario, trend)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    columns = estimate_areas(scenario, [2030]).compare_with(estimate_areas(trend, [2030]))
    for name in ("from_trend", "expected_from_trend", "from_trend_lowest", "from_trend_highest"):
        assert np.abs(columns[name]).max() < 0.01 * hectares.max()
    actual, expected = (
        run_projection("most likely", projection, [2030]) for projection in (scenario, trend)
    )
    assert np.array_equal(actual[2030], expected[2030])


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_realisations_average_to_the_probabilities(seed):
    """Less than 10 % of the expected change is in another of 16 squares in the mean of 20 maps."""
    projection = make_projection(**draw_interventions(seed))
    expected = np.nan_to_num(compute_probabilities(projection, [2030])[2030])
    maps = [next(projection.simulate_realisation([2030], AUTOMATON, [n]))[1] for n in range(20)]
    frequencies = np.mean([land_use == CLASSES for land_use in maps], axis=0)
    is_change = LAND_USE != CLASSES
    squares = make_square_regions(30).index_map.ravel()
    errors = [np.bincount(squares, band.ravel()) for band in (frequencies - expected) * is_change]
    assert np.abs(errors).sum() / 2 < 0.1 * expected[is_change].sum()
    assert np.corrcoef(frequencies[is_change], expected[is_change])[0, 1] > 0.7


def test_a_ban_holds_expected_areas_and_ranges_level_from_its_year():
    zoning = make_zoning(QUADRANTS.index_map == 2, weight=0, targets=BUILT, start_year=2015)
    estimate = estimate_areas(make_projection(zoning=zoning), [2015, 2040]).estimate
    trend = estimate_areas(make_projection(), [2015]).estimate
    for actual, expected in zip(
        (estimate.expected, *estimate.compute_range()),
        (trend.expected, *trend.compute_range()),
        strict=True,
    ):
        assert actual[:, 2, BUILT] == pytest.approx([expected[0, 2, BUILT]] * 2, rel=1e-6)


def test_a_ban_everywhere_leaves_no_range():
    projection = make_projection(zoning=make_zoning(HAS_DATA, weight=0, targets=BUILT))
    outcome = estimate_areas(projection, [2040], CellGroups())
    assert (outcome.estimate.draws[..., BUILT] == outcome.origin[..., BUILT]).all()


def test_a_district_target_that_the_trend_meets_changes_little():
    trend = estimate_areas(make_projection(), [2030])
    targets = {(2030, 2, BUILT): trend.estimate.expected[0, 2, BUILT]}
    columns = estimate_areas(make_projection(targets=targets), [2030]).compare_with(trend)
    assert (
        np.abs(columns["expected_from_trend"]).max()
        < 0.01 * np.abs(columns["expected_change"]).max()
    )
    assert (
        np.abs(columns["from_trend"][..., [FOREST, WATER]]).max()
        < 0.1 * np.abs(columns["change"]).max()
    )


def test_a_difference_is_not_drowned_by_the_demand_that_both_scenarios_share():
    trend = estimate_areas(make_projection(), [2030], CellGroups())
    zoning = make_zoning(EAST, weight=0, targets=BUILT)
    columns = estimate_areas(make_projection(zoning=zoning), [2030], CellGroups()).compare_with(
        trend
    )
    width = (columns["highest"] - columns["lowest"])[0, 0, BUILT]
    assert width > columns["expected_change"][0, 0, BUILT]
    assert (columns["from_trend_highest"] - columns["from_trend_lowest"])[
        0, 0, BUILT
    ] < 0.15 * width
