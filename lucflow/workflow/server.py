"""The server that runs local jobs in workers which have done the slow imports.

On Linux each job is forked from the server. Windows cannot fork, nor macOS safely, so there a
worker takes one job after another. The server is optional: without it a script runs its own job.
"""

import gc
import multiprocessing
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import count
from multiprocessing.connection import Listener, wait
from typing import Any

from lucflow.workflow.protocol import (
    LAZY_IMPORTS_VARIABLE,
    SERVER_VARIABLE,
    Request,
    get_runtime_id,
)

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_BACKLOG = 256


@contextmanager
def run_server() -> Iterator[None]:
    """Start a server, and name it in the environment that the scripts inherit."""
    with tempfile.TemporaryDirectory(prefix="lucflow-") as directory:
        is_windows = sys.platform == "win32"
        address = rf"\\.\pipe\lucflow-{secrets.token_hex(8)}" if is_windows else f"{directory}/jobs"
        os.environ[SERVER_VARIABLE] = "\n".join([secrets.token_hex(32), get_runtime_id(), address])
        # A process that has started a thread pool cannot be forked safely.
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, "1")
        environment.pop(LAZY_IMPORTS_VARIABLE, None)
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, START_METHOD],
            stdin=subprocess.PIPE,  # it closes when this process ends, and that ends the server
            stdout=subprocess.PIPE,
            env=environment,
        ) as server:
            assert server.stdout
            server.stdout.readline()  # the server listens, or has died
            try:
                yield
            finally:
                del os.environ[SERVER_VARIABLE]


def _set_thread_count(thread_count: int) -> None:
    if os.environ[_THREAD_VARIABLES[0]] != str(thread_count):
        from threadpoolctl import threadpool_limits

        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(thread_count)))
        threadpool_limits(thread_count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(thread_count)


def _run_jobs(control: Any, task: tuple[Any, Request, int], listener: Listener | None) -> None:
    """A worker's main function. A forked one gets the `listener` to close, and runs one job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if listener:
        listener.close()
    from lucflow.trainers.config import GPU_SLOT_ENV_VAR
    from lucflow.workflow.execution import execute_job

    with suppress(EOFError, ConnectionError):  # the script or the server has ended
        while True:
            client, request, gpu_slot = task
            with client:
                client.send(True)
                _set_thread_count(request.threads)
                os.environ[GPU_SLOT_ENV_VAR] = str(gpu_slot)
                succeeded = execute_job(request, is_worker=True)
                if not listener:
                    gc.collect()  # Windows cannot move a file that is still mapped
                client.send(succeeded)
            if listener or not succeeded:
                break
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()
            control.send(True)
            task = control.recv()
    os._exit(0)


@dataclass
class _Worker:
    process: Any
    control: Any  # readable once the job has ended
    memory_mb: int = 0
    gpu_slot: int | None = None


class WorkerPool:
    """Starts no more jobs at once than fit in `memory_mb`. A larger job runs alone."""

    def __init__(self, start_method: str, memory_mb: int) -> None:
        self._context: Any = multiprocessing.get_context(start_method)
        self.uses_fork = start_method == "fork"
        self._memory_mb = memory_mb
        self.busy: list[_Worker] = []
        self._idle: list[_Worker] = []

    def _collect_workers(self, timeout: float | None) -> None:
        ready = wait([worker.control for worker in self.busy], timeout)
        for worker in [worker for worker in self.busy if worker.control in ready]:
            self.busy.remove(worker)
            try:
                worker.control.recv()
                self._idle.append(worker)
            except EOFError, OSError:
                worker.control.close()
                worker.process.join()

    def wait_for_memory(self, memory_mb: int) -> None:
        self._collect_workers(timeout=0)
        while self.busy and memory_mb + sum(w.memory_mb for w in self.busy) > self._memory_mb:
            self._collect_workers(timeout=None)

    def get_free_gpu_slot(self) -> int:
        """Return the lowest slot that no running network has, so that they spread over the GPUs."""
        used_slots = {worker.gpu_slot for worker in self.busy}
        return next(slot for slot in count() if slot not in used_slots)

    def submit(self, client: Any, request: Request, uses_gpu: bool, listener: Listener) -> None:
        self.wait_for_memory(request.memory_mb)
        gpu_slot = self.get_free_gpu_slot()
        task = client, request, gpu_slot
        self._idle = [worker for worker in self._idle if worker.process.is_alive()]
        if self._idle:
            worker = self._idle.pop()
            worker.control.send(task)
        else:
            control, worker_end = self._context.Pipe()
            arguments = worker_end, task, listener if self.uses_fork else None
            worker = _Worker(self._context.Process(target=_run_jobs, args=arguments), control)
            # The only other thread waits for the parent to end, and holds no lock.
            with worker_end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                worker.process.start()
        worker.memory_mb = request.memory_mb
        worker.gpu_slot = gpu_slot if uses_gpu else None
        self.busy.append(worker)


def _preload_job(stage: str, spec: Any) -> None:
    """Do once, before forking, what would otherwise start each job."""
    from lucflow.models.registry import MODELS
    from lucflow.workflow.digest import get_stage_digest

    modules = ["lucflow.workflow.execution", stage.rpartition(".")[0]]
    modules += (MODELS[name].modules[0] for name in spec.models)
    if spec.is_training:
        modules.append("lucflow.trainers.loop" if spec.uses_torch else "sklearn.ensemble")
    had_numba = "numba" in sys.modules
    for module in modules:
        import_module(module)
    get_stage_digest(stage, spec.models)
    if "numba" in sys.modules and not had_numba:
        import numpy as np

        from lucflow.metrics.agreement import cross_tabulate_three_maps

        # The first compiled function that a process calls sets up all of numba.
        cell = np.zeros((1, 1), np.uint8)
        cross_tabulate_three_maps(cell, cell, cell, 1)
    gc.freeze()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def serve_jobs(start_method: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # it makes little garbage, and scanning the imports for it is slow
    key, _, address = os.environ[SERVER_VARIABLE].split("\n")
    listener = Listener(address, authkey=key.encode(), backlog=_BACKLOG)
    print(flush=True)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    from lucflow.workflow.context import load_job_spec
    from lucflow.workflow.memory import get_memory_limit_mb

    pool = WorkerPool(start_method, get_memory_limit_mb())
    while True:
        with (
            suppress(EOFError, ConnectionError, multiprocessing.AuthenticationError),
            listener.accept() as client,
        ):
            request = client.recv()
            spec = load_job_spec(request.job)
            if pool.uses_fork:
                with suppress(Exception):  # the job then fails the same way, and logs it
                    _preload_job(request.stage, spec)
            pool.submit(client, request, spec.uses_torch, listener)


if __name__ == "__main__":
    serve_jobs(sys.argv[1])
