"""The coefficients of the forecast of rates. benchmarks/fit.py remakes their defaults."""

from typing import Annotated

from pydantic import Field

from lucflow.core.serialization import StrictModel

_Coefficient = Annotated[float, Field(ge=-5, le=5)]


class DemandCoefficients(StrictModel):
    intercept: _Coefficient = -0.37
    """Log of the factor on the observed rates, for a record of much swap and no reversal."""
    one_way: _Coefficient = 1.11
    """Added to it for a record in which all change is net change."""
    reversal: _Coefficient = -0.85
    """Added to it times the fraction of the record's change that a later map undoes or replaces."""
    swap: _Coefficient = 0.88
    """Log of the factor on a swap, times the imbalance of its two flows."""
    spread: Annotated[float, Field(ge=0, le=2)] = 0.8
    """Factor on the standard deviations of the log rates, from which the ranges are drawn."""
