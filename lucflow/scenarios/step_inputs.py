"""The inputs of the automaton's steps, which follow from a scenario's probabilities."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lucflow.allocation.cell_index import Scores
from lucflow.allocation.dinamica import count_neighbours
from lucflow.legend import Transition
from lucflow.scenarios.automaton import EdgeFractions, StepInputs
from lucflow.scenarios.hazards import HazardState
from lucflow.scenarios.interventions.compactness import compute_edge_allowances
from lucflow.scenarios.probabilities import ProbabilityModel
from lucflow.scenarios.scenario_suitability import get_active_scores

_MIN_SCORE_BOOST = 0.5  # a cell counts as boosted if an intervention raises its score by more
_MAX_CACHE_BYTES = 128 << 20


class StepInputCache:
    """Keeps each step's inputs for the next realisation, as far as they fit `_MAX_CACHE_BYTES`.

    Args:
        model: The scenario.
        reference_scores: The suitability without interventions, under which patches were measured.
        transitions: Those that the automaton allocates.
    """

    def __init__(
        self, model: ProbabilityModel, reference_scores: Scores, transitions: Sequence[Transition]
    ) -> None:
        self._model = model
        self._reference_scores = reference_scores
        self._transitions = [key for key in transitions if key in reference_scores]
        self._states = model.iter_states()
        self._last_year: int | None = None  # the last that `_states` has yielded
        self._inputs: dict[range, StepInputs] = {}
        self._cached_bytes = 0

    def _measure_edge_fractions(self, state: HazardState) -> dict[Transition, float]:
        class_index = self._model.suitability.class_index
        fractions = {}
        for transition in self._transitions:
            is_edge = count_neighbours(class_index.land_use == transition.target) > 0
            probabilities = state.get_cell_probabilities(transition)
            edge_sum = probabilities[is_edge.take(class_index.cells[transition.source])].sum()
            fractions[transition] = float(edge_sum / max(probabilities.sum(), 1e-30))
        return fractions

    @cached_property
    def _trend_edge_fractions(self) -> dict[Transition, float]:
        return self._measure_edge_fractions(self._model.compute_trend_state(self._reference_scores))

    def _compute_inputs(self, years: range) -> StepInputs:
        model = self._model
        class_index = model.suitability.class_index
        if self._last_year is not None and years.start <= self._last_year:
            self._states = model.iter_states()
        self._last_year = years.start
        state = next(state for year, state in self._states if year == years.start)
        probabilities = model.compute_step_probabilities(state, years, self._transitions)
        scores = get_active_scores(model.suitability.permitted_scores, years.start)
        changed = [
            key for key in self._transitions if scores[key] is not self._reference_scores[key]
        ]
        boosted = np.zeros(class_index.land_use.shape, bool)
        fractions = {}
        if changed:
            fractions = self._measure_edge_fractions(model.compute_scenario_state(years.start))
        compactness = model.suitability.compactness
        for transition in (key for key in changed if not compactness.get(key.target)):
            is_boosted = scores[transition] > self._reference_scores[transition] + _MIN_SCORE_BOOST
            boosted.ravel()[class_index.cells[transition.source][is_boosted]] = True
        edge_fractions = {
            transition: EdgeFractions(self._trend_edge_fractions[transition], fractions[transition])
            for transition in changed
        }
        edge_allowances = compute_edge_allowances(compactness, len(class_index.cells))
        return StepInputs(probabilities, edge_fractions, boosted, edge_allowances)

    def get_inputs(self, years: range) -> StepInputs:
        """Return the inputs of the step from `years.start` to `years.stop`."""
        if years in self._inputs:
            return self._inputs[years]
        inputs = self._compute_inputs(years)
        arrays = [inputs.boosted, *inputs.probabilities.values()]
        if (total := self._cached_bytes + sum(a.nbytes for a in arrays)) <= _MAX_CACHE_BYTES:
            self._inputs[years], self._cached_bytes = inputs, total
        return inputs
