"""The opening section: the projected class areas, and the ratings of their reliability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lucflow.core.rows import Row
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.report.blocks import ColumnFormats, PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import (
    format_quantity,
    format_range,
    format_signed,
    format_table_estimate,
)
from lucflow.report.map_layers import build_observed_layer
from lucflow.report.scenario_layers import build_projected_layer
from lucflow.report.settings import ReportScenario
from lucflow.report.skill_rating import SkillRating
from lucflow.results.metadata import load_map
from lucflow.scenarios.demand_model import DemandModel
from lucflow.scenarios.estimates import estimate_trend_areas

TITLE = "The forecast"
IS_COLLAPSED = False
_MIN_RELATIVE_CHANGE = 0.1  # a class is named if its change exceeds this fraction of the largest


def _project_trend_areas(results: ReportData) -> pd.DataFrame:
    """Return the class areas in `next_year`. Demand needs neither a model nor a scenario."""
    origin_year = results.years[-1]
    demand_model = DemandModel(
        legend=results.legend,
        trend=results.trend,
        origin=origin_year,
        land_use=load_map(results.inputs.maps, origin_year),
        hectares=GeodeticGrid(results.metadata.grid).compute_cell_hectares(),
    )
    estimate = estimate_trend_areas(demand_model, results.next_year)
    lowest, highest = estimate.compute_range()
    columns = {"area_ha": estimate.expected, "lowest_ha": lowest, "highest_ha": highest}
    return pd.DataFrame({"class": results.legend.names, **columns})


def _select_largest_changes(areas: pd.DataFrame) -> list[Row]:
    """Return up to three rows: the largest gain, the largest loss and the next largest change."""
    changes = areas["net_change_ha"].to_numpy()
    # A gain goes before the loss that mirrors it.
    ranked = areas.iloc[np.argsort(-np.abs(changes) - 0.01 * changes, kind="stable")]
    magnitudes = ranked["net_change_ha"].abs()
    ranked = ranked[magnitudes > max(_MIN_RELATIVE_CHANGE * magnitudes.max(), 0.05)]
    largest_by_sign = ranked.groupby(ranked["net_change_ha"] > 0).head(1).index
    next_largest = ranked.index.difference(largest_by_sign, sort=False)[:1]
    return ranked[ranked.index.isin([*largest_by_sign, *next_largest])].to_dict("records")


def _describe_range(row: Mapping[Any, Any], min_difference_ha: float) -> str:
    """Return text such as "of 0 to 70 ha", in the direction of the change; "" if it is certain."""
    sign = 1 if row["net_change_ha"] > 0 else -1
    low, high = sorted(sign * (row[end] - row["origin_ha"]) for end in ("lowest_ha", "highest_ha"))
    if low > -min_difference_ha:
        return (text := format_range(max(low, 0), high)) and f"of {text}\u00a0ha"
    opposite, direction = ("loss", "gain")[::sign]
    low_text, high_text = (f"{format_quantity(abs(end))}\u00a0ha" for end in (low, high))
    return f"from a {opposite} of {low_text} to a {direction} of {high_text}"


def _compare_with_trend(results: ReportData, scenario: ReportScenario) -> Row:
    year = scenario.years[-1]
    areas = results.get_scenario_rows("areas", scenario, year).set_index("class")
    differences = areas["from_trend_ha"].abs()
    threshold_ha = max(_MIN_RELATIVE_CHANGE * differences.max(), results.min_difference_ha)
    differences = differences[differences > threshold_ha].nlargest(3)
    impacts = []
    if "impacts" in results.tables:
        impacts = results.get_scenario_rows("impact_totals", scenario, year).to_dict("records")
    return {
        "name": scenario.name,
        "year": year,
        "area_differences": areas.loc[differences.index].reset_index().to_dict("records"),
        "impacts": [row for row in impacts if results.impacts[row["impact"]].per_ha],
    }


def build_context(page: PageBuilder) -> Row:
    results = page.results
    origin_year = results.years[-1]
    scenario = results.primary_scenario
    maps = None
    if scenario:
        year = scenario.years[-1]
        areas = results.get_scenario_rows("areas", scenario, year)
        observed_layer = build_observed_layer(results, origin_year)
        page.register_layer("Observed", observed_layer)
        maps = page.add_maps(
            "Scenarios",
            [observed_layer, build_projected_layer(results, scenario, year)],
            f"The last map, and the most likely map of {year}.",
        )
    else:
        year = results.next_year
        areas = _project_trend_areas(results)
    areas = areas.assign(origin_ha=results.get_class_areas(origin_year).to_numpy())
    areas = areas.assign(net_change_ha=areas["area_ha"] - areas["origin_ha"])
    nonzero_origin_ha = areas["origin_ha"].where(areas["origin_ha"] > 0)
    areas["change_fraction"] = areas["net_change_ha"] / nonzero_origin_ha
    columns: ColumnFormats = {
        "origin_ha": (str(origin_year), format_quantity),
        "estimate_text": (str(year), str),
        "net_change_ha": ("change", format_signed),
    }
    rows = areas.to_dict("records")
    areas["range_text"] = [_describe_range(row, results.min_difference_ha) for row in rows]
    areas["estimate_text"] = [
        format_table_estimate(row["area_ha"], row["lowest_ha"], row["highest_ha"]) for row in rows
    ]
    caption = "Hectares. A range, in brackets, should hold the real area four times in five."
    scenarios = results.successful_scenarios
    return {
        "scenario": scenario,
        "year": year,
        "largest_changes": _select_largest_changes(areas),
        "table": Table.from_columns(caption, areas, {"class": "class"}, columns),
        "maps": maps,
        "comparisons": [
            _compare_with_trend(results, other) for other in scenarios if other.has_interventions
        ],
        "rating": SkillRating(results) if results.has_hindcast else None,
        "horizon_years": max([year, *(other.years[-1] for other in scenarios)]) - origin_year,
    }
