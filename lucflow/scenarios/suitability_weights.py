"""The weights of suitability's terms. benchmarks/fit.py remakes their defaults."""

from typing import Annotated

from pydantic import Field

from lucflow.core.serialization import StrictModel

DEFAULT_MOMENTUM = 0.6

_Weight = Annotated[float, Field(ge=-20, le=20)]


class SuitabilityWeights(StrictModel):
    model: Annotated[float, Field(gt=0, le=20)] = 0.46
    """Weight of the models' log-odds."""
    recent_change: _Weight = 0.28
    """Weight of any recent change within 13 cells, at the default `momentum`."""
    recent_flow: _Weight = 0.29
    """Weight of the same transition's recent rate within 40 cells, at the default `momentum`."""
    tenure: _Weight = 4.43
    """Weight of the cell's history of the target class."""
    adjacency: _Weight = 1.5
    """Weight of the target class's fraction of the 3×3 window."""
    neighbourhood: _Weight = 0.43
    """Weight of its enrichment within 4 cells, for a transition without a model."""

    def scale_momentum(self, momentum: float) -> SuitabilityWeights:
        """Return the weights under the study's `momentum`."""
        names = "recent_change", "recent_flow"
        factor = momentum / DEFAULT_MOMENTUM
        return self.model_copy(update={name: factor * getattr(self, name) for name in names})
