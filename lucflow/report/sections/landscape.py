"""The section on what the scenarios do to the landscape's patches."""

import pandas as pd

from lucflow.core.rows import Row
from lucflow.report.blocks import PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_number

TITLE = "Landscape pattern"
IS_COLLAPSED = True
_MAX_CLASS_COUNT = 4
# Each metric's header and format.
_METRICS = {
    "patch_count": ("patches", ",.0f"),
    "mean_patch_ha": ("mean patch, ha", ",.1f"),
    "largest_patch_index": ("largest patch, %", ".1f"),
    "edge_density": ("edge, m/ha", ".1f"),
    "aggregation_index": ("aggregation, %", ".1f"),
    "core_area_ha": ("core, ha", ",.0f"),
}


def _select_classes(results: ReportData) -> list[str]:
    """Return the classes whose form a scenario sets, and then those that change most."""
    areas = results.get_table("areas")
    origin_areas = areas["class"].map(results.get_class_areas(results.years[-1]))
    changes = (areas["area_ha"] - origin_areas).abs().groupby(areas["class"]).max()
    shaped = [name for scenario in results.scenarios for name in scenario.settings.compactness]
    changes = changes[changes >= min(results.min_difference_ha, changes.max())]
    ranked = dict.fromkeys([*shaped, *changes.sort_values(ascending=False).index])
    return list(ranked)[: max(_MAX_CLASS_COUNT, len(set(shaped)))]


def _build_class_table(results: ReportData, class_name: str) -> Table:
    table = results.get_table("landscape")
    table = table[table["class"] == class_name]
    observed = table[table["map"] == "observed"]
    rows_by_label = {
        f"observed, {year}": observed[observed["year"] == year]
        for year in (results.trend_start_year, results.years[-1])
    }
    for scenario in results.successful_scenarios:
        year = scenario.years[-1]
        rows = table[(table["scenario"] == scenario.name) & (table["year"] == year)]
        is_most_likely = rows["map"] == "most-likely"
        rows_by_label[f"{scenario.name}, {year}: realisations"] = rows[~is_most_likely]
        rows_by_label[f"{scenario.name}, {year}: most likely"] = rows[is_most_likely]
    means = {label: rows.groupby("metric")["value"].mean() for label, rows in rows_by_label.items()}
    values = pd.DataFrame(means).T
    texts = {
        header: [format_number(value, format_spec) for value in values[metric]]
        for metric, (header, format_spec) in _METRICS.items()
    }
    return Table.from_matrix(f"{class_name}.", pd.DataFrame(texts, values.index), "map", str)


def build_context(page: PageBuilder) -> Row | None:
    results = page.results
    if not results.successful_scenarios:
        return None
    return {"tables": [_build_class_table(results, name) for name in _select_classes(results)]}
