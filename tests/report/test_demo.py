"""The demo's scores, scenarios and report, from `snakemake` without a configuration file."""

import json
import shutil
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import yaml
from browser import check_and_read_report
from rasterio.features import rasterize
from support import ORIGIN, ROOT, list_pending_jobs, read_raster, run_command, run_study

pytestmark = pytest.mark.slow

SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "1"]
BUILT_UP_CODE = 4


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """The demo's results directory."""
    directory = tmp_path_factory.mktemp("demo")
    assert "generated data" in run_command(SNAKEMAKE, directory)
    return directory / "results/demo"


def test_conv_net_outscores_geo_net_and_best_outscores_the_baseline(demo_directory):
    auc_pr = pd.read_csv(demo_directory / "tables/probability.csv").pivot(
        index=["from", "to"], columns="model", values="auc_pr"
    )
    assert len(auc_pr) == 3 and (auc_pr["conv-net"] > auc_pr["geo-net"] + 0.05).all()
    scores = pd.read_csv(demo_directory / "tables/simulation.csv").set_index(["model", "allocator"])
    kappa = scores["kappa_simulation"]
    assert (kappa["conv-net"] > kappa["geo-net"]).all()
    assert (kappa["best"] > kappa["logistic"]).all()
    assert scores["note"].str.contains("generated").all()


def test_conv_net_has_the_papers_twelve_features_and_seven_bands(demo_directory):
    metadata_path = demo_directory / "models/2000-2005/conv-net/2-3/model.json"
    fitted_attributes = json.loads(metadata_path.read_bytes())["learned"]
    assert (len(fitted_attributes["features"]), fitted_attributes["bands"]) == (12, 7)


def test_probabilities_are_calibrated_and_imagery_has_the_highest_importance(demo_directory):
    bins = pd.read_csv(demo_directory / "tables/reliability.csv").query("model == 'best'")
    assert np.average(abs(bins["predicted"] - bins["observed"]), weights=bins["cells"]) < 0.025
    importance = pd.read_csv(demo_directory / "tables/importance.csv")
    is_neighbourhood = importance["driver"] == "(neighbourhood)"
    assert is_neighbourhood.sum() == 3 and importance["auc_pr_loss"][is_neighbourhood].sum() > 0.05
    importance = importance[~is_neighbourhood]
    top_inputs = importance.loc[importance.groupby(["from", "to"])["auc_pr_loss"].idxmax()]
    assert set(top_inputs["driver"]) == {"(imagery)"}


def test_simulated_patches_match_the_calibration(demo_directory):
    patches = (
        pd.read_csv(demo_directory / "tables/patches.csv")
        .groupby(["model", "kind"])[["cells", "patches"]]
        .sum()
    )
    observed, simulated = patches.loc["observed"], patches.loc["best"]
    assert (simulated["cells"] / simulated["cells"].sum()).tolist() == pytest.approx(
        (observed["cells"] / observed["cells"].sum()).tolist(), abs=0.02
    )
    assert (simulated["cells"] / simulated["patches"]).tolist() == pytest.approx(
        (observed["cells"] / observed["patches"]).tolist(), rel=0.25
    )


def test_green_belt_leaves_protected_cells_unchanged_and_meets_its_area_targets(demo_directory):
    origin_map = read_raster(demo_directory / "prepared/landuse_2010.tif")
    reserves = gpd.read_file(demo_directory / "input/reserves.gpkg").geometry
    is_protected = rasterize(reserves, origin_map.shape, transform=ORIGIN) == 1
    map_paths = [
        path
        for path in demo_directory.glob("projection/green-belt/**/*.tif")
        if not path.name.endswith("y.tif")  # probability and frequency rasters
    ]
    assert len(map_paths) == 12
    for path in map_paths:
        assert np.array_equal(read_raster(path)[is_protected], origin_map[is_protected])
    trend_map = read_raster(demo_directory / "projection/trend/2030.tif")
    assert (trend_map != origin_map)[is_protected].any()

    observed_areas = pd.read_csv(demo_directory / "tables/classes.csv")
    origin_ha = observed_areas.query("year == 2010 and `class` == 'built-up'")["area_ha"].item()
    areas = pd.read_csv(demo_directory / "tables/areas.csv").query(
        "scenario == 'green-belt' and `class` == 'built-up'"
    )
    for column in ("area_ha", "lowest_ha", "highest_ha"):
        assert areas[column].tolist() == pytest.approx([(origin_ha + 1000) / 2, 1000], abs=0.09)


def test_frequencies_are_the_fraction_of_realisations_with_each_class(demo_directory):
    frequency = read_raster(demo_directory / "projection/trend/2030-frequency.tif")
    paths = demo_directory.glob("projection/trend/realisations/2030-*.tif")
    maps = np.stack([read_raster(path) for path in paths])
    np.testing.assert_allclose(frequency.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(frequency[3], (maps == BUILT_UP_CODE).mean(axis=0), atol=1e-6)
    assert len(np.unique(maps, axis=0)) == 5


def test_report_describes_the_models(demo_directory):
    text = check_and_read_report(demo_directory / "report.html")
    assert "conv-net A convolutional network" in text and "generated data" in text
    assert "The places come from a blend of gradient-boosted trees and field-net" in text


def test_snakemake_report_includes_the_figures(demo_directory):
    run_command([*SNAKEMAKE, "--report", "snakemake.html"], demo_directory.parents[1])
    assert "outcomes.svg" in (demo_directory.parents[1] / "snakemake.html").read_text()


def test_added_scenarios_retrain_no_model_and_respond_to_roads_and_years(demo_directory, tmp_path):
    directory = shutil.copytree(demo_directory.parents[1], tmp_path / "copy")
    results_directory = directory / "results/demo"
    study_file = results_directory / "input/study.yaml"
    study = yaml.safe_load(study_file.read_text())
    bypass_drivers = {"roads": {"distance_to": "planned_roads.gpkg"}}
    study["scenarios"] |= {
        "same roads": {"years": [2012, 2015, 2018], "realisations": 1},
        "bypass": {"years": [2015], "drivers": bypass_drivers, "realisations": 1},
    }
    study_file.write_text(yaml.safe_dump(study))
    jobs = list_pending_jobs(directory, "project", study=study_file)
    assert {job for job in jobs if job.startswith(("train", "realise"))} == {
        "realise same roads 0",
        "realise bypass 0",
    }
    run_study(directory, "project", study=study_file)

    def read_built_up_mask(path):
        return read_raster(results_directory / path) == BUILT_UP_CODE

    built_2005 = read_built_up_mask("prepared/landuse_2005.tif")
    built_2010 = read_built_up_mask("prepared/landuse_2010.tif")
    is_near_bypass = read_raster(results_directory / "features/bypass/roads.tif") < 150
    is_near_bypass &= read_raster(results_directory / "features/roads.tif") > 400
    count_without_bypass, count_with_bypass = (
        np.sum(is_near_bypass & ~built_2010 & read_built_up_mask(f"projection/{name}/2015.tif"))
        for name in ("same roads", "bypass")
    )
    assert count_with_bypass > 1.2 * count_without_bypass + 5

    built_counts = np.array(
        [read_built_up_mask(f"projection/same roads/{year}.tif").sum() for year in (2012, 2018)]
    )
    annual_growth = (built_2010.sum() - built_2005.sum()) / 5
    expected_growth = [2 * annual_growth, 8 * annual_growth]
    assert built_counts - built_2010.sum() == pytest.approx(expected_growth, rel=0.2)
