"""One run at a time writes to a results directory.

A run and each of its jobs hold a lock, which ends with their process. A job that still waits in
a queue can hold none, so it carries its run's id, and gives up if a later run has the directory.
"""

import errno
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from lucflow.core.errors import LucflowError
from lucflow.core.files import write_text
from lucflow.results.layout import Layout
from lucflow.workflow.context import RunContext

_NO_SYSTEM_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_DIRECTORY = "work/locks"


def _acquire_lock(layout: Layout, path: Path) -> BaseFileLock:
    """Without the system's locks, the file itself is the lock, and names its host and process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock: BaseFileLock = FileLock(path, timeout=0.5, thread_local=False, fallback_to_soft=False)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in _NO_SYSTEM_LOCKS:
                raise
            lock = SoftFileLock(path.with_suffix(".held"), timeout=0.5, thread_local=False)
            lock.acquire()
    except Timeout as error:
        is_soft = isinstance(lock, SoftFileLock)
        hint = f" If its machine went down, delete {lock.lock_file}." if is_soft else ""
        raise LucflowError(
            f"Another run, or a job left by one, is still writing to {layout.root}. "
            f"Wait for it to end, or stop it, and run again.{hint}"
        ) from error
    return lock


def _release_lock(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).with_suffix(".lock").unlink()


def read_run_id(layout: Layout) -> str:
    """Return the id of the last run that locked the directory; empty if there was none."""
    try:
        return Path(layout / _DIRECTORY, "run-id").read_text("utf-8", "replace")
    except OSError:
        return ""


@contextmanager
def hold_job_lock(layout: Layout, context: RunContext) -> Iterator[None]:
    """The lock comes first, so a new run either sees this job or is seen by it."""
    layout = layout.top_level
    lock = _acquire_lock(layout, Path(layout / _DIRECTORY, f"job-{uuid.uuid4().hex}.lock"))
    try:
        # A run in a module takes no lock, and leaves the previous id.
        if read_run_id(layout) not in (context.run_id, context.previous_run_id):
            raise LucflowError(f"A later run has taken over {layout.root}, so this job is void.")
        yield
    finally:
        _release_lock(lock)


@contextmanager
def hold_run_lock(layout: Layout, run_id: str) -> Iterator[None]:
    directory = Path(layout / _DIRECTORY)
    lock = _acquire_lock(layout, directory / "run.lock")
    try:
        write_text(directory / "run-id", run_id)
        for path in directory.glob("job-*.lock"):
            _release_lock(_acquire_lock(layout, path))
        yield
    finally:
        lock.release()


@contextmanager
def wait_for_lock(path: Path) -> Iterator[None]:
    """Block until the lock `path` is held. A file system without locks does not block."""
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_SYSTEM_LOCKS:
            raise
    try:
        yield
    finally:
        lock.release()


def remove_job_locks(layout: Layout) -> None:
    """After the last job: one that was killed on another machine cannot be proved dead later."""
    for path in Path(layout / _DIRECTORY).glob("job-" + "[0-9a-f]" * 32 + ".*"):
        with suppress(OSError):
            path.unlink()
