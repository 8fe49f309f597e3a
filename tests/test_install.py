"""The installer, and the tutorial's commands from a wheel in an empty directory."""

import os
import re
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, run_command, run_study, write_study

from lucflow.workflow.conda import write_environment_file


def test_torch_build_has_cuda_only_with_a_gpu():
    list_arguments = runpy.run_path(ROOT / "envs/install.py")["list_torch_pip_arguments"]
    for platform, use_gpu, build in (("linux", False, "cpu"), ("win32", True, "cu130")):
        assert [arguments[0] for arguments in list_arguments(platform, use_gpu)] == [
            f"torch==2.16.0+{build}"
        ] * 2
    assert (
        list_arguments("linux", use_gpu=True)
        == list_arguments("win32", use_gpu=False)
        == list_arguments("darwin", use_gpu=False)
        == []
    )


def test_a_requested_cuda_build_is_not_replaced_by_another():
    installer = runpy.run_path(ROOT / "envs/install.py")
    with pytest.raises(SystemExit, match=r"--cuda: torch==2\.16\.0\+cu126 is not available"):
        installer["install_torch"](shutil.which("false"), use_gpu=True, cuda_build="cu126")


@pytest.mark.slow
def test_conda_environment_installs_the_pinned_requirements(study_directory):
    write_study(study_directory)
    # Unless it creates an environment, Snakemake only queries conda's version and settings.
    conda_stub = study_directory / "bin/conda"
    conda_stub.parent.mkdir()
    conda_info = '{"platform": "linux-64", "conda_prefix": "/none", "get": {}}'
    conda_stub.write_text(
        f"#!/bin/sh\n[ $1 = --version ] && echo conda 25.1.0 || echo '{conda_info}'\n"
    )
    conda_stub.chmod(0o755)
    env = {"PATH": f"{conda_stub.parent}{os.pathsep}{os.environ['PATH']}"}
    output = run_study(study_directory, "--sdm", "conda", "--list-conda-envs", env=env)
    environment_path = Path(write_environment_file(gpu=False))
    assert environment_path.name in output
    assert (
        "install.py --libraries --cpu"
        in environment_path.with_suffix(".post-deploy.sh").read_text()
    )


@pytest.mark.slow
@pytest.mark.extended
def test_tutorial_runs_from_a_wheel(tmp_path):
    run_command(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], tmp_path
    )
    (wheel,) = tmp_path.glob("*.whl")
    assert not [
        name
        for name in zipfile.ZipFile(wheel).namelist()
        if name.endswith((".pyc", ".nbi", ".tif"))
    ]
    site_directory = tmp_path / "site"
    working_directory = tmp_path / "empty"
    run_command(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-index",
            "--target",
            site_directory,
            wheel,
        ],
        tmp_path,
    )
    working_directory.mkdir()
    env = {
        "PYTHONPATH": str(site_directory),
        "PATH": f"{site_directory / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    print_snakefile = "from lucflow.workflow import SNAKEFILE; print(SNAKEFILE)"
    assert str(site_directory) in run_command(
        [sys.executable, "-c", print_snakefile], working_directory, env=env
    )

    code_blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    run_command(["bash", "-ec", "".join(code_blocks)], working_directory, env=env)
    results = working_directory / "results/valley"
    assert "generated data" in (results / "report.html").read_text()
    assert (results / "projection/compact/2020.tif").exists()
