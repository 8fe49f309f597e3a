"""Which results are current, and why the others are stale.

A result is current if its manifest holds the current cache key, its job's outputs are intact, and
the same is true of all of its inputs. File dates and Snakemake's metadata play no part.
"""

import json
from dataclasses import replace
from typing import NamedTuple

from lucflow.results.checksums import Checksums
from lucflow.results.manifests import (
    CacheKey,
    Manifest,
    flatten_settings,
    list_recorded_outputs,
    read_manifest,
)
from lucflow.workflow.context import get_executed_models
from lucflow.workflow.digest import get_stage_digest
from lucflow.workflow.legacy_manifests import migrate_v1_manifests
from lucflow.workflow.options import is_forced
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings import UnknownJobError, get_job_settings

CODE_CHANGED = "lucflow's code has changed"
FORCED = "you asked for that"
NO_MANIFEST = "it has no record"
REMOVED = "the study no longer has it"
_MAX_VALUE_LENGTH = 40
_SETTING_DESCRIPTIONS = {
    "training_pairs": "the dates or the drivers",
    "training_periods": "the dates or the drivers",
    "classes": "the classes",
    "maps": "the maps",
    "overrides": "its settings",
    "plugin_digest": "its plugin's source files",
    "search_space": "the search ranges",
}


class StaleReason(NamedTuple):
    text: str
    changes_output: bool = True  # False if the job should give what it gave before
    is_inherited: bool = False  # from a job whose output this one reads


def _describe_difference(stored: CacheKey, current: CacheKey) -> str | None:
    """Name the first setting, file or code digest that differs. `inputs` are not compared."""
    for path in (path for path in current.settings if path in stored.settings):
        old, new = (
            json.dumps(key.settings[path], sort_keys=True, ensure_ascii=False)
            for key in (stored, current)
        )
        if old != new:
            if (name := path.rpartition(".")[2]) in _SETTING_DESCRIPTIONS:
                return f"{_SETTING_DESCRIPTIONS[name]} have changed"
            is_short = len(old + new) <= 2 * _MAX_VALUE_LENGTH
            return f"`{name}` has changed" + (f" from {old} to {new}" if is_short else "")
    for path, value in current.files.items():
        if stored.files[path] != value:
            return f"{path} has changed"
    if stored.code != current.code or stored.settings.keys() != current.settings.keys():
        return CODE_CHANGED
    return None


class Audit:
    """The state of a results directory at one moment.

    Args:
        forced: The rules and paths that count as stale in any case.
    """

    def __init__(self, plan: Plan, forced: list[str] | None = None) -> None:
        self.plan = plan
        self.layout = plan.layout
        self._forced = forced or []
        self.checksums = Checksums(self.layout)
        stored = {
            path: read_manifest(self.layout, path) for path in list_recorded_outputs(self.layout)
        }
        self.corrupt_manifests = [path for path, manifest in stored.items() if not manifest]
        self.manifests = {path: manifest for path, manifest in stored.items() if manifest}
        if not self.manifests:
            self.manifests = migrate_v1_manifests(plan)
        self._reasons: dict[str, StaleReason | None] = {}

    def compute_cache_key(self, manifest: Manifest) -> CacheKey:
        """Return the key that the manifest's job would have if it ran on the results as they are.

        Raises:
            UnknownJobError: The study no longer has the job.
        """
        stored, settings = manifest.key, get_job_settings(self.plan, manifest.key.job)
        inputs = {name: self.manifests.get(self.layout / name) for name in stored.inputs}
        models = get_executed_models(settings)
        return replace(
            stored,
            settings=flatten_settings(settings),
            code=get_stage_digest(manifest.stage, models) if manifest.stage else "",
            files={path: self.checksums.get_input_fingerprint(path) for path in stored.files},
            inputs={name: entry.fingerprint if entry else "" for name, entry in inputs.items()},
        )

    def get_stale_reason(self, output: str) -> StaleReason | None:
        """Return None if `output` is current."""
        if not (manifest := self.manifests.get(output)):
            is_cached = output.startswith((self.layout / "models/", self.layout / "sources/"))
            return StaleReason(NO_MANIFEST, changes_output=is_cached)
        if output not in self._reasons:
            siblings = {output, *(self.layout / name for name in manifest.outputs)}
            reason = self._check_manifest(manifest, sorted(siblings))
            for path in siblings:
                if path in self.manifests and self.manifests[path].key == manifest.key:
                    self._reasons[path] = reason
        return self._reasons[output]

    def _check_manifest(self, manifest: Manifest, outputs: list[str]) -> StaleReason | None:
        try:
            current = self.compute_cache_key(manifest)
        except UnknownJobError:
            return StaleReason(REMOVED if manifest.stage else CODE_CHANGED)  # it may be renamed
        if is_forced(self._forced, current.rule, outputs):
            return StaleReason(FORCED)
        stored = manifest.key.normalize(current, self.plan.study.keep_models)
        if difference := _describe_difference(stored, current):
            return StaleReason(difference)
        if corruption := self._describe_corruption(manifest.key, outputs):
            return StaleReason(corruption, changes_output=stored.is_cached)
        inputs = (self.layout / name for name in stored.inputs)
        if causes := [*filter(None, map(self.get_stale_reason, inputs))]:
            # An upgrade is the least informative cause.
            cause = max(causes, key=lambda c: (c.changes_output, c.text != CODE_CHANGED))
            return cause._replace(is_inherited=True)
        return None if stored == current else StaleReason("what it was made from has changed")

    def _describe_corruption(self, key: CacheKey, outputs: list[str]) -> str | None:
        for output in outputs:
            if not (manifest := self.manifests.get(output)) or manifest.key != key:
                return f"{output} has no record"
            if path := self.checksums.find_damaged_file(manifest.list_files(output)):
                return f"{path} is missing or altered"
        return None

    def list_current_outputs(self) -> list[str]:
        return [output for output in self.manifests if not self.get_stale_reason(output)]
