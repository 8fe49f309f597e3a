"""The few options of Snakemake's command line that lucflow must know of."""

import argparse
import os
import sys
from collections.abc import Collection, Iterable

from lucflow.core.files import get_relative_path

_EVERY_RULE = "*"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--forcerun", "-R", nargs="*", default=[])
    parser.add_argument("--forceall", "-F", action="store_true")
    parser.add_argument("--touch", "-t", action="store_true")
    parser.add_argument("--jobs", "-j", nargs="?", const="all")
    parser.add_argument("--profile", default=os.environ.get("SNAKEMAKE_PROFILE"))
    # These are listed so that they may share a dash with those above, as in -nF.
    parser.add_argument("-n", "-p", "-k", "-f", "-q", action="count")
    try:
        return parser.parse_known_args(sys.argv[1:])[0]
    except argparse.ArgumentError:  # the program is not Snakemake, but calls its API
        return parser.parse_args([])


def has_core_limit() -> bool:
    """Whether the user gave --jobs or a profile, which a default `cores` would override."""
    options = parse_options()
    return bool(options.jobs) or options.profile not in (None, "none")


def list_forced() -> list[str]:
    """Return the rules and the paths that the user forces."""
    options = parse_options()
    return (
        [_EVERY_RULE]
        if options.forceall
        else [get_relative_path(name) for name in options.forcerun]
    )


def is_forced(forced: Collection[str], rule: str, outputs: Iterable[str]) -> bool:
    """Whether `forced` names `rule`, one of its job's `outputs`, or a file in one."""
    if _EVERY_RULE in forced or rule in forced:
        return True
    return any(f"{path}/".startswith(f"{output}/") for output in outputs for path in forced)
