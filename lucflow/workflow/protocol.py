"""What passes from a rule to its script, and from the script to a worker."""

import os
import sys
from dataclasses import dataclass, field
from typing import Any

# Holds the server's key, runtime id and address, a line each, while Snakemake's handlers run.
SERVER_VARIABLE = "LUCFLOW_SERVER"
LAZY_IMPORTS_VARIABLE = "PYTHON_LAZY_IMPORTS"
ERROR_MARK = "lucflow error: "  # in a job's log, before the cause of its failure
OUT_OF_MEMORY_HINT = "Free some memory, clip the maps, or resample them to larger cells."

type NamedPaths = dict[str, str | list[str]]


def get_runtime_id() -> str:
    """A script may use the server only if both have the same Python and working directory."""
    return ascii((sys.prefix, os.getcwd()))


@dataclass(frozen=True)
class Job:
    """A rule's `params.job`."""

    name: str
    spec: bytes = field(repr=False)  # a pickled JobSpec, whose classes are slow to import
    notice: str = field(default="", repr=False)


@dataclass(frozen=True)
class Request:
    """One job, as Snakemake gave it to a script."""

    stage: str
    job: Job
    inputs: NamedPaths
    outputs: NamedPaths
    params: dict[str, Any]
    log: str
    threads: int
    memory_mb: int
