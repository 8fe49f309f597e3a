"""The DINAMICA automaton: an expander, then a patcher (section 2.2)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lucflow.allocation import patch_growth
from lucflow.allocation.ranked import (
    Demand,
    compute_eligible_mask,
    group_by_source,
    select_most_probable,
)
from lucflow.core.tiles import Array
from lucflow.legend import Transition


@dataclass(frozen=True)
class PatchShape:
    """The distribution of patch sizes, and the patches' compactness."""

    mean: float = 1.0  # cells
    variance: float = 0.0
    isometry: float = 1.0  # 0 to 2; above 1 is compact

    @property
    def lognormal_parameters(self) -> tuple[float, float]:
        """μ and σ, with σ² = ln(1 + variance / mean²) and μ = ln(mean) − σ² / 2."""
        log_variance = math.log1p(self.variance / self.mean**2)
        return math.log(self.mean) - log_variance / 2, math.sqrt(log_variance)


@dataclass(frozen=True)
class PatchRules:
    """One transition's expander and patcher parameters. The fields are stored JSON keys."""

    expander_share: float = 0.0  # r in equation 7
    expansions: PatchShape = field(default_factory=PatchShape)
    new_patches: PatchShape = field(default_factory=PatchShape)
    threshold: float = 0.5  # t in equation 8, on the scale of the probabilities


def count_neighbours(mask: Array) -> Array:
    """Count the true cells of `mask` in each cell's 3×3 window, centre included (n_j)."""
    padded = np.pad(mask.view(np.uint8), 1)
    row_sums = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return np.asarray(row_sums[:-2] + row_sums[1:-1] + row_sums[2:])


def compute_expander_probability(
    probability: Array, neighbour_counts: Array, threshold: float
) -> Array:
    """Apply equations 8 and 9: keep P if n_j > 3 or P > t, and otherwise use P · √(n_j / 4)."""
    damping = np.sqrt(np.minimum(np.arange(10, dtype=np.float32), 4) / 4)
    return np.where(probability > threshold, probability, probability * damping[neighbour_counts])


class _SourceClassAllocator:
    """Allocates the transitions from one class, interleaved patch by patch.

    It updates `after`, `eligible` and `seed_map` in place.
    """

    def __init__(
        self,
        before: Array,
        after: Array,
        eligible: Array,
        probability: Mapping[Transition, Array],
        rules: Sequence[PatchRules],
        prune_factor: float | None,
        rng: np.random.Generator,
        seed_map: Array,
    ) -> None:
        self.before, self.after = before, after
        self.eligible = eligible
        self.rules = rules
        self.prune_factor = prune_factor
        self.rng = rng
        self.seed_map = seed_map
        self.source = next(iter(probability)).source
        self.targets = targets = np.array([transition.target for transition in probability])
        layers = [np.ascontiguousarray(layer, np.float32) for layer in probability.values()]
        self.probability = np.stack(layers) if len(layers) > 1 else layers[0][None]
        self._count_target_neighbours = cache(
            lambda transition_index: count_neighbours(before == targets[transition_index])
        )

    def _select_seed_candidates(
        self, transition_index: int, quota: int, adjacency_rule: int
    ) -> tuple[Array, Array]:
        """Return the flat indices and the probabilities of the cells that may seed a patch."""
        if not quota:
            return np.empty(0, np.int64), np.empty(0, np.float32)
        probability = self.probability[transition_index]
        allowed = self.eligible
        edge_cells = None
        if adjacency_rule == patch_growth.AVOID_TARGET:
            allowed = allowed & (self._count_target_neighbours(transition_index) == 0)
        elif adjacency_rule == patch_growth.AVOID_PATCHES:
            neighbour_counts = self._count_target_neighbours(transition_index)
            edge_cells = np.flatnonzero(allowed & (neighbour_counts > 0))
            probability = compute_expander_probability(
                probability.take(edge_cells),
                neighbour_counts.take(edge_cells),
                self.rules[transition_index].threshold,
            )[None]
            allowed = np.ones(probability.shape, bool)
        max_count = math.ceil(self.prune_factor * quota) if self.prune_factor else math.inf
        if max_count < np.count_nonzero(allowed):
            tie_seed = int(self.rng.integers(1 << 31))
            _, cells = select_most_probable(probability, allowed, int(max_count), tie_seed)
        else:
            cells = np.flatnonzero(allowed)
        return cells if edge_cells is None else edge_cells[cells], probability.take(cells)

    def _allocate_patches(
        self, quotas: Array, shapes: Sequence[PatchShape], adjacency_rule: int
    ) -> Array:
        """Grow patches for `quotas`, and return each transition's count of unallocated cells."""
        quotas = quotas.copy()
        if quotas.any():
            candidates = [
                self._select_seed_candidates(transition_index, quota, adjacency_rule)
                for transition_index, quota in enumerate(quotas)
            ]
            end_offsets = np.cumsum([len(cells) for cells, _ in candidates])
            if len(candidates) == 1:
                cells, weights = candidates[0]
            else:
                cells, weights = map(np.concatenate, zip(*candidates, strict=True))
            pool = patch_growth.build_seed_pool(cells, weights, end_offsets)
            shape_parameters = [(*shape.lognormal_parameters, shape.isometry) for shape in shapes]
            mu, sigma, isometry = np.array(shape_parameters).T.copy()
            transitions = patch_growth.CompetingTransitions(
                self.probability, self.targets, quotas, mu, sigma, isometry
            )
            patch_growth.grow_patches(
                self.before,
                self.after,
                self.eligible,
                self.source,
                transitions,
                pool,
                adjacency_rule,
                self.rng,
                self.seed_map,
            )
        return quotas

    def allocate_quotas(self, quotas: Array) -> None:
        """Run the expander, then the patcher, until each transition has `quotas` cells."""
        expansions = [rule.expansions for rule in self.rules]
        new_patches = [rule.new_patches for rule in self.rules]
        expander_fractions = [rule.expander_share for rule in self.rules]
        expander_quotas = np.rint(quotas * expander_fractions).astype(np.int64)
        unmet = self._allocate_patches(expander_quotas, expansions, patch_growth.AVOID_PATCHES)
        remaining = quotas - expander_quotas + unmet
        remaining = self._allocate_patches(remaining, new_patches, patch_growth.AVOID_TARGET)
        while remaining.any():  # where separate patches no longer fit, they may merge
            remaining = self._allocate_patches(remaining, new_patches, patch_growth.AVOID_NOTHING)


def allocate_dinamica(
    land_use: Array,
    probability: Mapping[Transition, Array],
    demand: Demand,
    rules: Mapping[Transition, PatchRules],
    seed: int | Sequence[int] = 0,
    prune_factor: float | None = 10,
    protected: Array | None = None,
    seeds: Array | None = None,
) -> Array:
    """Allocate `demand` in random patches, and return one realisation of the map.

    Args:
        land_use: Class indices, of shape (height, width).
        probability: A map for each transition.
        demand: The number of cells to change, for each transition.
        rules: The patch parameters of each transition.
        seed: The seed of the random generator.
        prune_factor: Patches start in the `prune_factor` × demand most probable cells.
            None keeps all cells.
        protected: True where cells may not change.
        seeds: An int32 output map. Each changed cell gets the flat index of its patch's seed cell.

    Raises:
        UnmetDemandError: A class has fewer eligible cells than `demand` takes from it.
    """
    seed_map = np.empty((0, 0), np.int32) if seeds is None else seeds
    land_use = np.ascontiguousarray(land_use)
    result = land_use.copy()
    rng = np.random.default_rng(seed)
    for transitions in group_by_source(demand):
        eligible = compute_eligible_mask(transitions, land_use, demand, protected)
        layers = {transition: probability[transition] for transition in transitions}
        source_rules = [rules[transition] for transition in transitions]
        allocator = _SourceClassAllocator(
            land_use, result, eligible, layers, source_rules, prune_factor, rng, seed_map
        )
        del layers
        quotas = np.array([demand[transition] for transition in transitions], np.int64)
        allocator.allocate_quotas(quotas)
    return result
