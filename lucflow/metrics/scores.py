"""All scores of a simulated map."""

from lucflow.core.errors import StudyError
from lucflow.core.tiles import Array
from lucflow.metrics.agreement import compute_agreement_scores, cross_tabulate_three_maps
from lucflow.metrics.fuzzy import FuzzyMembership, make_gaussian_decay

FUZZY_WINDOW_SIZES = (3, 7, 11)
_LEADING_COLUMNS = ("accuracy", "quantity", "allocation", "kappa", "kappa_simulation")


def map_scores(initial: Array, actual: Array, simulated: Array, classes: int) -> dict[str, float]:
    """Compute the score columns of simulation.csv.

    Args:
        initial: The map at the start of the period: (y, x) uint8 class indices, 255 for nodata.
        actual: The observed map at its end.
        simulated: The forecast of `actual`.
        classes: The number of classes.

    Raises:
        ValueError: The maps differ in shape.
        StudyError: No cell has data in all three maps.
    """
    if not initial.shape == actual.shape == simulated.shape:
        raise ValueError(
            "initial, actual and simulated must have the same shape, but have "
            f"{initial.shape}, {actual.shape} and {simulated.shape}"
        )
    three_way_table = cross_tabulate_three_maps(initial, actual, simulated, classes)
    if not three_way_table.any():
        raise StudyError("No cell holds data in all three maps. Check that they overlap.")
    crisp_scores = compute_agreement_scores(three_way_table)
    membership = FuzzyMembership.from_maps(
        initial, actual, simulated, class_count=classes, window_size=max(FUZZY_WINDOW_SIZES)
    )
    fuzzy_scores = {
        f"fks_{size}": membership.compute_fuzzy_kappa_simulation(make_gaussian_decay(size))
        for size in FUZZY_WINDOW_SIZES
    }
    return {name: crisp_scores[name] for name in _LEADING_COLUMNS} | fuzzy_scores | crisp_scores
