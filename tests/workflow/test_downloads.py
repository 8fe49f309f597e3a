"""Rasters that a study names by URL."""

import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.warp import transform_bounds
from support import (
    CLASSES,
    MAPS,
    ORIGIN,
    UTM,
    make_grid,
    read_raster,
    read_result_files,
    run_study,
    write_raster,
    write_study,
)

from lucflow.core.errors import StudyError
from lucflow.geo.sources import remote_rasters
from lucflow.workflow.describe import check_study

PADDING_CELLS = 1500  # on each side of the study


def get_url(server, name):
    return f"{server.url}/data/{name}?sig=valid"


def publish_padded_raster(server, directory, name):
    """Serve the raster `name` in the centre of a much larger one, and return its URL."""
    with rasterio.open(directory / name) as file:
        values, transform, crs, nodata = file.read(), file.transform, file.crs, file.nodata
    padded = np.pad(
        values,
        [(0, 0), (PADDING_CELLS, PADDING_CELLS), (PADDING_CELLS, PADDING_CELLS)],
        "symmetric",
    )
    shifted = transform @ Affine.translation(-PADDING_CELLS, -PADDING_CELLS)
    write_raster(server.directory / name, padded, shifted, crs, nodata, tiled=True)
    return get_url(server, name)


@pytest.mark.slow
@pytest.mark.extended
def test_a_study_of_urls_equals_one_of_files_and_downloads_a_subset_once(
    study_directory, empty_server, tmp_path
):
    write_raster(study_directory / "mask.tif", np.ones((96, 96), np.uint8))
    write_raster(study_directory / "wet.tif", np.uint8(np.indices((96, 96))[0] < 30))

    def run_projection(directory, resolve_file):
        maps = {year: resolve_file(name) for year, name in MAPS.items()}
        scenario = {"years": [2020], "realisations": 1, "protect": resolve_file("wet.tif")}
        write_study(
            directory,
            land_use={"maps": maps, "classes": CLASSES},
            mask="mask.tif",
            drivers={"height": {"raster": resolve_file("elevation.tif")}},
            scenarios={"dry": scenario},
        )
        run_study(directory, "project")
        return read_result_files(directory / "results/study", "tables/*.csv", "projection/*/*.tif")

    local_results = run_projection(shutil.copytree(study_directory, tmp_path / "local"), str)
    assert (
        run_projection(
            study_directory, lambda name: publish_padded_raster(empty_server, study_directory, name)
        )
        == local_results
    )
    assert (
        empty_server.bytes_sent
        < sum(f.stat().st_size for f in empty_server.directory.iterdir()) / 10
    )
    empty_server.requests.clear()
    assert "Nothing to be done" in run_study(study_directory, "project")
    assert "96 × 96" in check_study(study_directory / "study.yaml") and not empty_server.requests


def test_a_stack_keeps_its_bands_and_a_new_bbox_is_downloaded_again(study_directory, empty_server):
    stack = np.stack([read_raster(study_directory / name) for name in MAPS.values()])
    with rasterio.open(
        write_raster(empty_server.directory / "s.tif", stack, nodata=0), "r+"
    ) as file:
        file.descriptions = [f"classification_{year}" for year in MAPS]
    maps = {year: {"file": get_url(empty_server, "s.tif"), "band": year} for year in MAPS}
    assert "96 × 96" in check_study(write_study(study_directory, land_use={"maps": maps}))
    bbox = transform_bounds(UTM, 4326, *ORIGIN @ (5, 90), *ORIGIN @ (90, 5))
    description = check_study(
        write_study(study_directory, land_use={"maps": maps}, stac={"bbox": list(bbox)})
    )
    assert "89 × 89" in description


def test_a_url_gets_the_checks_of_a_file(study_directory, empty_server):
    shutil.copy(study_directory / MAPS[2010], empty_server.directory / "soil.tif")
    soil = {"raster": get_url(empty_server, "soil.tif"), "categorical": True}
    with pytest.raises(StudyError, match="leaks the change"):
        check_study(write_study(study_directory, drivers={"soil": soil}))


def test_a_window_across_the_antimeridian_has_both_sides(empty_server, tmp_path):
    world = np.tile(np.arange(360, dtype=np.int16), (180, 1))
    write_raster(
        empty_server.directory / "w.tif", world, Affine(1, 0, -180, 0, -1, 90), "EPSG:4326"
    )
    area = make_grid((1, 4), Affine(1, 0, 178, 0, -1, 0), "EPSG:4326")
    remote_rasters.download_raster_subset(
        get_url(empty_server, "w.tif"), area, 0, None, tmp_path / "part.tif"
    )
    assert read_raster(tmp_path / "part.tif").tolist() == [358, 359, 0, 1]


def test_an_unreadable_url_raises_an_error_with_the_cause(
    study_directory, empty_server, short_timeouts, monkeypatch
):
    (empty_server.directory / "page.tif").write_text("<html>Sign in</html>")
    write_raster(
        empty_server.directory / "far.tif", np.ones((9, 9)), ORIGIN @ Affine.translation(999, 0)
    )
    for source_key, name, message in [
        ("raster", "page.tif", "drivers.d: .* cannot be read in parts"),
        ("raster", "absent.tif", "404"),
        ("raster", "far.tif", "does not overlap"),
        ("distance_to", "roads.gpkg", "only a raster"),
    ]:
        with pytest.raises(StudyError, match=message):
            check_study(
                write_study(
                    study_directory, drivers={"d": {source_key: get_url(empty_server, name)}}
                )
            )
    monkeypatch.setattr(remote_rasters, "MAX_UNCLIPPED_CELLS", 80)
    maps = dict.fromkeys(MAPS, get_url(empty_server, "far.tif"))
    with pytest.raises(StudyError, match=r"81 cells\. Give the study area"):
        check_study(write_study(study_directory, land_use={"maps": maps}))
    assert not list(study_directory.rglob("downloads/*"))


def test_the_runs_of_an_experiment_share_a_download(study_directory, empty_server):
    shutil.copy("elevation.tif", empty_server.directory)
    write_study(".", drivers={"height": {"raster": get_url(empty_server, "elevation.tif")}})
    (study_directory / "seeds.yaml").write_text("{studies: study.yaml, seeds: [0, 1]}")
    assert "Runs: 2" in check_study("seeds.yaml")
    (download,) = study_directory.glob("results/**/*.tif")
    assert download.parent == study_directory / "results/seeds/downloads"
