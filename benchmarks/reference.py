"""Helpers for the benchmarks on real studies."""

import os
import subprocess
import sys
import time
from pathlib import Path

WORKING_DIRECTORY = Path("results/measurements")


def get_study_directory(study_name: str) -> Path:
    """Return a reference study's directory; exit if LUCFLOW_REFERENCE_DATA is not set."""
    if "LUCFLOW_REFERENCE_DATA" not in os.environ:
        sys.exit("Set LUCFLOW_REFERENCE_DATA to the directory that contains studies/ and corpus/.")
    root = Path(os.environ["LUCFLOW_REFERENCE_DATA"]).absolute()
    return next(root.glob(f"*/{study_name}/study.yaml")).parent


def run_study(study_file: Path, *arguments: str) -> float:
    """Call `lucflow run` in WORKING_DIRECTORY, and return the elapsed seconds."""
    WORKING_DIRECTORY.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "lucflow", "run", str(study_file.absolute()), *arguments]
    start_time = time.perf_counter()
    with (WORKING_DIRECTORY / "console.log").open("w") as log_file:
        subprocess.run(command, cwd=WORKING_DIRECTORY, check=True, stdout=log_file, stderr=log_file)
    return time.perf_counter() - start_time
