"""Loading and validation: an invalid study fails before any training, with the remedy."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from support import (
    CLASSES,
    MAPS,
    ORIGIN,
    ROOT,
    UTM,
    hash_results,
    make_smooth_field,
    read_raster,
    run_study,
    write_raster,
    write_study,
)

from lucflow.config.load import load_study
from lucflow.config.reference import render_json_schema, render_reference_page
from lucflow.config.template import write_template
from lucflow.core.errors import StudyError
from lucflow.results.specs import ImagerySpec
from lucflow.workflow.describe import check_study
from lucflow.workflow.inputs import StudyInputs

DISJOINT_TRANSFORM = ORIGIN @ Affine.translation(50_000, 0)


def get_check_error(study_directory, **keys):
    with pytest.raises(StudyError) as error_info:
        check_study(write_study(study_directory, **keys))
    return str(error_info.value)


def make_land_use_keys(**overrides):
    return {"land_use": {"maps": MAPS, "classes": CLASSES} | overrides}


def make_scenario_keys(**keys):
    return {"scenarios": {"s": {"years": [2020]} | keys}}


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"modles": ["forest"]}, "modles: unknown key. Did you mean models?"),
        ({"models": ["unet"]}, "'logistic'"),
        ({"models": ["ensemble"]}, "List at least one more"),
        ({"model_settings": {"geo-net": {"step": 3}}}, "model_settings.geo-net.step: unknown key"),
        (
            {"model_settings": {"ensemble": {"prior": {"bosting": 2}}}},
            "prior: there is no model 'bosting'. Did you mean boosting?",
        ),
        ({"model_settings": {"geo-net": {"preset": "paper"}}}, "geo-net.preset: unknown key"),
        ({"mask": "nowhere.gpkg"}, "mask: there is no file"),
        (
            {"transitions": ["forest -> city"]},
            "transitions: there is no class 'city'. Use one of: water",
        ),
        ({"transitions": ["forest"]}, "like forest -> crops"),
        ({"transitions": ["water -> forest"]}, "0 cells go water -> forest"),
        ({"demand": {"method": "threshold"}}, "a `threshold` together"),
        (
            {"drivers": {"d": {"raster": "elevation.tif", "distance_to": "roads.gpkg"}}},
            "exactly one",
        ),
        (
            {"drivers": {"d": {"raster": {2005: "elevation.tif"}}}},
            "drivers.d: no file is dated 2000",
        ),
        ({"drivers": {"d": {"raster": "imagery_2000.tif"}}}, "imagery_2000.tif has 7 bands"),
        ({"drivers": {"d": {"raster": "roads.gpkg"}}}, "roads.gpkg cannot be read as a raster"),
        (
            {"drivers": {"d": {"interpolate": "prices.csv", "column": "yen"}}},
            "has: lon, lat, price",
        ),
        (
            {
                "drivers": {
                    "d": {"interpolate": "prices.csv", "column": "price", "x": "lon", "y": "lat"}
                }
            },
            "prices.csv has no CRS",
        ),
        ({"imagery": {2000: "imagery_2000.tif", 2005: "elevation.tif"}}, "7 in 2000, 1 in 2005"),
        ({"mask": "roads.gpkg"}, "roads.gpkg covers no cell"),
        (
            make_land_use_keys(classes=CLASSES | {0: "sea"}),
            "0 is both the nodata value and a listed class",
        ),
        (make_land_use_keys(classes={1: "a", 2: "b", 3: "c"}), "not in land_use.classes: 4"),
        (make_land_use_keys(maps=MAPS | {2005: "elevation.tif"}), "like a continuous raster"),
        (make_land_use_keys(maps=MAPS | {2005: "imagery_2005.tif"}), "If it is a colour image"),
        (make_land_use_keys(maps=MAPS | {2005: MAPS[2000]}), "2000 and 2005 are the same map"),
        (make_land_use_keys(maps=MAPS | {2010: MAPS[2005]}), "2005 and 2010 are the same map"),
        (make_land_use_keys(maps={2000: MAPS[2000]}), "land_use.maps"),
        (make_land_use_keys(crs="EPSG:1"), "land_use.crs"),
        (make_scenario_keys(years=[2010]), "only years after 2010"),
        (make_scenario_keys(years=[9000]), "the limit is 200 periods"),
        (make_scenario_keys(realisations=1001), "less than or equal to 1000"),
        (
            make_scenario_keys(drivers={"rail": {"distance_to": "roads.gpkg"}}),
            "can only replace a driver",
        ),
        (make_scenario_keys(multiply={"water -> forest": 2}), "no cell goes water -> forest"),
        (
            make_scenario_keys(area_ha={2020: {"built-up": 100_000}}),
            "add up to 100,000.0 ha, but the map has",
        ),
        ({"trend": {"since": 2010}}, "a trend needs two maps. Use 2005"),
        (make_scenario_keys(area_ha={2020: {"city": 5}}), "there is no class 'city'"),
    ],
)
def test_check_reports_an_invalid_setting(study_directory, keys, expected_message):
    assert expected_message in get_check_error(study_directory, **keys)


def test_check_reports_all_problems_in_one_error(study_directory):
    write_raster(study_directory / "far.tif", make_smooth_field((9, 9), 1), DISJOINT_TRANSFORM)
    gpd.GeoSeries([shapely.Point(0, 0)], crs=4326).to_file(study_directory / "far.gpkg")
    gpd.GeoSeries([shapely.Point()], crs=UTM).to_file(study_directory / "empty.gpkg")
    (study_directory / "cut.tif").write_bytes(
        (study_directory / "elevation.tif").read_bytes()[:9000]
    )
    drivers = {name: {"raster": f"{name}.tif"} for name in ("far", "cut", "absent")}
    drivers |= {f"to {name}": {"distance_to": f"{name}.gpkg"} for name in ("far", "empty")}
    message = get_check_error(study_directory, drivers=drivers)
    for expected_text in (
        "far.tif does not overlap",
        "truncated",
        "absent.tif",
        "far.gpkg has nothing within",
        "no features",
    ):
        assert expected_text in message


def test_maps_without_overlap_or_enough_change_are_rejected(study_directory):
    values = read_raster(study_directory / MAPS[2005])
    write_raster(study_directory / MAPS[2000], values, DISJOINT_TRANSFORM, nodata=0)
    assert "landuse_2000.tif has no data in the study area" in get_check_error(study_directory)
    values[0, :5] = 1
    write_raster(study_directory / MAPS[2000], values, nodata=0)
    assert "too little change" in get_check_error(study_directory)


def test_crs_is_required_only_for_vectors_and_hectares(study_directory):
    for file in MAPS.values():
        write_raster(
            study_directory / file, read_raster(study_directory / file), crs=None, nodata=0
        )
    assert "no CRS" in check_study(
        write_study(study_directory, drivers={"same grid": {"raster": "elevation.tif"}})
    )
    roads = {"roads": {"distance_to": "roads.gpkg"}}
    assert "land_use.crs" in get_check_error(study_directory, drivers=roads)
    assert "land_use.crs" in get_check_error(
        study_directory, **make_scenario_keys(area_ha={2020: {"forest": 5}})
    )
    assert "UTM zone 54N" in check_study(
        write_study(study_directory, drivers=roads, **make_land_use_keys(crs=UTM))
    )


def test_too_many_classes_or_cells_are_rejected(study_directory):
    write_raster(
        study_directory / MAPS[2000], np.arange(96 * 96).reshape(96, 96).astype(np.uint8) % 120
    )
    assert "120 classes; the limit is 100" in get_check_error(
        study_directory, land_use={"maps": MAPS}
    )
    (study_directory / "huge.vrt").write_text(
        '<VRTDataset rasterXSize="50000" rasterYSize="50000">'
        '<VRTRasterBand dataType="Byte"/></VRTDataset>'
    )
    assert "the limit is 2,000,000,000" in get_check_error(
        study_directory, **make_land_use_keys(maps=MAPS | {2005: "huge.vrt"})
    )


def test_model_settings_merge_model_transition_and_study_level_keys(study_directory):
    overrides = {"steps": 7, "transitions": {"forest → water": {"size": "wide"}}}
    study = load_study(
        write_study(study_directory, preset="paper", model_settings={"conv-net": overrides})
    )
    settings = study.get_model_settings("conv-net", "forest -> water")
    assert [getattr(settings, key) for key in ("steps", "size", "preset")] == [7, "wide", "paper"]
    assert study.get_model_settings("conv-net", "water -> forest").size == "narrow"
    assert not hasattr(study.get_model_settings("boosting"), "preset")


@pytest.mark.slow
def test_run_stops_at_the_check_and_writes_no_results(study_directory):
    write_raster(
        study_directory / "population_2005.tif", make_smooth_field((9, 9), 1), DISJOINT_TRANSFORM
    )
    write_study(
        study_directory,
        drivers={"people": {"raster": {year: f"population_{year}.tif" for year in (2000, 2005)}}},
    )
    output = run_study(study_directory, expect_success=False)
    assert "drivers.people: population_2005.tif does not overlap" in output
    assert "Traceback" not in output and not hash_results(study_directory)


def test_yaml_scalars_are_not_implicitly_typed_and_duplicate_keys_are_rejected(study_directory):
    path = study_directory / "study.yaml"
    maps = "land_use:\n  maps: {2000: landuse_2000.tif, 2005: landuse_2005.tif}\n"
    path.write_text(
        maps + "  classes: {010: no, 2: 1.10}\n  nodata: null\n"
        "model_settings: {geo-net: {learning_rate: 1e-3}}\ndrivers:"
    )
    study = load_study(path, {"seed": "3"})
    assert {code: entry.name for code, entry in study.land_use.classes.items()} == {
        10: "no",
        2: "1.10",
    }
    assert study.land_use.nodata is None
    assert study.seed == 3
    assert study.get_model_settings("geo-net").learning_rate == 0.001
    path.write_text(maps.replace("2005:", "2000:"))
    with pytest.raises(StudyError, match="'2000' is given twice"):
        load_study(path)


@pytest.mark.parametrize(
    "nested_yaml", ["[" * 5000 + "]" * 5000, "{a: " * 5000 + "}" * 5000], ids="[{"
)
def test_deeply_nested_yaml_is_rejected(tmp_path, nested_yaml):
    (tmp_path / "study.yaml").write_text(f"land_use: {nested_yaml}")
    with pytest.raises(StudyError, match="nested more than 30 levels"):
        load_study(tmp_path / "study.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.slow
def test_study_file_with_windows_encoding_and_paths_runs(study_directory, encoding):
    text = "land_use:\r\n  maps:\r\n    2000: .\\landuse_2000.tif\r\n    2005: landuse_2005.tif\r\n"
    (study_directory / "study.yaml").write_bytes(
        (text + "  classes: {1: água, 2: 森, 3: a, 4: b}\r\n").encode(encoding)
    )
    run_study(study_directory, "prepare")
    assert "água,森" in (study_directory / "results/study/tables/transitions.csv").read_text()


def test_period_uses_the_latest_file_not_after_its_start(study_directory):
    population = {"raster": {1999: "population_2000.tif", 2006: "population_2005.tif"}}
    scenario_drivers = {"people": {"raster": {2015: "population_2010.tif"}}}
    path = write_study(
        study_directory,
        drivers={"people": population},
        imagery={1998: "imagery_2000.tif"},
        **make_scenario_keys(drivers=scenario_drivers),
    )
    inputs = StudyInputs(load_study(path), study_directory)
    keys = [inputs.get_state_spec(year, "s").drivers["people"].key for year in (2005, 2010, 2015)]
    assert keys == ["people.1999", "people.2006", "s/people.2015"]
    assert inputs.get_state_spec(2005).imagery == ImagerySpec(year=1998, map_year=2000)


def test_init_writes_a_valid_study_and_does_not_overwrite_it(study_directory):
    study = load_study(write_template(study_directory)[0])
    assert study.land_use.maps == MAPS and list(study.land_use.classes) == [1, 2, 3, 4]
    assert list(study.imagery) == list(MAPS)
    assert list(study.drivers["population"].files) == list(MAPS)
    assert study.drivers["roads"].distance_to == "roads.gpkg" and "reserves" not in study.drivers
    assert "ready to run" in check_study(study_directory / "study.yaml")
    with pytest.raises(StudyError, match="exists already"):
        write_template(study_directory)


def test_generated_reference_page_and_json_schema_are_current():
    assert (ROOT / "docs/study-file.md").read_text() == render_reference_page(), "run `make docs`"
    assert (ROOT / "docs/study.schema.json").read_text() == render_json_schema(), "run `make docs`"
