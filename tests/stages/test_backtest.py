"""The backtest and the scenarios, through `lucflow run`."""

import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from support import (
    CLASSES,
    list_pending_jobs,
    read_raster,
    read_result_files,
    run_study,
    write_raster,
    write_study,
)

from lucflow.demo.landscape import LandscapeGenerator

pytestmark = pytest.mark.slow

YEARS = (2000, 2005, 2010, 2015)


def build_study_keys(years=YEARS, **overrides):
    return {
        "land_use": {"maps": {year: f"map_{year}.tif" for year in years}, "classes": CLASSES},
        "drivers": {
            "people": {
                "raster": {
                    year: f"population_{year}.tif" for year in (2000, 2005, 2010) if year in years
                }
            }
        },
        "models": ["logistic", "boosting", "ensemble"],
        "regions": {"file": "districts.gpkg", "column": "name"},
        "scenarios": {"trend": {"years": [2040], "realisations": 1}},
    } | overrides


@pytest.fixture(scope="module")
def completed_study(landscape_directory, tmp_path_factory):
    directory = shutil.copytree(landscape_directory, tmp_path_factory.mktemp("backtest") / "study")
    generator = LandscapeGenerator(96, seed=0)
    land_use = generator.generate_initial_map()
    for year in YEARS:
        write_raster(directory / f"map_{year}.tif", land_use, nodata=0)
        land_use = generator.generate_next_map(land_use)
    write_study(directory, **build_study_keys())
    assert "reach 25 years ahead, but only 10 could be tested" in run_study(directory)
    return directory


@pytest.fixture
def study_copy(completed_study, tmp_path):
    return shutil.copytree(completed_study, tmp_path / "copy")


def test_the_table_scores_each_later_map_with_the_baseline_and_no_change(completed_study):
    table = pd.read_csv(completed_study / "results/study/tables/backtest.csv")
    assert ",".join(table.columns).startswith("origin,year,map,accuracy,quantity,allocation,kappa,")
    assert table["map"].tolist() == ["most-likely", "realisations", "baseline", "no-change"] * 2
    assert set(table["origin"]) == {2005} and table["year"].unique().tolist() == [2010, 2015]
    kappa = table.query("year == 2015").set_index("map")["kappa_simulation"]
    assert (
        kappa["most-likely"]
        > kappa["realisations"]
        > kappa["no-change"]
        == pytest.approx(0, abs=1e-9)
    )
    areas = pd.read_csv(completed_study / "results/study/tables/backtest_areas.csv").query(
        "year == 2015"
    )
    observed_areas = np.bincount(read_raster(completed_study / "map_2015.tif").ravel())[1:] * 0.09
    assert areas["real_ha"].tolist() == pytest.approx(observed_areas, rel=0.002)
    report_html = (completed_study / "results/study/report.html").read_text()
    assert "reaches 25 years ahead, but the test covered only 10." in report_html
    districts = pd.read_csv(completed_study / "results/study/tables/backtest_region_areas.csv")
    real_areas = districts.query("year == 2015").groupby("class", sort=False)["real_ha"].sum()
    assert real_areas.tolist() == pytest.approx(observed_areas, rel=0.002)
    tested = districts.query("highest_ha > lowest_ha or not within_range")["within_range"]
    assert f"held {tested.sum()} of {len(tested)} real areas in the regions" in report_html


def test_probabilities_are_scored_against_no_change_and_the_baseline(completed_study):
    results = completed_study / "results/study"
    table = pd.read_csv(results / "tables/backtest_probability.csv").query("year == 2015")
    scores = table.set_index("forecast")
    assert scores.index.tolist() == ["projection", "baseline", "no-change"]
    initial, actual = (read_raster(completed_study / f"map_{year}.tif") for year in (2005, 2015))
    assert scores.loc["no-change", "brier"] == pytest.approx(2 * np.mean(initial != actual))
    truth = actual == np.array(list(CLASSES))[:, None, None]
    for name in ("projection", "baseline"):
        with rasterio.open(results / f"backtest/{name}/2015-probability.tif") as raster:
            errors = raster.read() - truth
        assert np.abs(errors.sum(axis=0)).max() < 1e-5
        assert scores.loc[name, "brier"] == pytest.approx(np.mean((errors**2).sum(axis=0)), 1e-5)
        block_errors = 0.09 * errors.reshape(-1, 3, 32, 3, 32).sum(axis=(2, 4))
        expected_rmse = np.sqrt(np.mean(block_errors**2))
        assert scores.loc[name, "block_rmse_ha"] == pytest.approx(expected_rmse, 0.002)
    projection = scores.loc["projection"]
    ratio = projection["region_rmse_ha"] / scores.loc["baseline", "region_rmse_ha"]
    assert projection["region_rmse_over_baseline"] == pytest.approx(ratio)
    assert projection["brier_over_no_change"] < 1
    blocks = pd.read_csv(results / "tables/backtest_blocks.csv")
    rmse = blocks.query("year == 2015 and side_cells == 32")["rmse_ha"]
    assert rmse.tolist() == scores["block_rmse_ha"].tolist()


def test_a_later_map_or_driver_changes_no_backtest_map(completed_study, study_copy):
    shutil.rmtree(study_copy / "results")
    generator = LandscapeGenerator(96, seed=1)
    land_use = read_raster(study_copy / "map_2005.tif")
    for year in YEARS[2:]:
        land_use = generator.generate_next_map(generator.generate_next_map(land_use))
        assert (land_use != read_raster(study_copy / f"map_{year}.tif")).mean() > 0.05
        write_raster(study_copy / f"map_{year}.tif", land_use, nodata=0)
    population_path = study_copy / "population_2010.tif"
    write_raster(population_path, read_raster(population_path)[::-1], nodata=0)
    run_study(study_copy, "backtest")
    assert read_result_files(study_copy / "results/study", "backtest/**/*.*") == read_result_files(
        completed_study / "results/study", "backtest/**/*.*"
    )


def test_the_backtest_is_the_scenario_of_a_study_that_ends_at_its_origin(
    completed_study, study_copy
):
    shutil.rmtree(study_copy / "results")
    write_study(
        study_copy,
        **build_study_keys(
            YEARS[:2], scenarios={"trend": {"years": [2010, 2015], "realisations": 2}}
        ),
    )
    run_study(study_copy, "project")
    backtest_files = read_result_files(
        completed_study / "results/study/backtest/projection", "**/[!.]*.*"
    )
    assert (
        backtest_files.items()
        <= read_result_files(study_copy / "results/study/projection/trend", "**/*.*").items()
    )


def test_a_three_map_backtest_reuses_the_hindcast_models_and_project_skips_them(study_copy):
    shutil.rmtree(study_copy / "results")
    write_study(study_copy, **build_study_keys(YEARS[:3]))
    assert {
        job.split()[1] for job in list_pending_jobs(study_copy, "backtest") if "train" in job
    } == {"2000-2005"}
    assert not [
        job
        for job in list_pending_jobs(study_copy, "project")
        if "2000-2005" in job and "train" in job
    ]


@pytest.mark.extended
def test_a_new_scenario_and_trend_since_train_nothing(study_copy):
    old_areas = pd.read_csv(study_copy / "results/study/tables/areas.csv")
    scenarios = build_study_keys()["scenarios"] | {"far": {"years": [2100], "realisations": 1}}
    write_study(study_copy, **build_study_keys(scenarios=scenarios, trend={"since": 2010}))
    assert not [job for job in list_pending_jobs(study_copy) if job.startswith("train")]
    run_study(study_copy, "project")
    new_areas = pd.read_csv(study_copy / "results/study/tables/areas.csv").query(
        "scenario == 'trend'"
    )
    assert new_areas["cells"].tolist() != old_areas["cells"].tolist()
    built_row = new_areas.iloc[-1]
    assert (
        built_row["lowest_ha"] < 0.9 * built_row["area_ha"]
        and built_row["highest_ha"] > 1.1 * built_row["area_ha"]
    )


def test_a_backtest_without_trainable_transitions_succeeds_and_lists_a_later_class(study_copy):
    late_map = read_raster(study_copy / "map_2015.tif")
    late_map[:2, :5] = 5
    write_raster(study_copy / "map_2015.tif", late_map, nodata=0)
    study_keys = build_study_keys(extra_baselines=["weights-of-evidence"])
    study_keys["land_use"]["classes"] = CLASSES | {5: "mine"}
    write_study(study_copy, **study_keys)
    early_map = read_raster(study_copy / "map_2005.tif")
    early_map[0, :3] = 1
    write_raster(study_copy / "map_2000.tif", early_map, nodata=0)
    run_study(study_copy, "backtest")
    assert not (study_copy / "results/study/models/2000-2005").exists()
    maps = pd.read_csv(study_copy / "results/study/tables/backtest.csv")["map"].tolist()
    assert maps[2:5] == ["baseline", "weights-of-evidence", "no-change"] and len(maps) == 10
    areas = pd.read_csv(study_copy / "results/study/tables/backtest_areas.csv")
    row = areas.query("`class` == 'mine' and year == 2015").iloc[0]
    assert (row["area_ha"], row["real_ha"], row["within_range"]) == (0, 0.9, False)


@pytest.mark.extended
def test_protection_that_leaves_no_capacity_blocks_the_flow(study_copy):
    write_raster(study_copy / "woods.tif", np.uint8(read_raster(study_copy / "map_2015.tif") == 2))
    write_study(
        study_copy,
        **build_study_keys(
            scenarios={"parks": {"years": [2030], "protect": "woods.tif", "realisations": 1}}
        ),
    )
    run_study(study_copy, "project")
    blocked_change = pd.read_csv(
        study_copy / "results/study/projection/parks/held_back.csv"
    ).set_index(["from", "to"])
    deforestation = blocked_change.loc["forest", "agriculture"]
    assert deforestation["held_back_ha"] == deforestation["trend_ha"] > 10
