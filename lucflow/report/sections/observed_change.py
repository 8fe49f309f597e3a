"""The section on the change between the observed maps."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from lucflow.core.rows import Row
from lucflow.report.blocks import ColumnFormats, PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_percent, format_quantity, format_signed
from lucflow.report.map_layers import (
    build_change_layer,
    build_observed_layer,
    select_observed_years,
)
from lucflow.report.plotting import add_legend, create_subplots, plot_horizontal_bars
from lucflow.report.sankey import plot_sankey

TITLE = "What has changed"
IS_COLLAPSED = True
_MAX_MATRIX_COUNT = 5
_MAX_MATRIX_ENTRIES = 700  # in all transition matrices together


def _sum_gains_and_losses(results: ReportData) -> pd.DataFrame:
    """Sum each class's change over all periods, each on the cells that both of its maps cover."""
    rows = results.get_table("gains_losses")
    rows = rows.assign(growth=rows["annual_rate"] * (rows["end"] - rows["start"]))
    sums = rows.groupby("class", sort=False)[["gain_ha", "loss_ha", "net_ha", "growth"]].agg(
        lambda column: column.to_numpy().sum()
    )
    first_year, last_year = results.years[0], results.years[-1]
    return sums.assign(
        first_ha=results.get_class_areas(first_year),
        last_ha=results.get_class_areas(last_year),
        annual_rate=sums["growth"] / (last_year - first_year),
    ).reset_index()


def _plot_gains_and_losses(totals: pd.DataFrame) -> Figure:
    figure, (axes,) = create_subplots(1, column_count=1, aspect=0.04 + 0.034 * len(totals))
    handles = plot_horizontal_bars(axes, totals["class"], [totals["gain_ha"]])
    handles += plot_horizontal_bars(axes, totals["class"], [-totals["loss_ha"]])
    handles += axes.plot(totals["net_ha"], range(len(totals)), "D", color="black", markersize=4)
    axes.set_xlabel("hectares")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), major_locator=MaxNLocator(6))
    add_legend(figure, handles, ["gained", "lost", "net change"])
    return figure


def _build_transition_matrices(results: ReportData) -> list[Table]:
    """Return a table for each of the latest periods, with the modelled flows highlighted."""
    names = results.legend.names
    periods = list(results.get_table("transitions").groupby(["start", "end"]))
    matrix_count = np.clip(_MAX_MATRIX_ENTRIES // len(names) ** 2, 1, _MAX_MATRIX_COUNT)
    tables = []
    for (start, end), rows in periods[-matrix_count:]:
        areas = rows["area_ha"].to_numpy().reshape(len(names), -1)
        is_modelled = rows["modelled"].to_numpy().reshape(len(names), -1)
        table = Table.from_matrix(
            f"Hectares from {start} (rows) to {end} (columns). The flows in bold have a model.",
            pd.DataFrame(areas, index=names, columns=names),
            index_header="from ↓ to →",
            formatter=format_quantity,
        )
        highlighted_cells = frozenset(
            (source, target + 1) for source, target in np.argwhere(is_modelled).tolist()
        )
        tables.append(replace(table, highlighted_cells=highlighted_cells))
    return tables


def _build_accuracy_table(results: ReportData) -> Table | None:
    if "classification" not in results.tables:
        return None
    columns: ColumnFormats = {
        "producers_accuracy": ("its samples found", format_percent),
        "users_accuracy": ("right, of those given it", format_percent),
        "overall_accuracy": ("all samples of the year", format_percent),
    }
    return Table.from_columns(
        "Accuracy of the maps.",
        results.get_table("classification"),
        {"year": "year", "class": "class"},
        columns,
    )


def build_context(page: PageBuilder) -> Row:
    results = page.results
    totals = _sum_gains_and_losses(results)
    years = select_observed_years(results)
    observed_layers = [build_observed_layer(results, year) for year in years]
    change_layers = [
        build_change_layer(
            results,
            f"Change, {start} to {end}",
            before=results.read_observed_map(start),
            after=results.read_observed_map(end),
        )
        for start, end in pairwise(years)
    ]
    columns: ColumnFormats = {
        "first_ha": (str(years[0]), format_quantity),
        "last_ha": (str(years[-1]), format_quantity),
        "gain_ha": ("gained", format_quantity),
        "loss_ha": ("lost", format_quantity),
        "net_ha": ("net change", format_signed),
        "annual_rate": ("rate a year", partial(format_percent, decimals=2)),
    }
    blocks = [
        page.add_maps(
            "Observed",
            observed_layers,
            "The land-use maps as they were used.",
            figure_name="observed",
        ),
        page.add_maps(
            "Observed change",
            change_layers,
            "Where land changed class, coloured by what it became.",
            figure_name="change",
        ),
        page.add_chart(
            "sankey",
            plot_sankey(results),
            "Each bar is a class's area. Pale bands stay as they are, and strong ones leave "
            "their class.",
        ),
        page.add_chart(
            "gains-losses",
            _plot_gains_and_losses(totals),
            "Gains and losses are summed over the periods, on the land that both of a period's "
            "maps have.",
        ),
        Table.from_columns("Hectares.", totals, {"class": "class"}, columns),
    ]
    periods = results.get_table("change").dropna(subset="reversed_share")
    reversed_count = (periods["reversed_share"] * periods["changed"]).sum()
    return {
        "blocks": blocks,
        "accuracy_table": _build_accuracy_table(results),
        "transition_matrices": _build_transition_matrices(results),
        "reversed_fraction": reversed_count / max(periods["changed"].sum(), 1),
    }
