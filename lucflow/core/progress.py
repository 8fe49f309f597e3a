"""The package logger, and progress logging."""

import io
import logging
import sys
import time
from collections.abc import Iterator, Sequence

log = logging.getLogger("lucflow")

_LOG_INTERVAL_SECONDS = 20


def configure_stdout_escaping() -> None:
    """Make stdout escape characters that its encoding lacks, as a pipe's may on Windows."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


class Progress:
    """Logs a task's progress at most once per interval, so that a fast task logs nothing."""

    def __init__(self, unit: str, total: int) -> None:
        self._unit = unit
        self._total = total
        self._last_log_time = time.monotonic()

    def update(self, completed_count: int) -> None:
        """Report that `completed_count` units are complete since the start of the task."""
        if time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            log.info("%d of %d %s", completed_count, self._total, self._unit)


def track_progress[T](items: Sequence[T], unit: str) -> Iterator[T]:
    """Yield `items` and log the progress. `unit` is their plural noun, such as "tiles"."""
    progress = Progress(unit, len(items))
    for completed_count, item in enumerate(items, 1):
        yield item
        progress.update(completed_count)
