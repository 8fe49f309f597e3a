"""Helpers that write small input files, and run the command line in subprocesses."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import rasterio
import yaml
from affine import Affine
from pyproj import CRS
from scipy import ndimage

from lucflow.geo.grid import Grid

ROOT = Path(__file__).parents[1]
UTM = "EPSG:32654"
ORIGIN = Affine(30, 0, 340_000, 0, -30, 4_000_000)
CLASSES = {1: "water", 2: "forest", 3: "agriculture", 4: "built-up"}
MAPS = {year: f"landuse_{year}.tif" for year in (2000, 2005, 2010)}


def make_grid(shape, transform=ORIGIN, crs=UTM):
    return Grid(shape, transform, CRS(crs).to_wkt() if crs else None)


def make_smooth_field(shape, scale, seed=0):
    """Return Gaussian-filtered noise with unit variance. `scale` is the sigma, in cells."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), scale)
    return (field / field.std()).astype(np.float32)


def write_raster(path, values, transform=ORIGIN, crs=UTM, nodata=None, driver="GTiff", **options):
    values = values.reshape(-1, *values.shape[-2:])
    band_count, height, width = values.shape
    with rasterio.open(
        path,
        "w",
        driver=driver,
        width=width,
        height=height,
        count=band_count,
        crs=crs,
        transform=transform,
        dtype=values.dtype,
        nodata=nodata,
        **options,
    ) as file:
        file.write(values)
    return path


def read_raster(path):
    with rasterio.open(path) as file:
        return file.read().squeeze()


def write_study(directory, name="study", **keys):
    study = {"land_use": {"maps": MAPS, "classes": CLASSES}, "models": ["logistic"]} | keys
    path = Path(directory, f"{name}.yaml")
    path.write_text(yaml.safe_dump(study, allow_unicode=True, sort_keys=False), encoding="utf-8")
    return path


def read_docs_files(page):
    """Return the code blocks of a docs page whose first line is a comment with a file's name."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return dict(re.findall(r"```\w+\n# (\S+\.(?:py|yaml))\n(.*?)```", text, re.S))


def build_command(*arguments):
    return [sys.executable, "-m", "lucflow", *map(str, arguments)]


def run_command(arguments, directory, expect_success=True, env=None, **options):
    """Return the command's stdout and stderr, interleaved."""
    process = subprocess.run(
        arguments,
        cwd=directory,
        env=os.environ | (env or {}),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1200,
        **options,
    )
    assert (process.returncode == 0) == expect_success, process.stdout
    return process.stdout


def run_study(directory, *arguments, study="study.yaml", **options):
    return run_command(
        build_command("run", study, *arguments, "--cores", "1"), directory, **options
    )


def start_run(directory, *arguments):
    """Start a run in a new process group, as a terminal does. It prints to console.txt."""
    with open(Path(directory, "console.txt"), "w") as console:
        return subprocess.Popen(
            build_command("run", "study.yaml", *arguments, "--cores", "1"),
            cwd=directory,
            start_new_session=True,
            stdout=console,
            stderr=console,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


def start_run_until_file(directory, pattern, *arguments):
    """Start a run, and return its process once a file in its results matches `pattern`."""
    process = start_run(directory, *arguments)
    deadline = time.monotonic() + 300
    while not any((directory / "results/study").glob(pattern)):
        assert process.poll() is None and time.monotonic() < deadline, f"never reached {pattern}"
        time.sleep(0.005)
    return process


def find_server(process):
    """Return the run's server of warm workers, or None."""
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children()
        return next(
            (child for child in children if "lucflow.workflow.server" in child.cmdline()), None
        )
    return None


def list_workers(process):
    with suppress(psutil.Error):
        if server := find_server(process):
            return [worker for worker in server.children() if worker.status() != "zombie"]
    return []


def wait_until(condition, timeout_seconds=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def run_snakemake(directory, *arguments, **options):
    return run_command([sys.executable, "-m", "snakemake", *arguments], directory, **options)


def list_executed_rules(output):
    """Return the rules of the jobs in Snakemake's own output, in order."""
    return re.findall(r"^(?:local)?(?:rule|checkpoint) (\w+):$", output, re.M)


def hash_results(directory):
    """Return each result's SHA-256 by relative path, except for logs and other run state."""
    root = Path(directory, "results/study")
    ignored_prefixes = ("set-aside/", "logs/", "benchmarks/", "work/checksums", "work/checkpoints/")
    ignored_prefixes += ("work/locks/",)
    files = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}
    return {
        name: hashlib.sha256(path.read_bytes()).hexdigest()
        for name, path in files.items()
        if not name.startswith(ignored_prefixes) and not name.endswith("/.done")
    }


def hash_fresh_results(directory, copy_directory, *targets):
    """Run a copy of the study without its results, and return `hash_results` of that copy."""
    shutil.copytree(
        directory, copy_directory, ignore=shutil.ignore_patterns("results", ".snakemake")
    )
    run_study(copy_directory, *targets)
    return hash_results(copy_directory)


def list_pending_jobs(directory, *arguments, **options):
    """Return the stages' jobs of a dry run, each as its rule followed by its wildcards."""
    output = run_study(directory, *arguments, "--dry-run", "--quiet", "host", **options)
    jobs = set()
    pattern = r"^(?:local)?(?:rule|checkpoint) (\w+):\n((?:    .*\n)+)"
    for rule, body in re.findall(pattern, output, re.M):
        if rule in ("check_study", "check_sources", "default") or "output: .snakemake/" in body:
            continue
        wildcards = re.search(r"wildcards: (.*)", body)
        jobs.add(" ".join([rule, *re.findall(r"=([^,]+)", wildcards[1] if wildcards else "")]))
    return jobs


def read_result_files(directory, *patterns):
    """Return the bytes of the files that match the glob `patterns`, by relative path."""
    paths = [
        path
        for pattern in patterns
        for path in sorted(directory.glob(pattern))
        if path.is_file() and path.name not in (".done", ".snakemake_timestamp")
    ]
    assert paths
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}
