"""patch-rules.json: a period's patch rules, and the observed patches that they were fitted to."""

from dataclasses import dataclass

from lucflow.allocation.dinamica import PatchRules
from lucflow.core.files import read_json
from lucflow.core.rows import Row
from lucflow.core.serialization import from_json
from lucflow.legend import Transition
from lucflow.results.metadata import PeriodTransitions


@dataclass(frozen=True)
class PatchCalibration:
    """One transition's entry. The fields' names are its JSON keys."""

    rules: PatchRules
    observed: list[Row]  # the observed patches' statistics, as rows of patches.csv


def load_patch_rules(
    path: str, period_transitions: PeriodTransitions
) -> dict[Transition, PatchRules]:
    calibrations = from_json(dict[str, PatchCalibration], read_json(path))
    return {
        transition: calibrations[period_transitions.legend.get_transition_key(transition)].rules
        for transition in period_transitions.transitions
    }
