"""Finding the stale results in a results directory, and moving them to the archive."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from lucflow.core.files import PARTIAL_PREFIX, list_keyed_directories
from lucflow.core.migrations import FORMAT_1_PATCH_DIRECTORY
from lucflow.results.archive import archive_file, archive_output, remove_empty_directories
from lucflow.results.layout import Layout
from lucflow.results.manifests import Manifest
from lucflow.results.patterns import find_result_files, get_output_directory, is_output
from lucflow.workflow.audit import REMOVED, Audit


@dataclass(frozen=True)
class StaleResults:
    outputs: dict[str, Manifest]
    unrecorded_files: list[str]  # these have a result's name, and may be the user's
    temporary_files: list[str]  # what killed jobs left

    def __bool__(self) -> bool:
        return bool(self.outputs or self.unrecorded_files or self.temporary_files)


def find_stale_results(audit: Audit) -> StaleResults:
    layout, outputs = audit.layout, {}
    unrecorded = [
        path
        for path in find_result_files(layout)
        if (get_output_directory(layout, path) or path) not in audit.manifests
    ]
    unrecorded += [
        layout.get_manifest_path(path)
        for path in audit.corrupt_manifests
        if is_output(layout, path)
    ]
    if os.path.isdir(layout / FORMAT_1_PATCH_DIRECTORY):
        unrecorded.append(layout / FORMAT_1_PATCH_DIRECTORY)
    for output, manifest in audit.manifests.items():
        if reason := audit.get_stale_reason(output):
            outputs[output] = manifest
            if reason.text == REMOVED and not reason.is_inherited:
                unrecorded += [
                    layout.get_log_path(manifest.key.job),
                    layout.get_benchmark_path(manifest.key.job),
                ]
    root = Path(layout.root)
    temporary = [
        *root.rglob(f"{PARTIAL_PREFIX}*"),
        *list_keyed_directories(layout.get_staging_directory("")),
    ]
    return StaleResults(outputs, unrecorded, [path.as_posix() for path in temporary])


def prune_results(layout: Layout, archive: Layout, stale: StaleResults) -> None:
    """Call it only while no job is running."""
    for path in stale.temporary_files:
        if os.path.isdir(path):
            shutil.rmtree(path)
        Path(path).unlink(missing_ok=True)
    # A style's own manifest must move with it, before it could move as its raster's sidecar.
    for output, manifest in sorted(stale.outputs.items(), reverse=True):
        archive_output(layout, archive, output, manifest)
    for path in stale.unrecorded_files:
        archive_file(layout, archive, path)
    paths = [*stale.unrecorded_files, *map(layout.get_manifest_path, stale.outputs)]
    for output, manifest in stale.outputs.items():
        paths += manifest.list_files(output)
    remove_empty_directories({*stale.outputs, *(os.path.dirname(path) for path in paths)})
