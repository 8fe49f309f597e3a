"""What all processes of one run share, and what a job knows besides its paths."""

import base64
import json
import os
import pickle
import socket
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from lucflow.core.files import compute_fingerprint
from lucflow.models.registry import MODELS, RegistryEntry
from lucflow.results.layout import Layout
from lucflow.results.manifests import CACHED_RULES
from lucflow.workflow.protocol import Job

RUN_VARIABLE_PREFIX = "LUCFLOW_RUN_"


def get_process_id() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def get_run_variable(layout: Layout) -> str:
    """Return the environment variable that carries the context for a results directory."""
    return RUN_VARIABLE_PREFIX + compute_fingerprint(layout.top_level.root)


@dataclass(frozen=True)
class RunContext:
    """The main process puts it in the environment, where a cluster job's Snakemake finds it."""

    main_process: str
    run_id: str
    previous_run_id: str
    archive: str  # relative to a results directory
    experiments: list[str]
    forced: list[str]

    def get_archive(self, layout: Layout) -> Layout:
        return Layout(layout / self.archive)

    def export(self, layout: Layout) -> None:
        encoded = base64.urlsafe_b64encode(json.dumps(asdict(self)).encode())
        os.environ[get_run_variable(layout)] = encoded.decode()

    @classmethod
    def from_environment(cls, layout: Layout) -> RunContext | None:
        encoded = os.environ.get(get_run_variable(layout))
        return cls(**json.loads(base64.urlsafe_b64decode(encoded))) if encoded else None


@dataclass(frozen=True)
class JobSpec:
    name: str
    settings: Any
    layout: Layout
    context: RunContext
    user_files: Sequence[str] = ()
    keep_models: bool = False
    device: str = "auto"
    uses_tensorboard: bool = False
    grid_shape: tuple[int, int] | None = None  # set if its machine must be able to hold the study
    plugin_models: Mapping[str, RegistryEntry] = field(default_factory=dict)

    @property
    def archive(self) -> Layout:
        return self.context.get_archive(self.layout)

    @property
    def rule(self) -> str:
        return self.name.partition("/")[0]

    @property
    def models(self) -> tuple[str, ...]:
        return get_executed_models(self.settings)

    @property
    def is_training(self) -> bool:
        return self.rule in CACHED_RULES and bool(self.models)

    @property
    def uses_torch(self) -> bool:
        return needs_torch(self.settings)


def load_job_spec(job: Job) -> JobSpec:
    """Unpickle the job's spec, and add its study's plugins to the registry."""
    spec: JobSpec = pickle.loads(job.spec)
    MODELS.update(spec.plugin_models)
    return spec


def get_executed_models(settings: object) -> tuple[str, ...]:
    return tuple(sorted(getattr(settings, "executed_models", ())))


def needs_torch(settings: object) -> bool:
    return any(MODELS[name].uses_torch for name in get_executed_models(settings))
