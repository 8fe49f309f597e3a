"""set-aside/: the archive of stale results, with a directory for each run.

This module alone removes files from a results directory. It deletes a file only if its checksum
shows that lucflow wrote it, and moves any other.
"""

import glob
import os
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from lucflow.core.files import compute_checksum
from lucflow.results.checksums import Checksums, is_well_formed
from lucflow.results.layout import FLAG_FILE, Layout
from lucflow.results.manifests import CacheKey, Manifest, list_recorded_outputs, read_manifest

_ARCHIVE_DIRECTORY = "set-aside"
# Files that a GIS saves beside a raster. If they stayed, it would apply them to the new raster.
_SIDECAR_SUFFIXES = (".aux.xml", ".ovr")
_FLAG_FILES = (FLAG_FILE, ".snakemake_timestamp")


def choose_archive(layout: Layout) -> Layout:
    """Return an unused archive. It has a results directory's layout, and is created on demand."""
    timestamp = time.strftime("%Y-%m-%d_%H.%M.%S")
    base_path = layout / f"{_ARCHIVE_DIRECTORY}/{timestamp}"
    candidates = (f"{base_path}_{number}" if number > 1 else base_path for number in count(1))
    return Layout(next(path for path in candidates if not os.path.exists(path)))


def _list_archives(layout: Layout) -> list[Layout]:
    """Return the archives, newest first."""
    paths = sorted(glob.glob(glob.escape(layout / _ARCHIVE_DIRECTORY) + "/*"), reverse=True)
    return [Layout(Path(path).as_posix()) for path in paths]


def _move_file(source: str, destination: str) -> None:
    Path(destination).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, destination)


def archive_file(layout: Layout, archive: Layout, path: str) -> None:
    """Move `path` and its sidecars, where they exist, without overwriting anything."""
    if Path(path).name in _FLAG_FILES:
        Path(path).unlink(missing_ok=True)
    sidecar_paths = [path + suffix for suffix in _SIDECAR_SUFFIXES]
    for source in filter(os.path.lexists, [path, *sidecar_paths]):
        destination = archive / layout.get_relative_path(source)
        candidates = (f"{destination}.{number}" if number else destination for number in count())
        _move_file(source, next(name for name in candidates if not os.path.lexists(name)))


def install_file(layout: Layout, archive: Layout, source: str, path: str) -> None:
    """Move `source` to `path`. A different file that is already there goes to the archive."""
    if os.path.lexists(path) and not _has_checksum(path, compute_checksum(source)):
        archive_file(layout, archive, path)
    _move_file(source, path)


def _has_checksum(path: str, expected: str) -> bool:
    return os.path.isfile(path) and compute_checksum(path) == expected


def archive_output(layout: Layout, archive: Layout, output: str, manifest: Manifest) -> None:
    """Move the files that `manifest` lists, but delete an uncached job's files in work/."""
    is_disposable = output.startswith(layout / "work/") and not manifest.key.is_cached
    for path, expected in manifest.list_files(output).items():
        if is_disposable and _has_checksum(path, expected):
            os.remove(path)
        archive_file(layout, archive, path)
    if os.path.isdir(output):
        for flag in _FLAG_FILES:
            Path(output, flag).unlink(missing_ok=True)
    if os.path.exists(archived := archive / layout.get_relative_path(output)):
        manifest.save(archive, archived)
    Path(layout.get_manifest_path(output)).unlink(missing_ok=True)


def restore_outputs(
    layout: Layout, archive: Layout, outputs: Sequence[str], is_match: Callable[[CacheKey], bool]
) -> bool:
    """Move `outputs` back from the archive that `find_archive` finds. Return False if none."""
    if not (source := find_archive(layout, outputs, is_match)):
        return False
    relative_outputs = [layout.get_relative_path(output) for output in outputs]
    for output, archived in zip(outputs, (source / name for name in relative_outputs), strict=True):
        manifest = read_manifest(source, archived)
        assert manifest
        replace(manifest, outputs=relative_outputs).save(layout, output)
        for path in manifest.list_files(archived):
            restored = layout / source.get_relative_path(path)
            install_file(layout, archive, path, restored)
            os.utime(restored)  # or a user's rule would not notice it
        os.remove(source.get_manifest_path(archived))
    return True


def find_archive(
    layout: Layout, outputs: Sequence[str], is_match: Callable[[CacheKey], bool]
) -> Layout | None:
    """Return the newest archive with all `outputs` intact, under a key that `is_match` passes."""
    checksums = Checksums(layout)

    def has_output(archive: Layout, path: str) -> bool:
        manifest = read_manifest(archive, path)
        if not (manifest and is_match(manifest.key)):
            return False
        return not checksums.find_damaged_file(manifest.list_files(path))

    for archive in _list_archives(layout):
        if all(
            has_output(archive, archive / layout.get_relative_path(output)) for output in outputs
        ):
            return archive
    return None


def restore_edited_styles(layout: Layout, output: str, manifest: Manifest) -> None:
    """Move the user's edits of the output's .qml files back, where the legend is unchanged."""
    if output.startswith(layout / "work/"):  # later jobs copy these as lucflow's own
        return
    styles = [name for name in manifest.contents if Path(output, name).suffix == ".qml"]
    if not styles:
        return
    for archive in _list_archives(layout):
        archived = archive / layout.get_relative_path(output)
        if previous := read_manifest(archive, archived):
            for name in styles:
                path = Path(archived, name).as_posix()
                generated_checksum = manifest.contents[name]
                is_edited = is_well_formed(path) and compute_checksum(path) != generated_checksum
                if is_edited and previous.contents.get(name) == generated_checksum:
                    Path(output, name).unlink()
                    shutil.move(path, Path(output, name))
            return


def discard_replaced_outputs(layout: Layout, archive: Layout) -> None:
    """Delete the archived copies of the outputs that were rebuilt, unless their job is cached."""
    for archived in list(list_recorded_outputs(archive)):
        previous = read_manifest(archive, archived)
        current = read_manifest(layout, layout / archive.get_relative_path(archived))
        if previous and current and not previous.key.is_cached:
            current_checksums = current.list_files(archived)
            for path, expected in previous.list_files(archived).items():
                # Format 2 has no checksums of styles, so only equality with the new one counts.
                generated_checksums = (expected, current_checksums.get(path))
                if os.path.isfile(path) and compute_checksum(path) in generated_checksums:
                    os.remove(path)
            os.remove(archive.get_manifest_path(archived))
    directories = [parent for parent, *_ in os.walk(layout / _ARCHIVE_DIRECTORY, topdown=False)]
    remove_empty_directories(directories)


def remove_empty_directories(directories: Iterable[str | Path]) -> None:
    """Remove those of `directories` that are empty, and the parents that this leaves empty."""
    for directory in directories:
        with suppress(OSError):
            os.removedirs(directory)
