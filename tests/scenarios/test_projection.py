"""Projections on arrays."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from support import make_smooth_field
from valley import (
    AREAS,
    AUTOMATON,
    BUILT,
    CLASS_COUNT,
    CLASS_COUNTS,
    CROPS,
    FOREST,
    HECTARES,
    LAND_USE,
    MAX_CELL_HECTARES,
    PROTECTED,
    SCORES,
    SHAPE,
    TRANSITIONS,
    WATER,
    compute_areas,
    compute_trend_areas,
    make_map_targets,
    make_projection,
    parametrize_map_kind,
    simulate_maps,
)

from lucflow.config.timeline import Timeline
from lucflow.core.errors import DemandError
from lucflow.core.tiles import NODATA, Cells, iter_tiles
from lucflow.datasets.state import LandscapeState
from lucflow.demand.transitions import count_class_cells, cross_tabulate
from lucflow.legend import Transition
from lucflow.metrics.edges import compute_edge_density
from lucflow.scenarios.forecast_spec import ForecastSpec
from lucflow.scenarios.suitability import compute_suitability_scores
from lucflow.scenarios.suitability_terms import SuitabilityTerms
from lucflow.scenarios.suitability_weights import SuitabilityWeights


@parametrize_map_kind
def test_change_is_cumulative_and_independent_of_requested_years(map_kind):
    maps = simulate_maps(map_kind, [2013, 2020, 2031, 2040])
    assert np.array_equal(simulate_maps(map_kind, [2031])[2031], maps[2031])
    for earlier_year, later_year in pairwise([2013, 2020, 2031, 2040]):
        changed = maps[earlier_year] != LAND_USE
        assert changed.any()
        assert np.array_equal(maps[later_year][changed], maps[earlier_year][changed])
    expected_areas = compute_trend_areas(2040)
    assert compute_areas(maps[2040]) == pytest.approx(expected_areas, abs=3 * MAX_CELL_HECTARES)
    assert (maps[2040][LAND_USE == BUILT] == BUILT).all()
    assert (maps[2040][:5] == NODATA).all()


def test_cells_of_transient_class_change_again_and_never_revert():
    maps = simulate_maps("most likely", [2200, 2400], hectares=np.ones(SHAPE))
    expected_counts = CLASS_COUNTS + make_projection().demand_model.compute_flows(2400).net_gains[0]
    assert count_class_cells(maps[2400], CLASS_COUNT) == pytest.approx(expected_counts, abs=4)
    assert np.sum((maps[2200] == CROPS) & (LAND_USE == FOREST) & (maps[2400] == BUILT)) > 100
    assert (maps[2400][maps[2200] == BUILT] == BUILT).all()


@parametrize_map_kind
@pytest.mark.parametrize(
    "area_factors",
    [
        {BUILT: 1.8},
        {BUILT: 1.0},
        {FOREST: 1.1},
        {FOREST: 0.7, BUILT: 1.3},
        {CROPS: 0.9, BUILT: 2.5},
    ],
)
def test_area_targets_are_met_within_one_cell_and_protected_cells_persist(map_kind, area_factors):
    targets = {
        land_class: AREAS[land_class] * factor for land_class, factor in area_factors.items()
    }
    result = simulate_maps(
        map_kind, [2030], targets=make_map_targets(2030, targets), protected=PROTECTED
    )[2030]
    actual_areas = count_class_cells(result, CLASS_COUNT, HECTARES)
    for land_class, expected_area in targets.items():
        assert abs(actual_areas[land_class] - expected_area) <= HECTARES.max()
    assert np.array_equal(result[PROTECTED], LAND_USE[PROTECTED])


def test_targets_for_every_class_are_met():
    targets = dict(enumerate(AREAS + AREAS[BUILT] * np.array([-0.3, -0.2, 0.5, 0])))
    result = simulate_maps("most likely", [2020], targets=make_map_targets(2020, targets))[2020]
    actual_areas = count_class_cells(result, CLASS_COUNT, HECTARES)
    assert actual_areas == pytest.approx(list(targets.values()), abs=2 * float(HECTARES.max()))


def test_forest_target_takes_crops_and_preserves_water_area():
    targets = make_map_targets(2030, {FOREST: 1.06 * AREAS[FOREST]})
    result = simulate_maps("most likely", [2030], targets=targets)[2030]
    actual_counts = count_class_cells(result, CLASS_COUNT)
    assert actual_counts[WATER] == pytest.approx(CLASS_COUNTS[WATER], rel=0.03)
    assert 0.6 * CLASS_COUNTS[CROPS] < actual_counts[CROPS] < CLASS_COUNTS[CROPS]


def test_trend_resumes_after_last_target():
    def count_built_growth(targets):
        maps = simulate_maps("most likely", [2020, 2030], targets=targets)
        return np.sum(maps[2030] == BUILT) - np.sum(maps[2020] == BUILT)

    growth_after_target = count_built_growth(make_map_targets(2020, {BUILT: 2 * AREAS[BUILT]}))
    assert growth_after_target == pytest.approx(count_built_growth({}), rel=0.1)


def test_unreachable_target_raises_with_initial_reachable_and_target_area():
    message = (
        f"built has {AREAS[BUILT]:,.1f} ha in the map in 2010, and can reach "
        f"{AREAS[BUILT]:,.1f} ha but not 5.0"
    )
    with pytest.raises(DemandError, match=message):
        make_projection(targets=make_map_targets(2020, {BUILT: 5}))


@parametrize_map_kind
def test_multipliers_scale_trend_and_zero_stops_flow(map_kind):
    def tabulate_change(rate_multipliers):
        result = simulate_maps(map_kind, [2015], rate_multipliers=rate_multipliers)[2015]
        return cross_tabulate(LAND_USE, result, CLASS_COUNT)

    transition = Transition(CROPS, BUILT)
    expected_count = tabulate_change({})[transition] / 2
    assert tabulate_change({transition: 0.5})[transition] == pytest.approx(expected_count, rel=0.03)
    assert tabulate_change({transition: 0})[:, BUILT].sum() == CLASS_COUNTS[BUILT]


@parametrize_map_kind
def test_protecting_river_reduces_its_flows_in_both_directions(map_kind):
    river = LAND_USE == WATER
    result = simulate_maps(map_kind, [2040], protected=river)[2040]
    assert (result[river] == WATER).all()
    assert np.sum(result == WATER) < 1.03 * CLASS_COUNTS[WATER]
    demand_model = make_projection(protected=river).demand_model
    flows = demand_model.compute_flows(2040).gross[0]
    assert not flows[WATER].any()
    assert flows[CROPS] == pytest.approx(
        demand_model.compute_unconstrained_flows(2040).gross[CROPS], abs=1
    )


def test_class_probabilities_sum_to_one_per_cell_and_to_class_areas():
    projection = make_projection(protected=PROTECTED)
    windows = list(iter_tiles(SHAPE, 70))
    probabilities = np.zeros((CLASS_COUNT, *SHAPE))
    state = next(state for year, state in projection.model.iter_states() if year == 2040)
    tile_values = projection.model.iter_class_probabilities(state, 2040, windows)
    for window, values in zip(windows, tile_values, strict=True):
        probabilities[:, *window.slices] = values
    assert np.isnan(probabilities[:, :5]).all()
    assert probabilities[:, 5:].sum(axis=0) == pytest.approx(1, abs=1e-5)
    expected_areas = compute_areas(next(projection.simulate_most_likely([2040]))[1])
    actual_areas = np.nansum(probabilities * HECTARES, axis=(1, 2))
    assert actual_areas == pytest.approx(expected_areas, abs=3 * MAX_CELL_HECTARES)
    assert (probabilities[FOREST][PROTECTED & (LAND_USE == FOREST)] == 1).all()


def test_realisations_keep_the_target_edge_density():
    target_density = 1.5 * AUTOMATON.edges
    unreduced, reduced = (
        simulate_maps(
            "realisation", [2050], replace(AUTOMATON, edges=edges), hectares=np.ones(SHAPE)
        )[2050]
        for edges in (None, target_density)
    )
    assert compute_edge_density(unreduced) > 1.5 * target_density
    assert compute_edge_density(reduced) == pytest.approx(target_density, rel=0.05)
    assert np.array_equal(
        cross_tabulate(LAND_USE, unreduced, CLASS_COUNT),
        cross_tabulate(LAND_USE, reduced, CLASS_COUNT),
    )


def test_realisations_are_the_same_if_their_inputs_do_not_fit_the_cache(monkeypatch):
    def simulate_realisations():
        projection = make_projection()
        return [dict(projection.simulate_realisation([2040], AUTOMATON, [n]))[2040] for n in (1, 2)]

    expected = simulate_realisations()
    monkeypatch.setattr("lucflow.scenarios.step_inputs._MAX_CACHE_BYTES", 0)
    assert np.array_equal(simulate_realisations(), expected)


@parametrize_map_kind
def test_new_driver_applies_from_its_year(map_kind):
    transition = Transition(CROPS, BUILT)
    is_east = np.indices(SHAPE)[1] > 90
    boosted_scores = SCORES[transition] + 50 * is_east[LAND_USE == CROPS]
    suitability = {2010: SCORES, 2022: SCORES | {transition: boosted_scores}}
    trend = simulate_maps(map_kind, [2022, 2027])
    maps = simulate_maps(map_kind, [2022, 2027], suitability=suitability)
    assert np.array_equal(trend[2022], maps[2022])
    newly_built = (maps[2027] == BUILT) & (maps[2022] != BUILT) & (LAND_USE == CROPS)
    assert is_east[newly_built].mean() > 0.8


def test_suitability_is_independent_of_tile_size_and_favours_reverting_recent_change():
    state = LandscapeState(LAND_USE, CLASS_COUNT, np.ones((120, 2)))
    recently_cleared = (LAND_USE == CROPS) & (make_smooth_field(SHAPE, 1, 5) > 2)
    earlier_map = LAND_USE.copy()
    earlier_map[recently_cleared] = FOREST
    untiled, tiled = (
        compute_suitability_scores(
            predictor=None,
            state=state,
            earlier_maps=dict.fromkeys(range(1, 9), earlier_map),
            transitions=TRANSITIONS,
            weights=SuitabilityWeights(),
            windows=list(iter_tiles(SHAPE, tile_size)),
            seed=0,
        )
        for tile_size in (768, 37)
    )
    assert all(np.array_equal(untiled[transition], tiled[transition]) for transition in TRANSITIONS)
    reversion_scores = untiled[Transition(CROPS, FOREST)]
    was_forest = recently_cleared[LAND_USE == CROPS]
    assert reversion_scores[was_forest].min() > np.quantile(reversion_scores[~was_forest], 0.95)


def test_suitability_terms_have_their_hand_worked_values():
    earlier_map = np.zeros((1, 200), np.uint8)
    land_use = earlier_map.copy()
    land_use[0, :20] = 1  # 10 % of the map changed
    terms = SuitabilityTerms(LandscapeState(land_use, 2, np.ones((1, 2))), {5: earlier_map})
    cells = Cells(np.array([0, 0, 0]), np.array([5, 20, 150]))
    (_, rows, gain), (_, _, loss) = terms.iter_terms(cells, [Transition(0, 1), Transition(1, 0)])
    assert rows.tolist() == [1, 2]
    assert gain["adjacency"] == pytest.approx([1 / 3, 0])
    assert gain["neighbourhood"] == pytest.approx(np.log([(40 + 8.1) / 17.1, 8.1 / 17.1]))
    prior = 0.3 * 81**2
    flow_ratios = [(200 + prior) / (61 + prior), prior / (81 + prior)]
    assert gain["recent_flow"] == pytest.approx(np.log(flow_ratios), rel=1e-4)
    assert gain["tenure"].tolist() == [0, 0]
    assert loss["tenure"] == pytest.approx([0.5 / 6.5]) and loss["recent_flow"] == [0]


def test_momentum_scales_the_weights_of_recent_change_alone():
    weights = SuitabilityWeights()
    assert weights.scale_momentum(0.6) == weights
    assert weights.scale_momentum(0) == SuitabilityWeights(recent_change=0, recent_flow=0)


def test_training_periods_are_evenly_spaced_up_to_max_lag():
    spec = ForecastSpec(observed_years=tuple(range(1985, 2021)), target_year=2050)
    assert [period.year_count for period in spec.training_periods] == [20, 16, 12, 9, 5, 1]


def test_backtest_reserves_most_observed_years_for_testing():
    annual_specs = Timeline(tuple(range(1985, 2021))).list_backtest_specs(30)
    assert [(spec.origin, spec.target_year) for spec in annual_specs] == [
        (1996, year) for year in (2002, 2008, 2014, 2020)
    ]
    sparse_timeline = Timeline((1975, 1990, 2000, 2015))
    target_years = [
        [spec.target_year for spec in sparse_timeline.list_backtest_specs(horizon)]
        for horizon in (None, 12, 3)
    ]
    assert target_years == [[2000, 2015], [2000], [2000]]
    assert sparse_timeline.list_backtest_specs(None)[0].observed_years == (1975, 1990)
    assert not Timeline((1, 2)).list_backtest_specs(None)
