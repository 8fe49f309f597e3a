"""Jobs that several runs of an experiment have in common: one computes, and the others copy.

Two jobs are the same if their cache keys are, apart from their runs' directories.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from lucflow.core.files import compute_checksum, compute_fingerprint, read_json, write_json
from lucflow.core.progress import log
from lucflow.results.layout import Layout
from lucflow.results.manifests import CacheKey, read_manifest
from lucflow.workflow.context import JobSpec
from lucflow.workflow.locks import wait_for_lock


def _get_record_path(spec: JobSpec, key: CacheKey) -> Path:
    key_text = json.dumps(asdict(key), ensure_ascii=False, sort_keys=True)
    forced_run_id = spec.context.run_id if spec.context.forced else ""
    identity = [key_text.replace(f"{spec.layout.root}/", ""), spec.device, forced_run_id]
    return Path(spec.layout.get_shared_job_path(compute_fingerprint(identity)))


def _copy_outputs(record_path: Path, layout: Layout, staging: Layout) -> bool:
    """Return False if no run has made the outputs, or they have changed since."""
    with suppress(OSError, ValueError):
        record = read_json(record_path)
        source, files = Layout(layout.top_level / record["run"]), record["files"]
        if all(compute_checksum(source / name) == value for name, value in files.items()):
            for name in files:
                Path(staging / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, staging / name)
            log.debug("copied from %s", source.root)
            return True
    return False


@contextmanager
def share_outputs(
    spec: JobSpec, key: CacheKey, staging: Layout, outputs: Sequence[str]
) -> Iterator[bool]:
    """Yield whether another run's outputs were copied to `staging`; never outside an experiment.

    A job with the same `key` waits until the block has published `outputs`, and then copies them.
    """
    layout = spec.layout
    if not layout.experiment_root:
        yield False
        return
    record_path = _get_record_path(spec, key)
    with wait_for_lock(record_path.with_suffix(".lock")):
        yield _copy_outputs(record_path, layout, staging)
        files: dict[str, str] = {}
        manifest = read_manifest(layout, outputs[0])
        for name in manifest.outputs if manifest else ():
            if output_manifest := read_manifest(layout, layout / name):
                files |= output_manifest.list_files(name)
        run = layout.top_level.get_relative_path(layout.root)
        write_json(record_path, {"run": run, "files": files})
