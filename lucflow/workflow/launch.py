"""Starting Snakemake's command line on a study, from any directory."""

import argparse
import os
import re
import runpy
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import reduce
from pathlib import Path
from typing import Any

from lucflow.config.load import merge_documents, read_yaml
from lucflow.core.files import compute_fingerprint, format_json, write_text
from lucflow.workflow import WORKFLOW_ROOT
from lucflow.workflow.context import RUN_VARIABLE_PREFIX
from lucflow.workflow.protocol import LAZY_IMPORTS_VARIABLE

# The options with which Snakemake starts no other program than the rules' scripts.
_LOCAL_OPTION = re.compile(r"-[cj](\d*|all)|-[CFRk]|--(cores|jobs|config|resources|force(all|run))")


class _ProfileBannerFilter:
    """A stream that drops the line on profiles, which Snakemake prints before it has a logger."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._is_banner = False

    def write(self, text: str) -> int:
        follows_banner = self._is_banner and text == "\n"
        self._is_banner = text.endswith("for setting default command line arguments.")
        return len(text) if self._is_banner or follows_banner else int(self._stream.write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _resolve_profile(profile: str) -> str:
    """Resolve a path such as `profiles/slurm` to the bundled profile, unless it exists locally."""
    bundled = WORKFLOW_ROOT / profile
    is_bundled = not Path(profile).exists() and (bundled / "config.yaml").exists()
    return str(bundled) if is_bundled else profile


def _write_config(study_file: Path, extra_files: Sequence[str]) -> Path:
    """Snakemake gets only the study's path, so that lucflow alone reads the user's YAML."""
    config = reduce(merge_documents, map(read_yaml, extra_files), {}) | {
        "study": str(study_file.absolute())
    }
    path = Path(f".snakemake/lucflow/{compute_fingerprint(config)}.json")
    if not path.exists() or path.read_text("utf-8") != format_json(config):
        write_text(path, format_json(config))
    return path


def starts_only_bundled_scripts(arguments: Sequence[str]) -> bool:
    """Return whether `arguments` bring in no rules, profile, executor or software environment."""
    options = [argument for argument in arguments if argument.startswith("-")]
    return "SNAKEMAKE_PROFILE" not in os.environ and all(map(_LOCAL_OPTION.fullmatch, options))


def launch_snakemake(study_file: Path, arguments: Sequence[str]) -> None:
    """Run Snakemake in this process, which it ends."""
    parser = argparse.ArgumentParser("lucflow run", add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", default=[])
    parser.add_argument("--profile", action="append", default=[])
    parser.add_argument("--snakefile", "-s", default=str(WORKFLOW_ROOT / "Snakefile"))
    default_profile = _resolve_profile("profiles/default")
    parser.add_argument("--workflow-profile", default=default_profile)
    options, other_arguments = parser.parse_known_args(arguments)
    sys.argv = [
        "snakemake",
        f"--configfile={_write_config(study_file, options.configfile)}",
        f"--snakefile={options.snakefile}",
        f"--workflow-profile={options.workflow_profile}",
        *(f"--profile={_resolve_profile(profile)}" for profile in options.profile),
        *other_arguments,
    ]
    # Jobs look for `python` on the path.
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    )
    # Start an independent run, even if a job of another run called this.
    for name in [name for name in os.environ if name.startswith(RUN_VARIABLE_PREFIX)]:
        del os.environ[name]
    if starts_only_bundled_scripts(arguments):
        # Each script imports Snakemake but hardly uses it, which is most of a short job's time.
        os.environ[LAZY_IMPORTS_VARIABLE] = "all"
    with redirect_stderr(_ProfileBannerFilter(sys.stderr)):
        runpy.run_module("snakemake", run_name="__main__")
