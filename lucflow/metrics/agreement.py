"""Agreement of a simulated map with the actual map, cell by cell and at coarser resolutions.

In the formulas, o, a and s are a cell's initial, actual and simulated class.
"""

from collections.abc import Iterator

import numpy as np

from lucflow.core.jit import compile_kernel
from lucflow.core.tiles import NODATA, Array


@compile_kernel()
def cross_tabulate_three_maps(
    initial: Array, actual: Array, simulated: Array, class_count: int
) -> Array:
    """Count the cells that have data in all three maps, into a table of shape (o, a, s)."""
    table = np.zeros((class_count, class_count, class_count), np.int64)
    for row in range(initial.shape[0]):
        for col in range(initial.shape[1]):
            o, a, s = initial[row, col], actual[row, col], simulated[row, col]
            if max(o, a, s) < min(class_count, NODATA):
                table[o, a, s] += 1
    return table


def divide_or_nan(numerator: float, denominator: float) -> float:
    """Return NaN if `denominator` is about 0, as for Kappa when chance agreement is 1."""
    return float(numerator / denominator) if abs(denominator) > 1e-14 else np.nan


def compute_disagreement(confusion_matrix: Array) -> dict[str, float]:
    """Compute Pontius's components of disagreement, in the unit of the (a, s) `confusion_matrix`.

    quantity = ½ Σ |p(a=i) − p(s=i)|; allocation is the rest of the error, and splits into
    exchange = 2 Σ_{i<j} min(p_ij, p_ji) and shift.
    """
    quantity = np.abs(confusion_matrix.sum(axis=0) - confusion_matrix.sum(axis=1)).sum() / 2
    allocation = confusion_matrix.sum() - np.trace(confusion_matrix) - quantity
    exchange = np.minimum(confusion_matrix, confusion_matrix.T).sum() - np.trace(confusion_matrix)
    return {
        "quantity": float(quantity),
        "allocation": float(allocation),
        "exchange": float(exchange),
        "shift": float(allocation - exchange),
    }


def compute_agreement_scores(three_way_table: Array) -> dict[str, float]:
    """Compute the crisp scores from cell counts of shape (o, a, s).

    Returns:
        The scores by name. The four counts are in cells, and the components of disagreement are
        fractions of all cells.

        - accuracy: Po, the fraction of cells with a = s; 0 to 1.
        - kappa: (Po − Pe) / (1 − Pe) with Pe = Σ p(a=i) p(s=i); at most 1.
        - kappa_simulation: the same with Pe = Σ_j p(o=j) Σ_i p(a=i|j) p(s=i|j); 0 for no change.
        - kappa_transition, kappa_transloc: its factors for the quantity and location of change.
        - figure_of_merit: hits / (misses + hits + wrong hits + false alarms); 0 to 1.
        - kno: (Po − 1/J) / (1 − 1/J), for the J classes in either map.
        - khisto, klocation: Kappa's factors for the quantity and location of the classes.
    """
    cell_count = three_way_table.sum()
    confusion_matrix = three_way_table.sum(axis=0)
    accuracy = np.trace(confusion_matrix) / cell_count

    # Expected and maximum agreement, given the quantity of each class.
    simulated_counts, actual_counts = confusion_matrix.sum(axis=0), confusion_matrix.sum(axis=1)
    class_expected = (simulated_counts / cell_count) @ (actual_counts / cell_count)
    class_maximum = np.minimum(simulated_counts, actual_counts).sum() / cell_count
    uniform_expected = 1 / np.count_nonzero(simulated_counts + actual_counts)

    # Expected and maximum agreement, given the quantity of each transition.
    actual_flows, simulated_flows = three_way_table.sum(axis=2), three_way_table.sum(axis=1)
    initial_counts = np.maximum(actual_flows.sum(axis=1, keepdims=True), 1e-300)
    transition_expected = (actual_flows / initial_counts * simulated_flows).sum() / cell_count
    transition_maximum = np.minimum(actual_flows, simulated_flows).sum() / cell_count

    correct_rejections = np.einsum("iii", three_way_table)
    hits = np.trace(confusion_matrix) - correct_rejections
    misses = np.trace(simulated_flows) - correct_rejections
    false_alarms = np.trace(actual_flows) - correct_rejections
    disagreement = compute_disagreement(confusion_matrix)
    return {
        "accuracy": float(accuracy),
        "quantity": disagreement["quantity"] / cell_count,
        "allocation": disagreement["allocation"] / cell_count,
        "kappa": _correct_for_chance(accuracy, class_expected),
        "kappa_simulation": _correct_for_chance(accuracy, transition_expected),
        "figure_of_merit": divide_or_nan(hits, cell_count - correct_rejections),
        "exchange": disagreement["exchange"] / cell_count,
        "shift": disagreement["shift"] / cell_count,
        "kappa_transition": _correct_for_chance(transition_maximum, transition_expected),
        "kappa_transloc": _correct_for_chance(accuracy, transition_expected, transition_maximum),
        "hits": int(hits),
        "misses": int(misses),
        "wrong_hits": int(cell_count - correct_rejections - hits - misses - false_alarms),
        "false_alarms": int(false_alarms),
        "kno": _correct_for_chance(accuracy, uniform_expected),
        "klocation": _correct_for_chance(accuracy, class_expected, class_maximum),
        "khisto": _correct_for_chance(class_maximum, class_expected),
    }


def _correct_for_chance(observed: float, expected: float, maximum: float = 1) -> float:
    return divide_or_nan(observed - expected, maximum - expected)


def compute_multiresolution_agreement(
    initial: Array, actual: Array, simulated: Array
) -> Iterator[tuple[int, float]]:
    """Yield (block_size, agreement), for blocks of 1, 2, 4… cells a side up to the whole map.

    The agreement is 2 Σ min(A, S) / Σ (A + S), where A and S count the actual and simulated cells
    of one transition in one block. It is the fraction of all change that the other map matches
    in the same block: 0 to 1, and NaN if nothing changes.
    """
    is_valid = np.maximum(np.maximum(initial, actual), simulated) != NODATA
    actual_indices = np.flatnonzero(is_valid & (actual != initial))
    simulated_indices = np.flatnonzero(is_valid & (simulated != initial))
    flat_indices = np.concatenate([actual_indices, simulated_indices])
    end_classes = np.r_[actual.take(actual_indices), simulated.take(simulated_indices)]
    transition_codes = initial.take(flat_indices).astype(int) << 8 | end_classes
    rows, cols = np.divmod(flat_indices, initial.shape[1])
    # A − S. Entries that reach 0 are dropped, since they add nothing at coarser levels.
    differences = np.repeat([1.0, -1.0], [len(actual_indices), len(simulated_indices)])
    for level in range((max(initial.shape) - 1).bit_length() + 1):
        group_keys = np.ravel_multi_index(
            (rows >> level, cols >> level, transition_codes), (*initial.shape, 1 << 16)
        )
        _, first_indices, group_indices = np.unique(
            group_keys, return_index=True, return_inverse=True
        )
        differences = np.bincount(group_indices, weights=differences)
        unmatched_indices = first_indices[differences != 0]
        rows, cols = rows[unmatched_indices], cols[unmatched_indices]
        transition_codes = transition_codes[unmatched_indices]
        differences = differences[differences != 0]
        yield 1 << level, 1 - divide_or_nan(np.abs(differences).sum(), len(flat_indices))
