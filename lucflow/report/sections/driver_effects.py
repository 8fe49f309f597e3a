"""The section on the drivers: response curves, association, correlation and importance."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lucflow.core.rows import Row
from lucflow.report.blocks import Chart, Formatter, PageBuilder
from lucflow.report.data import MAX_PLOTTED_TRANSITIONS, ReportData
from lucflow.report.driver_text import describe_importance, describe_responses
from lucflow.report.formatting import format_number, format_percent, wrap_label
from lucflow.report.plotting import COLORS, add_legend, create_subplots

TITLE = "What drives change"
IS_COLLAPSED = True
_MAX_CURVE_COUNT = 6
_MAX_SENTENCE_COUNT = 3
_MAX_DRIVER_COUNT = 12
_MIN_COLLINEAR_CORRELATION = 0.8


def _format_score(value: float) -> str:
    return format_number(value, ".2f")


def _add_transition_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(label=table["from"].astype(str) + " → " + table["to"].astype(str))


def _select_largest_transitions(
    results: ReportData, end_year: int, table: pd.DataFrame, count: int
) -> list[str]:
    """Return the `count` labels of `table` with the most area in the period up to `end_year`."""
    flows = _add_transition_labels(results.get_table("transitions").query(f"end == {end_year}"))
    return flows[flows["label"].isin(table["label"])].nlargest(count, "area_ha")["label"].tolist()


def _plot_heatmap(matrix: pd.DataFrame, title: str, formatter: Formatter = _format_score) -> Figure:
    """Plot the columns with the largest magnitudes, on a diverging colour scale."""
    strongest_drivers = matrix.abs().max().nlargest(_MAX_DRIVER_COUNT).index
    matrix = matrix.loc[:, matrix.columns.isin(strongest_drivers)]
    figure, (axes,) = create_subplots(1, column_count=1, aspect=0.05 + 0.036 * len(matrix))
    values = matrix.to_numpy(float)
    color_limit = 1.6 * max(np.nan_to_num(np.abs(values)).max(), 0.2)
    axes.pcolormesh(values, cmap="RdBu", vmin=-color_limit, vmax=color_limit, edgecolors="white")
    for row, col in np.argwhere(~np.isnan(values)):
        text = formatter(values[row, col])
        axes.text(col + 0.5, row + 0.5, text, ha="center", va="center")
    label_style: Row = {"rotation": 35, "ha": "right"} if values.shape[1] > 5 else {}
    axes.set_xticks(
        np.arange(values.shape[1]) + 0.5,
        [wrap_label(name, width=18) for name in matrix.columns],
        **label_style,
    )
    axes.set_yticks(
        np.arange(len(values)) + 0.5, [wrap_label(name, width=44) for name in matrix.index]
    )
    axes.set_title(title)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _pivot_by_transition(
    results: ReportData, table: pd.DataFrame, column: str, end_year: int
) -> pd.DataFrame:
    """Return `column` by driver, for the largest transitions in the period up to `end_year`."""
    labels = _select_largest_transitions(results, end_year, table, MAX_PLOTTED_TRANSITIONS)
    return table.pivot(index="label", columns="driver", values=column).loc[labels]


def _read_importance(results: ReportData) -> pd.DataFrame:
    """Add each loss as a fraction of the score, and its transition's area."""
    flows = results.get_table("transitions").query(f"end == {results.period.end} and area_ha > 0")
    table = results.get_table("importance").merge(flows[["from", "to", "area_ha"]])
    table["relative_loss"] = table["auc_pr_loss"] / table["auc_pr"]
    return _add_transition_labels(table.dropna(subset="relative_loss"))


def _plot_response_curves(results: ReportData, table: pd.DataFrame, end_year: int) -> Figure:
    labels = _select_largest_transitions(results, end_year, table, _MAX_CURVE_COUNT)
    table = table[table["label"].isin(labels)]
    effect_sizes = np.log(table["odds_factor"]).abs().groupby(table["driver"]).mean()
    driver_names = effect_sizes.nlargest(_MAX_DRIVER_COUNT).index
    column_count = 3 if len(driver_names) > 2 else 2
    figure, axes_list = create_subplots(len(driver_names), column_count, aspect=0.7)
    for axes, name in zip(axes_list, driver_names, strict=True):
        driver_settings = results.provenance["settings"]["drivers"][name]
        is_categorical = driver_settings["categorical"]
        for label, rows in table[table["driver"] == name].groupby("label"):
            x = [f"{code:g}" for code in rows["value"]] if is_categorical else rows["value"]
            axes.plot(
                x,
                rows["odds_factor"],
                "o" if is_categorical else "-",
                color=COLORS[labels.index(str(label))],
                markersize=4,
            )
        axes.axhline(1, color="#999", linewidth=0.7, zorder=0)
        axes.set(
            title=wrap_label(name, width=32),
            yscale="log",
            xlabel="metres" if driver_settings["distance_to"] else "",
        )
        low, high = axes.set_ylim(min(axes.get_ylim()[0], 0.45), max(axes.get_ylim()[1], 2.2))
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,)),
            minor_locator=NullLocator(),
            major_formatter=FuncFormatter(lambda y, _: f"×{y:g}"),
        )
        if not is_categorical:
            axes.xaxis.set_major_locator(MaxNLocator(4))
    figure.supylabel("factor on the odds", fontsize="medium")
    add_legend(figure, [Line2D([], [], color=color) for color in COLORS[: len(labels)]], labels)
    return figure


def build_context(page: PageBuilder) -> Row | None:
    results = page.results
    end_year = results.years[-1] if results.scenarios else results.period.end
    associations = results.get_table("driver_association")
    driver_pairs = associations[associations["other"] != ""]
    responses = _add_transition_labels(results.get_table("response"))
    importance = _read_importance(results)
    by_transition = associations[associations["other"] == ""].dropna(subset="value")
    charts: dict[str, Chart | None] = dict.fromkeys(
        f"{name}_chart" for name in ("association", "importance", "response", "correlation")
    )
    if len(by_transition):
        matrix = _pivot_by_transition(
            results, _add_transition_labels(by_transition), "value", end_year
        )
        charts["association_chart"] = page.add_chart(
            "association",
            _plot_heatmap(matrix, "Cramér's V"),
            "Cramér's V between each driver, cut into ten groups, and whether a cell took the "
            "transition: 0 is none, and 1 is complete.",
        )
    if len(importance):
        matrix = _pivot_by_transition(results, importance, "relative_loss", results.period.end)
        charts["importance_chart"] = page.add_chart(
            "importance",
            _plot_heatmap(matrix, "loss of AUC-PR", format_percent),
            "The part of the AUC-PR that is lost when an input is shuffled.",
        )
    if len(responses):
        charts["response_chart"] = page.add_chart(
            "response",
            _plot_response_curves(results, responses, end_year),
            "The factor on a transition's odds at each value of a driver, with all else as it is.",
        )
    if len(driver_pairs):
        charts["correlation_chart"] = page.add_chart(
            "correlation",
            _plot_heatmap(
                driver_pairs.pivot(index="other", columns="driver", values="value"), "correlation"
            ),
            "Spearman's rank correlation between drivers, or Cramér's V where one holds codes.",
        )
    if not any(charts.values()):
        return None
    is_collinear = driver_pairs["value"].abs() >= _MIN_COLLINEAR_CORRELATION
    return {
        **charts,
        "importance_text": describe_importance(importance) if len(importance) else "",
        "response_texts": {
            label: describe_responses(
                responses[responses["label"] == label], results.provenance["settings"]["drivers"]
            )
            for label in _select_largest_transitions(
                results, end_year, responses, _MAX_SENTENCE_COUNT
            )
        },
        "start_year": max(year for year in results.years if year < end_year),
        "end_year": end_year,
        "collinear_pairs": driver_pairs[is_collinear].to_dict("records"),
        "models": results.projection_models if results.scenarios else results.models,
    }
