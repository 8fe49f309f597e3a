"""Default runs with one scenario, from scratch and on one core, against another checkout.

Usage: python benchmarks/whole_runs.py CHECKOUT [STUDY ...]
The other checkout times out after TIMEOUT_FACTOR times this one's duration; the ratio is then a
lower bound.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from reference import WORKING_DIRECTORY, get_study_directory

TIMEOUT_FACTOR = float(os.environ.get("TIMEOUT_FACTOR", 10))
DEFAULT_STUDY_NAMES = ("plum-island", "bungo", "porto-grande")


def time_command(checkout, arguments, timeout_seconds):
    """Run the lucflow of `checkout`, kill it after `timeout_seconds`, and return the seconds."""
    with (WORKING_DIRECTORY / "whole-run.log").open("w") as log_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "lucflow", *arguments],
            cwd=WORKING_DIRECTORY,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdout=log_file,
            stderr=log_file,
            process_group=0,
        )
        try:
            exit_code = process.wait(timeout_seconds)
            assert exit_code == 0, f"lucflow exited with code {exit_code}. See {log_file.name}"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
        return time.perf_counter() - start_time


def time_whole_run(checkout, study_name, timeout_seconds=None):
    shutil.rmtree(WORKING_DIRECTORY / "results/whole-run", ignore_errors=True)
    shutil.rmtree(WORKING_DIRECTORY / ".snakemake", ignore_errors=True)
    study_file = get_study_directory(study_name) / "study.yaml"
    overrides = ["name=whole-run", "scenarios={trend: {years: [2040]}}"]
    arguments = ["run", study_file, "-c1", "--config", *overrides]
    return time_command(checkout, arguments, timeout_seconds)


if __name__ == "__main__":
    WORKING_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for study_name in sys.argv[2:] or DEFAULT_STUDY_NAMES:
        seconds = time_whole_run(Path(__file__).resolve().parents[1], study_name)
        timeout_seconds = TIMEOUT_FACTOR * seconds
        other_seconds = time_whole_run(Path(sys.argv[1]).resolve(), study_name, timeout_seconds)
        qualifier = "over " if other_seconds >= timeout_seconds else ""
        print(
            f"{study_name}: {seconds:.0f} s against {qualifier}{other_seconds:.0f} s, "
            f"{other_seconds / seconds:.2f}×",
            flush=True,
        )
