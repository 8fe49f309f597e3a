"""The section on excluded cells, unmodelled flows, missing values and undated drivers."""

import numpy as np

from lucflow.core.files import read_json, select_path
from lucflow.core.rows import Row
from lucflow.demand.transitions import MIN_TRANSITION_CELLS, MIN_TRANSITION_RATE
from lucflow.report.blocks import PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_integer

TITLE = "Data left out"
IS_COLLAPSED = True
_MAX_FLOW_ROWS = 10


def _build_nodata_table(results: ReportData) -> Table | None:
    inputs = results.inputs
    summary_paths = [
        (
            f"{driver.name} {driver.year or ''}",
            select_path(inputs.driver_summaries, f"{driver.key}.json"),
        )
        for driver in results.drivers
    ]
    summary_paths += [
        (f"imagery {year}", select_path(inputs.image_summaries, f"{year}.json"))
        for year in results.imagery_years
    ]
    rows = [
        [name, format_integer(nodata_count)]
        for name, path in summary_paths
        if (nodata_count := read_json(path)["gaps"])
    ]
    return Table("Mapped cells without a value.", ["input", "cells"], rows) if rows else None


def _build_unmodelled_table(results: ReportData) -> Table | None:
    start, end = results.period
    flows = results.get_table("transitions").query(
        f"`from` != to and cells > 0 and not modelled and end == {end}"
    )
    if not len(flows):
        return None
    flows = flows.nlargest(_MAX_FLOW_ROWS, "cells")
    if results.provenance["settings"]["transitions"]:
        flows = flows.assign(reason="not listed under transitions")
    else:
        conditions = flows["cells"] < MIN_TRANSITION_CELLS, flows["rate"] < MIN_TRANSITION_RATE
        texts = f"under {MIN_TRANSITION_CELLS} cells", "under 1 % of its class, and minor"
        reasons = np.select(conditions, texts, "nearly all of its class")
        flows = flows.assign(reason=reasons)
    return Table.from_columns(
        f"The largest flows without a model, {start} to {end}.",
        flows,
        labels={"from": "from", "to": "to", "reason": "why"},
        columns={"cells": ("cells", format_integer)},
    )


def build_context(page: PageBuilder) -> Row:
    results = page.results
    periods = results.get_table("change").set_index("end")
    return {
        "grid_cell_count": np.prod(results.metadata.grid.shape),
        "mapped_cell_counts": results.get_table("classes").groupby("year")["cells"].sum(),
        "unmodelled_fraction": periods["unmodelled_share"][results.period.end],
        "unmodelled_table": _build_unmodelled_table(results),
        "nodata_table": _build_nodata_table(results),
        "undated_drivers": [driver.name for driver in results.drivers if driver.year is None],
    }
