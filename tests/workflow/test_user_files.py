"""No run destroys a file that lucflow did not write."""

import shutil

import pytest
from support import CLASSES, MAPS, build_command, run_command, run_study, write_study

from lucflow.core.errors import StudyError
from lucflow.workflow import demo
from lucflow.workflow.describe import check_study

pytestmark = pytest.mark.slow

SETTINGS = {
    "transitions": ["agriculture -> built-up"],
    "scenarios": {"plan": {"years": [2020], "realisations": 1}},
}


@pytest.fixture(scope="module")
def projected_study(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(
        landscape_directory, tmp_path_factory.mktemp("user-files") / "study"
    )
    write_study(directory, **SETTINGS)
    run_study(directory, "project")
    return directory


@pytest.fixture
def study_copy(projected_study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(projected_study, tmp_path / "copy"))
    return tmp_path / "copy"


def edit_scenario(study_copy, land_use=None, **changes):
    scenarios = {"plan": SETTINGS["scenarios"]["plan"] | changes}
    land_use = land_use or {"maps": MAPS, "classes": CLASSES}
    write_study(study_copy, **SETTINGS | {"scenarios": scenarios, "land_use": land_use})


def read_archived_file(study_copy, name):
    (path,) = study_copy.glob(f"results/study/set-aside/*/{name}")
    return path.read_text()


def test_an_input_among_the_results_is_rejected_and_nothing_is_lost(study_copy):
    directory = study_copy / "results/study/projection/plan"
    park = shutil.copy(study_copy / "reserves.gpkg", directory / "park.gpkg")
    (directory / "notes.txt").write_text("mine")
    edit_scenario(study_copy, protect="results/study/projection/plan/park.gpkg")
    for console_output in (
        run_study(study_copy, expect_success=False),
        run_command(build_command("check", "study.yaml"), study_copy, expect_success=False),
    ):
        assert (
            "park.gpkg is in a path reserved for results" in console_output
            and "Traceback" not in console_output
        )
    assert park.read_bytes() == (study_copy / "reserves.gpkg").read_bytes()
    assert (directory / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("reference_type", ["path", "link", "vrt"])
def test_a_map_under_prepared_is_rejected_by_path_link_or_vrt(study_copy, reference_type):
    name = prepared = "results/study/prepared/landuse_2000.tif"
    if reference_type == "link":
        (study_copy / (name := "link.tif")).symlink_to(study_copy / prepared)
    elif reference_type == "vrt":
        (study_copy / (name := "map.vrt")).write_text(
            '<VRTDataset rasterXSize="96" rasterYSize="96"><VRTRasterBand dataType="Byte">'
            f'<SimpleSource><SourceFilename relativeToVRT="1">{prepared}</SourceFilename>'
            "</SimpleSource></VRTRasterBand></VRTDataset>"
        )
    edit_scenario(study_copy, land_use={"maps": MAPS | {2000: name}, "classes": CLASSES})
    with pytest.raises(StudyError, match=r"land_use.maps.2000: .* in a path reserved for results"):
        check_study("study.yaml")


def test_unrelated_files_stay_and_those_with_a_results_name_are_archived(study_copy):
    results = study_copy / "results/study"
    unrelated_files = [
        "projection/plan/notes.txt",
        "work/projection/plan/0/notes.txt",
        "records/a.json",
    ]
    unrelated_files += ["models/2005-2010/logistic/all/notes.txt", "tables/mine.csv"]
    colliding_files = ["study.json", "prepared/landuse_2000.tif", "projection/plan/2030.tif"]
    colliding_files += ["tables/areas.csv", "work/maps/2010.npy"]
    for name in unrelated_files + colliding_files:
        (results / name).write_text(f"my {name}")
    edit_scenario(study_copy, years=[2020, 2030])
    assert "set-aside" in run_study(study_copy, "project", "--forcerun", "train_model")
    assert all((results / name).read_text() == f"my {name}" for name in unrelated_files)
    for name in colliding_files:
        assert read_archived_file(study_copy, name) == f"my {name}"
        assert not (results / name).read_bytes().startswith(b"my ")


def test_an_edited_style_survives_until_the_legend_changes_and_is_then_archived(study_copy):
    names = ["projection/plan/2020.qml", "prepared/landuse_2010.qml"]
    for name in names:
        (study_copy / "results/study" / name).write_text("<qgis>mine</qgis>")
    edit_scenario(study_copy, years=[2020, 2030])
    run_study(study_copy, "project", "--forcerun", "write_maps")
    assert all("mine" in (study_copy / "results/study" / name).read_text() for name in names)
    assert not (study_copy / "results/study/set-aside").exists()
    classes = CLASSES | {1: {"name": "water", "color": "#123456"}}
    edit_scenario(study_copy, land_use={"maps": MAPS, "classes": classes})
    run_study(study_copy, "project")
    for name in names:
        assert "#123456" in (study_copy / "results/study" / name).read_text()
        assert "mine" in read_archived_file(study_copy, name)


@pytest.mark.extended
def test_an_edited_style_of_an_intermediate_map_is_archived_and_reaches_no_result(study_copy):
    name = "work/projection/plan/0/2020.qml"
    (study_copy / "results/study" / name).write_text("<qgis>mine</qgis>")
    run_study(study_copy, "project", "--forcerun", "summarise_scenario")
    assert "mine" not in (study_copy / "results/study/projection/plan/2020.qml").read_text()
    assert "mine" in read_archived_file(study_copy, name)


def test_the_demo_keeps_the_users_files_in_its_input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "GRID_SIZE", 96)
    input_directory = tmp_path / "results/demo/input"
    input_directory.mkdir(parents=True)
    for name in ("notes.txt", "study.yaml"):
        (input_directory / name).write_text("mine")
    assert "name: demo" in demo.prepare_demo().read_text()
    (archived,) = tmp_path.glob("results/demo/set-aside/*/input/study.yaml")
    assert archived.read_text() == (input_directory / "notes.txt").read_text() == "mine"
