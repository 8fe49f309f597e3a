"""Modification times that agree with the manifests.

Snakemake reruns a job whose input or script is newer than its output. After a copy, a checkout or
a reinstall that order is arbitrary, so the times of current results are put back in order.
"""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from lucflow.results.layout import get_flag
from lucflow.results.patterns import get_output_directory
from lucflow.workflow import WORKFLOW_ROOT
from lucflow.workflow.audit import Audit

_RESOLUTION_NS = 2 * 10**9  # of the coarsest file systems


def set_mtime(path: str | Path, mtime_ns: int) -> None:
    """Create `path` if it is missing."""
    if not os.path.exists(path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).touch()
    os.utime(path, ns=(mtime_ns, mtime_ns))


def _clamp_mtime(path: str, minimum: int, maximum: int) -> int:
    """Return the mtime of `path`, after setting it to `minimum` if it is out of range."""
    with suppress(FileNotFoundError):
        if minimum <= (mtime := os.stat(path).st_mtime_ns) <= maximum:
            return mtime
    with suppress(PermissionError):  # a dry run needs no right to write
        set_mtime(path, minimum)
    return minimum


def align_mtimes(audit: Audit) -> int:
    """Make each current output no older than its inputs and the scripts, and not in the future.

    Returns:
        The latest of these times, in nanoseconds.
    """
    layout, now = audit.layout, time.time_ns()
    scripts = (WORKFLOW_ROOT / "workflow/scripts").glob("*.py")
    earliest = min(max(path.lstat().st_mtime_ns for path in scripts) + _RESOLUTION_NS, now)

    @cache
    def align_output(output: str) -> int:
        inputs = (layout / name for name in audit.manifests[output].key.inputs)
        minimum = max([earliest, *map(align_output, inputs)])
        if not get_output_directory(layout, output):
            return _clamp_mtime(output, minimum, now)
        # The rule `directory_member` has the flag as its input and each file as an output.
        files = audit.manifests[output].list_files(output)
        oldest = min((_clamp_mtime(path, minimum, now) for path in files), default=now)
        return _clamp_mtime(get_flag(output), minimum, oldest)

    return max([earliest, *map(align_output, audit.list_current_outputs())])
