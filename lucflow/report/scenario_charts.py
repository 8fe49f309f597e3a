"""Charts of the scenarios' class areas, against time and against population."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from lucflow.report.blocks import Chart, PageBuilder
from lucflow.report.formatting import wrap_label
from lucflow.report.plotting import COLORS, add_legend, create_subplots

_LINE_STYLES = ("-", "--", ":", "-.")
_MAX_CLASS_COUNT = 20
_MAX_SUBPLOT_COUNT = 9


def add_area_chart(page: PageBuilder) -> Chart:
    """Add a chart of observed and projected area against time, by class."""
    results = page.results
    assert results.primary_scenario
    observed = results.get_table("classes")
    projected = results.get_table("areas")
    origin_areas = projected["class"].map(results.get_class_areas(results.years[-1]))
    max_changes = (projected["area_ha"] - origin_areas).abs().groupby(projected["class"]).max()
    top_classes = max_changes.nlargest(_MAX_CLASS_COUNT).index
    class_names = [name for name in results.legend.names if name in top_classes]
    column_count = 2 if len(class_names) in (2, 4) else 3 if len(class_names) <= 9 else 4
    figure, axes_list = create_subplots(len(class_names), column_count, aspect=0.55)
    for axes, class_name in zip(axes_list, class_names, strict=True):
        history = observed[observed["class"] == class_name]
        lines = axes.plot(history["year"], history["area_ha"], "o-", color="black", markersize=2.5)
        for index, scenario in enumerate(results.plotted_scenarios):
            rows = projected[
                (projected["class"] == class_name) & (projected["scenario"] == scenario.name)
            ]
            years = np.r_[history["year"].iloc[-1], rows["year"]]
            hectares = np.r_[history["area_ha"].iloc[-1], rows["area_ha"]]
            style: Any = {
                "color": COLORS[index],
                "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
            }
            lines += axes.plot(years, hectares, marker="o", markersize=3, zorder=1, **style)
            if scenario is results.primary_scenario:
                low = np.r_[hectares[0], rows["lowest_ha"]]
                high = np.r_[hectares[0], rows["highest_ha"]]
                axes.fill_between(years, low, high, color=style["color"], alpha=0.12, linewidth=0)
        axes.set_title(wrap_label(class_name, width=96 // column_count))
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    scenario_names = [scenario.name for scenario in results.plotted_scenarios]
    add_legend(figure, lines, ["observed", *scenario_names])
    figure.supylabel("hectares", fontsize="medium")
    caption = (
        f"Hectares over time, with the range of “{results.primary_scenario.name}”. Not every "
        "axis starts at zero."
    )
    if len(class_names) < len(results.legend):
        caption += f" These are the {len(class_names)} of {len(results.legend)} that change most."
    return page.add_chart("areas", figure, caption)


def add_population_chart(page: PageBuilder) -> Chart | None:
    """Add a chart of area against population, by scenario and region, if a scenario has one."""
    results = page.results
    if "population" not in results.tables or not len(table := results.get_table("population")):
        return None
    groups = sorted(
        table.groupby(["scenario", "region"], sort=False),
        key=lambda group: -group[1]["area_ha"].max(),
    )
    plotted_groups = groups[:_MAX_SUBPLOT_COUNT]
    column_count = 3 if len(groups) > 2 else 2
    figure, axes_list = create_subplots(len(plotted_groups), column_count, aspect=0.7)
    for axes, (names, rows) in zip(axes_list, plotted_groups, strict=True):
        is_projected = rows["year"] > results.years[-1]
        observed, projected = rows[~is_projected], rows[is_projected]
        lines = axes.plot(
            observed["population"], observed["area_ha"], "o", color="black", markersize=4
        )
        curve = pd.concat([observed[-1:], projected])
        lines += axes.plot(curve["population"], curve["area_ha"], "o-", markersize=4, zorder=1)
        for row in (observed.iloc[0], observed.iloc[-1], projected.iloc[-1]):
            axes.annotate(
                row["year"],
                xy=(row["population"], row["area_ha"]),
                xytext=(-4, 4),
                textcoords="offset points",
                ha="right",
            )
        title = f"{', '.join(filter(None, map(str, names)))}: {rows['form'].iloc[0]}"
        axes.set(
            title=wrap_label(title, width=32),
            xlabel="people",
            ylabel=f"{rows['class'].iloc[0]}, ha",
        )
        axes.margins(0.2)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    add_legend(figure, lines, ["observed", "the scenario's demand"])
    caption = "Area against population, and the form of their relation."
    if len(groups) > len(plotted_groups):
        caption += f" These are the largest {len(plotted_groups)} of {len(groups)}."
    return page.add_chart("population", figure, caption)
