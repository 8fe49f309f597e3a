"""A scenario's tables, selectors and regions: accepted formats, and the errors of `check`."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from support import ORIGIN, UTM, make_grid, write_raster, write_study

import lucflow
from lucflow.core.errors import StudyError
from lucflow.geo.driver_files import DriverFile
from lucflow.geo.input_tables import read_input_table
from lucflow.geo.regions import read_regions
from lucflow.workflow.plan import Plan

REGIONS = {"file": "districts.gpkg", "column": "name"}
AREA_TABLE_HEADER = "year,class,area_ha,region\n"


def read_area_table(path):
    table = read_input_table(str(path), ("year", "class", "area_ha"))
    return table.parse_numbers("year"), table.columns["class"], table.parse_numbers("area_ha")


@pytest.mark.parametrize(
    "text",
    [
        "year,class,area_ha\n2030,árbol,1200.5\n2040,b,900",
        "\ufeffYear;Class;Area (ha);note\r\n2030;árbol;1.200,5;x\r\n;;;\r\n2040; b ;900;\r\n",
        'Targets, by class\n\nclass\tyear\tarea_ha\nárbol\t2030\t"1,200.5"\nb\t2040\t9e2\n',
        "sep=;\nyear;class;area_ha\n2030;árbol;1\u202f200,50\n2040;b;900,00",
    ],
)
def test_csv_dialects_of_spreadsheets_give_the_same_table(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_area_table(tmp_path / "t.csv") == ([2030, 2040], ["árbol", "b"], [1200.5, 900])


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_workbook_is_read_from_the_sheet_with_the_required_columns(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    pyogrio.write_dataframe(pd.DataFrame({"about": ["made up"]}), path, layer="notes")
    table = pd.DataFrame({"year": [2030, 2040], "class": ["árbol", "b"], "area_ha": [1.234, 900]})
    pyogrio.write_dataframe(table, path, layer="targets", append=True)
    assert read_area_table(path) == ([2030, 2040], ["árbol", "b"], [1.234, 900])


@pytest.mark.parametrize(
    "text", ["year;class;area_ha\n2030;a;1.200", 'year,class,area_ha\n2030,a,"1,200"']
)
def test_ambiguous_number_is_rejected_unless_integers_are_preferred(tmp_path, text):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(StudyError, match=r"row 2: .* can be read in two ways"):
        read_area_table(path)
    assert read_input_table(str(path), ["area_ha"]).parse_numbers(
        "area_ha", prefer_integers=True
    ) == [1200]


def get_check_error(study_directory, scenario, table="", **keys):
    (study_directory / "t.csv").write_text(table)
    drivers = {"elevation": {"raster": "elevation.tif"}, "roads": {"distance_to": "roads.gpkg"}}
    keys = {
        "regions": REGIONS,
        "drivers": drivers,
        "scenarios": {"s": {"years": 2030} | scenario},
    } | keys
    with pytest.raises(StudyError) as error_info:
        lucflow.check_study(write_study(study_directory, **keys))
    return str(error_info.value)


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        (
            "2030,forest,9,Atlantis",
            "row 2: there is no region on the maps called 'Atlantis'. Use one of: Northeast",
        ),
        ("2030,forest,300,\n2030,city,9,", "row 3: there is no class 'city'"),
        ("2005,forest,9,", "row 2: use only years after 2010"),
        ("2030,forest,300,\nTotal,,300,", "row 3: 'Total' under year is not a number"),
        ("2030,forest,-1,", "row 2: area_ha cannot be negative"),
        ("2030,forest,1,200,Northeast", "row 2 has more cells than there are headings"),
        ("2030,forest,300,\n2030,Forest,310,", "row 3 gives another area than"),
        ("2030,forest,500,northeast", "add up to 500.0 ha, but Northeast has 207.4 ha"),
        (
            "2030,built-up,150,\n2030,built-up,99,Northeast\n2030,built-up,99,Southeast",
            "add up to 198.0 ha",
        ),
        ("2030,water,100,Northeast", "row 2: water has"),
    ],
)
def test_check_names_the_row_of_an_invalid_area_target(study_directory, rows, expected_message):
    assert expected_message in get_check_error(
        study_directory, {"area_ha": "t.csv"}, AREA_TABLE_HEADER + rows
    )


@pytest.mark.parametrize(
    ("header", "row", "expected_message"),
    [
        ("District", "northeast", "but Northeast has 207.4 ha"),
        ("region,district", ",Northeast", "but Northeast has 207.4 ha"),
        ("region,name", "Northeast,NORTHEAST", "but Northeast has 207.4 ha"),
        ("municipio", "Northeast", "row 2: 'Northeast' is a region, but its column 'municipio'"),
        ("region,district", "Southeast,Northeast", "but its column 'district' is not read"),
    ],
)
def test_regions_are_read_from_one_column_and_refused_in_any_other(
    study_directory, header, row, expected_message
):
    table = f"year,class,area_ha,{header}\n2030,forest,500,{row}\n"
    assert expected_message in get_check_error(study_directory, {"area_ha": "t.csv"}, table)


def make_zone_scenario(where, **keys):
    return {"zones": [{"where": where, "weight": 0} | keys]}


@pytest.mark.parametrize(
    ("scenario", "expected_message"),
    [
        (make_zone_scenario("nowhere.gpkg"), "scenarios.s.zones.1: there is no file"),
        (
            make_zone_scenario("reserves.gpkg", to="city"),
            "scenarios.s.zones.1: there is no class 'city'",
        ),
        (make_zone_scenario("reserves.gpkg", weight=-1), "scenarios.s.zones.1.weight"),
        (
            make_zone_scenario("reserves.gpkg", to="water", weight=3),
            "zones.1: no cell changes that way",
        ),
        (make_zone_scenario({"driver": "slope", "above": 3}), "there is no driver 'slope'"),
        (
            make_zone_scenario({"driver": "elevation", "above": 9000}),
            "zones.1: no mapped cell has such a value",
        ),
        (
            make_zone_scenario(REGIONS | {"values": "West"}),
            "'West'. Use one of: Northeast, Northwest",
        ),
        (
            make_zone_scenario({"file": "landuse_2000.tif", "values": [2, 9]}),
            "has no 9 on the maps",
        ),
        (make_zone_scenario("roads.gpkg"), "It must hold polygons"),
        (
            make_zone_scenario("districts.gpkg", to="built-up")
            | {"area_ha": {2030: {"built-up": 200}}},
            "but not 200.0 ha",
        ),
        (
            {"convert": {"from": "forest", "to": "water", "area_ha": 900, "by": 2020}},
            "convert.1: only",
        ),
        (
            {"convert": {"from": "forest", "to": "water", "area_ha": 9, "by": 2010}},
            "`by` must be after 2010",
        ),
        ({"leakage": 1.5}, "scenarios.s.leakage"),
        ({"compactness": {"city": 1}}, "scenarios.s.compactness: there is no class 'city'"),
        ({"compactness": {"water": 1}}, "compactness: no cell becomes water"),
        (
            make_zone_scenario("reserves.gpkg", name="protect") | {"protect": "reserves.gpkg"},
            "two interventions are called 'protect'",
        ),
        ({"drivers": {"elevation": {"add": "bypass.gpkg"}}}, "`add` needs a `distance_to` driver"),
    ],
)
def test_check_names_the_key_of_an_invalid_intervention(
    study_directory, scenario, expected_message
):
    assert expected_message in get_check_error(study_directory, scenario)


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("2020,5\n2030,6", "needs a population in 2010 or earlier"),
        ("2010,5\n2030,6", "no change of population between two maps"),
        ("2000,4\n2010,5\n2010,7\n2030,6", "row 4 has the same year and region as row 3"),
    ],
)
def test_check_reports_an_invalid_population_table(study_directory, rows, expected_message):
    scenario = {"population": {"table": "t.csv", "class": "built-up"}}
    assert expected_message in get_check_error(
        study_directory, scenario, "year,population\n" + rows
    )


def test_too_many_unnamed_or_overlapping_regions_are_rejected(study_directory):
    write_raster("many.tif", np.arange(96 * 96, dtype=np.uint16).reshape(96, 96))
    assert "more than 2,000 regions" in get_check_error(study_directory, {}, regions="many.tif")
    assert "name the `column`" in get_check_error(study_directory, {}, regions="districts.gpkg")
    table = gpd.read_file("districts.gpkg")
    table.set_geometry(table.buffer(500)).to_file("swollen.gpkg")
    assert "overlap, as" in get_check_error(
        study_directory, {}, regions=REGIONS | {"file": "swollen.gpkg"}
    )


def test_polygons_and_raster_codes_give_the_same_regions(tmp_path):
    codes = np.repeat([[7, 7, 12, 12, 7, 0]], 4, 0).astype(np.uint8)
    boxes = [
        shapely.box(*(ORIGIN @ (start_column, 4)), *(ORIGIN @ (end_column, 0)))
        for start_column, end_column in ((0, 2), (2, 4), (4, 5))
    ]
    gpd.GeoDataFrame({"ID": [7.0, 12, 7]}, geometry=boxes, crs=UTM).to_crs(4326).to_file(
        tmp_path / "r.shp"
    )
    write_raster(tmp_path / "r.tif", codes, nodata=0)
    for file in (DriverFile(f"{tmp_path}/r.tif"), DriverFile(f"{tmp_path}/r.shp", column="id")):
        index_map, names = read_regions(
            file, {"07": "hills"}, make_grid((4, 6)), np.ones((4, 6), bool)
        )
        assert np.array(["", *names])[index_map[0]].tolist() == [
            "hills",
            "hills",
            "12",
            "12",
            "hills",
            "",
        ]


def test_added_features_accumulate_on_the_effective_layer(study_directory):
    drivers = {"roads": {"distance_to": {2000: "roads.gpkg", 2025: "planned_roads.gpkg"}}}
    added_drivers = {"roads": {"add": {2020: "river.gpkg", 2030: "stations.gpkg"}}}
    inputs = Plan(
        write_study(
            study_directory,
            drivers=drivers,
            scenarios={"s": {"years": 2040, "drivers": added_drivers}},
        )
    ).inputs
    effective_paths = [
        inputs.drivers[inputs.get_state_spec(year, "s").drivers["roads"].key].file.paths
        for year in (2019, 2020, 2025, 2030)
    ]
    assert effective_paths == [
        ["roads.gpkg"],
        ["roads.gpkg", "river.gpkg"],
        ["planned_roads.gpkg", "river.gpkg"],
        ["planned_roads.gpkg", "river.gpkg", "stations.gpkg"],
    ]
