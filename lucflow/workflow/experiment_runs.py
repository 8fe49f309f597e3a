"""The runs of an experiment, each of which is a Snakemake module of one DAG."""

import pickle
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lucflow.config.experiment import Experiment, RunSpec, load_experiment
from lucflow.config.load import Document
from lucflow.core.errors import StudyError, prefix_errors
from lucflow.core.files import PathLike, compute_checksum, compute_fingerprint, get_relative_path
from lucflow.results.archive import archive_file
from lucflow.results.experiment_summary import (
    EXPERIMENT_TABLES,
    list_summary_paths,
    read_summary_manifest,
)
from lucflow.results.formats import validate_results_owner, write_owner
from lucflow.results.layout import Layout
from lucflow.stages.settings.experiments import SummarisedRun, SummariseExperimentSettings
from lucflow.workflow.audit import Audit
from lucflow.workflow.configure import exit_on_error, load_plan
from lucflow.workflow.context import JobSpec
from lucflow.workflow.digest import compute_code_digest
from lucflow.workflow.invocation import Invocation, print_errors
from lucflow.workflow.locks import remove_job_locks
from lucflow.workflow.notes import get_data_note
from lucflow.workflow.plan import Plan
from lucflow.workflow.protocol import Job
from lucflow.workflow.run import Run

_MAX_PREFIX_LABEL_LENGTH = 60
_SUMMARY_JOB = "summarise_experiment"
_SUMMARY_MODULE = "lucflow.stages.experiments.summary"

# By the prefix of their rules' names. A module's config holds only that prefix.
MODULE_RUNS: dict[str, Run] = {}


def load_run_plan(experiment: Experiment, spec: RunSpec) -> Plan:
    with prefix_errors(f"In the run {spec.name}"):
        layout = Layout.from_name(experiment.name).get_run_layout(spec.name)
        plan = load_plan(spec.study_file, spec.overrides, layout)
        if not plan.has_hindcast:
            raise StudyError(
                f"The target {experiment.target} needs a third map to test on, but land_use.maps "
                f"has {list(plan.timeline.years)}."
            )
    return plan


def _get_rule_prefix(layout: Layout, spec: RunSpec) -> str:
    """Return a prefix such as "run_valley_deep_seed_0_1a2b3c4d__"."""
    label = "_".join(re.findall("[A-Za-z0-9]+", spec.name))[-_MAX_PREFIX_LABEL_LENGTH:]
    return f"run_{label}_{compute_fingerprint([layout.root, spec.name])[:8]}__"


class ExperimentRuns:
    """Only the runs whose results are stale become modules, since a module is slow to load.

    Attributes:
        pending_runs: Those runs, by the prefix of their rules' names.
    """

    def __init__(self, path: PathLike, overrides: Document) -> None:
        self._path = Path(get_relative_path(path))
        self.experiment, specs = load_experiment(self._path, overrides)
        self.layout = Layout.from_name(self.experiment.name)
        validate_results_owner(self.layout, self._path)
        self.invocation = Invocation(self.layout)
        self.summary_paths = list_summary_paths(self.layout, self.experiment.target)
        self.pending_runs: dict[str, Run] = {}
        self._is_summary_requested = False  # it is not if the target is one run's file
        self._summarised_runs: dict[str, SummarisedRun] = {}  # by results directory
        specs_by_prefix = {_get_rule_prefix(self.layout, spec): spec for spec in specs}
        if not self.invocation.is_main:  # a cluster job's command names its rule
            command = " ".join(sys.argv)
            named = {prefix: spec for prefix, spec in specs_by_prefix.items() if prefix in command}
            specs_by_prefix = named or specs_by_prefix
        for prefix, spec in specs_by_prefix.items():
            self._add_run(prefix, spec)
        MODULE_RUNS.update(self.pending_runs)

    def _add_run(self, prefix: str, spec: RunSpec) -> None:
        plan = load_run_plan(self.experiment, spec)
        run = Run(plan, self.invocation)
        is_current = self.invocation.is_main and all(
            map(run.is_output_current, self.list_results(run))
        )
        if not is_current:
            self.pending_runs[prefix] = run
        is_backtest = self.experiment.target == "backtest"
        period = (plan.backtest_specs[0] if is_backtest else plan.hindcast_spec).period
        summarised_run = SummarisedRun(
            name=spec.name,
            labels=spec.labels,
            tables=self._list_tables(run),
            model_directory=plan.layout / f"models/{period}",
            note=get_data_note(plan.study),
        )
        self._summarised_runs[plan.layout.root] = summarised_run

    def _list_tables(self, run: Run) -> list[str]:
        tables = EXPERIMENT_TABLES[self.experiment.target]
        return [run.layout.get_table_path(table.run_table) for table in tables]

    def list_results(self, run: Run) -> list[str]:
        """Return the files that the experiment asks of `run`."""
        return [*self._list_tables(run), run.layout.provenance_path]

    def _build_summary_settings(self, failures: Mapping[str, str]) -> SummariseExperimentSettings:
        """`failures` has the cause of each run's failure, by its results directory."""
        runs = self._summarised_runs.items()
        return SummariseExperimentSettings(
            name=self.experiment.name,
            target=self.experiment.target,
            runs=[replace(run, failure=failures.get(root, "")) for root, run in runs],
            figure_directory=self.layout / "figures",
            manifest_path=self.layout.summary_manifest_path,
            code_digest=compute_code_digest(_SUMMARY_MODULE),
        )

    def _list_altered_summaries(self) -> list[str]:
        """Return the summary's files that are missing, or not as the last summary left them."""
        checksums = read_summary_manifest(self.layout).checksums
        return [
            path
            for path in self.summary_paths
            if not Path(path).is_file() or checksums.get(path) != compute_checksum(path)
        ]

    def is_summary_current(self) -> bool:
        if self.pending_runs or self._list_altered_summaries():
            return False
        fingerprint = self._build_summary_settings({}).compute_fingerprint()
        return read_summary_manifest(self.layout).fingerprint == fingerprint

    def build_summary_job(self) -> Job:
        self._is_summary_requested = True
        settings = self._build_summary_settings({})
        spec = JobSpec(_SUMMARY_JOB, settings, self.layout, self.invocation.context)
        return Job(_SUMMARY_JOB, pickle.dumps(spec))

    def handle_start(self) -> None:
        """Lock the experiment's directory, archive edited summaries, and start the workers."""
        with exit_on_error():
            for run in self.pending_runs.values():
                run.validate_options()
            self.invocation.lock_results()
            archive = self.invocation.context.get_archive(self.layout)
            write_owner(self.layout, archive, self._path)
            for path in self._list_altered_summaries():
                archive_file(self.layout, archive, path)
            self.invocation.start_workers()

    def _close_runs(self) -> dict[str, str]:
        """Return the cause of each run's failure, by its results directory."""
        remove_job_locks(self.layout)
        failures = {}
        for run in self.pending_runs.values():
            causes = self.invocation.list_failure_causes(run.layout)
            if any(map(Audit(run.plan).get_stale_reason, self.list_results(run))):
                failures[run.layout.root] = next(iter(causes), "A run did not finish. Run again.")
            run.close_archive()
        return failures

    def handle_success(self) -> None:
        """Print the summary, unless a run's inputs were changed while it ran."""
        if (failures := self._close_runs()) and self._is_summary_requested:
            self._report_failures(failures)
            sys.exit(1)
        if self.invocation.has_written(self.layout.summary_manifest_path):
            self._print_summary()

    def handle_error(self) -> None:
        self._report_failures(self._close_runs())
        print_errors(self.invocation.list_failure_causes(self.layout))

    def _print_summary(self) -> None:
        from lucflow.workflow.summary import print_experiment_summary  # slow to import

        print_experiment_summary(self.layout, self.experiment.target)

    def _report_failures(self, failures: Mapping[str, str]) -> None:
        """Summarise the other runs, since Snakemake skips a job that waits for a failed one."""
        from lucflow.stages.experiments.summary import summarise_experiment  # slow to import

        settings = self._build_summary_settings(failures)
        if 0 < len(failures) < len(settings.runs):
            with exit_on_error():
                summarise_experiment(settings, summaries=self.summary_paths)
                self._print_summary()
        elif failures:
            archive = self.invocation.context.get_archive(self.layout)
            for path in self.summary_paths:
                archive_file(self.layout, archive, path)
        print_errors(
            f"{cause}\nThis affects {len(names)} of {len(settings.runs)} runs: "
            + ", ".join(names[:5])
            + ", …" * (len(names) > 5)
            for cause, names in settings.group_failures().items()
        )
