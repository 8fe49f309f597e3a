"""Where forbidden change goes, how much of it moves, and the form that growth takes."""

import numpy as np
import pytest
from scipy import ndimage
from valley import (
    AREAS,
    BUILT,
    CLASS_COUNT,
    CROPS,
    EAST,
    FOREST,
    HECTARES,
    LAND_USE,
    MAX_CELL_HECTARES,
    SCORES,
    compute_areas,
    compute_probabilities,
    compute_trend_areas,
    make_projection,
    make_zoning,
    parametrize_map_kind,
    simulate_maps,
)

from lucflow.legend import Transition
from lucflow.metrics.landscape import compute_landscape_metrics
from lucflow.scenarios import cell_bins

DISTANCE = ndimage.distance_transform_edt(LAND_USE != BUILT)
IS_REMOTE = DISTANCE > 12
NEAR_TOWN_SCORES = {
    2010: SCORES
    | {
        Transition(source, BUILT): SCORES[Transition(source, BUILT)] / 8
        - DISTANCE[source == LAND_USE].astype(np.float32)
        for source in (FOREST, CROPS)
    }
}


def compute_built_probability(year=2030, **options):
    return np.nan_to_num(compute_probabilities(make_projection(**options), [year])[year][BUILT])


@pytest.mark.parametrize(("sample_size", "tolerance"), [(10**6, 0.01), (3000, 0.08)])
@pytest.mark.parametrize("leakage", [0, 0.3, 1])
def test_leakage_is_the_fraction_of_forbidden_change_that_moves(
    leakage, sample_size, tolerance, monkeypatch
):
    monkeypatch.setattr(cell_bins, "_SAMPLE_SIZE", sample_size)
    trend = compute_built_probability() * HECTARES
    zoning = make_zoning(EAST, weight=0, targets=BUILT)
    zoned = compute_built_probability(zoning=zoning, leakage=leakage) * HECTARES
    forbidden_area = trend[EAST & (LAND_USE != BUILT)].sum()
    moved_area = (zoned - trend)[~EAST].sum()
    assert moved_area / forbidden_area == pytest.approx(leakage, abs=tolerance)


def test_without_leakage_open_land_keeps_the_probabilities_of_the_trend():
    trend = compute_probabilities(make_projection(), [2030])[2030]
    protected = compute_probabilities(make_projection(protected=EAST, leakage=0), [2030])[2030]
    np.testing.assert_allclose(protected[:, ~EAST], trend[:, ~EAST], atol=1e-3)


@parametrize_map_kind
def test_displaced_change_takes_suitable_land_of_another_class(map_kind):
    zoning = make_zoning(~IS_REMOTE, weight=0, sources=FOREST, targets=BUILT)
    trend, zoned = (
        simulate_maps(map_kind, [2040], suitability=NEAR_TOWN_SCORES, **options)[2040]
        for options in ({}, {"zoning": zoning})
    )
    assert np.sum((trend == BUILT) & (LAND_USE == FOREST)) > 50
    assert np.sum(IS_REMOTE & (LAND_USE == FOREST)) > 500
    assert np.sum(zoned[IS_REMOTE] == BUILT) < 25
    expected_area = compute_trend_areas(2040)[BUILT]
    assert compute_areas(zoned)[BUILT] == pytest.approx(expected_area, abs=3 * MAX_CELL_HECTARES)


@parametrize_map_kind
def test_change_is_held_back_if_only_marginal_land_is_open(map_kind):
    options = {"suitability": NEAR_TOWN_SCORES, "zoning": make_zoning(~IS_REMOTE, 0, targets=BUILT)}
    trend_probability = compute_built_probability(suitability=NEAR_TOWN_SCORES)
    assert compute_built_probability(**options)[IS_REMOTE] == pytest.approx(
        trend_probability[IS_REMOTE], abs=0.01
    )
    growth = compute_areas(simulate_maps(map_kind, [2030], **options)[2030])[BUILT] - AREAS[BUILT]
    assert growth < 0.05 * (compute_trend_areas(2030)[BUILT] - AREAS[BUILT])


def test_a_target_takes_marginal_land_if_it_must():
    target_area = AREAS[BUILT] + HECTARES[IS_REMOTE & (LAND_USE == CROPS)].sum() / 2
    probability = compute_built_probability(
        suitability=NEAR_TOWN_SCORES,
        zoning=make_zoning(~IS_REMOTE, 0, targets=BUILT),
        targets={(2030, 0, BUILT): target_area},
    )
    assert (probability * HECTARES).sum() == pytest.approx(target_area, abs=MAX_CELL_HECTARES / 2)


@parametrize_map_kind
def test_compactness_orders_the_form_of_growth_and_keeps_its_quantity(map_kind):
    maps = [
        simulate_maps(map_kind, [2030], compactness={BUILT: value})[2030] for value in (-1, 0, 1)
    ]
    sprawl, trend, infill = (
        compute_landscape_metrics(land_use, CLASS_COUNT, HECTARES, np.ones((120, 2)))
        for land_use in maps
    )
    for name in ("patch_count", "edge_density"):
        assert sprawl[name][BUILT] > trend[name][BUILT] > infill[name][BUILT]
    for land_use in maps:
        assert compute_areas(land_use) == pytest.approx(
            compute_trend_areas(2030), abs=3 * MAX_CELL_HECTARES
        )
