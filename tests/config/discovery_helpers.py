"""Generated maps, and helpers that run `init` and `check` in the working directory."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ORIGIN, make_smooth_field, write_raster, write_study

import lucflow
from lucflow.config.template import write_template
from lucflow.core.errors import StudyError
from lucflow.core.tiles import NODATA
from lucflow.workflow.check import find_problems
from lucflow.workflow.inputs import StudyInputs

SHAPE = (90, 110)
YEARS = (2000, 2010, 2020)
CLASS_NAMES = ["water", "forest", "crops", "built"]
ELEVATION = 200 + 50 * make_smooth_field(SHAPE, 7, 1)
OUTSIDE_MASK = np.hypot(*(np.indices(SHAPE) - np.reshape([45, 55], (2, 1, 1)))) > 44


def generate_maps(map_count):
    """Generate maps in which crops become built land, at random but more at low elevation."""
    layers = [
        make_smooth_field(SHAPE, 5, 2) > 1.3,
        make_smooth_field(SHAPE, 5, 3) > 0.7,
        make_smooth_field(SHAPE, 3, 4) > 1.4,
    ]
    maps = [np.select(layers, [1, 2, 4], 3).astype(np.uint8)]
    for step in range(1, map_count):
        suitability = make_smooth_field(SHAPE, 1, 20 + step) - (ELEVATION - 200) / 100
        maps.append(np.where((maps[-1] == 3) & (suitability > 1.45), 4, maps[-1]).astype(np.uint8))
    return maps


MAPS = dict(zip(YEARS, generate_maps(3), strict=True))


def save_raster(name, values, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write_raster(name, values, **options)


def write_map_series(
    name_template="landuse_{}.tif", convert_values=lambda values: values, **options
):
    for year, values in MAPS.items():
        save_raster(name_template.format(year), convert_values(values), **options)


def run_init():
    """Write study.yaml as `lucflow init` does, and return the summary."""
    return write_template(Path())[1]


def load_test_study():
    return lucflow.load_study("study.yaml")


def read_checked_maps():
    """Return the class codes by year as a run reads them, with 255 for nodata."""
    inputs = StudyInputs(load_test_study(), Path())
    check_result = find_problems(inputs, has_projection=True)
    assert not check_result.problems and inputs.grid.transform.almost_equals(ORIGIN)
    codes = np.full(256, NODATA)
    legend = check_result.metadata[max(check_result.metadata)].legend
    codes[: len(legend)] = legend.codes
    return {year: codes[land_use] for year, land_use in check_result.maps.items()}


def assert_maps_equal(maps, convert_values=lambda values: values):
    """Assert that the study reads as `maps`, after `convert_values` is applied to each."""
    expected = {year: convert_values(values) for year, values in maps.items()}
    np.testing.assert_equal(read_checked_maps(), expected)


def get_check_error():
    with pytest.raises(StudyError) as error_info:
        lucflow.check_study("study.yaml")
    return str(error_info.value)


def update_land_use(**land_use):
    keys = yaml.safe_load(Path("study.yaml").read_text("utf-8"))
    write_study(".", land_use=keys["land_use"] | land_use)


def write_manual_study(maps=None, **keys):
    write_study(
        ".", land_use={"maps": maps or {year: f"landuse_{year}.tif" for year in YEARS}}, **keys
    )
