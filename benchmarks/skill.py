"""Runs the benchmark's experiments, and prints its figures.

Usage: python benchmarks/skill.py [Snakemake's options]
"""

import subprocess
import sys

import numpy as np
import pandas as pd
from cases import EXPERIMENT_DIRECTORY, FOLD_FILES, iter_cases
from ranges import measure_coverage

ONE_STEP_FILE = EXPERIMENT_DIRECTORY / "one-step.yaml"
PROBABILITY_SCORES = ["brier_over_no_change", "block_rmse_over_no_change"]


def read_runs(experiment_files, table):
    """Join the experiments' `table`. Of a backtest, keep each study's last year."""
    paths = (f"results/benchmark-{file.stem}/tables/{table}.csv" for file in experiment_files)
    rows = pd.concat(map(pd.read_csv, paths), ignore_index=True)
    if "year" in rows:
        return rows[rows["year"] == rows.groupby("study")["year"].transform("max")]
    return rows


def print_kappas(title, kappas):
    """`kappas` has a row for each study, and the columns `lucflow` and the baseline's learners."""
    learners = kappas.drop(columns="lucflow")
    kappas = kappas.assign(best_baseline=learners.max(axis=1).clip(lower=0))
    totals = kappas.sum()
    lead_count = (kappas["lucflow"] > kappas["best_baseline"]).sum()
    print(title, pd.concat([kappas, totals.to_frame("sum").T]).round(3).to_string(), sep="\n")
    print(f"Over the best baseline: {totals['lucflow'] / totals['best_baseline']:.3f}")
    print(f"It leads in {lead_count} of {len(kappas)} regions.\n")


def print_long_range():
    kappas = read_runs(FOLD_FILES, "runs").pivot(
        index="study", columns="map", values="kappa_simulation"
    )
    names = {"most-likely": "lucflow", "baseline": "logistic"}
    kappas = kappas.drop(columns=["realisations", "no-change"]).rename(columns=names)
    print_kappas("Long range: Kappa simulation", kappas)
    ratios = read_runs(FOLD_FILES, "probability_runs").query("forecast != 'no-change'")
    for score in PROBABILITY_SCORES:
        table = ratios.pivot(index="study", columns="forecast", values=score)
        means = np.exp(np.log(table).mean()).to_frame("geometric mean").T
        print(score, pd.concat([table, means]).round(3).to_string(), sep="\n", end="\n\n")
    coverage = pd.DataFrame({case.name: measure_coverage(case).iloc[0] for case in iter_cases()}).T
    print("Ranges that hold the real area")
    print(pd.concat([coverage, coverage.mean().to_frame("mean").T]).round(3).to_string())


def print_one_step():
    rows = read_runs([ONE_STEP_FILE], "runs").query("allocator == 'ranked'")
    is_baseline = rows["model"].isin(["logistic", "weights-of-evidence"])
    rows = rows[is_baseline | (rows["variant"] == "default") & (rows["model"] == "best")]
    kappas = rows.pivot(index="study", columns="model", values="kappa_simulation")
    print_kappas("One step: Kappa simulation", kappas.rename(columns={"best": "lucflow"}))


if __name__ == "__main__":
    for file in [*FOLD_FILES, ONE_STEP_FILE]:
        subprocess.run([sys.executable, "-m", "lucflow", "run", file, *sys.argv[1:]], check=True)
    print_one_step()
    print_long_range()
