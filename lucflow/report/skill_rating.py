"""Ratings of the projection's quantity and allocation skill, from the backtest's scores."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import pandas as pd

from lucflow.core.rows import Row
from lucflow.metrics.agreement import divide_or_nan
from lucflow.report.data import ReportData

MAX_USEFUL_ERROR_RATIO = 0.8  # of the areas in blocks, to the error of no change
# Quantity disagreement, as a ratio to that of the no-change map.
_MAX_FAIR_ERROR_RATIO = 0.4
_MAX_ROUGH_ERROR_RATIO = 0.8
_MIN_FAIR_COVERAGE = 0.7  # of the real areas, by the ranges
_MIN_KAPPA_SIMULATION = 0.02
_EVEN_PRECISION_MARGIN = 0.1


@dataclass(frozen=True)
class BlockErrors:
    """The RMSE of the expected areas in blocks of one size, in hectares."""

    side_km: float
    projection_ha: float
    no_change_ha: float
    baseline_ha: float

    @property
    def ratio(self) -> float:
        """The projection's error over that of no change; NaN if that is 0."""
        return divide_or_nan(self.projection_ha, self.no_change_ha)

    @property
    def baseline_ratio(self) -> float:
        return divide_or_nan(self.projection_ha, self.baseline_ha)


@dataclass(frozen=True)
class SkillRating:
    """The backtest's skill in its last target year."""

    results: ReportData

    @property
    def origin_year(self) -> int:
        return int(self.results.get_table("backtest")["origin"].iloc[-1])

    @property
    def target_year(self) -> int:
        return int(self.results.get_table("backtest")["year"].iloc[-1])

    @cached_property
    def scores_by_map(self) -> dict[str, Row]:
        table = self.results.get_table("backtest")
        rows = table[table["year"] == self.target_year].to_dict("records")
        return {row["map"]: row for row in rows}

    @property
    def most_likely_scores(self) -> Row:
        return self.scores_by_map["most-likely"]

    @property
    def changed_count(self) -> int:
        """The cells that the most likely map changes."""
        scores = self.most_likely_scores
        return int(scores["hits"] + scores["wrong_hits"] + scores["false_alarms"])

    @property
    def precision(self) -> float:
        """The hits, as a fraction of `changed_count`."""
        return float(self.most_likely_scores["hits"] / max(self.changed_count, 1))

    @property
    def has_skill(self) -> bool:
        return bool(self.most_likely_scores["kappa_simulation"] >= _MIN_KAPPA_SIMULATION)

    @property
    def cell_rating(self) -> str:
        if not self.has_skill:
            return "no better than chance"
        if abs(self.precision - 0.5) <= _EVEN_PRECISION_MARGIN:
            return "about half right"
        return "mostly right" if self.precision > 0.5 else "mostly wrong"

    @property
    def quantity_error_ha(self) -> float:
        """The most likely map's quantity disagreement."""
        total_ha = self.results.get_class_areas(self.origin_year).sum()
        return float(self.most_likely_scores["quantity"] * total_ha)

    @property
    def quantity_error_ratio(self) -> float:
        """That over no change's; NaN if no class's area changed."""
        no_change_error = self.scores_by_map["no-change"]["quantity"]
        return divide_or_nan(self.most_likely_scores["quantity"], no_change_error)

    @property
    def quantity_rating(self) -> str:
        """One of "fair", "rough" and "unreliable"."""
        has_coverage = self.get_range_coverage("backtest_areas").mean() >= _MIN_FAIR_COVERAGE
        if self.quantity_error_ratio <= _MAX_FAIR_ERROR_RATIO and has_coverage:
            return "fair"
        return "rough" if self.quantity_error_ratio <= _MAX_ROUGH_ERROR_RATIO else "unreliable"

    def get_range_coverage(self, table_name: str) -> pd.Series:
        """Return whether each range contains the observed area, less zero-width ranges that do."""
        areas = self.results.get_table(table_name)
        return areas.query("highest_ha > lowest_ha or not within_range")["within_range"]

    @cached_property
    def agreement_curves(self) -> pd.DataFrame:
        """A column of agreement for each map, indexed by the block's side length in km."""
        return self.results.get_table("resolution").pivot(
            index="side_km", columns="map", values="agreement"
        )

    @cached_property
    def block_errors(self) -> list[BlockErrors]:
        """For each size of block, in ascending order."""
        table = self.results.get_table("backtest_blocks").query(f"year == {self.target_year}")
        errors = table.pivot(index="side_km", columns="forecast", values="rmse_ha")
        columns = errors[["projection", "no-change", "baseline"]]
        return [BlockErrors(*row) for row in columns.itertuples()]

    @cached_property
    def probability_scores(self) -> Row:
        """The projection's row of backtest_probability.csv."""
        table = self.results.get_table("backtest_probability")
        rows = table.query(f"year == {self.target_year} and forecast == 'projection'")
        return dict(rows.iloc[0])

    @property
    def _local_errors(self) -> list[BlockErrors]:
        """Of the blocks under half the map's longer side, or else of the smallest."""
        max_side_km = max(self.results.extent_km) / 2
        local = [errors for errors in self.block_errors if errors.side_km < max_side_km]
        return local or self.block_errors[:1]

    @property
    def useful_scale(self) -> BlockErrors | None:
        """The smallest blocks from which on the error is at most `MAX_USEFUL_ERROR_RATIO`."""
        useful = list(
            takewhile(
                lambda errors: errors.ratio <= MAX_USEFUL_ERROR_RATIO, reversed(self._local_errors)
            )
        )
        return useful[-1] if useful else None

    @property
    def largest_scale(self) -> BlockErrors:
        """The largest blocks that `useful_scale` considers."""
        return self._local_errors[-1]
