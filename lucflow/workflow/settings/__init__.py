"""The settings of each job, from the study. The modules are grouped as the rules are."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from lucflow.results.patterns import NUMERIC_WILDCARDS
from lucflow.scenarios.forecast_spec import Period
from lucflow.workflow.plan import Plan
from lucflow.workflow.settings import experiments, hindcast, preprocess, project, report, train
from lucflow.workflow.settings.registry import SETTINGS_FUNCTIONS, UnknownJobError, require_in_study

__all__ = ["UnknownJobError", "experiments", "hindcast", "preprocess", "project", "report", "train"]


@cache
def _get_wildcard_names(rule: str) -> list[str]:
    require_in_study(rule in SETTINGS_FUNCTIONS, f"rule {rule}")
    return list(inspect.signature(SETTINGS_FUNCTIONS[rule]).parameters)[1:]


def get_job_name(rule: str, wildcards: Mapping[str, str]) -> str:
    """Return a name such as "train_model/2000-2005/logistic/all"."""
    return "/".join([rule, *(wildcards[name] for name in _get_wildcard_names(rule))])


@cache
def get_job_settings(plan: Plan, job_name: str) -> Any:
    """Return the settings for a job's stage.

    Raises:
        UnknownJobError: The study has no such job.
    """
    rule = job_name.partition("/")[0]
    names = _get_wildcard_names(rule)
    values = job_name.split("/", len(names))[1:]  # the last wildcard may hold a slash
    require_in_study(len(values) == len(names), f"job {job_name}")
    parsers: dict[str, Any] = dict.fromkeys(NUMERIC_WILDCARDS, int) | {"period": Period.from_string}
    wildcards = (parsers.get(name, str)(value) for name, value in zip(names, values, strict=True))
    return SETTINGS_FUNCTIONS[rule](plan, *wildcards)
