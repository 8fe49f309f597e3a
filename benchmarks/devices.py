"""The time and the probabilities of each network on a GPU and on the CPU, from the same weights.

Usage: python benchmarks/devices.py, where config/experiments/devices.yaml has been run.
"""

import time

import pandas as pd

from lucflow import open_results
from lucflow.workflow import WORKFLOW_ROOT


def benchmark_prediction(results, model_name):
    row, probabilities = {}, []
    for device in ("cuda", "cpu"):
        results.study = results.study.model_copy(update={"device": device})
        for _ in range(2):  # the first call is a warm-up
            start_time = time.perf_counter()
            probability = results.predict(model_name)
        row[f"seconds, {device}"] = time.perf_counter() - start_time
        probabilities.append(probability)
    max_difference = float(abs(probabilities[0] - probabilities[1]).max())
    return row | {"largest difference, millionths": 1e6 * max_difference}


if __name__ == "__main__":
    experiment_file = WORKFLOW_ROOT / "config/experiments/devices.yaml"
    results = open_results(experiment_file, run="pucallpa-paper/default/device=cuda/seed-0")
    rows = {name: benchmark_prediction(results, name) for name in results.study.models}
    print(pd.DataFrame(rows).T.round(3).to_string())
