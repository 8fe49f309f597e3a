"""The terms of suitability that no single period can estimate: they follow from all the maps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from lucflow.core.tiles import NODATA, Array, Cells
from lucflow.datasets.neighbourhood import Neighbourhoods
from lucflow.datasets.state import LandscapeState
from lucflow.demand.transitions import compute_transition_matrix, cross_tabulate
from lucflow.legend import Transition
from lucflow.models.recent_change import compute_relative_recent_change

_RECENT_CHANGE_LAGS = (3, 15)  # years
_TENURE_HALF_LIFE_YEARS = 5
_TENURE_PRIOR_WEIGHT = 6
_CLASS_WINDOW_SIZES = (3, 9)
_FLOW_WINDOW_SIZE = 81
_ENRICHMENT_PRIOR_FRACTION = 0.1  # the weight of the whole map, as a fraction of a window's cells
_FLOW_PRIOR_FRACTION = 0.3


@dataclass(frozen=True, eq=False)
class SuitabilityTerms:
    """Computes each term of `SuitabilityWeights` but `model`.

    Attributes:
        state: The landscape at the origin.
        earlier_maps: The maps before the origin, keyed by their age in years.
    """

    state: LandscapeState
    earlier_maps: Mapping[int, Array]

    @cached_property
    def _lagged_states(self) -> list[tuple[LandscapeState, Array]]:
        """The origin with the earlier map nearest to each lag, and their transition matrix."""
        ages = {
            min(self.earlier_maps, key=lambda age: (abs(age - lag), age))
            for lag in (_RECENT_CHANGE_LAGS if self.earlier_maps else ())
        }
        states = []
        for age in sorted(ages):
            state = replace(self.state, previous_land_use=self.earlier_maps[age])
            if state.recent_change_fraction:
                table = cross_tabulate(self.earlier_maps[age], state.land_use, state.class_count)
                states.append((state, compute_transition_matrix(table)))
        return states

    def _compute_tenure(self, cells: Cells) -> Array:
        """Compute the age-weighted fraction of the earlier maps in which a cell had each class.

        It is shrunk towards 0. Cells tend to revert to an earlier class, above all where the last
        map differs only by classification noise.

        Returns:
            Shape (class_count + 1, cell_count); the last row is for no data.
        """
        class_count = self.state.class_count
        weights = {age: 0.5 ** (age / _TENURE_HALF_LIFE_YEARS) for age in self.earlier_maps}
        tenure = np.zeros((class_count + 1, len(cells)), np.float32)
        columns = np.arange(len(cells))
        for age, land_use in self.earlier_maps.items():
            tenure[np.minimum(cells.read_values(land_use), class_count), columns] += weights[age]
        return np.asarray(tenure / (sum(weights.values()) + _TENURE_PRIOR_WEIGHT))

    def _compute_class_terms(self, cells: Cells) -> dict[str, Array]:
        """Return the terms that depend on the target class alone, each of shape (class, cell)."""
        neighbourhoods = Neighbourhoods(cells, _CLASS_WINDOW_SIZES)
        land_use = neighbourhoods.window.read_padded(self.state.land_use, NODATA)
        classes = range(self.state.class_count)
        counts = np.array([neighbourhoods.compute_sums(land_use == k) for k in classes], np.float32)
        valid_counts = counts.sum(axis=0)
        map_counts = self.state.class_cell_counts
        map_fractions = (np.maximum(map_counts, 1) / map_counts.sum()).astype(np.float32)[:, None]
        pseudocount = _ENRICHMENT_PRIOR_FRACTION * _CLASS_WINDOW_SIZES[1] ** 2
        enrichment = (counts[:, 1] / map_fractions + pseudocount) / (valid_counts[1] + pseudocount)
        return {
            "adjacency": counts[:, 0] / valid_counts[0],
            "neighbourhood": np.log(enrichment),
            "tenure": self._compute_tenure(cells),
        }

    def _compute_recent_flows(self, cells: Cells, source: int, targets: Sequence[int]) -> Array:
        """Compute the log of a flow's recent local rate over the map's, by (target, cell)."""
        neighbourhoods = Neighbourhoods(cells, [_FLOW_WINDOW_SIZE])
        land_use = neighbourhoods.window.read_padded(self.state.land_use, NODATA)
        pseudocount = np.float32(_FLOW_PRIOR_FRACTION * _FLOW_WINDOW_SIZE**2)
        log_ratios = np.zeros((len(targets), len(cells)), np.float32)
        for state, rates in self._lagged_states:
            assert state.previous_land_use is not None
            was_source = (
                neighbourhoods.window.read_padded(state.previous_land_use, NODATA) == source
            )
            (source_counts,) = neighbourhoods.compute_sums(was_source & (land_use != NODATA))
            denominator = source_counts.astype(np.float32) + pseudocount
            for log_ratio, target in zip(log_ratios, targets, strict=True):
                if rate := np.float32(rates[source, target]):
                    (counts,) = neighbourhoods.compute_sums(was_source & (land_use == target))
                    log_ratio += np.log(
                        (counts.astype(np.float32) / rate + pseudocount) / denominator
                    )
        return log_ratios / max(len(self._lagged_states), 1)

    def iter_terms(
        self, cells: Cells, transitions: Sequence[Transition]
    ) -> Iterator[tuple[Transition, Array, dict[str, Array]]]:
        """Yield each transition, the indices of its source class in `cells`, and their terms.

        `cells` are mapped, and lie in one tile. A transition with no cell there is skipped.
        """
        recent_change = np.zeros(len(cells), np.float32)
        for state, _ in self._lagged_states:
            log_ratio = np.log(compute_relative_recent_change(state, cells))
            recent_change += log_ratio / len(self._lagged_states)
        class_terms = self._compute_class_terms(cells)
        classes = cells.read_values(self.state.land_use)
        for source, group in groupby(sorted(transitions), lambda transition: transition.source):
            if not len(rows := np.flatnonzero(classes == source)):
                continue
            targets = [transition.target for transition in group]
            recent_flows = self._compute_recent_flows(cells[rows], source, targets)
            for target, recent_flow in zip(targets, recent_flows, strict=True):
                terms = {name: values[target, rows] for name, values in class_terms.items()}
                terms |= {"recent_change": recent_change[rows], "recent_flow": recent_flow}
                yield Transition(source, target), rows, terms
