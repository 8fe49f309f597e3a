"""`init` and `check` on typical input directories: a correct study, or an error with its remedy."""

import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import yaml
from discovery_helpers import (
    CLASS_NAMES,
    ELEVATION,
    MAPS,
    OUTSIDE_MASK,
    SHAPE,
    YEARS,
    assert_maps_equal,
    generate_maps,
    get_check_error,
    load_test_study,
    run_init,
    save_raster,
    update_land_use,
    write_manual_study,
    write_map_series,
)
from scipy import ndimage
from support import UTM, make_smooth_field

import lucflow
from lucflow.config.discovery.years import parse_series_years
from lucflow.core.tiles import NODATA


@pytest.fixture(autouse=True)
def use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


LEAKING_LAYERS = {
    "cross-tabulation": lambda before, after: (before * 10 + after).astype(np.int16),
    "change, with nodata elsewhere": lambda before, after: np.where(
        before != after, 1, np.nan
    ).astype(np.float32),
    "the later map, under other codes": lambda before, after: np.int16([0, 70, 20, 50, 30])[after],
    "distance to the later towns": lambda before, after: ndimage.distance_transform_edt(
        after != 4
    ).astype(np.float32),
    "a noisy index of the later map": lambda before, after: (
        (after == 4) + make_smooth_field(SHAPE, 0.5, 9) / 8
    ),
}


@pytest.mark.parametrize("period", [(2000, 2010), (2010, 2020)])
@pytest.mark.parametrize("leak_type", LEAKING_LAYERS)
def test_leaking_layer_is_excluded_by_init_and_rejected_by_check(leak_type, period):
    write_map_series()
    save_raster("dem.tif", ELEVATION)
    save_raster("factor.tif", LEAKING_LAYERS[leak_type](MAPS[period[0]], MAPS[period[1]]))
    assert f"factor.tif: it leaks the change from {period[0]} to {period[1]}" in run_init()
    assert list(load_test_study().drivers) == ["dem"]
    write_manual_study(drivers={"x": {"raster": "factor.tif"}})
    assert re.search(
        rf"from {period[0]} to {period[1]}: its values pick out \d+% .* 3 -> 4", get_check_error()
    )
    for accepted_driver in (
        {"raster": {2000: "dem.tif", period[1]: "factor.tif"}},
        {"raster": "factor.tif", "trusted": True},
    ):
        write_manual_study(drivers={"x": accepted_driver})
        assert "ready to run" in lucflow.check_study("study.yaml")


def test_recoded_maps_and_cross_tabulations_are_not_drivers():
    write_map_series()
    write_map_series("simple/recoded_{}.tif", lambda values: values * 7 % 5)
    save_raster("crosstab_2000_2010.tif", MAPS[2000] * 10 + MAPS[2010])
    save_raster("crosstab_2010_2020.tif", MAPS[2010] * 10 + MAPS[2020])
    assert "it is a land-use map, or made from them" in run_init() and not load_test_study().drivers
    assert_maps_equal(MAPS)
    assert "Drivers: none" in lucflow.check_study("study.yaml")


@pytest.mark.parametrize(
    ("names", "years"),
    [
        (
            ["U2000_CLC1990_V2020_20u1", "U2018_CLC2012_V2020_20u1", "U2018_CLC2018_V2020_20u1"],
            [1990, 2012, 2018],
        ),
        (["project2023/lu95", "project2023/lu05", "project2023/lu15"], [1995, 2005, 2015]),
        (["lu95", "lu05", "lu15"], [1995, 2005, 2015]),
        (["2000/cover", "2010/cover"], [2000, 2010]),
        (["33T_20170101-20180101", "33T_20220101-20230101"], [2017, 2022]),
        (["MCD12Q1.A2001001.h18v04.061", "MCD12Q1.A2011001.h18v04.061"], [2001, 2011]),
        (["map_15062001_30m", "map_03072011_30m"], [2001, 2011]),
        (
            ["nlcd_2001_l48_20210604", "nlcd_2019_l48_20210604", "nlcd_2021_l48_20230630"],
            [2001, 2019, 2021],
        ),
        (["tile01", "tile02", "tile03"], [None] * 3),
    ],
)
def test_year_is_the_number_that_varies_across_names(names, years):
    assert [year_range.earliest for year_range in parse_series_years(names)] == years


def test_corine_file_names_give_all_five_maps():
    maps = dict(zip((1990, 2000, 2006, 2012, 2018), generate_maps(5), strict=True))
    for release_year, (year, values) in zip(
        (2000, 2006, 2012, 2018, 2018), maps.items(), strict=True
    ):
        save_raster(
            f"U{release_year}_CLC{year}_V2020_20u1.tif", values.astype(np.int8), nodata=-128
        )
    run_init()
    assert_maps_equal(maps)


def test_maps_with_different_name_patterns_form_one_series():
    for name, values in zip(
        ("LULC2000", "maps/landcover_2010_final", "cover 2020"), MAPS.values(), strict=True
    ):
        save_raster(f"{name}.tif", values)
    run_init()
    assert_maps_equal(MAPS)


def test_two_maps_of_one_year_are_rejected():
    write_map_series("landuse_{}_v1.tif")
    save_raster("landuse_2010_v2.tif", MAPS[2020])
    run_init()
    assert "landuse_2010_v1.tif and landuse_2010_v2.tif are given for one year" in get_check_error()


def test_future_map_is_excluded_by_init_and_rejected_by_check():
    write_map_series()
    save_raster("landuse_2090.tif", generate_maps(4)[3])
    assert "landuse_2090.tif: dated in the future" in run_init()
    assert_maps_equal(MAPS)
    write_manual_study({year: f"landuse_{year}.tif" for year in (*YEARS, 2090)})
    assert "land_use.maps.2090: a map of the future" in get_check_error()


def test_several_untagged_background_codes_become_nodata():
    for year, values in MAPS.items():
        background_code = np.where((year == 2020) & (make_smooth_field(SHAPE, 6, 5) > -1), 255, 0)
        save_raster(
            f"landuse_{year}.tif",
            np.where(OUTSIDE_MASK, background_code, values).astype(np.uint8),
            nodata=None if year == 2020 else 0,
        )
    run_init()
    assert_maps_equal(MAPS, lambda values: np.where(OUTSIDE_MASK, NODATA, values))
    assert re.search(
        rf"left out: no data( +{OUTSIDE_MASK.sum():,}){{3}}", lucflow.check_study("study.yaml")
    )
    update_land_use(nodata=0, classes={})
    assert (
        "the code 255 lies where other years have no data" in get_check_error()
        and "[0, 255]" in get_check_error()
    )


@pytest.mark.parametrize("background_code", [0, -1])
def test_untagged_background_is_nodata_unless_it_is_a_named_class(background_code):
    write_map_series(
        "landuse_{}.rst",
        lambda values: np.where(OUTSIDE_MASK, background_code, values.astype(np.int16)),
        driver="RST",
    )
    run_init()
    assert_maps_equal(MAPS, lambda values: np.where(OUTSIDE_MASK, NODATA, values))
    if background_code == 0:
        update_land_use(nodata="file", classes={})
        assert "the code 0 fills 100% of the border" in get_check_error()
        update_land_use(classes=dict(enumerate(["sea", *CLASS_NAMES])))
        assert_maps_equal(MAPS, lambda values: np.where(OUTSIDE_MASK, 0, values))


def test_class_tagged_as_nodata_is_rejected_but_cloud_nodata_is_accepted():
    maps_with_water = {
        year: np.where(make_smooth_field(SHAPE, 5, 2) > 1.3 - 0.3 * i, 0, MAPS[year] - 1).astype(
            np.uint8
        )
        for i, year in enumerate(YEARS)
    }
    for year, values in maps_with_water.items():
        save_raster(f"landuse_{year}.tif", values, nodata=0)
    run_init()
    assert "lie inside the area and move between dates" in get_check_error()
    update_land_use(nodata=None, classes=dict(enumerate(CLASS_NAMES)))
    assert_maps_equal(maps_with_water)
    for year, values in MAPS.items():
        save_raster(
            f"landuse_{year}.tif",
            np.where(make_smooth_field(SHAPE, 3, year) > 1.5, 0, values),
            nodata=0,
        )
    write_manual_study()
    assert "ready to run" in lucflow.check_study("study.yaml")


def test_nodata_of_single_class_maps_is_read_as_a_second_class():
    write_map_series("urban_{}.tif", lambda values: np.uint8(values == 4), nodata=0)
    run_init()
    assert_maps_equal(MAPS, lambda values: values == 4)
    update_land_use(nodata="file", classes={})
    assert "Set land_use.nodata to null" in get_check_error()


def test_map_with_much_smaller_coverage_is_rejected():
    write_map_series()
    save_raster("landuse_2020.tif", MAPS[2020][:, :40])
    write_manual_study()
    assert "the map of 2020 covers only 36% as much land" in get_check_error()


@pytest.mark.parametrize("codes", [[0, 1, 3, 2, 4], [0, 2, 3, 4, 5]])
def test_swapped_or_shifted_codes_are_rejected_with_a_working_recode(codes):
    write_map_series()
    save_raster("landuse_2020.tif", np.uint8(codes)[MAPS[2020]])
    write_manual_study()
    recode = yaml.safe_load(re.search(r"recode: (\{.*?\})", get_check_error())[1])
    write_manual_study(
        {
            2000: "landuse_2000.tif",
            2010: "landuse_2010.tif",
            2020: {"file": "landuse_2020.tif", "recode": recode},
        }
    )
    assert_maps_equal(MAPS)


def test_every_file_is_used_or_excluded_with_a_reason():
    write_map_series("data/maps/{}/landuse.tif")
    save_raster("data/drivers/terrain/dem_2016.tif", ELEVATION)
    save_raster("data/drivers/lights_2019.tif", make_smooth_field(SHAPE, 4, 6))
    save_raster("data/drivers/rain.tif", ELEVATION[:, :20])
    Path("data/broken.tif").write_text("?")
    lines = gpd.GeoSeries.from_wkt(["LINESTRING (340100 3999000, 342000 3998000)"], crs=UTM)
    lines.to_file("data/base.gpkg", layer="roads")
    lines.buffer(99).to_file("data/base.gpkg", layer="parks")
    summary = run_init()
    drivers = {
        name: (driver.files, driver.layer) for name, driver in load_test_study().drivers.items()
    }
    assert drivers == {
        "dem": ({None: "data/drivers/terrain/dem_2016.tif"}, None),
        "roads": ({None: "data/base.gpkg"}, "roads"),
    }
    for reason in (
        "lights_2019.tif: dated after the first map",
        "rain.tif: it has values on only",
        "broken.tif: GDAL finds no",
        "(parks): polygons",
    ):
        assert reason in summary and reason in Path("study.yaml").read_text("utf-8")
    assert "the distance to data/base.gpkg (undated)" in lucflow.check_study("study.yaml")
    write_manual_study(
        load_test_study().land_use.maps,
        drivers={"dem": {"raster": {2016: "data/drivers/terrain/dem_2016.tif"}}},
    )
    assert "give it without a year" in get_check_error()


def test_reference_studies_pass_check(reference_directory):
    for path in sorted(reference_directory.glob("studies/*/*.yaml")):
        assert "ready to run" in lucflow.check_study(path)
