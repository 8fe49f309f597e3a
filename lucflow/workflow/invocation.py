"""One Snakemake process at work on a study or an experiment: its context, locks and workers."""

import atexit
import os
import sys
import time
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from lucflow.core.files import write_text
from lucflow.core.progress import configure_stdout_escaping
from lucflow.results.archive import choose_archive
from lucflow.results.layout import Layout
from lucflow.workflow.context import RunContext, get_process_id
from lucflow.workflow.locks import hold_job_lock, hold_run_lock, read_run_id
from lucflow.workflow.options import list_forced
from lucflow.workflow.protocol import ERROR_MARK, SERVER_VARIABLE
from lucflow.workflow.server import run_server

_MAX_CLOCK_SKEW_SECONDS = 3600  # by which a file server's clock may be ahead


def get_state_directory(layout: Layout) -> str:
    """Return the directory of the files by which lucflow tells Snakemake what to run."""
    return f".snakemake/lucflow/{layout.root.removeprefix('results/')}"


class Invocation:
    """The state that all runs in one DAG share.

    Attributes:
        is_main: False in the Snakemake of a cluster's job.
        stamp: A file that is newer than every result. A stale job has it as a plain input, and so
            runs; for a current job it is `ancient`.
    """

    def __init__(self, layout: Layout) -> None:
        configure_stdout_escaping()
        self.layout = layout
        self.stamp = f"{get_state_directory(layout)}/stamp"
        self._resources = ExitStack()
        atexit.register(self._resources.close)
        # This process inherits its own context if it reads the Snakefile again, as for a module.
        inherited = RunContext.from_environment(layout)
        self.is_main = inherited is None or inherited.main_process == get_process_id()
        if inherited and not self.is_main:  # it deletes the job's outputs, and so must lock
            self.context = inherited
            os.environ.pop(SERVER_VARIABLE, None)
            self._resources.enter_context(hold_job_lock(layout, inherited))
        else:
            self.context = RunContext(
                main_process=get_process_id(),
                run_id=inherited.run_id if inherited else uuid.uuid4().hex,
                previous_run_id=read_run_id(layout),
                archive=layout.get_relative_path(choose_archive(layout).root),
                experiments=[],
                forced=list_forced(),
            )
            self.context.export(layout)

    def set_experiments(self, experiments: list[str]) -> None:
        """Tell a cluster's jobs which directories under figures/ the report shows."""
        self.context = replace(self.context, experiments=experiments)
        self.context.export(self.layout)

    def write_stamp(self) -> None:
        """Call it after the results' dates have been aligned."""
        write_text(self.stamp, uuid.uuid4().hex)  # Snakemake ignores a new date on the same bytes
        self._stamp_mtime = os.stat(self.stamp).st_mtime

    def has_written(self, path: str) -> bool:
        """Compare dates with the stamp's, since a file server may have a clock of its own."""
        if not (self.is_main and os.path.exists(path)):
            return False
        return self._stamp_mtime <= os.stat(path).st_mtime < time.time() + _MAX_CLOCK_SKEW_SECONDS

    def lock_results(self) -> None:
        self._resources.enter_context(hold_run_lock(self.layout, self.context.run_id))

    def start_workers(self) -> None:
        self._resources.enter_context(run_server())

    def list_failure_causes(self, layout: Layout) -> list[str]:
        """Return the distinct causes in the logs that this invocation wrote under `layout`."""
        logs = Path(layout / "logs").rglob("*.log")
        texts = (log.read_text("utf-8", "replace") for log in logs if self.has_written(str(log)))
        causes = (text.partition(ERROR_MARK)[2].strip() for text in texts if ERROR_MARK in text)
        return list(dict.fromkeys(causes))


def print_errors(causes: Iterable[str]) -> None:
    for cause in causes:
        print(f"\nError: {cause}", file=sys.stderr)
