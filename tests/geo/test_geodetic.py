import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer
from scipy import ndimage
from support import ORIGIN, UTM, make_grid

from lucflow.core.tiles import Window, iter_tiles
from lucflow.datasets.distance import ClassDistance
from lucflow.geo.driver_files import DriverFile, open_driver
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.nearest import compute_distance_to_segments, interpolate_inverse_distance

GEOD = Geod(ellps="WGS84")
SHAPE = (150, 200)
GRIDS = {
    "mercator": make_grid(SHAPE, Affine(300, 0, -6_885_000, 0, -300, 1_857_000), "EPSG:3395"),
    "mercator at 60°": make_grid(SHAPE, Affine(90, 0, 1_000_000, 0, -90, 8_400_000), "EPSG:3395"),
    "degrees": make_grid(SHAPE, Affine(0.002, 0, 10, 0, -0.002, 55), "EPSG:4326"),
    "feet": make_grid(SHAPE, Affine(100, 0, 980_000, 0, -100, 200_000), "EPSG:2263"),
}


def compute_lon_lat(grid, cols, rows):
    transformer = Transformer.from_crs(grid.crs, "EPSG:4326", always_xy=True)
    return transformer.transform(*(grid.transform @ (cols, rows)))


def compute_geodesic_distances(grid, col, row):
    rows, cols = np.indices(grid.shape) + 0.5
    lon, lat = compute_lon_lat(grid, col + 0 * cols, row + 0 * rows)
    return GEOD.inv(*compute_lon_lat(grid, cols, rows), lon, lat)[2]


def read_driver(grid, **driver):
    with open_driver(DriverFile(**driver), grid) as read_window:
        return read_window(grid.full_window)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_areas_are_geodesic(grid):
    def compute_area(left, top, right, bottom):
        ring = shapely.get_coordinates(shapely.box(left, top, right, bottom).segmentize(1))
        return abs(GEOD.polygon_area_perimeter(*compute_lon_lat(grid, *ring.T))[0])

    hectares = GeodeticGrid(grid).compute_cell_hectares()
    assert hectares.sum(dtype=float) * 1e4 == pytest.approx(
        compute_area(left=0, top=0, right=200, bottom=150), rel=1e-5
    )
    assert hectares[149, 7] * 1e4 == pytest.approx(
        compute_area(left=7, top=149, right=8, bottom=150), rel=1e-3
    )


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_distances_are_geodesic(grid, tmp_path):
    town_col, town_row = -40.0, 30.0  # outside the grid
    gpd.GeoSeries([shapely.Point(compute_lon_lat(grid, town_col, town_row))], crs=4326).to_file(
        tmp_path / "town.gpkg"
    )
    town_distance = read_driver(grid, source="distance_to", path=tmp_path / "town.gpkg")
    assert town_distance == pytest.approx(
        compute_geodesic_distances(grid, town_col, town_row), abs=1
    )

    land_use = np.zeros(grid.shape, np.uint8)
    land_use[20, 30] = 1
    class_distance = ClassDistance(land_use, 1, GeodeticGrid(grid).row_spacing).compute_window(
        grid.full_window
    )
    assert class_distance == pytest.approx(
        compute_geodesic_distances(grid, 30.5, 20.5), rel=4e-3, abs=0.01
    )


def test_distances_to_lines_and_polygons_match_shapely(tmp_path):
    x, y = ORIGIN @ (np.indices(SHAPE)[::-1] + 0.5)
    shapes = [
        shapely.LineString([(339_000, 3_999_000), (343_000, 3_997_000), (350_000, 3_999_900)]),
        shapely.Point(341_000, 3_996_500)
        .buffer(500)
        .difference(shapely.Point(341_000, 3_996_500).buffer(200)),
    ]
    gpd.GeoSeries(shapes, crs=UTM).to_file(tmp_path / "shapes.gpkg")
    expected = shapely.distance(shapely.points(x, y), shapely.GeometryCollection(shapes))
    distance = read_driver(make_grid(SHAPE), source="distance_to", path=tmp_path / "shapes.gpkg")
    assert distance == pytest.approx(expected, rel=3e-4, abs=0.5)
    assert (distance[expected == 0] == 0).all()


@given(st.integers(0, 10**6), st.integers(1, 80))
def test_nearest_searches_agree_with_brute_force(seed, segment_count):
    rng = np.random.default_rng(seed)
    centres = np.dstack([*np.indices((23, 37)), np.zeros((23, 37))])
    endpoints = rng.uniform(-20, 60, (segment_count, 1, 3)) + rng.normal(
        0, 4, (segment_count, 2, 3)
    )
    endpoints[..., 2] = 0
    lines = shapely.multilinestrings(endpoints[..., :2])
    expected = shapely.distance(shapely.points(centres[..., :2]), lines)
    assert compute_distance_to_segments(centres, endpoints) == pytest.approx(expected)

    values = rng.random(segment_count)
    squared_distances = ((centres[:, :, None] - endpoints[:, 0]) ** 2).sum(axis=3)
    weights = (
        squared_distances <= np.sort(squared_distances)[..., min(segment_count, 8) - 1, None]
    ) / squared_distances
    expected = (weights * values).sum(axis=2) / weights.sum(axis=2)
    assert interpolate_inverse_distance(centres, endpoints[:, 0], values) == pytest.approx(
        expected, rel=1e-5
    )


def test_interpolation_keeps_measured_values(tmp_path):
    x, y = ORIGIN @ (np.array([10.5, 30.5, 30.5]), np.array([5.5, 5.5, 5.5]))
    pd.DataFrame({"x": x, "y": y, "yen": [100, 200, 400]}).to_csv(
        tmp_path / "prices.csv", index=False
    )
    prices = read_driver(
        make_grid(SHAPE), source="interpolate", path=tmp_path / "prices.csv", column="yen", crs=UTM
    )
    assert prices[5, [10, 20, 30]] == pytest.approx([100, 200, 300], rel=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([0.0005, 0.01, 0.5]), st.integers(5, 50))
def test_class_distances_are_exact_across_tile_borders(seed, class_fraction, tile_size):
    land_use = (np.random.default_rng(seed).random((60, 90)) < class_fraction).astype(np.uint8)
    land_use[3, 80] = 1
    expected = ndimage.distance_transform_edt(land_use == 0, sampling=(20, 35))
    spacing = np.tile([20.0, 35.0], (60, 1))
    for window in iter_tiles(land_use.shape, tile_size):
        distance = ClassDistance(land_use, 1, spacing).compute_window(window)
        np.testing.assert_allclose(distance, expected[window.slices], rtol=1e-6)


def test_distance_to_an_absent_class_is_infinite():
    distance = ClassDistance(np.zeros((4, 4), np.uint8), 1, np.ones((4, 2))).compute_window(
        Window(top=1, left=1, height=2, width=2)
    )
    assert np.isinf(distance).all()
