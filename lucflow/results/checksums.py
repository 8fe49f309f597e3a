"""File checksums. Files are compared by content, so copying or touching one changes nothing."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from lucflow.core.files import compute_checksum, compute_fingerprint, read_json, write_json
from lucflow.geo.sidecars import find_sidecar_files
from lucflow.results.layout import Layout

# A younger file could change again within the same tick of the file system's clock.
_MIN_CACHED_AGE_NANOSECONDS = 2 * 10**9

Contents = dict[str, str]  # the checksums of an output's files, by their paths within it


class Checksums:
    """A cache of each file's checksum, valid while its size and timestamps are unchanged."""

    def __init__(self, layout: Layout) -> None:
        self._path = layout / "work/checksums.json"
        self._work_directory = layout / "work/"
        self._stored_entries: dict[str, list[str]] = {}
        self._used_entries: dict[str, list[str]] = {}
        self._input_fingerprints: dict[str, str] = {}
        with suppress(OSError, ValueError):
            self._stored_entries = read_json(self._path)

    def get_file_checksum(self, path: str | Path) -> str:
        name = str(path)
        now_ns = time.time_ns()
        status = os.stat(path)
        # Unlike mtime, ctime cannot be set back by a program. On Windows it is the creation time.
        signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        entry = self._used_entries.get(name) or self._stored_entries.get(name)
        if not entry or entry[0] != signature:
            entry = [signature, compute_checksum(path)]
        age_ns = now_ns - max(status.st_ctime_ns, min(status.st_mtime_ns, now_ns))
        if age_ns > _MIN_CACHED_AGE_NANOSECONDS:
            self._used_entries[name] = entry
        return entry[1]

    def get_input_fingerprint(self, path: str) -> str:
        """Return the fingerprint of the user's file at `path`, together with its sidecar files."""
        if path not in self._input_fingerprints:
            files, headers = find_sidecar_files(path)
            checksums = [self.get_file_checksum(file) for file in files]
            self._input_fingerprints[path] = compute_fingerprint([checksums, headers])
        return self._input_fingerprints[path]

    def find_damaged_file(self, files: Mapping[str, str]) -> str | None:
        """Return a path of `files` that is missing, or lacks the checksum given for it.

        A GIS saves statistics and styles in a map's XML files, which need only be well-formed.
        Those in work/ must be intact, since later jobs copy them.
        """
        for path, expected in files.items():
            if path.endswith((".xml", ".qml")) and not path.startswith(self._work_directory):
                if not is_well_formed(path):
                    return path
            elif not os.path.isfile(path) or self.get_file_checksum(path) != expected:
                return path
        return None

    def save(self) -> None:
        """Replace the stored cache with the entries that this instance used."""
        if self._used_entries != self._stored_entries:
            with suppress(OSError):  # a cache, in a directory that may be read-only
                write_json(self._path, self._used_entries)


def is_well_formed(xml_path: str) -> bool:
    try:
        ElementTree.parse(xml_path)
    except OSError, ElementTree.ParseError:
        return False
    return True


def compute_contents(output: str) -> Contents:
    """Return the checksums of a file, or of a directory's files less the hidden ones."""
    root = Path(output)
    paths = sorted(root.rglob("[!.]*")) if root.is_dir() else [root]
    return {
        path.relative_to(root).as_posix(): compute_checksum(path)
        for path in paths
        if path.is_file()
    }
