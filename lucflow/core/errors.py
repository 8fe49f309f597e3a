"""Errors that a user can fix. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class LucflowError(Exception):
    """Base class of the errors that are shown as one message, without a traceback."""


class StudyError(LucflowError):
    """The study file, or a file that it references, is invalid."""


class MissingFileError(StudyError):
    def __init__(self, path: object) -> None:
        super().__init__(f"There is no file {path}.")


class SourceError(LucflowError):
    """A public data source cannot provide the data that the study requests."""


class DemandError(LucflowError):
    """A demand (a quantity of change) cannot be met."""


class FormatError(LucflowError):
    """A stored result is missing, corrupt, or in a format that this version does not read."""


class RunError(LucflowError):
    """A run did not finish."""


@contextmanager
def prefix_errors(key: str) -> Iterator[None]:
    """Prefix a StudyError raised in the block with `key`: a study-file key or a table row.

    A MissingFileError is re-raised unchanged.
    """
    try:
        yield
    except MissingFileError:
        raise
    except StudyError as error:
        raise StudyError(f"{key}: {error}") from error
