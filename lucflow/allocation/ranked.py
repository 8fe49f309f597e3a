"""The `ranked` allocator: the most probable cells change."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from lucflow.core.errors import DemandError
from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import Array
from lucflow.legend import Legend, Transition

Demand = Mapping[Transition, int]  # the number of cells to change
_SAMPLE_STRIDE = 11


def group_by_source(demand: Demand) -> Iterator[list[Transition]]:
    """Yield each class's transitions with positive demand, sorted whatever the input order."""
    transitions = sorted(transition for transition, cell_count in demand.items() if cell_count > 0)
    for source in sorted({transition.source for transition in transitions}):
        yield [transition for transition in transitions if transition.source == source]


class UnmetDemandError(DemandError):
    """The `demand` from one class exceeds its `eligible_count` cells."""

    def __init__(self, demand: Demand, eligible_count: int) -> None:
        self.demand = demand
        self.eligible_count = eligible_count
        labels = {
            transition: f"{transition.source} -> {transition.target}" for transition in demand
        }
        super().__init__(self.format_message(labels))

    def format_message(self, labels: Mapping[Transition, str]) -> str:
        """Describe the error, naming each transition by its entry in `labels`."""
        demand_text = " and ".join(
            f"{cell_count:,} for {labels[transition]}"
            for transition, cell_count in self.demand.items()
        )
        missing_count = sum(self.demand.values()) - self.eligible_count
        return (
            f"The demand needs {demand_text}, but only {self.eligible_count:,} cells may change: "
            f"{missing_count:,} cells short. Lower the demand, or protect less."
        )


@contextmanager
def label_demand_errors(legend: Legend) -> Iterator[None]:
    """Re-raise an UnmetDemandError as a DemandError that has the class names of `legend`."""
    try:
        yield
    except UnmetDemandError as error:
        labels = {transition: legend.format_transition(transition) for transition in error.demand}
        raise DemandError(error.format_message(labels)) from error


def compute_eligible_mask(
    transitions: list[Transition], land_use: Array, demand: Demand, protected: Array | None
) -> Array:
    """Return true for the unprotected cells of the source class that `transitions` share.

    Raises:
        UnmetDemandError: There are fewer such cells than `demand` has for `transitions`.
    """
    eligible: Array = land_use == transitions[0].source
    if protected is not None:
        eligible &= ~protected
    eligible_count = int(np.count_nonzero(eligible))
    source_demand = {transition: demand[transition] for transition in transitions}
    if sum(source_demand.values()) > eligible_count:
        raise UnmetDemandError(source_demand, eligible_count)
    return eligible


@compile_kernel(inline="always")
def _compute_sort_key(probability: float, seed: int, row: int, col: int) -> np.uint64:
    """Order cells by probability, and ties by a hash (SplitMix64) of `seed`, `row` and `col`."""
    hashed = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15) + np.uint64((row << 32) + col)
    hashed = (hashed ^ hashed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashed = (hashed ^ hashed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    bits = np.float32(probability if probability > 0 else 0).view(np.uint32)
    return np.uint64(bits) << np.uint64(32) | hashed >> np.uint64(32)


@compile_kernel()
def _collect_sort_keys(
    probability: Array, eligible: Array, seed: int, min_key: np.uint64, max_count: int
) -> tuple[Array, Array]:
    """Return the keys and flat indices of the eligible cells whose key is at least `min_key`."""
    keys = np.empty(max_count + 1, np.uint64)
    cells = np.empty(max_count + 1, np.int64)
    key_count = 0
    min_probability = np.uint32(min_key >> np.uint64(32)).view(np.float32) or -np.inf
    for row in range(eligible.shape[0]):
        for col in range(eligible.shape[1]):
            if eligible[row, col] and not probability[row, col] < min_probability:
                keys[key_count] = _compute_sort_key(probability[row, col], seed, row, col)
                cells[key_count] = row * eligible.shape[1] + col
                key_count += keys[key_count] >= min_key
    return keys[:key_count], cells[:key_count]


def select_most_probable(
    probability: Array, eligible: Array, cell_count: int, seed: int
) -> tuple[Array, Array]:
    """Select the `cell_count` most probable `eligible` cells of a map; `seed` breaks ties.

    Returns:
        Their sort keys and their flat indices, in row-major order.
    """
    eligible_count = int(np.count_nonzero(eligible))
    # A strided sample estimates the cutoff key. If too few cells reach it, all are scanned.
    sample = np.s_[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
    sample_keys, _ = _collect_sort_keys(
        probability[sample], eligible[sample], seed, np.uint64(0), eligible[sample].size
    )
    cutoff_rank = int(1.1 * len(sample_keys) * cell_count / eligible_count) + 100
    for min_key in [*np.sort(sample_keys)[::-1][cutoff_rank : cutoff_rank + 1], np.uint64(0)]:
        keys, cells = _collect_sort_keys(probability, eligible, seed, min_key, eligible_count)
        if len(keys) >= cell_count:
            break
    rejected_count = len(keys) - cell_count
    selected = np.flatnonzero(keys >= np.partition(keys, rejected_count)[rejected_count])
    if len(selected) > cell_count:
        selected = selected[np.argsort(keys[selected], kind="stable")[-cell_count:]]
    return keys[selected], cells[selected]


@compile_kernel()
def _assign_cells_in_order(
    flat_land_use: Array,
    cells: Array,
    transition_indices: Array,
    source: int,
    targets: Array,
    quotas: Array,
) -> None:
    for cell, transition_index in zip(cells, transition_indices):  # noqa: B905 (not in numba)
        if quotas[transition_index] and flat_land_use[cell] == source:
            flat_land_use[cell] = targets[transition_index]
            quotas[transition_index] -= 1


def allocate_ranked(
    land_use: Array,
    probability: Mapping[Transition, Array],
    demand: Demand,
    seed: int = 0,
    protected: Array | None = None,
) -> Array:
    """Apply (cell, transition) pairs by descending probability until each demand is met.

    Args:
        land_use: Class indices, of shape (height, width). A changed copy is returned.
        probability: A map for each transition.
        demand: The number of cells to change, for each transition.
        seed: Breaks ties between equal probabilities.
        protected: True where cells may not change.

    Raises:
        UnmetDemandError: A class has fewer eligible cells than `demand` takes from it.
    """
    result = land_use.copy()
    for transitions in group_by_source(demand):
        eligible = compute_eligible_mask(transitions, land_use, demand, protected)
        quotas = np.array([demand[transition] for transition in transitions])
        # Whichever cells the other transitions take, none needs more candidates than this.
        candidate_count = int(quotas.sum())
        candidates = [
            select_most_probable(probability[transition], eligible, candidate_count, seed)
            for transition in transitions
        ]
        keys, cells = (np.concatenate(arrays) for arrays in zip(*candidates, strict=True))
        if len(transitions) > 1:
            order = np.argsort(~keys, kind="stable")
        else:
            order = np.arange(candidate_count)
        transition_indices = order // candidate_count
        source = transitions[0].source
        targets = np.array([transition.target for transition in transitions])
        _assign_cells_in_order(
            result.ravel(), cells[order], transition_indices, source, targets, quotas
        )
    return result


def allocate_randomly(land_use: Array, demand: Demand, seed: int = 0) -> Array:
    """Allocate `demand` uniformly at random: at equal probabilities, only the hash orders cells."""
    uniform = np.broadcast_to(np.float32(1), land_use.shape)
    return allocate_ranked(land_use, dict.fromkeys(demand, uniform), demand, seed)
