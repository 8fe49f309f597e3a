"""Running one job: its log, its stage, and its outputs' manifests.

A stage writes to a staging directory. Its files move into the results only once all are complete.
"""

import gc
import logging
import os
import pkgutil
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from lucflow.core.errors import LucflowError
from lucflow.core.files import compute_fingerprint, remove_keyed_directories, write_text
from lucflow.core.progress import configure_stdout_escaping, log
from lucflow.results.archive import (
    archive_output,
    install_file,
    restore_edited_styles,
    restore_outputs,
)
from lucflow.results.checksums import Checksums, compute_contents
from lucflow.results.layout import Layout, strip_flag
from lucflow.results.manifests import CacheKey, Manifest, flatten_settings, read_manifest
from lucflow.results.patterns import is_output
from lucflow.trainers.config import DEVICE_ENV_VAR, TENSORBOARD_ENV_VAR
from lucflow.workflow.context import JobSpec, load_job_spec
from lucflow.workflow.digest import get_stage_digest
from lucflow.workflow.locks import hold_job_lock
from lucflow.workflow.memory import RUN_BYTES_PER_CELL, get_peak_memory_mb, validate_grid_size
from lucflow.workflow.options import is_forced
from lucflow.workflow.protocol import (
    ERROR_MARK,
    OUT_OF_MEMORY_HINT,
    SERVER_VARIABLE,
    NamedPaths,
    Request,
)
from lucflow.workflow.sharing import share_outputs

# The inputs that common.smk adds to each rule. A stage has its source files in its settings.
_IMPLICIT_INPUTS = ("source_files", "stamps")
_CHECKPOINT_PARAM = "checkpoint_directory"


def _list_paths(named_paths: NamedPaths) -> list[str]:
    groups = ([paths] if isinstance(paths, str) else paths for paths in named_paths.values())
    return list(dict.fromkeys(path for group in groups for path in group))


def _map_paths(function: Callable[[str], str], named_paths: NamedPaths) -> NamedPaths:
    return {
        name: function(paths) if isinstance(paths, str) else list(map(function, paths))
        for name, paths in named_paths.items()
    }


def _get_stage_inputs(request: Request) -> NamedPaths:
    inputs = _map_paths(strip_flag, request.inputs)
    return {name: paths for name, paths in inputs.items() if name not in _IMPLICIT_INPUTS}


def _compute_cache_key(spec: JobSpec, request: Request) -> CacheKey:
    layout, checksums = spec.layout, Checksums(spec.layout)
    other_files = [p for p in _list_paths(_get_stage_inputs(request)) if not is_output(layout, p)]
    manifests = {
        layout.get_relative_path(path): read_manifest(layout, path)
        for path in map(strip_flag, _list_paths(request.inputs))
        if is_output(layout, path)
    }
    return CacheKey(
        job=spec.name,
        settings=flatten_settings(spec.settings),
        code=get_stage_digest(request.stage, spec.models),
        files={
            path: checksums.get_input_fingerprint(path) for path in [*spec.user_files, *other_files]
        },
        inputs={path: entry.fingerprint if entry else "" for path, entry in manifests.items()},
    )


def _archive_previous_outputs(layout: Layout, archive: Layout, outputs: Sequence[str]) -> None:
    """There are some only if Snakemake reruns a current job for a reason of its own."""
    manifests = filter(None, (read_manifest(layout, output) for output in outputs))
    for output in {layout / name for manifest in manifests for name in manifest.outputs}:
        if manifest := read_manifest(layout, output):
            archive_output(layout, archive, output, manifest)


def _publish_outputs(
    spec: JobSpec, request: Request, key: CacheKey, staging: Layout, declared: Sequence[str]
) -> None:
    """A file that the stage wrote beside a declared output, such as a style, is an output too."""
    layout, root = spec.layout, Path(staging.root)
    staged = (path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
    names = [layout.get_relative_path(output) for output in declared]
    prefixes = tuple(f"{name}/" for name in names)
    names += sorted(name for name in staged if not f"{name}/".startswith(prefixes))
    manifests = {
        name: Manifest(key, compute_contents(staging / name), request.stage, names)
        for name in names
    }
    # The manifests go first, so that a killed job leaves no file that nothing accounts for.
    for name, manifest in manifests.items():
        manifest.save(layout, layout / name)
    for name, manifest in manifests.items():
        for path in manifest.list_files(staging / name):
            install_file(layout, spec.archive, path, layout / staging.get_relative_path(path))
    for name, manifest in manifests.items():
        restore_edited_styles(layout, layout / name, manifest)


def make_outputs(spec: JobSpec, request: Request) -> None:
    """Call the stage, or restore what it made earlier under the same cache key."""
    layout, archive = spec.layout, spec.archive
    stage = pkgutil.resolve_name(request.stage)
    inputs = _get_stage_inputs(request)
    outputs = _map_paths(strip_flag, request.outputs)
    params = dict(request.params)
    declared = _list_paths(outputs)
    if not declared or not all(is_output(layout, path) for path in declared):
        # The start and end of a run, and a user's variant of a rule, have no manifests.
        stage(spec.settings, **inputs, **outputs, **params)
        return

    key = _compute_cache_key(spec, request)
    _archive_previous_outputs(layout, archive, declared)
    if key.is_cached and not is_forced(spec.context.forced, spec.rule, declared):

        def matches_key(stored: CacheKey) -> bool:
            return stored.normalize(key, spec.keep_models) == key

        if restore_outputs(layout, archive, declared, matches_key):
            log.info("the stored result still holds, and is kept")
            return
    if checkpoints := params.get(_CHECKPOINT_PARAM):
        # A checkpoint outlives a failure, for as long as the cache key is the same.
        remove_keyed_directories(checkpoints, except_key=compute_fingerprint(asdict(key)))
        params[_CHECKPOINT_PARAM] = f"{checkpoints}/{compute_fingerprint(asdict(key))}"

    staging = Layout(layout.get_staging_directory(compute_fingerprint(spec.name)))
    shutil.rmtree(staging.root, ignore_errors=True)
    for path in _list_paths(request.outputs):
        Path(staging / layout.get_relative_path(path)).parent.mkdir(parents=True, exist_ok=True)
    try:
        staged_outputs = _map_paths(lambda path: staging / layout.get_relative_path(path), outputs)
        with share_outputs(spec, key, staging, declared) as is_copied:
            if not is_copied:
                stage(spec.settings, **inputs, **staged_outputs, **params)
            _publish_outputs(spec, request, key, staging, declared)
    finally:
        shutil.rmtree(staging.root, ignore_errors=True)
    if checkpoints:
        remove_keyed_directories(checkpoints)


@contextmanager
def _log_to_file(job_name: str, path: str) -> Iterator[None]:
    console = logging.StreamHandler(sys.stderr)
    label = job_name.replace("/", " ").replace("%", "%%")
    console.setFormatter(logging.Formatter(f"  {label}: %(message)s"))
    console.addFilter(lambda record: logging.DEBUG < record.levelno < logging.ERROR)
    logging.captureWarnings(True)
    file = logging.FileHandler(path, "w", "utf-8")
    logging.getLogger().addHandler(file)
    log.addHandler(console)
    log.setLevel(logging.DEBUG)
    yield
    log.removeHandler(console)
    logging.getLogger().removeHandler(file)
    file.close()


def _run_and_measure(spec: JobSpec, request: Request) -> None:
    """Snakemake's own benchmarks only sample the memory, and miss its peaks."""
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    with hold_job_lock(spec.layout, spec.context):
        make_outputs(spec, request)
    log.debug("peak memory %d MB", peak_mb := get_peak_memory_mb())
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    table = f"s\tmax_rss\tcpu_time\n{seconds:.3f}\t{peak_mb}\t{cpu_seconds:.3f}\n"
    write_text(spec.layout.get_benchmark_path(spec.name), table)


def execute_job(request: Request, is_worker: bool) -> bool:
    """Return whether the job succeeded. A failure leaves its cause in the log."""
    configure_stdout_escaping()
    gc.set_threshold(20_000)  # or scanning PyTorch's objects for garbage costs a second a job
    gc.enable()
    spec = load_job_spec(request.job)
    os.environ[DEVICE_ENV_VAR] = spec.device
    os.environ[TENSORBOARD_ENV_VAR] = request.log.removesuffix(".log") * spec.uses_tensorboard
    with _log_to_file(spec.name, request.log):
        try:
            if is_worker and spec.grid_shape:  # a cluster's job has only the memory it asked for
                validate_grid_size(spec.grid_shape, RUN_BYTES_PER_CELL, " Or run it on a cluster.")
            _run_and_measure(spec, request)
            return True
        except LucflowError as error:
            cause = str(error)
        except MemoryError:
            cause = f"{spec.name} ran out of memory. {OUT_OF_MEMORY_HINT}"
        except Exception as error:
            log.exception("The job failed.")
            cause = f"{type(error).__name__}: {error}\nThe traceback is in {request.log}."
        log.error("%s%s", ERROR_MARK, cause)
    if SERVER_VARIABLE not in os.environ:  # no `onerror` handler will print it
        print(f"\nError: {cause}", file=sys.stderr)
    return False
