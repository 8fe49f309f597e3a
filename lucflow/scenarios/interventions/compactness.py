"""Compactness, which moves a class's growth into the gaps of its land, or scatters it.

Like the incentive of FUTURES (Meentemeyer et al. 2013), sprawl raises the odds to a power below 1.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from lucflow.allocation.cell_index import ClassCellIndex, Scores
from lucflow.core.tiles import Array

_DENSITY_SIGMA_CELLS = 1.25
_MIN_DENSITY_STD = 0.15
# In standard deviations of suitability, for one of density.
_INFILL_WEIGHT = 1.5  # per unit of compactness
_SPRAWL_WEIGHT = 0.5  # at a power of 0
_SCATTER_SIZE_CELLS = 2
_EDGES_PER_SCATTERED_CELL = 1.5


def _standardize(values: Array, min_std: float) -> Array:
    return np.asarray((values - values.mean()) / np.float32(max(values.std(), min_std)))


def apply_compactness(
    scores_by_year: Mapping[int, Scores],
    compactness: Mapping[int, float],
    class_index: ClassCellIndex,
) -> dict[int, Scores]:
    """Reshape the scores of each transition into a class, by that class's land at the origin.

    Infill favours cells with much of it around them, and sprawl those that do not touch it.

    Args:
        scores_by_year: The first year's scores set the scale.
        compactness: By class; above 0 is infill, and below 0 sprawl.
        class_index: Of the origin's map.
    """
    adjusted = {year: dict(scores) for year, scores in scores_by_year.items()}
    for land_class, value in compactness.items():
        is_member = (class_index.land_use == land_class).view(np.uint8)
        power = min(2.0**value, 1)
        if value > 0:
            weight = _INFILL_WEIGHT * value
            density = ndimage.gaussian_filter(is_member, _DENSITY_SIGMA_CELLS, output=np.float32)
        else:
            weight = -_SPRAWL_WEIGHT * (1 - power)
            density = ndimage.maximum_filter(is_member, 3).astype(np.float32)
        for transition, origin_scores in scores_by_year[min(scores_by_year)].items():
            if value and transition.target == land_class and len(origin_scores):
                cell_density = density.take(class_index.cells[transition.source])
                term = weight * origin_scores.std() * _standardize(cell_density, _MIN_DENSITY_STD)
                for scores in adjusted.values():
                    scores[transition] = power * scores[transition] + term
    return dict(adjusted)


def compute_scatter(
    scores: Scores, compactness: Mapping[int, float], class_index: ClassCellIndex
) -> Scores:
    """Return noise for the transitions that sprawl, with the spread that `scores` lose by it.

    A power leaves the cells' ranks alone, so a map that takes the best cells needs the noise.
    """
    scatter = {}
    for transition, values in scores.items():
        if (value := compactness.get(transition.target, 0)) < 0 and len(values):
            rng = np.random.default_rng(transition.target)
            noise = rng.standard_normal(class_index.land_use.shape, np.float32)
            noise = ndimage.uniform_filter(noise, _SCATTER_SIZE_CELLS) * _SCATTER_SIZE_CELLS
            cell_noise = noise.take(class_index.cells[transition.source])
            scatter[transition] = (1 - 2.0**value) * values.std() * cell_noise
    return scatter


def compute_edge_allowances(compactness: Mapping[int, float], class_count: int) -> Array:
    """Return, by class, the edges that each new cell may add beyond a realisation's usual ones."""
    values = np.array([compactness.get(land_class, 0) for land_class in range(class_count)])
    return np.asarray(_EDGES_PER_SCATTERED_CELL * (1 - 2.0**values).clip(0))
