"""An experiment's report.html: its summary as tables and plots, and its training curves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lucflow.report.blocks import Chart, Table
from lucflow.report.formatting import format_number, wrap_label
from lucflow.report.plotting import COLORS, STYLE, add_legend, create_subplots, save_figure
from lucflow.report.rendering import create_environment
from lucflow.results.layout import BEST

HEADLINE_SCORE = "kappa_simulation"
_BACKTEST_PROBABILITY_CAPTIONS = {
    "brier_over_no_change": "The Brier score over that of no change; below 1 is better.",
    "block_rmse_over_no_change": "The same for the RMSE of areas in blocks of 32×32 cells.",
}
_MAX_TABLE_ROWS = 200
_MAX_PLOTTED_CONFIGURATIONS = 40
_MAX_PANELS = 12


@dataclass(frozen=True)
class ExperimentData:
    name: str
    labels: list[str]  # the columns `study` and `variant`, and the grid's keys
    reference: Mapping[str, object]
    run_count: int
    failures: Mapping[str, list[str]]  # the runs' names, by cause
    note: str
    runs: pd.DataFrame
    summary: pd.DataFrame
    probability_summary: pd.DataFrame
    training_logs: pd.DataFrame

    def format_configurations(self, rows: pd.DataFrame) -> pd.Series[str]:
        """Return a label for each row, such as "deep, learning_rate 0.1"."""
        labels = rows["variant"].astype(str)
        for key in self.labels[2:]:
            labels += f", {key.rpartition('.')[2]} " + rows[key].astype(str)
        return labels.str.removeprefix("default, ")


def select_headline_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of a run's most likely map: `best` ranked, or the backtest's last year."""
    if "model" in rows:
        return rows[(rows["model"] == BEST) & (rows["allocator"] == "ranked")]
    is_last_year = rows["year"] == rows.groupby("study")["year"].transform("max")
    return rows[is_last_year & (rows["map"] == "most-likely")]


def format_mean(row: Mapping[Any, Any]) -> str:
    deviation = "" if pd.isna(row["std"]) else f"\u00a0±\u00a0{format_number(row['std'])}"
    return format_number(row["mean"]) + deviation


def format_difference(row: Mapping[Any, Any]) -> str:
    mean, low, high = (
        format_number(row[f"difference{suffix}"], "+.3f") for suffix in ("", "_low", "_high")
    )
    return mean if low == high else f"{mean} ({low}\u00a0to\u00a0{high})"


def _build_table(
    data: ExperimentData, summary: pd.DataFrame, score: str, keys: list[str], caption: str
) -> Table:
    """Tabulate `score` by `keys`, of which "configuration" stands for the variant and the grid."""
    rows = summary[summary["score"] == score]
    rows = rows.assign(configuration=data.format_configurations(rows))
    if len(rows) > _MAX_TABLE_ROWS:
        caption += f" The first {_MAX_TABLE_ROWS} of {len(rows):,} rows; tables/ has all."
    notes = dict.fromkeys(part for note in rows["note"] for part in note.split("; ") if part)
    caption += "".join(f" Note: {note}." for note in notes if note != data.note)
    cells = [
        [
            *(str(row[key]) for key in keys),
            str(row["count"]),
            format_mean(row),
            "reference" if data.reference.items() <= row.items() else format_difference(row),
        ]
        for row in rows.head(_MAX_TABLE_ROWS).to_dict("records")
    ]
    headers = [*keys, "seeds", "mean ± deviation", "difference (95\u00a0% interval)"]
    return Table(caption, headers, cells, label_count=len(keys))


def _plot_scores(data: ExperimentData) -> Figure:
    rows = select_headline_rows(data.runs)
    rows = rows.assign(configuration=data.format_configurations(rows))
    means = rows.groupby("configuration", sort=False)[HEADLINE_SCORE].mean()
    shown = list(means.index[means.index.isin(means.nlargest(_MAX_PLOTTED_CONFIGURATIONS).index)])
    studies = list(islice(rows.groupby("study", sort=False), _MAX_PANELS))
    column_count = min(len(studies), 2)
    aspect = (0.08 + 0.025 * len(shown)) * column_count
    figure, axes_list = create_subplots(len(studies), column_count, aspect)
    for axes, (study, study_rows) in zip(axes_list, studies, strict=True):
        study_rows = study_rows[study_rows["configuration"].isin(shown)]
        positions = study_rows["configuration"].map(shown.index)
        scores = study_rows[HEADLINE_SCORE]
        axes.plot(scores, positions, "o", alpha=0.6, markersize=4)
        study_means = scores.groupby(positions).mean()
        axes.plot(study_means, study_means.index, "|", color="black", markersize=10)
        axes.set_yticks(range(len(shown)), [wrap_label(label, 40) for label in shown])
        axes.set(title=str(study), xlabel="Kappa simulation", ylim=(len(shown) - 0.5, -0.5))
        axes.locator_params("x", nbins=5)
    return figure


def _plot_training_curves(data: ExperimentData) -> Figure:
    logs = data.training_logs.reindex(
        columns=data.training_logs.columns.union(["validation_loss"], sort=False)
    )
    configurations = data.format_configurations(logs)
    series = configurations + ": " + logs["model"]
    logs["series"] = series.where(configurations != logs["model"], configurations)
    colors = dict(zip(logs["series"].unique(), COLORS, strict=False))
    logs = logs[logs["series"].isin(list(colors))]
    panels = list(islice(logs.groupby(["study", "transition"], sort=False), _MAX_PANELS))
    column_count = min(len(panels), 3)
    figure, axes_list = create_subplots(len(panels), column_count, 0.25 + 0.2 * column_count)
    styles = {"train_loss": ":", "validation_loss": "-"}
    for axes, ((study, transition), panel) in zip(axes_list, panels, strict=True):
        for (label, _), epochs in panel.groupby(["series", "seed"], sort=False):
            for column, style in styles.items():
                axes.plot(epochs["step"], epochs[column], style, color=colors[label], alpha=0.8)
        axes.set(title=wrap_label(f"{study}: {transition}", 35), xlabel="step", ylabel="loss")
    add_legend(figure, [Line2D([], [], color=color) for color in colors.values()], list(colors))
    return figure


def _iter_sections(data: ExperimentData, directory: Path) -> Iterator[tuple[str, list[object]]]:
    def save_chart(name: str, figure: Figure, caption: str) -> Chart:
        return Chart(name, save_figure(figure, directory / f"{name}.svg", data.note), caption)

    keys = ["study", "configuration"]
    is_hindcast = "model" in data.runs
    headline_map = "best, with ranked allocation" if is_hindcast else "the backtest's last map"
    yield (
        "Result",
        [
            _build_table(
                data,
                select_headline_rows(data.summary),
                HEADLINE_SCORE,
                keys,
                f"Kappa simulation of {headline_map}; 0 is no better than chance.",
            ),
            save_chart(
                "scores",
                _plot_scores(data),
                f"The same, with a dot for each seed and a bar at their mean. At most the best "
                f"{_MAX_PLOTTED_CONFIGURATIONS} configurations and {_MAX_PANELS} studies.",
            ),
        ],
    )
    if len(data.training_logs):
        caption = (
            "Each seed's training loss (dotted) and validation loss (solid), for the first "
            f"{len(COLORS)} networks and {_MAX_PANELS} transitions, which are named by class codes."
        )
        yield "Training curves", [save_chart("curves", _plot_training_curves(data), caption)]
    map_keys = [*keys, *(("model", "allocator") if is_hindcast else ("year", "map"))]
    yield (
        "All maps",
        [
            _build_table(data, data.summary, HEADLINE_SCORE, map_keys, "Kappa simulation."),
            _build_table(data, data.summary, "figure_of_merit", map_keys, "Figure of merit."),
        ],
    )
    keys += ["model", "from", "to"] if is_hindcast else ["year", "forecast"]
    captions = {"auc_pr": "AUC-PR."} if is_hindcast else _BACKTEST_PROBABILITY_CAPTIONS
    yield (
        "Probabilities",
        [
            _build_table(data, data.probability_summary, score, keys, caption)
            for score, caption in captions.items()
        ],
    )


def render_experiment_report(data: ExperimentData, figure_directory: Path) -> str:
    """Return the report's HTML, and save scores.svg and curves.svg in `figure_directory`."""
    figure_directory.mkdir(parents=True, exist_ok=True)
    (figure_directory / "curves.svg").unlink(missing_ok=True)
    with matplotlib.rc_context(STYLE):
        sections = list(_iter_sections(data, figure_directory))
    reference = ", ".join(f"{key} {value}" for key, value in data.reference.items())
    template = create_environment().get_template("templates/experiment.html")
    return template.render(data=data, sections=sections, reference=reference)
