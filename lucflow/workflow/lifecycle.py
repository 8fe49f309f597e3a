"""The first and the last job of a run."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lucflow.config.load import Document, build_study_error
from lucflow.core.errors import RunError
from lucflow.core.files import Paths, write_json
from lucflow.results.archive import discard_replaced_outputs
from lucflow.results.formats import validate_results_owner, write_owner
from lucflow.results.layout import FAILURE_FILE, Layout
from lucflow.workflow.audit import Audit
from lucflow.workflow.plan import Plan
from lucflow.workflow.protocol import SERVER_VARIABLE
from lucflow.workflow.pruning import StaleResults, prune_results


@dataclass(frozen=True)
class StudySource:
    """What a plan is loaded from."""

    study_file: Path
    overrides: Document
    layout: Layout
    experiments: list[str]

    def load_plan(self) -> Plan:
        plan = Plan(self.study_file, self.overrides, self.layout)
        plan.experiments = self.experiments
        return plan


@dataclass(frozen=True)
class CheckStudySettings:
    source: StudySource
    fingerprint: str  # of all that the check depends on
    stale: StaleResults
    archive: Layout


@dataclass(frozen=True)
class FinishTargetSettings:
    source: StudySource
    scenario_names: dict[str, str]
    archive: Layout


def _validate_inputs(plan: Plan, has_sources: bool) -> None:
    from lucflow.workflow.check import find_problems  # slow to import

    if problems := find_problems(plan.inputs, plan.has_projection, has_sources).problems:
        raise build_study_error(plan.study_file, problems)


def check_sources(source: StudySource) -> None:
    """Stop at bad input among the maps and drivers that were fetched or classified."""
    _validate_inputs(source.load_plan(), has_sources=True)


def check_study(settings: CheckStudySettings) -> None:
    """Stop at bad input before anything has moved, and else archive the stale results."""
    plan = settings.source.load_plan()
    _validate_inputs(plan, has_sources=False)
    validate_results_owner(plan.layout, plan.study_file)
    write_owner(plan.layout, settings.archive, plan.study_file)
    prune_results(plan.layout, settings.archive, settings.stale)
    write_json(plan.layout.checked_study_path, settings.fingerprint)


def verify_outputs(audit: Audit, outputs: Iterable[str]) -> None:
    if reason := next(filter(None, map(audit.get_stale_reason, outputs)), None):
        raise RunError(f"During the run, {reason.text}. Run again.")


def close_archive(layout: Layout, archive: Layout) -> None:
    discard_replaced_outputs(layout, archive)
    if os.path.exists(archive.root):
        print(f"Results that are no longer this study's were moved to {archive.root}/", flush=True)


def finish_target(
    settings: FinishTargetSettings, *, results: Paths, projections: Paths = ()
) -> None:
    """Fail if a scenario could not be met. In a module, also do the work of `onsuccess`."""
    if SERVER_VARIABLE not in os.environ:  # Snakemake skips a module's handlers
        from lucflow.workflow.summary import print_summary  # slow to import

        plan = settings.source.load_plan()
        verify_outputs(Audit(plan), [*results, *projections])
        print_summary(plan)
        close_archive(plan.layout, settings.archive)
    causes = [
        f"scenarios.{settings.scenario_names[directory.name]}: {path.read_text('utf-8')}"
        for directory in map(Path, projections)
        if (path := directory / FAILURE_FILE).exists()
    ]
    if causes:
        raise RunError("\n".join([*causes, "All other results were made."]))
