"""The notice of which stored models a run will train again, and why."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lucflow.results.archive import find_archive
from lucflow.results.manifests import CacheKey
from lucflow.workflow.audit import CODE_CHANGED, FORCED, REMOVED, Audit, StaleReason

_TITLES = {
    False: "These models will be trained again:",
    True: "These models will be trained again, unless what they learn from comes out the same:",
}


def _get_training_reason(audit: Audit, directory: str) -> StaleReason | None:
    """Return None if the model in `directory` is current, or will be restored from the archive."""
    reason = audit.get_stale_reason(directory)
    if not reason or not reason.changes_output or reason == StaleReason(REMOVED):
        return None
    if reason == StaleReason(FORCED) or not (manifest := audit.manifests.get(directory)):
        return reason
    key = audit.compute_cache_key(manifest)
    has_current_inputs = not any(audit.get_stale_reason(audit.layout / name) for name in key.inputs)

    def may_match(stored: CacheKey) -> bool:
        stored = stored.normalize(key, audit.plan.study.keep_models)
        return key == (stored if has_current_inputs else replace(stored, inputs=key.inputs))

    if find_archive(audit.layout, [directory], may_match):
        return None if has_current_inputs else reason._replace(is_inherited=True)
    return reason


def build_retraining_notice(audit: Audit, job_names: Collection[str]) -> str:
    """Return an empty string if none of the run's jobs, `job_names`, replaces a stored model."""
    parts = (name.split("/") for name in job_names if name.startswith("train_model/"))
    models: dict[StaleReason, set[str]] = defaultdict(set)
    for period, model in {(period, model) for _, period, model, _ in parts}:
        for path in Path(audit.layout.get_model_directory(period, model, "")).glob("*/model.json"):
            if reason := _get_training_reason(audit, path.parent.as_posix()):
                models[reason].add(f"{model} ({period})")
    lines = []
    for is_inherited, title in _TITLES.items():
        if reasons := sorted(reason for reason in models if reason.is_inherited == is_inherited):
            lines.append(title)
            lines += [f"  {', '.join(sorted(models[r]))}: {r.text}." for r in reasons]
    if not audit.plan.study.keep_models and any(reason.text == CODE_CHANGED for reason in models):
        lines.append("To keep the stored models, add `keep_models: true` to the study file.")
    return "\n".join(lines)
