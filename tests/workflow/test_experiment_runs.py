"""Experiment files, run as docs/plugins.md runs one."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import (
    ROOT,
    build_command,
    read_docs_files,
    read_raster,
    read_result_files,
    run_command,
    run_snakemake,
    run_study,
    write_study,
)
from test_cluster import POLLING_OPTIONS

import lucflow

pytestmark = pytest.mark.slow

FAILING_PLUGIN = """
import lucflow, os
from sklearn.naive_bayes import GaussianNB

class Failing(GaussianNB):
    def fit(self, X, y):
        if os.path.exists("fail"):
            raise ValueError("the fit diverged")
        return super().fit(X, y)

lucflow.register_model("failing", Failing())
"""


@pytest.fixture(scope="module")
def documented_experiment(tmp_path_factory):
    """The directory of the docs page's commands, and their output."""
    directory = tmp_path_factory.mktemp("plugins")
    for name, text in read_docs_files("plugins.md").items():
        (directory / name).write_text(text)
    commands = re.findall(r"```sh\nlucflow (.*)\n```", (ROOT / "docs/plugins.md").read_text())
    outputs = [run_command(build_command(*shlex.split(line)), directory) for line in commands]
    return directory, outputs[-1]


def list_computed_jobs(results_directory, pattern):
    """Return the runs whose job `pattern` was computed, and not copied from another run."""
    logs = results_directory.glob(f"runs/**/logs/{pattern}.log")
    return sorted(
        re.search("runs/(.*)/logs", log.as_posix())[1]
        for log in logs
        if "copied from" not in log.read_text()
    )


def test_the_docs_page_compares_a_new_network_with_conv_net(documented_experiment):
    directory, output = documented_experiment
    results = directory / "results/architectures"
    runs = pd.read_csv(results / "tables/runs.csv").query("allocator == 'ranked'")
    assert list(runs.columns[:5]) == ["study", "variant", "seed", "model", "allocator"]
    kappas = runs.query("model != 'best'").pivot(
        index="seed", columns="model", values="kappa_simulation"
    )
    assert kappas.shape == (3, 2) and (kappas > 0).all(axis=None)
    summary = pd.read_csv(results / "tables/summary.csv")
    row = summary.set_index(["variant", "model", "allocator", "score"]).loc[
        "my-net", "best", "ranked", "kappa_simulation"
    ]
    differences = kappas["my-net"] - kappas["conv-net"]
    assert row[["mean", "count", "difference"]].tolist() == pytest.approx(
        [kappas["my-net"].mean(), 3, differences.mean()]
    )
    assert row["difference_low"] < row["difference"] < row["difference_high"]
    assert summary["note"].str.contains("generated data").all()
    mean = f"{row['mean']:.3f}\u00a0±\u00a0{row['std']:.3f}"
    assert mean in output and mean in (results / "report.html").read_text()
    assert "my-net" in (results / "figures/curves.svg").read_text()
    assert len(list_computed_jobs(results, "prepare_imagery/2005")) == 1
    assert len(list_computed_jobs(results, "extract_patches/*")) == 3
    assert len(list_computed_jobs(results, "train_model/*/*/*")) == 6


def test_a_run_equals_its_study_run_alone(documented_experiment, monkeypatch):
    directory, _ = documented_experiment
    variant = yaml.safe_load((directory / "architectures.yaml").read_text())["variants"]["my-net"]
    (directory / "variant.yaml").write_text(yaml.safe_dump(variant | {"seed": 1}))
    table = "results/valley/tables/simulation.csv"
    run_study(directory, table, "--configfile", "variant.yaml", study="valley.yaml")
    run_directory = directory / "results/architectures/runs/valley/my-net/seed-1"
    patterns = "tables/*.csv", "models/**/*", "probability/*/*.tif", "simulation/*/*.tif"
    expected = read_result_files(directory / "results/valley", *patterns)
    assert read_result_files(run_directory, *patterns) == expected
    monkeypatch.chdir(directory)
    results = lucflow.open_results("architectures.yaml", run="valley/my-net/seed-1")
    stored = read_raster(run_directory / "probability/my-net/3-4.tif")
    is_eligible = results.land_use(2005).values == 2
    assert np.allclose(results.predict("my-net").values[0][is_eligible], stored[is_eligible])


@pytest.mark.extended
def test_an_added_seed_runs_alone_and_a_removed_one_runs_nothing(documented_experiment, tmp_path):
    directory = shutil.copytree(documented_experiment[0], tmp_path / "copy")
    options = "--snakefile", ROOT / "Snakefile", "--configfile", "architectures.yaml"
    output = run_snakemake(directory, *options, "--dry-run", "--config", "seeds=[0,1,2,3]")
    rules = set(re.findall(r"^(run_\w+)_[0-9a-f]{8}__\w+ +\d+$", output, re.M))
    assert rules == {"run_valley_conv_net_seed_3", "run_valley_my_net_seed_3"}
    summary_path = directory / "results/architectures/tables/summary.csv"
    summary_path.write_text("my edit")
    output = run_study(directory, "--config", "seeds=[2,0]", study="architectures.yaml")
    assert "1/1  experiments  summarise experiment" in output
    assert pd.read_csv(summary_path)["count"].max() == 2
    (archived,) = directory.glob("results/architectures/set-aside/*/tables/summary.csv")
    assert archived.read_text() == "my edit"


def write_grid_experiment(directory, **keys):
    write_study(directory, name="valley", transitions=["agriculture -> built-up"])
    document = {"studies": ["valley.yaml"]} | keys
    (directory / "grid.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return directory / "results/grid"


@pytest.mark.extended
def test_a_failed_run_costs_only_itself(study_directory):
    Path("failing.py").write_text(FAILING_PLUGIN)
    Path("fail").touch()
    variants = {"=a": {}, "b": {"plugins": ["failing.py"], "models": ["logistic", "failing"]}}
    results = write_grid_experiment(study_directory, variants=variants)
    output = run_study(study_directory, study="grid.yaml", expect_success=False)
    assert "the fit diverged" in output and "1 of 2 runs: valley/b/seed-0" in output
    assert set(pd.read_csv(results / "tables/runs.csv")["variant"]) == {"'=a"}
    assert "Failed, and left out: valley/b/seed-0" in (results / "report.html").read_text()
    Path("fail").unlink()
    output = run_study(study_directory, study="grid.yaml")
    assert set(re.findall(r"\((valley/.*)\)", output)) == {"valley/b/seed-0"}
    assert set(pd.read_csv(results / "tables/summary.csv")["variant"]) == {"'=a", "b"}
    assert "Failed" not in (results / "report.html").read_text()
    assert len(list_computed_jobs(results, "train_model/*/logistic/all")) == 1
    assert "Nothing to be done" in run_study(study_directory, study="grid.yaml")


@pytest.mark.extended
def test_a_grid_of_backtests_is_compared_with_its_first_point(study_directory):
    write_grid_experiment(study_directory, grid={"momentum": [0, 2]}, target="backtest")
    summary = lucflow.run_experiment("grid.yaml")
    rows = summary.query("map == 'most-likely' and score == 'kappa_simulation'")
    assert rows["momentum"].tolist() == [0, 2]
    assert rows["difference"].tolist() == pytest.approx([0, rows["mean"].diff().iloc[1]], abs=1e-8)


@pytest.mark.extended
@pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid(), reason="needs Slurm's daemons, and root"
)
def test_slurm_gives_the_tables_of_a_local_experiment(study_directory, tmp_path):
    Path("my_trees.py").write_text(read_docs_files("plugins.md")["my_trees.py"])
    keys = {"plugins": ["my_trees.py"], "models": ["extra-trees"], "seeds": [0, 1]}
    results = write_grid_experiment(study_directory, **keys)
    local_directory = shutil.copytree(study_directory, tmp_path / "local")
    run_study(local_directory, study="grid.yaml")
    options = "--profile", "profiles/slurm", *POLLING_OPTIONS.split()
    slurm = "timeout", "-k", "10", "900", "bash", ROOT / "tests/slurm.sh"
    output = run_command([*slurm, *build_command("run", "grid.yaml", *options)], study_directory)
    assert "SLURM jobid" in output and len(list_computed_jobs(results, "prepare_maps")) == 1
    expected = read_result_files(local_directory / "results/grid", "tables/*.csv")
    assert read_result_files(results, "tables/*.csv") == expected
