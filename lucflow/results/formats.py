"""study.json: which study file owns a results directory, and the directory's format version."""

import os
from pathlib import Path
from typing import NamedTuple

from lucflow.core.errors import FormatError, StudyError
from lucflow.core.files import get_relative_path, read_json, write_json
from lucflow.core.migrations import FORMAT_1_PATCH_DIRECTORY, get_format_1_image_path
from lucflow.results.archive import archive_file
from lucflow.results.layout import Layout

FORMAT_VERSION = 3


class _Owner(NamedTuple):
    format_version: int
    study_file: str  # relative to the parent of the results directory


class _Format1Layout(Layout):
    """Format 1 had no manifests, and other paths for the prepared imagery."""

    def get_image_path(self, year: int | str) -> str:
        return self / get_format_1_image_path(f"{year}.npy")

    def get_image_summary_path(self, year: int | str) -> str:
        return self / get_format_1_image_path(f"{year}.json")


def get_stored_layout(layout: Layout) -> Layout:
    """Return the layout that the directory has until its next run.

    Raises:
        FormatError: The directory's format is newer than `FORMAT_VERSION`.
    """
    _read_owner(layout)
    is_format_1 = Path(layout / FORMAT_1_PATCH_DIRECTORY).exists()
    return _Format1Layout(layout.root) if is_format_1 else layout


def _read_owner(layout: Layout) -> _Owner | None:
    """Return None if study.json is missing or was not written by lucflow."""
    try:
        stored = read_json(layout.owner_path)
        owner = _Owner(int(stored["format_version"]), str(stored["study_file"]))
    except OSError, ValueError, KeyError, TypeError:
        return None
    if owner.format_version > FORMAT_VERSION:
        raise FormatError(
            f"{layout.root} is in format {owner.format_version}, which this lucflow does not read. "
            "Upgrade lucflow."
        )
    return owner


def _get_relative_study_path(layout: Layout, study_file: Path) -> str:
    return get_relative_path(study_file.resolve(), Path(layout.root).parent.absolute())


def validate_results_owner(layout: Layout, study_file: Path) -> None:
    """Raise StudyError if the directory holds the results of another study file."""
    owner = _read_owner(layout)
    if owner and owner.study_file != _get_relative_study_path(layout, study_file):
        owner_study_file = os.path.normpath(Path(layout.root).parent / owner.study_file)
        raise StudyError(
            f"{layout.root} holds the results of {owner_study_file}. "
            f"Set another `name` in {study_file} or, if that is the same study moved, "
            f"delete {layout.owner_path}."
        )


def has_current_format(layout: Layout) -> bool:
    owner = _read_owner(layout)
    return owner is not None and owner.format_version == FORMAT_VERSION


def write_owner(layout: Layout, archive: Layout, study_file: Path) -> None:
    """Write study.json. One that lucflow did not write is first moved to `archive`."""
    if not _read_owner(layout):
        archive_file(layout, archive, layout.owner_path)
    study_path = _get_relative_study_path(layout, study_file)
    write_json(layout.owner_path, {"format_version": FORMAT_VERSION, "study_file": study_path})
