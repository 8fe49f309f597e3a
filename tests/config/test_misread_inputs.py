"""Inputs that read without an error but mean something else: editions, series and fill values."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from affine import Affine
from discovery_helpers import (
    ELEVATION,
    MAPS,
    OUTSIDE_MASK,
    SHAPE,
    YEARS,
    assert_maps_equal,
    generate_maps,
    get_check_error,
    load_test_study,
    read_checked_maps,
    run_init,
    save_raster,
    update_land_use,
    write_manual_study,
    write_map_series,
)
from scipy import ndimage
from scipy.io import netcdf_file
from support import make_grid, make_smooth_field

import lucflow
from lucflow.geo.driver_files import DriverFile, open_driver
from lucflow.geo.rasters import open_raster

CLOUD_MASK = make_smooth_field(SHAPE, 5, 30) > 0.9
MAP_FILES = {year: f"landuse_{year}.tif" for year in YEARS}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_maps(maps):
    for year, values in maps.items():
        save_raster(f"landuse_{year}.tif", values)
    write_manual_study({year: f"landuse_{year}.tif" for year in maps})


def read_driver(file):
    with open_driver(DriverFile(file), grid := make_grid(SHAPE)) as read_window:
        return read_window(grid.full_window)


def test_slow_growth_into_many_classes_is_modelled_except_with_the_paper_preset():
    first = np.full((200, 200), 21, np.uint8)
    first[:2] = 13
    second = first.copy()
    second[0] = 23
    second[10:20, :60] = np.repeat([11, 12, 14], 20)
    second[20, :50] = 15
    write_maps({2012: first, 2018: second})
    description = lucflow.check_study("study.yaml")
    assert re.findall(r"\d+ -> \d+", description) == [
        "13 -> 23",
        "21 -> 11",
        "21 -> 12",
        "21 -> 14",
    ]
    assert "Without a model: 50 cells, 6%" in description
    write_manual_study({year: f"landuse_{year}.tif" for year in (2012, 2018)}, preset="paper")
    assert "Without a model: 650 cells, 76%" in lucflow.check_study("study.yaml")


@pytest.mark.parametrize("year", YEARS)
def test_gaps_under_a_class_code_are_refused_and_the_remedy_removes_them(year):
    write_maps(MAPS | {year: np.where(CLOUD_MASK, np.uint8(1), MAPS[year])})
    assert re.search(rf"maps\.{year}: its surplus of 1 .*recode: {{1: null}}", get_check_error())
    update_land_use(maps=MAP_FILES | {year: {"file": MAP_FILES[year], "recode": {1: None}}})
    assert_maps_equal(MAPS | {year: np.where(CLOUD_MASK | (MAPS[year] == 1), 255, MAPS[year])})


@pytest.mark.parametrize("year", YEARS)
@pytest.mark.parametrize("has_extra_class", [True, False])
def test_a_legend_that_differs_at_one_date_is_refused_until_it_is_merged(year, has_extra_class):
    is_pasture = make_smooth_field(SHAPE, 4, 31) > 0
    write_maps(
        {
            key: np.where((values == 3) & is_pasture, np.uint8(5), values)
            if (key == year) == has_extra_class
            else values
            for key, values in MAPS.items()
        }
    )
    assert re.search(rf"maps\.{year}: its (surplus|lack) of .*one name", get_check_error())
    update_land_use(classes={1: "water", 2: "forest", 3: "crops", 4: "built", 5: "crops"})
    assert_maps_equal(MAPS)


def test_a_shifted_map_is_refused_unless_it_is_confirmed():
    write_maps(MAPS | {2010: np.roll(MAPS[2010], 4, axis=1)})
    assert "land_use.maps.2010: it" in get_check_error()
    update_land_use(maps=MAP_FILES | {2010: {"file": MAP_FILES[2010], "recode": {}}})
    assert "ready" in lucflow.check_study("study.yaml")


@pytest.mark.parametrize("blended_years", [YEARS, YEARS[1:2]])
def test_bilinear_maps_are_refused_and_the_remedy_leaves_the_true_classes(blended_years):
    maps = {year: np.uint8([0, 40, 2, 12, 23])[values] for year, values in MAPS.items()}
    blended = {year: ndimage.shift(maps[year], 0.3, order=1, mode="nearest") for year in YEARS}
    write_maps(maps | {year: blended[year] for year in blended_years})
    codes = re.search(r"the codes ([\d, ]+) lie only on borders", get_check_error())[1]
    update_land_use(nodata=yaml.safe_load(f"[{codes}]"))
    assert set(np.unique(read_checked_maps()[2010])) == {2, 12, 23, 40, 255}


def test_init_takes_finished_maps_and_leaves_out_clusters_and_their_change():
    write_map_series("delta_{}_final.tif")
    for seed, (year, values) in enumerate(MAPS.items()):
        bins = np.digitize(values + make_smooth_field(SHAPE, 2, seed), [1.5, 2.5, 3, 3.5])
        clusters = np.random.default_rng(seed).permutation(5)[bins]
        save_raster(f"delta_{year}_clusters.tif", np.uint8(clusters))
        save_raster(f"delta_{year}_people.tif", np.uint8(ELEVATION / 10 + seed))
    save_raster("summary.tif", np.uint8(MAPS[2000] != MAPS[2020]))
    summary = run_init()
    assert "numbers of clusters" in summary and "summary.tif: it leaks" in summary
    assert list(load_test_study().drivers) == ["delta__people"]
    assert_maps_equal(MAPS)


def test_a_layer_of_all_change_in_a_long_series_leaks_although_no_period_matches_it():
    maps = dict(zip(range(2000, 2006), generate_maps(6), strict=True))
    write_maps(maps)
    save_raster("hotspots.tif", np.uint8(maps[2000] != maps[2005]))
    maps = {year: f"landuse_{year}.tif" for year in maps}
    write_manual_study(maps, drivers={"hotspots": {"raster": "hotspots.tif"}})
    assert "hotspots.tif leaks the change from" in get_check_error()


def test_init_takes_the_detailed_one_of_two_versions_that_start_with_the_year():
    write_map_series("{}level02.tif")
    write_map_series("{}level01.tif", lambda values: np.uint8(values == 4) + 1)
    assert "2000level01.tif to 2020level01.tif was not taken as the maps" in run_init()
    assert not load_test_study().drivers
    assert_maps_equal(MAPS)


def test_init_asks_which_of_two_equally_likely_series_is_meant():
    write_map_series("first_{}.tif")
    write_map_series("second_{}.tif", lambda values: values[::-1])
    assert "Which is it?" in run_init()
    assert "land_use" in get_check_error()
    before, _, after = Path("study.yaml").read_text().rpartition("# maps:")
    Path("study.yaml").write_text(f"{before}maps:{after}")
    assert not load_test_study().drivers
    assert_maps_equal(MAPS, lambda values: values[::-1])


@pytest.mark.parametrize(
    ("fill_value", "dtype"),
    [(-32768, "int16"), (-32767, "float32"), (32767, "int16"), (65535, "uint16"), (9999, "int32")],
)
def test_an_untagged_fill_value_in_a_driver_is_nodata(fill_value, dtype):
    save_raster("dem.tif", np.where(CLOUD_MASK, fill_value, ELEVATION.round()).astype(dtype))
    expected = np.where(CLOUD_MASK, np.nan, ELEVATION.round())
    np.testing.assert_array_equal(read_driver("dem.tif"), expected)


@pytest.mark.parametrize("values", [np.uint8(ELEVATION.clip(0, 255)), np.uint8(255) * CLOUD_MASK])
def test_a_saturated_or_binary_driver_keeps_its_255(values):
    save_raster("driver.tif", values)
    np.testing.assert_array_equal(read_driver("driver.tif"), values)


@pytest.mark.parametrize(
    ("inside", "nodata"), [(1, None), (255, None), (1, 255), (np.arange(1, 111), None)]
)
def test_zero_is_outside_a_mask_without_nodata_cells(inside, nodata):
    write_map_series()
    save_raster("area.tif", np.uint8(~OUTSIDE_MASK * inside), nodata=nodata)
    write_manual_study(mask="area.tif")
    assert_maps_equal(MAPS, lambda values: np.where(OUTSIDE_MASK, 255, values))


def test_a_binary_mask_with_nodata_cells_is_refused_as_ambiguous():
    write_map_series()
    save_raster("area.tif", np.uint8(np.where(OUTSIDE_MASK, 255, CLOUD_MASK)), nodata=255)
    write_manual_study(mask="area.tif")
    assert "0 may be inside or outside" in get_check_error()


def test_init_keeps_a_dem_that_is_clipped_to_the_area_but_not_a_tile():
    is_outside = ndimage.binary_dilation(OUTSIDE_MASK, iterations=8)
    write_map_series("forest_{}.tif", lambda values: np.uint8((values == 3) & ~is_outside))
    save_raster("dem.tif", np.where(is_outside, np.nan, ELEVATION))
    save_raster("slope.tif", ELEVATION[:, :40])
    assert "If it is a tile" in run_init()
    assert list(load_test_study().drivers) == ["dem"]


def test_signed_bytes_are_read_as_unsigned_or_named_with_a_remedy():
    maps = {year: np.uint8([0, 210, 50, 10, 190])[values] for year, values in MAPS.items()}
    write_maps(maps | {2020: maps[2020].view(np.int8)})
    assert_maps_equal(maps)
    save_raster(MAP_FILES[2020], np.int16(maps[2020].view(np.int8)))
    assert re.search(r"signed byte.*recode: {-[46]6: (190|210)}", get_check_error())
    recode = {-46: 210, -66: 190}
    update_land_use(maps=MAP_FILES | {2020: {"file": MAP_FILES[2020], "recode": recode}})
    assert_maps_equal(maps)


def write_netcdf_stack(time_units, calendar, units_per_year):
    """Write the maps of 1999 to 2002 on axes in degrees, with no grid mapping."""
    maps = generate_maps(4)
    axes = {
        "time": ((np.arange(1999, 2003) - 1850) * units_per_year, time_units),
        "lat": (45 - np.arange(SHAPE[0]) / 360, "degrees_north"),
        "lon": (10 + np.arange(SHAPE[1]) / 360, "degrees_east"),
    }
    with netcdf_file("stack.nc", "w") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "d", (name,))
            axis[:], axis.units = values, units
        file.variables["time"].calendar = calendar
        file.createVariable("cover", "h", tuple(axes))[:] = maps
    return maps


@pytest.mark.parametrize(
    ("time_units", "calendar", "units_per_year"),
    [
        ("days since 1850-01-01", "noleap", 365),
        ("days since 1850-01-01", "360_day", 360),
        ("hours since 1850-07-01 00:00:00", "standard", 8766),
        ("years since 1850-01-01 0:0:0", "noleap", 1),
        ("years since 1850", "standard", 1),
        ("months since 1850-1-1", "standard", 12),
    ],
)
def test_a_netcdf_year_follows_the_calendar(time_units, calendar, units_per_year):
    maps = write_netcdf_stack(time_units, calendar, units_per_year)
    with open_raster("stack.nc", band="2000") as raster:
        np.testing.assert_array_equal(raster.read_window(raster.grid.full_window)[0], maps[1])


@pytest.mark.parametrize("crs", [None, "EPSG:32654"])
def test_netcdf_axes_in_degrees_are_longitude_and_latitude(crs):
    write_netcdf_stack("days since 1850-01-01", "noleap", 365)
    run_init()
    update_land_use(crs=crs)
    assert re.search(r"cells of about 26\d m; WGS 84\n", lucflow.check_study("study.yaml"))


def test_other_maps_in_degrees_without_a_crs_are_refused_with_the_right_one():
    write_map_series(crs=None, transform=Affine(1 / 360, 0, 10, 0, -1 / 360, 45))
    write_manual_study()
    assert "look like degrees. Set land_use.crs, for example to EPSG:4326" in get_check_error()
