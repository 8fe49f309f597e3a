"""One run of one study: the state behind the rules' input functions, params and handlers."""

import os
import pickle
import re
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lucflow.core.errors import RunError
from lucflow.core.files import compute_fingerprint, read_json
from lucflow.geo.sidecars import find_sidecar_files
from lucflow.models.registry import MODELS, Plugin
from lucflow.results.formats import has_current_format
from lucflow.results.layout import FAILURE_FILE, Layout
from lucflow.workflow.audit import Audit
from lucflow.workflow.configure import exit_on_error, validate_plugin_names
from lucflow.workflow.context import JobSpec, needs_torch
from lucflow.workflow.digest import compute_code_digest
from lucflow.workflow.invocation import Invocation, get_state_directory, print_errors
from lucflow.workflow.lifecycle import (
    CheckStudySettings,
    FinishTargetSettings,
    StudySource,
    check_study,
    close_archive,
    verify_outputs,
)
from lucflow.workflow.locks import remove_job_locks
from lucflow.workflow.options import parse_options
from lucflow.workflow.plan import Plan
from lucflow.workflow.protocol import Job
from lucflow.workflow.pruning import find_stale_results, prune_results
from lucflow.workflow.retraining import build_retraining_notice
from lucflow.workflow.settings import get_job_name, get_job_settings
from lucflow.workflow.timestamps import align_mtimes, set_mtime

# The targets whose figures join the report, and their directories under figures/.
_EXPERIMENTS = {"ablation": "ablation", "figures": "paper"}
_CHECK_JOB = "check_study"
_PLACEHOLDER = re.compile(r"[{}]|<\w+>")  # Snakemake would read a wildcard or a path variable
_LOADED_PLUGINS: dict[str, Plugin] = {}  # of all runs in this process, by model name


class Run:
    """Snakemake builds the DAG. This only says, of one job at a time, whether it is current.

    Attributes:
        checked_flag: The output of the rule `check_study`, which every stale job waits for.
        sources_checked_flag: That of `check_sources`, which those after a source wait for.
        requests_gpus: Whether networks' jobs ask the scheduler for a GPU, and so must use one.
    """

    def __init__(self, plan: Plan, invocation: Invocation) -> None:
        validate_plugin_names(plan, _LOADED_PLUGINS)
        self.plan = plan
        self.layout = plan.layout
        self.invocation = invocation
        self._is_main = invocation.is_main
        self._start_time = time.time()
        self._state_directory = get_state_directory(plan.layout)
        self.checked_flag = f"{self._state_directory}/checked"
        self.sources_checked_flag = f"{self._state_directory}/sources-checked"
        self.remote_rules: set[str] = set()
        self.requests_gpus = False
        self._requested_jobs: set[str] = set()
        self._target_flags: list[str] = []
        self._list_sidecar_files = cache(lambda path: find_sidecar_files(path).files)
        if self._is_main:
            self._audit_results()
        plan.experiments = invocation.context.experiments

    def _audit_results(self) -> None:
        plan, layout = self.plan, self.layout
        self._audit = audit = Audit(plan, self.invocation.context.forced)
        if not layout.experiment_root:
            plan.experiments = [
                name
                for target, name in _EXPERIMENTS.items()
                if target in sys.argv[1:]
                or not audit.get_stale_reason(layout.get_figure_directory(name))
            ]
            self.invocation.set_experiments(plan.experiments)
        self._stale = find_stale_results(audit)
        self._current_jobs = {
            audit.manifests[path].key.job for path in audit.list_current_outputs()
        }
        self._fingerprint = compute_fingerprint(
            [
                plan.study.model_dump(mode="json"),
                [audit.checksums.get_input_fingerprint(path) for path in plan.inputs.files],
                compute_code_digest("lucflow.workflow.check"),
            ]
        )
        if not self._stale and self._is_checked():
            self._current_jobs.add(_CHECK_JOB)
        if audit.manifests:
            audit.checksums.save()
        self._latest_mtime = align_mtimes(audit)
        for flag in (self.checked_flag, self.sources_checked_flag):
            set_mtime(flag, self._latest_mtime)

    def _is_checked(self) -> bool:
        with suppress(OSError, ValueError):
            is_same = read_json(self.layout.checked_study_path) == self._fingerprint
            return is_same and has_current_format(self.layout)
        return False

    def get_settings(self, rule: str, wildcards: Mapping[str, str]) -> Any:
        with exit_on_error():
            return get_job_settings(self.plan, get_job_name(rule, wildcards))

    def is_job_current(self, rule: str, wildcards: Mapping[str, str]) -> bool:
        """As of the start of the run. In a job's own Snakemake every job is current."""
        return self._request_job(get_job_name(rule, wildcards))

    def is_check_current(self) -> bool:
        """Whether `check_study` has passed for this study, and no result is stale."""
        return self._request_job(_CHECK_JOB)

    def _request_job(self, name: str) -> bool:
        """Note that the job is in the DAG, and return whether it is current."""
        self._requested_jobs.add(name)
        return not self._is_main or name in self._current_jobs

    def is_output_current(self, output: str) -> bool:
        """As of the start of the run."""
        return not self._audit.get_stale_reason(output) if self._is_main else os.path.exists(output)

    def list_declarable_files(self, paths: Iterable[str]) -> list[str]:
        """Return the user's files among `paths`, and their sidecars, that Snakemake accepts.

        It rejects braces in a name, and a date in the future. The manifests track those files too.
        """
        files = (
            Path(file).as_posix()
            for path in filter(self.plan.inputs.is_user_file, paths)
            for file in self._list_sidecar_files(path)
        )
        return [
            file
            for file in dict.fromkeys(files)
            if not _PLACEHOLDER.search(file) and os.stat(file).st_mtime <= self._start_time
        ]

    def create_target_flag(self, target: str) -> str:
        """Return a target's output. It exists, so that the target runs only after another job."""
        self._target_flags.append(flag := f"{self._state_directory}/{target}.done")
        if self._is_main:
            projections = map(self.layout.get_projection_directory, self.plan.scenario_names)
            if any(Path(directory, FAILURE_FILE).exists() for directory in projections):
                Path(flag).unlink(missing_ok=True)  # the target must fail again
            else:
                set_mtime(flag, self._latest_mtime)
        return flag

    def _build_job(self, name: str, settings: object, notice: str = "") -> Job:
        plan = self.plan
        is_remote = name.partition("/")[0] in self.remote_rules
        spec = JobSpec(
            name=name,
            settings=settings,
            layout=self.layout,
            context=self.invocation.context,
            user_files=[*filter(plan.inputs.is_user_file, getattr(settings, "files", ()))],
            keep_models=plan.study.keep_models,
            device="cuda" if self.requests_gpus and needs_torch(settings) else plan.study.device,
            uses_tensorboard=plan.study.logger == "tensorboard",
            grid_shape=plan.inputs.grid.shape if is_remote else None,
            plugin_models={
                name: MODELS[name] for name in plan.study.registered_models if MODELS[name].plugin
            },
        )
        return Job(name, pickle.dumps(spec), notice)

    def build_stage_job(self, rule: str, wildcards: Mapping[str, str]) -> Job:
        return self._build_job(get_job_name(rule, wildcards), self.get_settings(rule, wildcards))

    @property
    def _source(self) -> StudySource:
        return StudySource(
            self.plan.study_file, self.plan.overrides, self.layout, self.plan.experiments
        )

    @property
    def _archive_layout(self) -> Layout:
        return self.invocation.context.get_archive(self.layout)

    @property
    def _check_settings(self) -> CheckStudySettings:
        return CheckStudySettings(
            self._source, self._fingerprint, self._stale, self._archive_layout
        )

    def build_check_job(self) -> Job:
        if not self._is_main:
            return Job(_CHECK_JOB, b"")
        notice = build_retraining_notice(self._audit, self._requested_jobs)
        return self._build_job(_CHECK_JOB, self._check_settings, notice)

    def build_source_check_job(self) -> Job:
        return self._build_job("check_sources", self._source)

    def build_target_job(self, target: str) -> Job:
        settings = FinishTargetSettings(
            self._source, self.plan.scenario_names, self._archive_layout
        )
        return self._build_job(target, settings)

    def validate_options(self) -> None:
        if parse_options().touch and not self._requested_jobs <= self._current_jobs:
            raise RunError(
                "--touch cannot make lucflow's results current: they are judged by content, "
                "not by date. Run without it. `keep_models: true` keeps the stored models."
            )

    def verify_results(self) -> None:
        """Raise RunError, and archive them, if results went stale during the run."""
        audit = Audit(self.plan)
        try:
            verify_outputs(audit, audit.manifests)
        except RunError:
            prune_results(self.layout, self._archive_layout, find_stale_results(audit))
            raise
        finally:
            audit.checksums.save()

    def close_archive(self) -> None:
        close_archive(self.layout, self._archive_layout)

    def handle_start(self) -> None:
        """Lock the results directory, and start the server of the warm workers."""
        with exit_on_error():
            self.validate_options()
            self.invocation.lock_results()
            if self._requested_jobs and _CHECK_JOB not in self._requested_jobs | self._current_jobs:
                check_study(self._check_settings)  # a user's rule reads only current results
            self.invocation.start_workers()

    def handle_success(self) -> None:
        """Verify that no result went stale during the run, and print the summary."""
        from lucflow.workflow.summary import print_summary  # slow to import

        remove_job_locks(self.layout)
        if not self._requested_jobs:  # only the user's own rules ran
            return
        with exit_on_error():
            try:
                self.verify_results()
                if any(map(self.invocation.has_written, self._target_flags)):
                    print_summary(self.plan)
            finally:
                self.close_archive()

    def handle_error(self) -> None:
        """Print each failed job's cause last, below Snakemake's account of the failure."""
        remove_job_locks(self.layout)
        self.close_archive()
        print_errors(self.invocation.list_failure_causes(self.layout))
