"""The section on each scenario's impacts, and on its class areas by region."""

from collections.abc import Iterator

import pandas as pd

from lucflow.config.scenario_schema import Impact
from lucflow.core.rows import Row
from lucflow.report.blocks import ColumnFormats, Fold, PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_quantity, format_signed, format_table_estimate
from lucflow.report.intervention_text import describe_selectors
from lucflow.report.settings import ReportScenario

TITLE = "Impacts and regions"
IS_COLLAPSED = False
_MAX_REGION_ROWS = 15
_NO_REGION = "(in no region)"


def _get_final_impact_rows(results: ReportData, table_name: str, impact_name: str) -> pd.DataFrame:
    """Return a table's rows for one impact, in each scenario's last year."""
    rows = pd.concat(
        [
            results.get_scenario_rows(table_name, scenario, scenario.years[-1])
            for scenario in results.successful_scenarios
        ]
    )
    return rows[rows["impact"] == impact_name]


def _format_estimates(rows: pd.DataFrame) -> pd.DataFrame:
    """Add `origin_value`, and the total and its difference as text with a range."""
    records = rows.assign(origin_value=rows["expected"] - rows["expected_change"]).to_dict(
        "records"
    )
    for row in records:
        difference_bounds = row["from_trend_lowest"], row["from_trend_highest"]
        row["total_text"] = format_table_estimate(row["expected"], row["lowest"], row["highest"])
        row["difference_text"] = format_table_estimate(
            row["expected_from_trend"], *difference_bounds, is_signed=True
        )
    return pd.DataFrame(records)


def _get_estimate_columns(results: ReportData, has_difference: bool) -> ColumnFormats:
    origin_year = results.years[-1]
    columns: ColumnFormats = {
        "origin_value": (f"in {origin_year}", format_quantity),
        "total_text": ("expected", str),
        "expected_change": (f"since {origin_year}", format_signed),
    }
    return columns | ({"difference_text": ("less the trend", str)} if has_difference else {})


def _select_regions(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Keep the rows of the regions that change most, and return a sentence if any are dropped."""
    changes = rows[["expected_change", "expected_from_trend"]].abs().max(axis=1)
    changes = changes.groupby(rows["region"].to_numpy()).max().drop(_NO_REGION, errors="ignore")
    if len(changes) <= _MAX_REGION_ROWS:
        return rows, ""
    is_selected = rows["region"].isin([*changes.nlargest(_MAX_REGION_ROWS).index, _NO_REGION])
    sentence = f" These are the {_MAX_REGION_ROWS} of {len(changes):,} regions that change most."
    return rows[is_selected], sentence


def _append_remainder(
    results: ReportData, rows: pd.DataFrame, remainder: pd.DataFrame
) -> pd.DataFrame:
    """Add to the regions' `rows` those of the land in no region, if any. They have no range."""
    year_rows = results.get_table("region_areas").drop_duplicates(["region", "class"])
    outside_ha = results.get_class_areas(results.years[-1]).sum() - year_rows["area_ha"].sum()
    if outside_ha < results.min_difference_ha:
        return rows
    expected, difference = remainder["expected"], remainder["expected_from_trend"]
    bounds = dict.fromkeys(["lowest", "highest"], expected)
    bounds |= dict.fromkeys(["from_trend_lowest", "from_trend_highest"], difference)
    return pd.concat([rows, remainder.assign(region=_NO_REGION, **bounds)], ignore_index=True)


def _compare_scenarios(results: ReportData, rows: pd.DataFrame, key: str, caption: str) -> Table:
    """Tabulate by `key` today's value, each scenario's last, and its difference from the trend's.

    `rows` are a result of `_format_estimates`.
    """
    rows_by_scenario = dict(list(rows.set_index(key).groupby("scenario")))
    scenarios = results.successful_scenarios
    origin_values = rows_by_scenario[scenarios[0].name]["origin_value"]
    columns = {f"in {results.years[-1]}": origin_values.map(format_quantity)}
    for scenario in scenarios:
        header = f"{scenario.name}, {scenario.years[-1]}"
        columns[header] = rows_by_scenario[scenario.name]["total_text"]
    for scenario in scenarios:
        if scenario.has_interventions:
            header = f"{scenario.name} less the trend"
            columns[header] = rows_by_scenario[scenario.name]["difference_text"]
    return Table.from_matrix(caption, pd.DataFrame(columns), key, str)


def _build_region_impact_table(results: ReportData, name: str, unit: str) -> Table:
    rows, totals = (
        _get_final_impact_rows(results, table_name, name)
        for table_name in ("region_impacts", "impact_totals")
    )
    columns = ["expected", "expected_change", "expected_from_trend"]
    remainder = totals.set_index("scenario")[columns] - rows.groupby("scenario")[columns].sum()
    rows, selection_note = _select_regions(
        _append_remainder(results, rows, remainder.reset_index())
    )
    caption = f"By region, in {unit}.{selection_note}"
    return _compare_scenarios(results, _format_estimates(rows), "region", caption)


def _build_impact_context(results: ReportData, name: str, impact: Impact) -> Row:
    unit = impact.result_unit or "its own unit"
    labels = {"scenario": "scenario", "year": "year"}
    has_difference = any(scenario.has_interventions for scenario in results.successful_scenarios)
    columns = _get_estimate_columns(results, has_difference)
    if impact.per_ha:
        totals = results.get_table("impact_totals")
        rows = _format_estimates(totals[totals["impact"] == name])
        tables = [Table.from_columns(f"In {unit}.", rows, labels, columns)]
        if "region_impacts" in results.tables:
            tables.append(_build_region_impact_table(results, name, unit))
    else:
        rows = _get_final_impact_rows(results, "impacts", name)
        tables = [_compare_scenarios(results, _format_estimates(rows), "class", "Hectares there.")]
    return {
        "name": name,
        "impact": impact,
        "selector_description": describe_selectors(impact.within),
        "tables": tables,
    }


def _read_region_areas(results: ReportData, scenario: ReportScenario) -> pd.DataFrame:
    """Return the rows of the scenario's last year, and those of the land in no region."""
    rows, totals = (
        results.get_scenario_rows(name, scenario, scenario.years[-1]).rename(
            columns=lambda key: key.removesuffix("_ha")
        )
        for name in ("region_areas", "areas")
    )
    totals = totals.set_index("class")
    totals = pd.DataFrame(
        {
            "expected": totals["area"],
            "expected_change": totals["area"] - results.get_class_areas(results.years[-1]),
            "expected_from_trend": totals["from_trend"],
        }
    )
    remainder = totals - rows.groupby("class")[list(totals)].sum()
    return _append_remainder(results, rows, remainder.rename_axis("class").reset_index())


def _iter_region_blocks(results: ReportData) -> Iterator[Table | Fold]:
    """Yield a table of the class that changes most, and a folded one of every region's classes."""
    scenarios = results.successful_scenarios
    rows = pd.concat(
        [_read_region_areas(results, entry).assign(scenario=entry.name) for entry in scenarios]
    )
    rows, selection_note = _select_regions(rows)
    rows = _format_estimates(rows)
    changes = rows["expected_change"].abs() + rows["expected_from_trend"].abs()
    class_name = changes.groupby(rows["class"]).sum().idxmax()
    caption = f"Hectares of {class_name}, which changes most.{selection_note}"
    yield _compare_scenarios(results, rows[rows["class"] == class_name], "region", caption)
    for region, region_rows in rows.groupby("region", sort=False):
        sizes = region_rows.groupby("class")[["origin_value", "expected"]].transform("max")
        present_rows = region_rows[sizes.max(axis=1) >= results.min_difference_ha / 4]
        caption = "Hectares of each class that it has or is expected to get."
        total_ha = format_quantity(region_rows["origin_value"].sum() / len(scenarios))
        table = _compare_scenarios(results, present_rows, "class", caption)
        yield Fold(f"{region}, {total_ha}\u00a0ha", [table])


def build_context(page: PageBuilder) -> Row | None:
    results = page.results
    has_regions = "region_areas" in results.tables
    if not (results.successful_scenarios and (results.impacts or has_regions)):
        return None
    return {
        "impacts": [
            _build_impact_context(results, name, impact) for name, impact in results.impacts.items()
        ],
        "region_blocks": list(_iter_region_blocks(results)) if has_regions else [],
    }
