"""`init` and `check` on each supported format of maps and of legends."""

import re
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from discovery_helpers import (
    CLASS_NAMES,
    ELEVATION,
    MAPS,
    SHAPE,
    YEARS,
    assert_maps_equal,
    get_check_error,
    load_test_study,
    run_init,
    save_raster,
    write_manual_study,
    write_map_series,
)
from rasterio.features import shapes
from support import ORIGIN, UTM, read_raster, run_study, write_study

from lucflow.core.tiles import NODATA


@pytest.fixture(autouse=True)
def use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_stack():
    with rasterio.open(save_raster("cover.tif", np.stack(list(MAPS.values()))), "r+") as file:
        file.descriptions = [f"classification_{year}" for year in YEARS]


def write_netcdf_with_time_axis():
    with rasterio.open(
        save_raster(".stack.tif", np.stack(list(MAPS.values())).astype(np.int16)), "r+"
    ) as file:
        days = [
            (np.datetime64(f"{year}-07-01") - np.datetime64("1970-01-01")).astype(int)
            for year in YEARS
        ]
        axis = {
            "NETCDF_DIM_EXTRA": "{time}",
            "NETCDF_DIM_time_DEF": "{3,6}",
            "time#units": "days since 1970-01-01",
        }
        file.update_tags(**axis, NETCDF_DIM_time_VALUES="{" + ",".join(map(str, days)) + "}")
        for band, day in enumerate(days, 1):
            file.update_tags(band, NETCDF_VARNAME="lccs_class", NETCDF_DIM_time=day)
    rasterio.shutil.copy(".stack.tif", "cci.nc", driver="netCDF")


def write_netcdf_with_variables():
    with rasterio.open(
        save_raster(".stack.tif", np.stack(list(MAPS.values())).astype(np.int16)), "r+"
    ) as file:
        for band, year in enumerate(YEARS, 1):
            file.update_tags(band, NETCDF_VARNAME=f"cover_{year}_")
    rasterio.shutil.copy(".stack.tif", "all.nc", driver="netCDF")


def write_tiles(name_template):
    for year, values in MAPS.items():
        for side, start, stop in (("west", 0, 64), ("east", 64, None)):
            save_raster(
                name_template.format(year=year, side=side, start=start),
                values[:, start:stop],
                transform=ORIGIN @ Affine.translation(start, 0),
            )


def write_polygons(format_class=int, suffix="gpkg"):
    for year, values in MAPS.items():
        rows = [
            {"geometry": shape, "properties": {"id": i, "class": format_class(code)}}
            for i, (shape, code) in enumerate(shapes(values, transform=ORIGIN))
        ]
        gpd.GeoDataFrame.from_features(rows, crs=UTM).to_file(f"landuse_{year}.{suffix}")


def write_zip_archives():
    for year, values in MAPS.items():
        with zipfile.ZipFile(f"landuse_{year}.zip", "w") as archive:
            archive.write(save_raster(".map.tif", values), "export/map.tif")
            archive.writestr("readme.txt", "")


MAP_WRITERS = {
    "stack": write_stack,
    "netcdf time": write_netcdf_with_time_axis,
    "netcdf variables": write_netcdf_with_variables,
    "numbered tiles": lambda: write_tiles("landuse_{year}-0000000000-{start:010}.tif"),
    "named tiles": lambda: write_tiles("landuse_{year}_{side}.tif"),
    "polygons": write_polygons,
    "zip": write_zip_archives,
}


@pytest.mark.parametrize("map_format", MAP_WRITERS)
def test_every_map_format_gives_the_same_maps(map_format):
    MAP_WRITERS[map_format]()
    run_init()
    assert_maps_equal(MAPS)
    assert not load_test_study().drivers


@pytest.mark.slow
def test_run_on_mixed_formats_prepares_the_same_maps():
    write_stack()
    write_polygons(lambda code: CLASS_NAMES[int(code) - 1], suffix="shp")
    MAP_WRITERS["named tiles"]()
    maps = {
        2000: {"file": "cover.tif", "band": "classification_2000"},
        2010: {"file": "landuse_2010.shp", "column": "class"},
        2020: ["landuse_2020_west.tif", "landuse_2020_east.tif"],
    }
    write_study(".", land_use={"maps": maps, "classes": dict(enumerate(CLASS_NAMES, 1))})
    run_study(".", "prepare")
    for year, values in MAPS.items():
        assert np.array_equal(read_raster(f"results/study/prepared/landuse_{year}.tif"), values)


def test_stack_without_band_and_polygons_without_column_are_rejected():
    write_stack()
    write_polygons()
    write_manual_study(dict.fromkeys(YEARS, "cover.tif"))
    assert "{file: ..., band: 1}" in get_check_error()
    write_manual_study({year: f"landuse_{year}.gpkg" for year in YEARS})
    assert "Name their class column" in get_check_error() and get_check_error().count("\n") == 1


def test_change_period_raster_gives_a_map_for_each_year():
    built = {year: values == 4 for year, values in MAPS.items()}
    save_raster(
        "fcc123.tif", np.select(list(built.values()), [0, 1, 2], 3).astype(np.uint8), nodata=0
    )
    assert "one raster that holds the period of change" in run_init()
    write_manual_study(dict.fromkeys(YEARS, "fcc123.tif"))
    assert "changed_until" in get_check_error() and get_check_error().count("\n") == 1
    write_manual_study(
        {year: {"file": "fcc123.tif", "changed_until": i} for i, year in enumerate(YEARS)}
    )
    assert_maps_equal(built, lambda values: np.where(built[2000], NODATA, values + 1))


def test_change_year_raster_is_configured_by_init():
    built = {year: values == 4 for year, values in MAPS.items()}
    save_raster(
        "settlement.tif", np.select(list(built.values()), YEARS, 0).astype(np.uint16), nodata=0
    )
    run_init()
    assert_maps_equal(built, lambda values: values + 1)


def test_continuous_maps_are_reported_in_one_message():
    write_map_series(
        convert_values=lambda values: np.float32(
            np.arange(values.size).reshape(SHAPE) % 900 + values
        )
    )
    assert "different values, like a continuous raster" in run_init()
    for year in YEARS:
        save_raster(
            f"landuse_{year}.tif", np.float32(np.arange(ELEVATION.size).reshape(SHAPE) % 900)
        )
    assert (
        get_check_error().count("continuous") == 1
        and "The same goes for landuse_2010.tif" in get_check_error()
    )


def write_idrisi_legend():
    write_map_series("landuse_{}.rst", driver="RST")
    entries = "".join(f"code {code:6} : {name}\n" for code, name in enumerate(CLASS_NAMES, 1))
    for path in Path().glob("*.rdc"):
        path.write_text(re.sub(r"legend cats.*\n", f"legend cats : 4\n{entries}", path.read_text()))


def write_arcgis_table():
    write_map_series()
    table = pd.DataFrame(
        {
            "Value": range(1, 5),
            "Count": 9,
            "Cover": CLASS_NAMES,
            "Red": 16,
            "Green": range(4),
            "Blue": 255,
        }
    )
    pyogrio.write_dataframe(table, "landuse_2020.tif.vat.dbf", driver="ESRI Shapefile")


def write_qgis_style():
    write_map_series()
    entries = (
        f'<paletteEntry value="{i + 1}" label="{name}" color="#100{i}ff"/>'
        for i, name in enumerate(CLASS_NAMES)
    )
    Path("landuse_2010.qml").write_text(
        f"<qgis><colorPalette>{''.join(entries)}</colorPalette></qgis>"
    )


def write_palette_and_attribute_table():
    write_map_series()
    with rasterio.open("landuse_2020.tif", "r+") as file:
        file.write_colormap(1, {i + 1: (16, i, 255) for i in range(4)})
    fields = "".join(
        f'<FieldDefn index="{i}"><Name>{n}</Name><Type>{2 * i}</Type><Usage>0</Usage></FieldDefn>'
        for i, n in enumerate(["Value", "Label"])
    )
    rows = "".join(
        f'<Row index="{i}"><F>{i + 1}</F><F>{name}</F></Row>' for i, name in enumerate(CLASS_NAMES)
    )
    table = f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>"
    Path("landuse_2020.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{table}</PAMRasterBand></PAMDataset>'
    )


@pytest.mark.parametrize(
    "write_legend",
    [write_idrisi_legend, write_arcgis_table, write_qgis_style, write_palette_and_attribute_table],
)
def test_class_names_and_colors_are_read_from_stored_legends(write_legend):
    write_legend()
    run_init()
    assert list(load_test_study().land_use.names.values()) == CLASS_NAMES
    assert load_test_study().land_use.colors.get("crops") == (
        None if write_legend is write_idrisi_legend else "#1002ff"
    )
