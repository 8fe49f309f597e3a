"""Measuring the patches of a transition, and calibrating the automaton to them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lucflow.allocation.dinamica import PatchRules, PatchShape, allocate_dinamica, count_neighbours
from lucflow.core.rows import Row
from lucflow.core.tiles import Array
from lucflow.legend import Transition

_TRIAL_ISOMETRIES = (0.25, 0.5, 1.0, 1.5, 2.0)
_TRIAL_MAP_SHAPE = (384, 384)
_TRIAL_CELL_COUNT = 12_000


class PatchStatistics(NamedTuple):
    """Statistics of a set of patches. The fields are stored column names."""

    patches: int
    cells: int
    mean: float  # of the patch size, in cells
    variance: float
    compactness: float  # the edges that a patch's cells share, over the maximum for its size


class PatchSummary(NamedTuple):
    """One transition's patch statistics, by kind of patch."""

    expansions: PatchStatistics
    new_patches: PatchStatistics

    @property
    def expander_fraction(self) -> float:
        """The fraction of the changed cells that are in expansions."""
        return self.expansions.cells / max(self.expansions.cells + self.new_patches.cells, 1)

    def to_rows(self) -> list[Row]:
        """Return one table row for each kind of patch."""
        return [
            {"kind": kind, **statistics._asdict()} for kind, statistics in self._asdict().items()
        ]


def _compute_statistics(sizes: Array, shared_edges: Array) -> PatchStatistics:
    if not len(sizes):
        return PatchStatistics(patches=0, cells=0, mean=np.nan, variance=np.nan, compactness=np.nan)
    max_shared_edges = np.sum(2 * sizes - np.ceil(2 * np.sqrt(sizes)))
    return PatchStatistics(
        patches=len(sizes),
        cells=int(sizes.sum()),
        mean=sizes.mean(),
        variance=sizes.var(),
        compactness=shared_edges.sum() / max_shared_edges if max_shared_edges else np.nan,
    )


def measure_patches(before: Array, after: Array, transition: Transition) -> PatchSummary:
    """Measure the 8-connected patches of `transition` between two maps of class indices.

    A patch is an expansion if it touches the target class in `before`, and otherwise a new patch.
    """
    changed = (before == transition.source) & (after == transition.target)
    labels, patch_count = ndimage.label(changed, np.ones((3, 3)))

    def count_by_patch(patch_labels: Array) -> Array:
        return np.bincount(patch_labels, minlength=patch_count + 1)[1:]

    sizes = count_by_patch(labels[changed])
    shared_edges = count_by_patch(labels[1:][changed[1:] & changed[:-1]])
    shared_edges += count_by_patch(labels[:, 1:][changed[:, 1:] & changed[:, :-1]])
    touches_target = changed & (count_neighbours(before == transition.target) > 0)
    is_expansion = count_by_patch(labels[touches_target]) > 0
    return PatchSummary(
        expansions=_compute_statistics(sizes[is_expansion], shared_edges[is_expansion]),
        new_patches=_compute_statistics(sizes[~is_expansion], shared_edges[~is_expansion]),
    )


def _fit_patch_shape(observed: PatchStatistics) -> PatchShape:
    """Keep the observed sizes; fit the isometry to the compactness, at uniform probability."""
    shape = PatchShape(mean=float(observed.mean), variance=float(observed.variance))
    if np.isnan(observed.compactness):
        return shape
    empty_map = np.zeros(_TRIAL_MAP_SHAPE, np.uint8)
    transition = Transition(source=0, target=1)
    probability = {transition: np.ones(empty_map.shape, np.float32)}
    demand = {transition: _TRIAL_CELL_COUNT}
    compactness = []
    for isometry in _TRIAL_ISOMETRIES:
        rules = {transition: PatchRules(new_patches=replace(shape, isometry=isometry))}
        trial = allocate_dinamica(empty_map, probability, demand, rules, prune_factor=None)
        compactness.append(measure_patches(empty_map, trial, transition).new_patches.compactness)
        if compactness[-1] > observed.compactness:
            break
    monotonic_compactness = np.maximum.accumulate(np.nan_to_num(compactness))
    isometries = _TRIAL_ISOMETRIES[: len(compactness)]
    isometry = float(np.interp(observed.compactness, monotonic_compactness, isometries))
    return replace(shape, isometry=isometry)


def calibrate(observed: PatchSummary) -> PatchRules:
    """Fit patch rules to the result of `measure_patches`.

    A kind of patch that was not observed gets the shape of the other kind.
    """
    shapes = [_fit_patch_shape(statistics) for statistics in observed if statistics.patches]
    shapes = shapes or [PatchShape()]
    return PatchRules(observed.expander_fraction, expansions=shapes[0], new_patches=shapes[-1])


def _rescale_shape(
    shape: PatchShape, observed: PatchStatistics, simulated: PatchStatistics
) -> PatchShape:
    factor: float = 1
    if observed.patches and simulated.patches:
        factor = float(np.clip(observed.mean / simulated.mean, 0.5, 2))
    mean = max(shape.mean * factor, 1)
    return replace(shape, mean=mean, variance=shape.variance * (mean / shape.mean) ** 2)


def correct_patch_sizes(
    rules: PatchRules, observed: PatchSummary, simulated: PatchSummary
) -> PatchRules:
    """Scale the patch sizes of `rules` by the ratio of `observed` to `simulated` mean size.

    Simulated sizes differ from the drawn ones because patches are blocked, or merge.
    """
    return replace(
        rules,
        expansions=_rescale_shape(rules.expansions, observed.expansions, simulated.expansions),
        new_patches=_rescale_shape(rules.new_patches, observed.new_patches, simulated.new_patches),
    )


def correct_threshold(threshold: float, prevalence: float) -> float:
    """Convert a `threshold` for balanced probabilities to the scale of the true `prevalence`."""
    positive_weight = threshold * prevalence
    return positive_weight / max(positive_weight + (1 - threshold) * (1 - prevalence), 1e-300)
