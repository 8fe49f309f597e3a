"""The registry of functions that give each rule's jobs their settings.

A function takes the plan and the rule's wildcards. It raises `UnknownJobError` if the study has
no such job, which is how the results of a removed model, scenario or date are recognised.
"""

from collections.abc import Callable
from typing import Any

from lucflow.core.errors import StudyError

type SettingsFunction = Callable[..., Any]

SETTINGS_FUNCTIONS: dict[str, SettingsFunction] = {}


class UnknownJobError(StudyError):
    """The study has no job for a rule with these wildcards."""


def register_settings[F: SettingsFunction](rule: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        SETTINGS_FUNCTIONS[rule] = function
        return function

    return register


def require_in_study(condition: object, subject: str) -> None:
    if not condition:
        raise UnknownJobError(f"The study has no {subject}.")
