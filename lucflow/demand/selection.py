"""Selection of the transitions to model: those that the study lists, or else the main ones."""

from collections.abc import Sequence

import numpy as np

from lucflow.core.errors import StudyError
from lucflow.core.tiles import Array
from lucflow.demand.transitions import MIN_TRANSITION_CELLS, find_frequent_transitions
from lucflow.legend import Legend, Transition

DEFAULT_COVERAGE = 0.9
_MIN_TRAINING_CELLS = 10  # of changed cells, and of unchanged cells
_MIN_REQUIRED_FRACTION = 0.05  # of the change; a smaller flow that cannot be learned is left out


def _is_trainable(transition: Transition, cross_tables: Sequence[Array]) -> bool:
    for table in cross_tables:
        changed_count = table[transition]
        unchanged_count = table[transition.source].sum() - changed_count
        if min(changed_count, unchanged_count) >= _MIN_TRAINING_CELLS:
            return True
    return False


def _list_learnable_transitions(cross_table: Array) -> list[Transition]:
    """List those with `MIN_TRANSITION_CELLS` changed cells, the largest first."""
    transitions = find_frequent_transitions(cross_table, min_rate=0)
    return sorted(transitions, key=lambda transition: -cross_table[transition])


def _find_default_transitions(cross_tables: Sequence[Array], coverage: float) -> set[Transition]:
    """Find those that are frequent in any table, and then the largest up to `coverage`.

    If no rate is high enough to be frequent, the cell count alone decides.
    """
    transitions = {key for table in cross_tables for key in find_frequent_transitions(table)}
    if not transitions:
        return {key for table in cross_tables for key in _list_learnable_transitions(table)}
    for table in cross_tables:
        learnable = _list_learnable_transitions(table)
        uncovered = [transition for transition in learnable if transition not in transitions]
        allowance = (1 - coverage) * sum(table[transition] for transition in learnable)
        while sum(table[transition] for transition in uncovered) > allowance:
            transitions.add(uncovered.pop(0))
    return transitions


def find_trainable_transitions(
    cross_tables: Sequence[Array],
    legend: Legend,
    requested_labels: Sequence[str] | None,
    coverage: float = DEFAULT_COVERAGE,
) -> tuple[Transition, ...]:
    """Return the candidate transitions that have enough cells to train on; possibly none.

    Args:
        cross_tables: (from, to) cell counts of each training pair.
        legend: The classes that index the tables.
        requested_labels: The candidates, as "source -> target"; by default the frequent ones.
        coverage: The default candidates have at least this fraction of each table's change in
            transitions of `MIN_TRANSITION_CELLS` cells or more.
    """
    if requested_labels:
        candidates = {
            legend.parse_transition(label)
            for label in requested_labels
            if set(label.split(" -> ")) <= set(legend.names)
        }
    else:
        candidates = _find_default_transitions(cross_tables, coverage)
    return tuple(
        transition for transition in sorted(candidates) if _is_trainable(transition, cross_tables)
    )


def require_trainable_transitions(
    cross_tables: Sequence[Array],
    legend: Legend,
    requested_labels: Sequence[str] | None,
    period_label: str,
    coverage: float = DEFAULT_COVERAGE,
) -> tuple[Transition, ...]:
    """Validate the candidates, and return the result of `find_trainable_transitions`.

    `period_label` names the period of the last table in error messages.

    Raises:
        StudyError: There is no candidate, or a transition that is requested, or large in the
            last table, has too few cells to train on.
    """
    latest_table = cross_tables[-1]
    if not latest_table.any():
        raise StudyError(
            f"land_use.maps: the maps of {period_label} share no cell. Check their extents."
        )
    max_counts = np.max(cross_tables, axis=0)
    max_flows = max_counts - np.diag(np.diag(max_counts))
    if not max_flows.any():
        raise StudyError(
            f"land_use.maps: no cell changes in {period_label}, so there is no change to learn "
            "from. Check that each year has its own map."
        )
    if not (requested_labels or _find_default_transitions(cross_tables, coverage)):
        source, target = divmod(int(max_flows.argmax()), len(max_counts))
        largest = Transition(source, target)
        raise StudyError(
            f"land_use.maps: too little change to learn from up to {period_label}. No transition "
            f"has {MIN_TRANSITION_CELLS} cells; the largest is "
            f"{legend.format_transition(largest)}, with {max_counts[largest]}. "
            "To model it anyway, list it under `transitions`."
        )
    if requested_labels:
        required_transitions = {legend.parse_transition(label) for label in requested_labels}
    else:
        min_count = _MIN_REQUIRED_FRACTION * (latest_table.sum() - np.trace(latest_table))
        learnable = _list_learnable_transitions(latest_table)
        required_transitions = {key for key in learnable if latest_table[key] >= min_count}
    for transition in sorted(required_transitions):
        if not _is_trainable(transition, cross_tables):
            changed_count = latest_table[transition]
            unchanged_count = latest_table[transition.source].sum() - changed_count
            raise StudyError(
                f"transitions: in {period_label}, {changed_count} cells go "
                f"{legend.format_transition(transition)} and {unchanged_count} do not; learning "
                f"needs {_MIN_TRAINING_CELLS} of each. List the transitions without it or, if a "
                "class only changed its code, give both codes one name."
            )
    return find_trainable_transitions(cross_tables, legend, requested_labels, coverage)
