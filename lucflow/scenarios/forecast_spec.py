"""The observed years that a forecast may use, and the year that it predicts."""

from dataclasses import dataclass
from typing import NamedTuple

_MAX_LAG_YEARS = 20  # from the start of a training period to the origin
_MAX_TRAINING_PERIODS = 6


class Period(NamedTuple):
    """The years of two maps. As a string, it names the directories of what was fitted to it."""

    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.start}-{self.end}"

    @classmethod
    def from_string(cls, text: str) -> Period:
        """Parse text such as "2000-2010"."""
        return cls(*map(int, text.split("-")))

    @property
    def year_count(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class ForecastSpec:
    """A forecast from one origin: the hindcast, a projection or a backtest."""

    observed_years: tuple[int, ...]  # of the maps that it may use, oldest first
    target_year: int

    @property
    def origin(self) -> int:
        """The last observed year."""
        return self.observed_years[-1]

    @property
    def period(self) -> Period:
        """The last observed period. Models are validated on it, and it names their directory."""
        return Period(start=self.observed_years[-2], end=self.origin)

    @property
    def training_periods(self) -> list[Period]:
        """The periods that models are trained on: long and short ones, all ending at the origin."""
        *earlier_years, previous_year, _ = self.observed_years
        start_years = [year for year in earlier_years if self.origin - year <= _MAX_LAG_YEARS]
        start_years.append(previous_year)
        last_index = len(start_years) - 1
        indices = {
            round(last_index * i / (_MAX_TRAINING_PERIODS - 1))
            for i in range(_MAX_TRAINING_PERIODS)
        }
        return [Period(start_years[index], self.origin) for index in sorted(indices)]

    @property
    def horizon_ratio(self) -> float:
        """The forecast horizon divided by the length of `period`."""
        return (self.target_year - self.origin) / self.period.year_count
