"""How each stage's time grows with ten times the cells, the transitions or the maps.

Usage: python benchmarks/growth.py [cells|transitions|maps ...] [-cCORES]
"""

import shutil
import sys

import numpy as np
import pandas as pd
import yaml
from affine import Affine
from pyproj import CRS
from reference import WORKING_DIRECTORY, run_study
from scipy import ndimage
from stages import read_job_benchmarks

from lucflow.geo.grid import Grid
from lucflow.geo.raster_writer import create_raster

_BASE_SIZE = {"side_length": 1000, "class_count": 4, "target_count": 3, "map_count": 4}
_SIZE_PAIRS = {
    "cells": (_BASE_SIZE | {"side_length": 2000}, _BASE_SIZE | {"side_length": 6325}),
    "transitions": (_BASE_SIZE, _BASE_SIZE | {"class_count": 12, "target_count": 10}),
    "maps": (_BASE_SIZE, _BASE_SIZE | {"map_count": 40}),
}


def generate_study(side_length, class_count, target_count, map_count):
    """Write a study, and return its directory.

    At each step, 1.5 % of every class changes to each of `target_count` others, in smooth patches.
    """
    directory = WORKING_DIRECTORY / f"growth-{side_length}-{class_count}-{map_count}"
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    transform = Affine(30, 0, 340_000, 0, -30, 4_000_000)
    grid = Grid((side_length, side_length), transform, CRS(32654).to_wkt())

    def generate_noise(filter_size):
        values = rng.standard_normal(grid.shape, np.float32)
        values = ndimage.uniform_filter(ndimage.uniform_filter(values, filter_size), filter_size)
        return values / values.std()

    def write_layer(name, values, nodata):
        path = directory / f"{name}.tif"
        with create_raster(path, grid, [name], values.dtype.name, nodata) as writer:
            writer.write_window(grid.full_window, values)

    def bin_by_quantile(values, bin_count):
        edges = np.quantile(values, np.arange(1, bin_count) / bin_count)
        return np.digitize(values, edges).astype(np.uint8)

    elevation = generate_noise(40)
    land_use = bin_by_quantile(generate_noise(25), class_count)
    write_layer("height", elevation, nodata=np.nan)
    years = range(2020 - map_count + 1, 2021)
    for year in years:
        write_layer(f"map_{year}", land_use, nodata=255)
        suitability = generate_noise(5) + elevation / 2
        is_changed = suitability > np.quantile(suitability, 1 - 0.015 * target_count)
        class_offsets = 1 + bin_by_quantile(generate_noise(15), target_count)
        land_use = np.where(is_changed, (land_use + class_offsets) % class_count, land_use)
    study = {
        "name": directory.name,
        "generated": True,
        "land_use": {"maps": {year: f"map_{year}.tif" for year in years}},
        "drivers": {"height": {"raster": "height.tif"}},
        "scenarios": {"trend": {"years": [2030], "realisations": 2}},
    }
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    return directory


def measure_stages(study_size, snakemake_options):
    """Run a generated study from scratch, and tabulate each stage's seconds and peak memory."""
    study_directory = generate_study(**study_size)
    results_directory = WORKING_DIRECTORY / "results" / study_directory.name
    shutil.rmtree(results_directory, ignore_errors=True)
    run_study(study_directory / "study.yaml", *snakemake_options)
    jobs = read_job_benchmarks(results_directory)
    table = pd.DataFrame(jobs, columns=["stage", "seconds", "peak_mb"])
    table = table.groupby("stage").agg({"seconds": "sum", "peak_mb": "max"})
    table.loc["all"] = table["seconds"].sum(), table["peak_mb"].max()
    return table


if __name__ == "__main__":
    snakemake_options = [argument for argument in sys.argv[1:] if argument not in _SIZE_PAIRS]
    for name in [argument for argument in sys.argv[1:] if argument in _SIZE_PAIRS] or _SIZE_PAIRS:
        small, large = (measure_stages(size, snakemake_options) for size in _SIZE_PAIRS[name])
        table = small.join(large.add_suffix("_large"))
        table["ratio"] = table["seconds_large"] / table["seconds"]
        slowest = table[table["seconds_large"] > 0.05 * table.loc["all", "seconds_large"]]
        print(f"\nTen times the {name} (generated)\n{slowest.round(1).to_string()}", flush=True)
