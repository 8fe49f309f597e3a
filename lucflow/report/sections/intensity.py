"""The section on intensity analysis, at the interval, category and transition levels."""

from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lucflow.core.rows import Row
from lucflow.report.blocks import ColumnFormats, PageBuilder, Table
from lucflow.report.formatting import format_percent, format_quantity, wrap_label
from lucflow.report.plotting import create_subplots, plot_horizontal_bars

TITLE = "Intensity analysis"
IS_COLLAPSED = True
_MAX_BAR_COUNT = 8


class _BarSubplot(NamedTuple):
    rows: pd.DataFrame
    label_column: str
    title: str


def _plot_interval_intensities(rows: pd.DataFrame) -> Figure:
    figure, (axes,) = create_subplots(1, column_count=1, aspect=0.2)
    axes.bar(
        rows["start"],
        rows["intensity"],
        width=rows["end"] - rows["start"],
        align="edge",
        edgecolor="white",
    )
    axes.axhline(rows["uniform"].iloc[0], color="black", linestyle="--", linewidth=1)
    axes.set_ylabel("land changed a year")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{100 * y:.3g} %"))
    return figure


def _plot_gain_and_loss_intensities(gains: _BarSubplot, losses: _BarSubplot) -> Figure:
    bar_count = max(len(gains.rows), len(losses.rows))
    figure, axes_list = create_subplots(2, column_count=2, aspect=0.08 + 0.07 * bar_count)
    for axes, (rows, label_column, title) in zip(axes_list, (gains, losses), strict=True):
        plot_horizontal_bars(axes, rows[label_column], [rows["intensity"]], label_width=22)
        axes.axvline(rows["uniform"].iloc[0], color="black", linestyle="--", linewidth=1)
        axes.set(title=wrap_label(title, width=34), xlabel="a year")
        axes.xaxis.set(
            major_formatter=FuncFormatter(lambda x, _: f"{100 * x:.3g} %"),
            major_locator=MaxNLocator(4),
        )
    return figure


def build_context(page: PageBuilder) -> Row | None:
    table = page.results.get_table("intensity")
    transition_rows = table.query("level == 'transition'")
    if not len(transition_rows):
        return None
    intervals = table[table["level"] == "interval"]
    last_period = table[table["end"] == transition_rows["end"].max()]
    period_label = f"{last_period['start'].iloc[0]} to {last_period['end'].iloc[0]}"

    categories = last_period[last_period["level"] == "category"]
    gains = categories[categories["kind"] == "gain"]
    losses = categories[categories["kind"] == "loss"]
    category_figure = _plot_gain_and_loss_intensities(
        _BarSubplot(gains, label_column="to", title="gains, over the class's final area"),
        _BarSubplot(losses, label_column="from", title="losses, over its initial area"),
    )

    gaining_class = gains.loc[gains["area_ha"].idxmax(), "to"]
    losing_class = losses.loc[losses["area_ha"].idxmax(), "from"]
    flows = last_period[last_period["level"] == "transition"]
    inflows = flows[(flows["kind"] == "gain") & (flows["to"] == gaining_class)]
    inflows = inflows.nlargest(_MAX_BAR_COUNT, "intensity")
    outflows = flows[(flows["kind"] == "loss") & (flows["from"] == losing_class)]
    outflows = outflows.nlargest(_MAX_BAR_COUNT, "intensity")
    transition_figure = _plot_gain_and_loss_intensities(
        _BarSubplot(inflows, label_column="from", title=f"the gain of {gaining_class}, from"),
        _BarSubplot(outflows, label_column="to", title=f"the loss of {losing_class}, to"),
    )

    charts = [
        page.add_chart(
            "intensity-interval",
            _plot_interval_intensities(intervals),
            "Interval level: a period above the line was fast.",
        ),
        page.add_chart(
            "intensity-category",
            category_figure,
            f"Category level, {period_label}: a class beyond the line was active.",
        ),
        page.add_chart(
            "intensity-transition",
            transition_figure,
            f"Transition level, {period_label}, for the largest gain and loss: a class beyond the "
            "line was targeted.",
        ),
    ]
    columns: ColumnFormats = {
        "area_ha": ("hectares", format_quantity),
        "intensity": ("a year", partial(format_percent, decimals=2)),
        "uniform": ("if uniform", partial(format_percent, decimals=2)),
        "verdict": ("verdict", str),
    }
    class_rows = pd.concat([gains, losses])
    tables = [
        Table.from_columns("Interval level.", intervals, {"start": "from", "end": "to"}, columns),
        Table.from_columns(
            f"Category level, {period_label}.",
            class_rows.assign(name=class_rows["from"] + class_rows["to"]),
            {"kind": "kind", "name": "class"},
            columns,
        ),
        Table.from_columns(
            f"Transition level, {period_label}.",
            pd.concat([inflows, outflows]),
            {"kind": "kind", "from": "from", "to": "to"},
            columns,
        ),
    ]
    return {"charts": charts, "tables": tables}
