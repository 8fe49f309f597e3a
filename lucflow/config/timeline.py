"""The years of a study's maps, and the hindcast, projection and backtest that they define."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from lucflow.config.schema import Study
from lucflow.scenarios.forecast_spec import ForecastSpec

_MAX_RESERVED_TEST_YEARS = 25
_MAX_BACKTEST_MAP_COUNT = 4


def find_effective_year[T](
    values_by_year: Mapping[int | None, T] | Mapping[int, T], year: int
) -> int | None:
    """Return the latest key of `values_by_year` that is not after `year`, or None."""
    return max((key for key in values_by_year if key is not None and key <= year), default=None)


@dataclass(frozen=True)
class Timeline:
    years: tuple[int, ...]  # of the maps, ascending

    @classmethod
    def from_study(cls, study: Study) -> Timeline:
        return cls(tuple(sorted(study.land_use.maps)))

    @property
    def has_hindcast(self) -> bool:
        return len(self.years) > 2

    def get_forecast_spec(self, origin: int) -> ForecastSpec:
        """Return the forecast from the map of `origin` to the next map.

        From the last map, the forecast is as long as the last period.
        """
        observed_years = tuple(year for year in self.years if year <= origin)
        later_years = self.years[len(observed_years) :]
        target_year = later_years[0] if later_years else 2 * origin - observed_years[-2]
        return ForecastSpec(observed_years, target_year)

    @property
    def hindcast_spec(self) -> ForecastSpec:
        """The forecast of the last map from the one before; with two maps, `projection_spec`."""
        return self.get_forecast_spec(self.years[-2 if self.has_hindcast else -1])

    @property
    def projection_spec(self) -> ForecastSpec:
        """The forecast from the last map."""
        return self.get_forecast_spec(self.years[-1])

    def list_backtest_specs(self, horizon: int | None) -> list[ForecastSpec]:
        """List the forecasts from one early origin to up to four later maps.

        The origin leaves two thirds of the record, or 25 years, for testing. It does not depend
        on the scenarios, so adding a scenario retrains nothing.

        Args:
            horizon: Maximum years from the origin to a tested map, or None for no limit. If no
                map is that close, the next map is tested.
        """
        first_year, *candidate_origins, last_year = self.years
        if not candidate_origins:
            return []
        reserved_years = min((last_year - first_year) * 2 / 3, _MAX_RESERVED_TEST_YEARS)
        origin = max(
            (year for year in candidate_origins if last_year - year >= reserved_years),
            default=candidate_origins[0],
        )
        observed_years = self.get_forecast_spec(origin).observed_years
        later_years = [year for year in self.years if year > origin]
        eligible_years = [
            year for year in later_years if horizon is None or year - origin <= horizon
        ] or later_years[:1]
        stride = math.ceil(len(eligible_years) / _MAX_BACKTEST_MAP_COUNT)
        target_years = sorted(eligible_years[::-stride])  # always includes the latest
        return [ForecastSpec(observed_years, year) for year in target_years]
