"""Studies with 2 or 4 dates, other demand or validation, and special characters in names."""

import html

import numpy as np
import pandas as pd
import pytest
from browser import check_and_read_report
from support import (
    CLASSES,
    MAPS,
    read_raster,
    read_result_files,
    run_study,
    write_raster,
    write_study,
)

from lucflow.core.tables import read_table

pytestmark = pytest.mark.slow

SINGLE_TRANSITION = ["agriculture -> built-up"]


def test_two_dates_give_a_projection_and_names_are_escaped(study_directory):
    names = {1: "=1+1", 2: "<script>alert(1)</script>", 3: "農地 $x^$", 4: "NA"}
    scenario = "../up & {away}"
    write_study(
        study_directory,
        land_use={"maps": {2005: MAPS[2005], 2010: MAPS[2010]}, "classes": names},
        drivers={"@a/b": {"raster": "elevation.tif"}},
        scenarios={scenario: {"years": [2013], "realisations": 2}},
    )
    run_study(study_directory)
    results = study_directory / "results/study"
    page = (results / "report.html").read_text()
    assert names[2] in check_and_read_report(results / "report.html")
    assert "untested" in page and names[3] in page and html.escape(scenario) in page
    assert names[2] not in page and html.escape(names[2]) in page
    assert "'=1+1" in (results / "tables/areas.csv").read_text()
    assert read_table(results / "tables/areas.csv")["class"].tolist() == list(names.values())
    assert len(list(results.glob("projection/*/2013.tif"))) == 1
    assert not (results / "simulation").exists()
    assert "needs a third map" in run_study(study_directory, "simulate", expect_success=False)


@pytest.mark.extended
def test_four_dates_add_training_samples_for_the_longer_lag(study_directory):
    earlier = read_raster(study_directory / MAPS[2000])
    earlier[::3][earlier[::3] == 4] = 3
    write_raster(study_directory / "landuse_1990.tif", earlier, nodata=0)
    land_use = {"maps": MAPS | {1990: "landuse_1990.tif"}, "classes": CLASSES}
    write_study(
        study_directory, land_use=land_use, transitions=SINGLE_TRANSITION, models=["boosting"]
    )
    run_study(study_directory, "train")
    later = read_raster(study_directory / MAPS[2005])
    with np.load(study_directory / "results/study/work/periods/2000-2005/samples.npz") as centres:
        changed = sum(centres[f"1990.{split}.0.changed"].sum() for split in ("training", "held"))
    assert changed == np.sum((earlier == 3) & (later == 4))


def test_observed_demand_and_the_papers_validation_are_noted_in_the_scores(study_directory):
    write_study(
        study_directory,
        transitions=SINGLE_TRANSITION,
        demand={"method": "observed"},
        validation="paper",
    )
    run_study(study_directory, "evaluate")
    start, end = (read_raster(study_directory / MAPS[year]) for year in (2005, 2010))
    simulated = read_raster(study_directory / "results/study/simulation/best/dinamica.tif")
    assert np.sum(simulated != start) == np.sum((start == 3) & (end == 4))
    note = pd.read_csv(study_directory / "results/study/tables/simulation.csv")["note"][0]
    assert "part of the test period" in note and "demand taken from the test date" in note


@pytest.mark.extended
def test_simulation_follows_threshold_demand_and_configured_patch_sizes(study_directory):
    demand, allocation = {"method": "threshold", "threshold": 0.15}, {"mean": 1, "variance": 0}
    write_study(
        study_directory, transitions=SINGLE_TRANSITION, demand=demand, allocation=allocation
    )
    run_study(study_directory, "evaluate")
    results = study_directory / "results/study"
    changed = read_raster(results / "simulation/best/ranked.tif") != read_raster(
        study_directory / MAPS[2005]
    )
    assert changed.any() and np.array_equal(
        changed, read_raster(results / "probability/best/3-4.tif") > 0.15
    )
    patches = pd.read_csv(results / "tables/patches.csv").query(
        "model == 'best' and kind == 'expansions'"
    )
    assert patches["mean"].item() == pytest.approx(1, abs=0.3)


@pytest.mark.extended
def test_tile_size_changes_no_map(study_directory):
    for name, tile_size in (("whole", 768), ("tiled", 40)):
        write_study(
            study_directory,
            name,
            transitions=SINGLE_TRANSITION,
            models=["logistic", "boosting", "ensemble"],
            tile_size=tile_size,
        )
        run_study(
            study_directory, f"results/{name}/simulation/best/ranked.tif", study=f"{name}.yaml"
        )
    untiled, tiled = (
        read_result_files(study_directory / "results" / name, "simulation/*/ranked.tif")
        for name in ("whole", "tiled")
    )
    assert untiled == tiled
