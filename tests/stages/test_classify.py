from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.features
import shapely
from affine import Affine
from browser import check_and_read_report
from scipy import ndimage
from support import (
    CLASSES,
    MAPS,
    ORIGIN,
    UTM,
    list_pending_jobs,
    read_raster,
    run_study,
    write_raster,
    write_study,
)

from lucflow.core.errors import StudyError
from lucflow.core.tiles import Cells
from lucflow.datasets.classifier import predict_out_of_fold
from lucflow.geo.map_reader import MapReader
from lucflow.stages.preprocess.classification import classify_imagery
from lucflow.stages.settings.preprocess import ClassifyImagerySettings
from lucflow.workflow.describe import check_study

IMAGERY = {year: f"imagery_{year}.tif" for year in MAPS}


def write_samples(map_file, path, count, names=None):
    """Write `count` random points of each class of a map, and return the path."""
    rng = np.random.default_rng(0)
    rows = []
    with rasterio.open(map_file) as file:
        codes = file.read(1)
        for code in np.unique(codes[codes > 0]):
            cells = rng.permutation(np.argwhere(codes == code))[:count]
            rows += [
                (names[code] if names else code, shapely.Point(file.xy(*cell))) for cell in cells
            ]
        gpd.GeoDataFrame(rows, columns=["class", "geometry"], crs=file.crs).to_crs(4326).to_file(
            path
        )
    return str(path)


@pytest.mark.slow
def test_a_study_runs_from_imagery_and_no_map_depends_on_a_later_date(study_directory):
    samples = {
        year: write_samples(file, f"samples_{year}.gpkg", 60, CLASSES)
        for year, file in MAPS.items()
    }
    keys = {"land_use": {"classify": {"samples": samples}, "classes": CLASSES}, "imagery": IMAGERY}
    write_raster("plan.tif", np.uint8(read_raster(MAPS[2005]) != read_raster(MAPS[2010])))
    write_study(study_directory, drivers={"plan": {"raster": "plan.tif"}}, **keys)
    assert "plan.tif leaks the change" in run_study(study_directory, expect_success=False)
    assert not (study_directory / "results/study/models").exists()
    write_study(study_directory, **keys)
    run_study(study_directory)
    for year, file in MAPS.items():
        assert (
            np.mean(read_raster(f"results/study/prepared/landuse_{year}.tif") == read_raster(file))
            > 0.97
        )
    accuracy = pd.read_csv("results/study/tables/classification.csv")
    assert (
        len(accuracy) == 12
        and (accuracy["cells"] == 60).all()
        and accuracy["producers_accuracy"].min() > 0.85
    )
    assert "How accurate the maps are" in check_and_read_report(
        study_directory / "results/study/report.html"
    )
    write_raster(IMAGERY[2010], read_raster(IMAGERY[2005]))
    jobs = list_pending_jobs(study_directory)
    assert {job for job in jobs if job.startswith(("classify", "train"))} == {"classify 2010"}


@pytest.mark.slow
@pytest.mark.extended
def test_a_scenario_that_fails_after_the_check_fails_the_run_but_no_other_scenario(study_directory):
    Path("unchecked.py").write_text(
        "import lucflow.workflow.check as check\ncheck._check_scenarios = lambda *_: None\n"
    )
    samples = {
        year: write_samples(file, f"{year}.gpkg", 60, CLASSES) for year, file in MAPS.items()
    }
    base_scenario = {"years": [2020], "realisations": 1}
    write_study(
        study_directory,
        land_use={"classify": {"samples": samples}, "classes": CLASSES},
        imagery=IMAGERY,
        plugins=["unchecked.py"],
        scenarios={
            "boom": base_scenario | {"area_ha": {2020: {"built-up": 100_000}}},
            "trend": base_scenario,
        },
    )
    for _ in range(2):  # the second run has no job to do
        assert "Error: scenarios.boom: The targets cannot be met" in run_study(
            study_directory, expect_success=False
        )
    assert set(pd.read_csv("results/study/tables/areas.csv")["scenario"]) == {"trend"}
    assert (
        "This scenario has no maps" in (study_directory / "results/study/report.html").read_text()
    )


def test_polygon_samples_classify_mixed_resolutions_with_nodata_and_sieving(study_directory):
    true_map = read_raster(MAPS[2000])
    bands = read_raster(IMAGERY[2000])
    bands[:, :4] = 0
    panchromatic = bands[6].repeat(2, axis=0).repeat(2, axis=1)
    files = [
        write_raster("colour.tif", bands[:6], nodata=0),
        write_raster("pan.tif", panchromatic, ORIGIN @ Affine.scale(0.5), nodata=0),
    ]
    shapes = [
        (code, shapely.geometry.shape(shape))
        for shape, code in rasterio.features.shapes(
            true_map[40:], transform=ORIGIN @ Affine.translation(0, 40)
        )
    ]
    gpd.GeoDataFrame(shapes, columns=["class", "geometry"], crs=UTM).to_file("polygons.gpkg")
    min_patch_sizes = []
    for min_patch in (1, 12):
        settings = ClassifyImagerySettings(
            year=2000,
            imagery=files,
            samples="polygons.gpkg",
            column="class",
            min_patch=min_patch,
            reader=MapReader(CLASSES),
            colors={},
            seed=0,
        )
        classify_imagery(settings, raster="classified.tif", accuracy="accuracy.csv")
        classified_map = read_raster("classified.tif")
        assert (classified_map[:8] == 255).all() and np.mean(
            classified_map[8::2, ::2] == true_map[4:]
        ) > 0.9
        patch_labels = [
            ndimage.label(classified_map == code, np.ones((3, 3)))[0]
            for code in set(true_map[40:].ravel())
        ]
        min_patch_sizes.append(
            min(np.bincount(labels.ravel())[1:].min() for labels in patch_labels)
        )
    assert min_patch_sizes[0] < 12 <= min_patch_sizes[1]


def test_accuracy_is_not_inflated_by_neighbouring_samples():
    rng = np.random.default_rng(0)
    # Clusters of ten duplicates, with labels that are independent of the features.
    rows, cols = rng.integers(800, size=(2, 100)).repeat(10, axis=1)
    features = rng.random((100, 3)).repeat(10, axis=0)
    codes = rng.integers(2, size=100).repeat(10)
    assert np.mean(predict_out_of_fold(features, codes, Cells(rows, cols), seed=0) == codes) < 0.7


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"land_use": {"classify": {"samples": "samples.gpkg"}}}, "has the label 'water'. List it"),
        (
            {"land_use": {"classify": {"samples": "samples.gpkg", "column": "kind"}}},
            "column named 'kind'",
        ),
        ({"land_use": {"classify": {"samples": {2000: "samples.gpkg"}}}}, "no file for 2005"),
        (
            {"land_use": {"classify": {"samples": "samples.gpkg"}, "maps": MAPS}},
            "and no land_use.maps",
        ),
        (
            {"land_use": {"maps": {2017: "stac:land-cover", 2020: "stac:land-cover"}}},
            "need the study area",
        ),
        (
            {"drivers": {"dem": {"raster": "stac:srtm"}}},
            "Use a file or stac:elevation or stac:slope",
        ),
    ],
)
def test_check_rejects_invalid_settings(study_directory, overrides, message):
    write_samples(MAPS[2000], "samples.gpkg", 5, CLASSES)
    with pytest.raises(StudyError, match=message):
        check_study(write_study(study_directory, imagery=IMAGERY, **overrides))


@pytest.mark.slow
@pytest.mark.extended
def test_pucallpa_from_imagery_agrees_with_its_reference_maps(reference_directory, tmp_path):
    data_directory = reference_directory / "studies/pucallpa"
    years = (1990, 2000, 2010)
    samples = {
        year: write_samples(data_directory / f"landuse_{year}.tif", tmp_path / f"{year}.gpkg", 300)
        for year in years
    }
    imagery = {year: str(data_directory / f"landsat_{year}.tif") for year in years}
    write_study(tmp_path, land_use={"classify": {"samples": samples}}, imagery=imagery)
    run_study(tmp_path)
    for year in years:
        classified_map = read_raster(tmp_path / f"results/study/prepared/landuse_{year}.tif")
        agreement = np.mean(classified_map == read_raster(data_directory / f"landuse_{year}.tif"))
        print(f"{year}: {agreement:.1%}")
        assert agreement >= 0.9
    assert (tmp_path / "results/study/report.html").exists()
