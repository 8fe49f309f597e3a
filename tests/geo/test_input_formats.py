"""Input files give the same values in any supported format, encoding or CRS."""

import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from support import ORIGIN, UTM, make_grid, make_smooth_field, read_raster, write_raster

from lucflow.core.errors import StudyError
from lucflow.core.tiles import NODATA
from lucflow.geo import rasters
from lucflow.geo.driver_files import DriverFile, open_driver
from lucflow.geo.map_reader import MapReader
from lucflow.geo.masks import read_area_mask, read_selector_mask
from lucflow.geo.polygon_maps import read_polygon_codes
from lucflow.geo.raster_writer import write_map
from lucflow.geo.rasters import open_raster
from lucflow.geo.regions import read_regions
from lucflow.geo.sidecars import find_sidecar_files
from lucflow.legend import Legend
from lucflow.results.layout import Layout
from lucflow.results.raster_readers import read_map
from lucflow.stages.preprocess.input_layers import prepare_imagery
from lucflow.stages.preprocess.land_use_maps import prepare_maps
from lucflow.stages.settings.preprocess import PrepareImagerySettings, PrepareMapsSettings

SHAPE = (40, 60)
GRID = make_grid(SHAPE)
NODATA_MASK = make_smooth_field(SHAPE, 3, 1) > 1
CODES = np.digitize(make_smooth_field(SHAPE, 3), [-0.5, 0.5]) + 1
EXPECTED_INDICES = np.where(NODATA_MASK, NODATA, CODES - 1)


def read_class_indices(path, **reader_options):
    reader = MapReader(**reader_options)
    assert reader.read_grid(path).transform.almost_equals(ORIGIN)
    return reader.read_map(path, GRID, Legend())[0]


def read_driver(path, source="raster", grid=GRID, **options):
    with open_driver(DriverFile(path, source, **options), grid) as read_window:
        return read_window(grid.full_window)


@pytest.mark.parametrize(
    ("dtype", "fill_value", "declared_nodata"),
    [
        ("uint8", 0, 0),
        ("int16", -32768, -32768),
        ("int32", 2**31 - 1, 2**31 - 1),
        ("int16", -9999, None),
        ("float32", np.nan, None),
        ("float32", np.nan, -9999),
        ("float32", -9999, -9999),
        ("float32", -3.4028235e38, -3.4e38),
        ("float64", -1.7976931348623157e308, None),
    ],
)
def test_nodata_is_detected_in_every_representation(tmp_path, dtype, fill_value, declared_nodata):
    path = write_raster(
        tmp_path / "map.tif",
        np.where(NODATA_MASK, fill_value, CODES).astype(dtype),
        nodata=declared_nodata,
    )
    assert np.array_equal(read_class_indices(path), EXPECTED_INDICES)


def test_mask_band_and_nodata_setting_determine_nodata(tmp_path):
    path = write_raster(tmp_path / "masked.tif", CODES.astype(np.uint8))
    with rasterio.open(path, "r+") as file:
        file.write_mask(~NODATA_MASK)
    assert np.array_equal(read_class_indices(path), EXPECTED_INDICES)
    path = write_raster(
        tmp_path / "wrong.tif", np.where(NODATA_MASK, 9, CODES).astype(np.uint8), nodata=1
    )
    assert np.array_equal(read_class_indices(path, nodata=9), EXPECTED_INDICES)
    assert np.array_equal(
        read_class_indices(path, nodata=None), np.where(NODATA_MASK, 3, EXPECTED_INDICES)
    )


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [("COG", "tif"), ("HFA", "img"), ("AAIGrid", "asc"), ("VRT", "vrt"), ("netCDF", "nc")],
)
def test_raster_formats_give_the_same_map(tmp_path, driver, suffix):
    reference_path = write_raster(
        tmp_path / "reference.tif", np.where(NODATA_MASK, 0, CODES).astype(np.int16), nodata=0
    )
    rasterio.shutil.copy(reference_path, tmp_path / f"map.{suffix}", driver=driver)
    assert np.array_equal(read_class_indices(tmp_path / f"map.{suffix}"), EXPECTED_INDICES)
    assert (str(reference_path) in find_sidecar_files(str(tmp_path / f"map.{suffix}")).files) == (
        driver == "VRT"
    )


def test_south_up_raster_is_flipped(tmp_path):
    south_up_transform = ORIGIN @ Affine.translation(0, SHAPE[0]) @ Affine.scale(1, -1)
    path = write_raster(tmp_path / "map.tif", CODES[::-1].astype(np.float32), south_up_transform)
    assert np.array_equal(read_class_indices(path), CODES - 1)
    np.testing.assert_allclose(read_driver(path), CODES, atol=1e-5)


@pytest.mark.parametrize("codes", [(0, 111, 1000), (0, 1, 255), (3, 2, 1)])
def test_class_codes_round_trip(tmp_path, codes):
    values = np.uint16(codes)[CODES - 1]
    land_use, legend = MapReader().read_map(
        write_raster(tmp_path / "in.tif", values), GRID, Legend()
    )
    write_map(tmp_path / "out.tif", land_use, GRID, legend)
    assert np.array_equal(read_raster(tmp_path / "out.tif"), values)
    assert np.array_equal(read_map(tmp_path / "out.tif", legend), land_use)


def test_codes_merge_by_name_and_a_class_may_be_absent_in_a_year(tmp_path):
    reader = MapReader({1: "a", 2: "b", 3: "a"})
    first, legend = reader.read_map(
        write_raster(tmp_path / "0.tif", np.full(SHAPE, 2, np.uint8)), GRID, Legend()
    )
    second, legend = reader.read_map(
        write_raster(tmp_path / "1.tif", CODES.astype(np.uint8)), GRID, legend
    )
    assert (legend.names, legend.codes) == (["b", "a"], [2, 1])
    assert not first.any() and np.array_equal(second, CODES != 2)


@given(st.integers(-20, 20), st.integers(-30, 30), st.integers(1, 3))
def test_shifted_and_finer_rasters_are_aligned(
    tmp_path_factory, row_offset, col_offset, subdivision
):
    transform = ORIGIN @ Affine.translation(col_offset, row_offset) @ Affine.scale(1 / subdivision)
    values = CODES.repeat(subdivision, 0).repeat(subdivision, 1).astype(np.uint8)
    path = write_raster(tmp_path_factory.mktemp("shifted") / "map.tif", values, transform)
    padded = np.pad(CODES.astype(float), 30, constant_values=np.nan)
    expected = padded[30 - row_offset :, 30 - col_offset :][:40, :60]
    np.testing.assert_array_equal(read_driver(path, categorical=True), expected)


@pytest.mark.parametrize(
    ("crs", "cell_size"),
    [("EPSG:4326", 0.0006), ("EPSG:3857", 9), ("+proj=utm +zone=54 +datum=WGS84 +units=ft", 250)],
)
def test_drivers_are_resampled_from_another_crs_and_resolution(
    tmp_path, monkeypatch, crs, cell_size
):
    monkeypatch.setattr(rasters, "_MAX_SOURCE_CELLS", 5000)
    west, south, east, north = Transformer.from_crs(UTM, crs, always_xy=True).transform_bounds(
        *GRID.bounds
    )
    transform = Affine(cell_size, 0, west - 5 * cell_size, 0, -cell_size, north + 5 * cell_size)
    rows, cols = (
        np.indices((int((north - south) / cell_size) + 10, int((east - west) / cell_size) + 10))
        + 0.5
    )
    x, y = Transformer.from_crs(crs, UTM, always_xy=True).transform(*(transform @ (cols, rows)))
    path = write_raster(
        tmp_path / "plane.tif", np.float32(x - 340_000 + 4_000_000 - y), transform, crs
    )
    np.testing.assert_allclose(
        read_driver(path), 30 * (np.indices(SHAPE) + 0.5).sum(axis=0), atol=4
    )


def test_scaled_single_band_files_with_nodata_match_a_multiband_image(tmp_path):
    layout = Layout(str(tmp_path))
    bands = np.stack([make_smooth_field(SHAPE, 2, seed) for seed in (3, 4)]) / 10 + 0.5
    land_use = write_raster(tmp_path / "map.tif", CODES.astype(np.uint8))
    maps = [layout.get_index_map_path(0)]
    metadata_path = layout.get_metadata_path(0)
    prepare_maps(
        PrepareMapsSettings({0: land_use}, MapReader()), maps=maps, raster_metadata=[metadata_path]
    )
    reference_path = write_raster(tmp_path / "reference.tif", np.where(NODATA_MASK, np.nan, bands))
    files = []
    for index, band in enumerate(
        np.where(NODATA_MASK, 0, (bands + 0.2) / 2.75e-5).round().astype(np.uint16)
    ):
        files.append(write_raster(tmp_path / f"b{index}.tif", band, nodata=0))
        with rasterio.open(files[-1], "r+") as file:
            file.scales = [2.75e-5]
            file.offsets = [-0.2]
    with open_raster(files[0]) as raster:
        np.testing.assert_allclose(
            raster.read_aligned(GRID)[0][~NODATA_MASK], bands[0][~NODATA_MASK], atol=2e-5
        )
    for year, sources in enumerate(([reference_path], files)):
        prepare_imagery(
            PrepareImagerySettings(year, sources, crs=None, map_year=0, metadata_year=0),
            raster_metadata=metadata_path,
            maps=maps,
            array=layout.get_image_path(year),
            summary=layout.get_image_summary_path(year),
        )
    np.testing.assert_allclose(
        np.load(layout.get_image_path(1)), np.load(layout.get_image_path(0)), atol=1e-3
    )
    assert f'"gaps": {NODATA_MASK.sum()}' in (tmp_path / "work/imagery/1.json").read_text()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["área.gpkg", "a b.geojson", "a.shp", "a.zip"])
def test_empty_and_invalid_geometries_are_repaired_in_every_vector_format(tmp_path, name):
    left, middle, right = 340_300, 340_600, 340_900
    top, centre, bottom = 3_999_900, 3_999_700, 3_999_500
    halves = [shapely.Polygon([(x, top), (middle, centre), (x, bottom)]) for x in (left, right)]
    bow_tie = shapely.Polygon([(left, top), (right, bottom), (right, top), (left, bottom)])
    gpd.GeoSeries(halves, crs=UTM).to_file(tmp_path / "reference.gpkg")
    shapes = gpd.GeoSeries([None, bow_tie, shapely.Polygon()], crs=UTM).to_crs(4326)
    shapes.to_file(tmp_path / name.replace(".zip", ".shp"))
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in ("a.shp", "a.shx", "a.dbf", "a.prj"):
                archive.write(tmp_path / member, member)
    distances = [read_driver(tmp_path / file, "distance_to") for file in (name, "reference.gpkg")]
    np.testing.assert_allclose(*distances, atol=0.1)
    assert np.array_equal(read_area_mask(tmp_path / name, GRID, None), distances[1] == 0)


def test_a_multilayer_file_requires_a_layer_name(tmp_path):
    for layer, x in (("roads", 340_015), ("rivers", 341_000)):
        gpd.GeoSeries([shapely.Point(x, 3_999_985)], crs=UTM).to_file(
            tmp_path / "all.gpkg", layer=layer
        )
    with pytest.raises(StudyError, match="several layers"):
        read_driver(tmp_path / "all.gpkg", "distance_to")
    assert read_driver(tmp_path / "all.gpkg", "distance_to", layer="roads")[0, 0] < 1


def test_area_mask_includes_zero_cells_and_selector_mask_excludes_them(tmp_path):
    path = write_raster(
        tmp_path / "area.tif", np.where(NODATA_MASK, 9, CODES - 1).astype(np.uint8), nodata=9
    )
    assert np.array_equal(read_area_mask(path, GRID, None), ~NODATA_MASK)
    assert np.array_equal(
        read_selector_mask(DriverFile(str(path)), GRID), ~NODATA_MASK & (CODES > 1)
    )


POINTS = pd.DataFrame(
    {
        "lieu": ["Pré", "B, C", "D"],
        "x": [340_100.5, 341_000.25, 341_500],
        "y": [3_999_900.5, 3_999_000, 3_999_500],
        "prix": [1.5, 1200, 30.25],
    }
)


def interpolate_prices(path):
    return read_driver(path, "interpolate", column="prix", crs=UTM)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"encoding": "utf-8-sig", "quoting": 1},
        {"sep": "\t"},
        {"header": [" Lieu", "X", " Y", "Prix "], "lineterminator": "\n\n"},
    ],
)
def test_csv_dialects_give_the_same_interpolation(tmp_path, options):
    POINTS.to_csv(tmp_path / "reference.csv", index=False)
    POINTS[::-1].reindex([2, 1, 7, 0]).to_csv(tmp_path / "saved.csv", index=False, **options)
    assert np.array_equal(
        interpolate_prices(tmp_path / "saved.csv"), interpolate_prices(tmp_path / "reference.csv")
    )


def test_an_ambiguous_number_is_rejected_with_its_row_number(tmp_path):
    POINTS.assign(prix=["15", "1,200", "30"]).astype({"x": int, "y": int}).to_csv(
        tmp_path / "prices.csv", index=False
    )
    with pytest.raises(StudyError, match="row 3: '1,200'"):
        interpolate_prices(tmp_path / "prices.csv")


def test_a_totals_row_and_swapped_coordinates_are_rejected(tmp_path):
    pd.concat([POINTS, POINTS.sum().to_frame().T]).to_csv(tmp_path / "prices.csv", index=False)
    with pytest.raises(StudyError, match="row 5 is a row of totals"):
        interpolate_prices(tmp_path / "prices.csv")
    POINTS.assign(x=36.1, y=139.2).to_csv(tmp_path / "prices.csv", index=False)
    with pytest.raises(StudyError, match="row 2 is not a longitude and a latitude"):
        read_driver(tmp_path / "prices.csv", "interpolate", column="prix", crs="EPSG:4326")


def test_a_fourth_uint8_band_is_alpha_only_if_it_is_a_mask(tmp_path):
    bands = np.uint8(
        np.clip([100 + 60 * make_smooth_field(SHAPE, 2, seed) for seed in range(4)], 0, 255)
    )
    with open_raster(write_raster(tmp_path / "nir.tif", bands)) as raster:
        assert np.array_equal(raster.read_aligned(GRID), bands)
    bands[3] = 255 * ~NODATA_MASK
    with open_raster(write_raster(tmp_path / "rgba.tif", bands)) as raster:
        np.testing.assert_array_equal(
            raster.read_aligned(GRID), np.where(NODATA_MASK, np.nan, bands[:3])
        )


ANTIMERIDIAN_GRIDS = {
    "projected": make_grid(SHAPE, Affine(2000, 0, 760_000, 0, -2000, 8_200_000), "EPSG:32760"),
    "degrees past 180": make_grid(SHAPE, Affine(0.02, 0, 179.4, 0, -0.02, -16.3), "EPSG:4326"),
    "west of Greenwich": make_grid(SHAPE, Affine(0.02, 0, -100.6, 0, -0.02, -16.3), "EPSG:4326"),
}


def compute_longitudes(grid):
    rows, cols = np.indices(SHAPE) + 0.5
    x, y = grid.compute_coordinates(cols, rows)
    return Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(x, y)[0] % 360


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize("name", ANTIMERIDIAN_GRIDS)
def test_a_global_raster_covers_a_grid_in_any_longitude_range(tmp_path, name, west):
    values = np.tile(np.float32((west + 0.05 * np.arange(7200) + 0.025) % 360), (60, 1))
    path = write_raster(
        tmp_path / "lon.tif", values, Affine(0.05, 0, west, 0, -0.05, -15), "EPSG:4326"
    )
    np.testing.assert_allclose(
        read_driver(path, grid=ANTIMERIDIAN_GRIDS[name]),
        compute_longitudes(ANTIMERIDIAN_GRIDS[name]),
        atol=0.03,
    )


@pytest.mark.parametrize("name", list(ANTIMERIDIAN_GRIDS)[:2])
@pytest.mark.parametrize("representation", ["split", "past 180", "wrapped", "projected"])
def test_polygons_are_rasterized_across_the_antimeridian(tmp_path, name, representation):
    longitude_ranges = {"split": [(179.7, 180), (-180, -179.7)], "wrapped": [(179.7, -179.7)]}
    boxes = [
        shapely.box(west, -18, east, -16)
        for west, east in longitude_ranges.get(representation, [(179.7, 180.3)])
    ]
    table = gpd.GeoSeries(boxes, crs=4326)
    (table.to_crs(32760) if representation == "projected" else table).to_file(
        tmp_path / "park.gpkg"
    )
    mask = read_selector_mask(DriverFile(str(tmp_path / "park.gpkg")), ANTIMERIDIAN_GRIDS[name])
    assert (
        np.mean(mask == (np.abs(compute_longitudes(ANTIMERIDIAN_GRIDS[name]) - 180) < 0.3)) > 0.995
    )


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        (
            "t.csv",
            None,
            "x;y;prix\n340100,5;3999900,5;1,5\n341000,25;3999000;1.200\n341500;3999500;30,25\n1;2;-9999",
        ),
        (
            "t.txt",
            "utf-16",
            "Prix, 2020\n\nx\ty\tprix\n"
            "340100.5\t3999900.5\t1.5\n341000.25\t3999000\t1200\n341500\t3999500\t30.25",
        ),
    ],
)
def test_tables_with_titles_thousands_separators_and_missing_values_are_parsed(
    tmp_path, name, encoding, text
):
    POINTS.to_csv(tmp_path / "reference.csv", index=False)
    (tmp_path / name).write_text(text, encoding)
    values = read_driver(tmp_path / name, "interpolate", column="prix", crs=UTM, encoding=encoding)
    assert np.array_equal(values, interpolate_prices(tmp_path / "reference.csv"))


def test_a_stated_encoding_is_used_for_a_shapefile(tmp_path):
    path = tmp_path / "zones.shp"
    gpd.GeoDataFrame({"имя": ["лес"]}, geometry=[shapely.box(*GRID.bounds)], crs=UTM).to_file(
        path, encoding="cp1251"
    )
    path.with_suffix(".cpg").unlink()
    assert read_selector_mask(
        DriverFile(str(path), column="имя", values=("лес",), encoding="cp1251"), GRID
    ).all()
    assert (read_polygon_codes(str(path), None, None, "cp1251", {7: "лес"}, GRID, None) == 7).all()
    with pytest.raises(StudyError, match="names the regions: имя"):
        read_regions(DriverFile(str(path), encoding="cp1251"), {}, GRID, np.ones(GRID.shape, bool))
