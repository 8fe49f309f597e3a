"""What the scripts call. It runs once for each job, so it must be quick to import."""

import os
import signal
import sys
from multiprocessing.connection import Client
from typing import Any, NoReturn

from lucflow.workflow.protocol import (
    ERROR_MARK,
    LAZY_IMPORTS_VARIABLE,
    OUT_OF_MEMORY_HINT,
    SERVER_VARIABLE,
    NamedPaths,
    Request,
    get_runtime_id,
)


def _get_named_paths(files: Any) -> NamedPaths:
    return {
        name: str(paths) if isinstance(paths, str) else list(map(str, paths))
        for name, paths in files.items()
        if paths
    }


def _submit_request(request: Request) -> bool | None:
    """Return whether the job succeeded on a worker; None if no worker took it."""
    key, runtime_id, address = os.environ.get(SERVER_VARIABLE, "\n\n").split("\n")
    if runtime_id != get_runtime_id():  # there is no server, or the job has a conda environment
        return None
    has_started = False
    try:
        with Client(address, authkey=key.encode()) as connection:
            connection.send(request)
            has_started = connection.recv()
            return bool(connection.recv())
    except EOFError, OSError:
        if not has_started:
            return None
    with open(request.log, "a", encoding="utf-8") as log:
        cause = (
            f"{request.job.name} was killed, most likely for lack of memory. {OUT_OF_MEMORY_HINT}"
        )
        log.write(f"{ERROR_MARK}{cause}\n")
    return False


def run_stage(stage: str, snakemake: Any) -> NoReturn:
    """Call a stage with the job's settings and the rule's named inputs, outputs and params.

    A warm worker makes the call where there is one, and else this process does.

    Args:
        stage: The function's dotted name, such as "lucflow.stages.train.training.train_model".
        snakemake: The object that Snakemake gives a script.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C prints no traceback
    params = dict(snakemake.params.items())
    memory_mb = snakemake.resources.get("mem_mb")
    request = Request(
        stage=stage,
        job=params.pop("job"),
        inputs=_get_named_paths(snakemake.input),
        outputs=_get_named_paths(snakemake.output),
        params=params,
        log=str(snakemake.log[0]),
        threads=snakemake.threads,
        memory_mb=memory_mb if isinstance(memory_mb, int) else 0,
    )
    if (succeeded := _submit_request(request)) is None:
        sys.set_lazy_imports("normal")  # a stage's libraries may rely on their imports' effects
        os.environ.pop(LAZY_IMPORTS_VARIABLE, None)
        from lucflow.workflow.execution import execute_job

        succeeded = execute_job(request, is_worker=False)
    sys.stdout.flush()
    # An orderly exit scans PyTorch's objects for a second, and Triton then reports them as leaked.
    os._exit(0 if succeeded else 1)
