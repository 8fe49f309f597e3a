"""Each intervention, checked cell by cell in the most likely map and in a realisation."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from valley import (
    ALL_CLASSES,
    AREAS,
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
    LEGEND,
    MAX_CELL_HECTARES,
    PROTECTED,
    QUADRANTS,
    ROWS,
    SCORES,
    SHAPE,
    TRANSITIONS,
    WATER,
    compute_areas,
    compute_probabilities,
    compute_region_areas,
    estimate_areas,
    make_projection,
    make_square_regions,
    make_zoning,
    parametrize_map_kind,
    run_projection,
    schedule_crop_conversion,
    simulate_maps,
)

from lucflow.allocation.dinamica import PatchRules, PatchShape
from lucflow.core.errors import DemandError
from lucflow.datasets.state import DriverLayer, LandscapeState
from lucflow.legend import Transition
from lucflow.scenarios.districts import compute_historical_rates
from lucflow.scenarios.interventions.monotonicity import enforce_driver_directions
from lucflow.scenarios.interventions.target_areas import (
    WHOLE_MAP,
    AreaRegression,
    PopulationHistory,
    fit_area_regressions,
)
from lucflow.scenarios.interventions.zoning import Zoning


@parametrize_map_kind
def test_forbidding_zone_excludes_every_cell_and_displaces_change(map_kind):
    zoning = make_zoning(EAST, weight=0, targets=BUILT)
    trend = simulate_maps(map_kind, [2025])[2025]
    zoned = simulate_maps(map_kind, [2025], zoning=zoning)[2025]
    assert np.array_equal(zoned[EAST] == BUILT, LAND_USE[EAST] == BUILT)
    assert (zoned != LAND_USE)[EAST].any()
    assert ((trend == BUILT) != (LAND_USE == BUILT))[EAST].any()
    expected_area = compute_areas(trend)[BUILT]
    assert compute_areas(zoned)[BUILT] == pytest.approx(expected_area, abs=3 * MAX_CELL_HECTARES)


@parametrize_map_kind
def test_forbidding_zone_applies_from_start_year_and_reverts_nothing(map_kind):
    years = [2020, 2021, 2040]
    trend = simulate_maps(map_kind, years)
    zoned = simulate_maps(map_kind, years, zoning=make_zoning(EAST, weight=0, start_year=2020))
    assert np.array_equal(zoned[2020], trend[2020])
    assert (zoned[2020] != LAND_USE)[EAST].any()
    assert np.array_equal(zoned[2040][EAST], zoned[2020][EAST])


@parametrize_map_kind
def test_zone_weights_move_change_and_preserve_quantity(map_kind):
    results = [
        simulate_maps(map_kind, [2030], zoning=make_zoning(EAST, weight, targets=BUILT))[2030]
        for weight in (0.2, 1, 5)
    ]
    east_built_counts = [np.sum((result == BUILT) & EAST) for result in results]
    assert east_built_counts[0] < east_built_counts[1] < east_built_counts[2]
    assert np.ptp([compute_areas(result)[BUILT] for result in results]) < 2 * MAX_CELL_HECTARES


@parametrize_map_kind
def test_encouraging_zone_gets_change_despite_low_suitability(map_kind):
    distance = ndimage.distance_transform_edt(LAND_USE != BUILT)
    new_town = (LAND_USE == CROPS) & (distance > 12)
    building_scores = -3 * distance[LAND_USE == CROPS].astype(np.float32)
    suitability = {2010: SCORES | {CROPS_TO_BUILT: building_scores}}
    shape = PatchShape(mean=6, variance=20)
    rules = PatchRules(expander_share=1, expansions=shape, new_patches=shape)
    expander_only = replace(AUTOMATON, rules=dict.fromkeys(TRANSITIONS, rules))
    trend, zoned = (
        simulate_maps(map_kind, [2030], expander_only, suitability=suitability, zoning=zoning)[2030]
        for zoning in (Zoning(), make_zoning(new_town, weight=5, targets=BUILT))
    )
    assert new_town.sum() > 300
    assert not (trend[new_town] == BUILT).any()
    assert np.mean(zoned[new_town] == BUILT) > np.mean(trend[LAND_USE == CROPS] == BUILT)


@parametrize_map_kind
def test_conversion_reaches_its_area_in_allowed_cells_and_is_permanent(map_kind):
    zoning = make_zoning(ROWS > 90, weight=0, targets=WATER)
    conversions = schedule_crop_conversion(zoning=zoning, protected=PROTECTED)
    maps = simulate_maps(
        map_kind, [2015, 2020, 2060], conversions=conversions, zoning=zoning, protected=PROTECTED
    )
    flooded = {year: (result == WATER) & (LAND_USE == CROPS) for year, result in maps.items()}
    assert HECTARES[flooded[2015]].sum() == pytest.approx(10_000, abs=MAX_CELL_HECTARES)
    assert HECTARES[flooded[2020]].sum() == pytest.approx(20_000, abs=MAX_CELL_HECTARES)
    assert not (flooded[2020] & (~EAST | PROTECTED | (ROWS > 90))).any()
    assert (maps[2060][flooded[2020]] == WATER).all()


def test_conversion_selects_suitable_cells_in_patches():
    selected = np.zeros(SHAPE, bool)
    selected.ravel()[schedule_crop_conversion(1_500_000, mask=None, target=FOREST).cells] = True
    scores = SCORES[Transition(CROPS, FOREST)]
    assert scores[selected[LAND_USE == CROPS]].mean() > np.quantile(scores, 0.75)
    _, patch_count = ndimage.label(selected, np.ones((3, 3)))
    assert selected.sum() / patch_count > 10


def test_conversion_above_capacity_raises_with_eligible_area():
    eligible_area = HECTARES[(LAND_USE == CROPS) & EAST].sum(dtype=float)
    with pytest.raises(DemandError, match=f"convert.1: only {eligible_area:,.1f} ha are open"):
        schedule_crop_conversion(2 * eligible_area)


@parametrize_map_kind
def test_district_targets_are_met_and_other_districts_follow_trend(map_kind):
    areas = compute_region_areas(LAND_USE)
    target_areas = {
        (2030, 1, BUILT): areas[1, BUILT] + 2e6,
        (2025, 4, FOREST): areas[4, FOREST] * 1.05,
    }
    maps = run_projection(map_kind, make_projection(targets=target_areas), range(2011, 2031))
    for (year, region, land_class), expected_area in target_areas.items():
        actual_area = compute_region_areas(maps[year])[region, land_class]
        assert actual_area == pytest.approx(expected_area, abs=MAX_CELL_HECTARES)
    for before, after in pairwise(maps.values()):
        assert (after[before == BUILT] == BUILT).all()
    expected_areas = estimate_areas(make_projection(), [2030]).estimate.expected[0, 2:4].sum(axis=0)
    actual = estimate_areas(make_projection(targets=target_areas), [2030]).estimate.expected
    assert actual[0, 2:4].sum(axis=0) == pytest.approx(expected_areas, abs=MAX_CELL_HECTARES)


@parametrize_map_kind
def test_districts_without_targets_absorb_whole_map_target(map_kind):
    areas = compute_region_areas(LAND_USE)
    target_areas = {
        (2030, WHOLE_MAP, BUILT): AREAS[BUILT] * 1.7,
        (2030, 2, BUILT): areas[2, BUILT],
        (2030, 3, FOREST): areas[3, FOREST],
    }
    result = run_projection(map_kind, make_projection(targets=target_areas), [2030])[2030]
    final_areas = compute_region_areas(result)
    actual = [final_areas[:, BUILT].sum(), final_areas[2, BUILT], final_areas[3, FOREST]]
    assert actual == pytest.approx(list(target_areas.values()), abs=MAX_CELL_HECTARES)


@parametrize_map_kind
def test_hundreds_of_districts_each_meet_a_target_for_every_class(map_kind):
    regions = make_square_regions(6)
    expected_areas = compute_region_areas(simulate_maps("realisation", [2030])[2030], regions)
    target_areas = {
        (2030, region, land_class): expected_areas[region, land_class]
        for region in range(1, regions.group_count)
        for land_class in ALL_CLASSES
    }
    result = run_projection(
        map_kind, make_projection(targets=target_areas, regions=regions), [2030]
    )[2030]
    actual_areas = compute_region_areas(result, regions)
    assert np.abs(actual_areas - expected_areas).max() < 1.01 * MAX_CELL_HECTARES


@pytest.mark.parametrize(
    ("target_areas", "interventions", "message"),
    [
        ({(2030, 1, FOREST): 9e7}, {}, "add up to 90,000,000.0 ha, but d1 has"),
        (
            {(2030, WHOLE_MAP, BUILT): 9e6, (2030, 1, BUILT): 1e7},
            {},
            "regions' areas of built add up to",
        ),
        (
            {(2030, 2, BUILT): 1e7},
            {"zoning": make_zoning(EAST, weight=0, targets=BUILT)},
            r"in 2030: row \(2030, 2, 2\): built has",
        ),
        (
            {(2030, WHOLE_MAP, FOREST): 0.9 * AREAS[FOREST], (2030, WHOLE_MAP, BUILT): 5},
            {},
            r"in 2030: row \(2030, 0, 2\): built has [^;]*$",
        ),
        (
            {(2030, WHOLE_MAP, FOREST): AREAS[FOREST], (2030, WHOLE_MAP, CROPS): 1e8},
            {},
            r"add up to .* \(row \(2030, 0, 1\); row \(2030, 0, 0\)\)",
        ),
        (
            {
                (2020, WHOLE_MAP, BUILT): 2 * AREAS[BUILT],
                (2030, WHOLE_MAP, BUILT): 1.5 * AREAS[BUILT],
            },
            {},
            r"row \(2020, 0, 2\) .* and row \(2030, 0, 2\) .* can each be met, but not both",
        ),
    ],
)
def test_infeasible_targets_raise_error_that_names_them(target_areas, interventions, message):
    with pytest.raises(DemandError, match=message):
        make_projection(targets=target_areas, **interventions)


def test_probabilities_are_zero_if_forbidden_one_if_converted_and_sum_to_district_target():
    conversions = schedule_crop_conversion()
    target_areas = {(2030, 3, BUILT): 1.5 * compute_region_areas(LAND_USE)[3, BUILT]}
    zoning = make_zoning(EAST, weight=0, targets=BUILT)
    projection = make_projection(targets=target_areas, conversions=conversions, zoning=zoning)
    probabilities = compute_probabilities(projection, [2030])[2030]
    assert not probabilities[BUILT][EAST & HAS_DATA & (LAND_USE != BUILT)].any()
    assert (probabilities[WATER].take(conversions.cells) == 1).all()
    district_sum = (probabilities[BUILT] * HECTARES)[QUADRANTS.index_map == 3].sum()
    assert district_sum == pytest.approx(target_areas[2030, 3, BUILT], rel=1e-5)


def test_historical_rates_direct_change_to_districts_that_had_it():
    in_district = QUADRANTS.index_map == 2
    earlier_map = np.where((LAND_USE == BUILT) & in_district, CROPS, LAND_USE).astype(np.uint8)
    rates = compute_historical_rates(QUADRANTS, {2000: earlier_map, 2010: LAND_USE}, CLASS_COUNT)
    projection = make_projection(historical_rates=rates)
    result = run_projection("most likely", projection, [2020])[2020]
    newly_built = (result == BUILT) & (LAND_USE == CROPS)
    assert newly_built[in_district].sum() > 0.9 * newly_built.sum()
    expected_areas = compute_areas(simulate_maps("most likely", [2020])[2020])
    assert compute_areas(result) == pytest.approx(expected_areas, abs=6 * MAX_CELL_HECTARES)


def test_area_is_predicted_from_population_by_regression():
    population = {1990: 1000, 2000: 2000, 2020: 6000}
    linear = PopulationHistory.from_series(population, {1980: 1, 1990: 110, 2000: 210, 2010: 410})
    regression = AreaRegression.fit(linear)
    assert regression == AreaRegression("linear", pytest.approx(0.1))
    assert regression.predict_areas(linear, np.array([6000, 3000])) == pytest.approx([610, 610])

    logarithmic = PopulationHistory.from_series(population, {1990: 100, 2000: 150, 2010: 200})
    regression = AreaRegression.fit(logarithmic)
    assert regression.predict_areas(logarithmic, np.array([8000])) == pytest.approx([250])

    constant = PopulationHistory.from_series({1990: 500, 2020: 500}, {2000: 10, 2010: 20})
    assert fit_area_regressions({1: linear, 2: constant})[2].slope == pytest.approx(0.1)
    assert not fit_area_regressions({2: constant})


def test_scores_cannot_move_against_declared_driver_direction():
    def make_state(road_distance):
        drivers = {"roads": DriverLayer(road_distance, False, {"built": -1})}
        return LandscapeState(LAND_USE, CLASS_COUNT, np.ones((120, 2)), drivers)

    perturbed = {
        transition: values + np.where(np.arange(len(values)) % 2, 1, -1)
        for transition, values in SCORES.items()
    }
    constrained = enforce_driver_directions(
        perturbed,
        make_state(np.where(EAST, 1.0, 9)),
        reference_scores=SCORES,
        reference_state=make_state(np.full(SHAPE, 9.0)),
        class_names=LEGEND.names,
    )
    difference = constrained[CROPS_TO_BUILT] - SCORES[CROPS_TO_BUILT]
    is_east = EAST[LAND_USE == CROPS]
    assert difference[is_east].min() == 0
    assert difference[is_east].max() > 0.9
    assert not difference[~is_east].any()
    undeclared = Transition(CROPS, FOREST)
    assert np.array_equal(constrained[undeclared][is_east], perturbed[undeclared][is_east])
