"""Install lucflow into .venv, with its pinned dependency versions. This needs only Python."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REQUIREMENTS_PATH = ROOT / "envs/requirements.txt"
PYTORCH_INDEX_URL = "https://download.pytorch.org/whl"
WINDOWS_CUDA_BUILD = "cu130"


def list_torch_pip_arguments(
    platform: str, use_gpu: bool, cuda_build: str | None = None
) -> list[list[str]]:
    """List the pip arguments for the required PyTorch build, as alternatives to try in order.

    The list is empty if PyPI's default build is the right one: CUDA on Linux, and CPU elsewhere.
    """
    (pin,) = re.findall(r"^torch==\S+", REQUIREMENTS_PATH.read_text("utf-8"), re.MULTILINE)
    if cuda_build:
        build = cuda_build
    elif platform == "linux" and not use_gpu:
        build = "cpu"
    elif platform == "win32" and use_gpu:
        build = WINDOWS_CUDA_BUILD
    else:
        return []
    requirement = f"{pin}+{build}"
    return [
        [requirement],
        [requirement, "--index-url", f"{PYTORCH_INDEX_URL}/{build}", "--retries", "1"],
    ]


def run_pip_install(python: Path, *arguments: str | Path, stderr: int | None = None) -> bool:
    """Run `pip install` with the interpreter `python`, and return whether it succeeded."""
    return not subprocess.call([python, "-m", "pip", "install", *arguments], stderr=stderr)


def install_torch(python: Path, use_gpu: bool, cuda_build: str | None) -> None:
    alternatives = list_torch_pip_arguments(sys.platform, use_gpu, cuda_build)
    print(f"Installing PyTorch for {'a GPU' if use_gpu else 'the CPU'}.", flush=True)
    attempts = (
        run_pip_install(python, "--no-deps", *arguments, stderr=subprocess.DEVNULL)
        for arguments in alternatives
    )
    if alternatives and not any(attempts):
        if cuda_build:
            sys.exit(f"--cuda: {alternatives[0][0]} is not available. See {PYTORCH_INDEX_URL}.")
        fallback = (
            "its CPU build" if use_gpu else "its CUDA build, which is a download of about 3 GB"
        )
        print(f"That build is not available. Continuing with {fallback}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    device_group = parser.add_mutually_exclusive_group()
    device_group.add_argument(
        "--gpu", action="store_true", help="with CUDA, as for a cluster's nodes"
    )
    device_group.add_argument(
        "--cpu", action="store_true", help="without CUDA, even if there is a GPU"
    )
    device_group.add_argument(
        "--cuda", metavar="BUILD", help="with this CUDA build of PyTorch, such as cu130"
    )
    parser.add_argument("--dev", action="store_true", help="with the tools for the tests")
    parser.add_argument(
        "--libraries", action="store_true", help="only the libraries, into this Python"
    )
    options = parser.parse_args()
    if sys.version_info < (3, 15):
        sys.exit("lucflow needs Python 3.15 or newer.")

    scripts_directory = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    python = Path(sys.executable) if options.libraries else scripts_directory / "python"
    if not options.libraries and not (scripts_directory / "activate").exists():
        venv.create(scripts_directory.parent, with_pip=True, symlinks=os.name != "nt")
    use_gpu = not options.cpu and bool(options.gpu or options.cuda or shutil.which("nvidia-smi"))
    install_torch(python, use_gpu, options.cuda)
    pip_arguments: list[str | Path] = [
        "--requirement" if options.dev or options.libraries else "--constraint",
        REQUIREMENTS_PATH,
    ]
    if not options.libraries:
        pip_arguments += ["--editable", f"{ROOT}[slurm,stac]"]
    if not run_pip_install(python, *pip_arguments):
        sys.exit("The installation failed; see pip's output above.")
    if not options.libraries:
        print(f"\nInstalled. For the demo, run {os.path.relpath(scripts_directory / 'snakemake')}")


if __name__ == "__main__":
    main()
