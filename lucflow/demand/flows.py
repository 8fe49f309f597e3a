"""Flows between classes, and their capacity. Arrays may have a leading group axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import Array

_MAX_SWAP_FRACTION = 0.8  # of a class's remaining capacity


class CapacityConstraint(NamedTuple):
    """An upper bound on the total flow from class `source` to a set of target classes."""

    source: int
    target_mask: Array  # (class,), bool
    max_cells: Array


class Capacity(NamedTuple):
    """Upper bounds on flows, in cells."""

    available_cells: Array  # per class: the cells that may change at all
    constraints: Sequence[CapacityConstraint] = ()  # the tightest first

    def subtract_flows(self, flows: Array, fraction: float = 1) -> Capacity:
        """Return `fraction` of the capacity that remains after the (from, to) `flows`."""
        constraints = []
        for source, target_mask, max_cells in self.constraints:
            remaining_cells = (max_cells - flows[..., source, :] @ target_mask).clip(0)
            constraints.append(CapacityConstraint(source, target_mask, fraction * remaining_cells))
        return Capacity(fraction * (self.available_cells - flows.sum(axis=-1)).clip(0), constraints)

    def compute_feasible_fractions(self, flows: Array) -> Array:
        """Compute (from, to) factors, 0 to 1, that scale `flows` to satisfy every bound."""
        fractions = np.ones(flows.shape)
        for source, target_mask, max_cells in self.constraints:
            outflow = (flows[..., source, :] * fractions[..., source, :]) @ target_mask
            fractions[..., source, target_mask] *= _compute_scale(max_cells, outflow)[..., None]
        class_outflows = (flows * fractions).sum(axis=-1)
        class_scales = _compute_scale(self.available_cells, class_outflows)
        return np.asarray(fractions * class_scales[..., None])

    @property
    def max_flows(self) -> Array:
        """The upper bound of each (from, to) flow if all other flows are 0."""
        class_count = self.available_cells.shape[-1]
        max_flows = np.repeat(self.available_cells[..., None], class_count, axis=-1).astype(float)
        for source, target_mask, max_cells in self.constraints:
            max_flows[..., source, target_mask] = np.minimum(
                max_flows[..., source, target_mask], max_cells[..., None]
            )
        return max_flows

    def select_groups(self, group_indices: Array | int) -> Capacity:
        """Index the leading group axis of every bound."""
        constraints = [
            constraint._replace(max_cells=constraint.max_cells[group_indices])
            for constraint in self.constraints
        ]
        return Capacity(self.available_cells[group_indices], constraints)


def _compute_scale(max_cells: Array, outflow: Array) -> Array:
    """Compute the factor, at most 1, that reduces `outflow` to `max_cells`."""
    return np.asarray(np.minimum(1, max_cells / np.maximum(outflow, 1e-100)))


def compute_net_gains(flows: Array) -> Array:
    """Compute each class's inflow minus its outflow, for `flows` of shape (..., from, to)."""
    return np.asarray(np.einsum("...ij->...j", flows) - np.einsum("...ij->...i", flows))


def _get_flow_cell_areas(cell_hectares: Array) -> tuple[Array, Array]:
    """Return the area of a cell of each net flow and of each swap, from that of each class."""
    source_areas = cell_hectares[..., None]
    return source_areas, np.minimum(source_areas, cell_hectares[..., None, :])


class Flows(NamedTuple):
    """(from, to) cell counts between the origin and a later year. Both diagonals are 0."""

    net: Array
    swap: Array  # symmetric, so it changes no class's area

    @classmethod
    def from_gross(cls, gross: Array) -> Flows:
        """Split `gross` into what each flow's opposite offsets, and the rest."""
        swap = np.minimum(gross, gross.swapaxes(-1, -2))
        return cls(gross - swap, swap)

    @property
    def gross(self) -> Array:
        return np.asarray(self.net + self.swap)

    @property
    def net_gains(self) -> Array:
        return compute_net_gains(self.net)

    def to_hectares(self, cell_hectares: Array) -> Flows:
        """Convert by each class's `cell_hectares`. A swap stays symmetric."""
        net_scale, swap_scale = _get_flow_cell_areas(cell_hectares)
        return Flows(self.net * net_scale, self.swap * swap_scale)

    @classmethod
    def from_hectares(cls, gross_areas: Array, cell_hectares: Array) -> Flows:
        """Invert `to_hectares`, given the gross flows."""
        net, swap = cls.from_gross(gross_areas)
        net_scale, swap_scale = _get_flow_cell_areas(cell_hectares)
        return cls(net / net_scale, swap / swap_scale)

    def clip_to_capacity(self, capacity: Capacity) -> Flows:
        """Scale the flows down to `capacity`. Swaps are reduced first, and stay symmetric."""
        net = self.net * capacity.compute_feasible_fractions(self.net)
        swap_capacity = capacity.subtract_flows(net, _MAX_SWAP_FRACTION)
        fractions = swap_capacity.compute_feasible_fractions(self.swap)
        return Flows(net, self.swap * np.minimum(fractions, fractions.swapaxes(-1, -2)))
