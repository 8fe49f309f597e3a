"""Charts of the hindcast models' ranking scores and training losses."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from lucflow.core.files import read_json, select_path
from lucflow.core.rows import Row
from lucflow.legend import Transition
from lucflow.metrics.ranking import ThresholdCurve
from lucflow.report.data import ReportData
from lucflow.report.plotting import COLORS, add_legend, create_subplots
from lucflow.results.layout import BEST

_MAX_TRANSITION_ROWS = 4
_MIN_RELIABILITY_BIN_CELLS = 30


def _read_training_logs(results: ReportData) -> dict[str, dict[str, pd.DataFrame]]:
    """Return each log.csv, by model and then by transition label."""
    labels = {
        results.legend.get_transition_key(transition): results.format_transition(transition)
        for transition in results.plotted_transitions
    }
    labels["all"] = "all"
    log_paths = {
        Path(directory).parts[-2:]: Path(directory, "log.csv")
        for directory in results.inputs.trained_models
    }
    models = list(results.models)
    if any(model.startswith("cdae") for model in models):
        models.append("cdae")
    logs: dict[str, dict[str, pd.DataFrame]] = {}
    for model in models:
        for transition_key, label in labels.items():
            if (path := log_paths.get((model, transition_key))) and path.exists():
                logs.setdefault(model, {})[label] = pd.read_csv(path)
    return logs


def _read_probability_scores(results: ReportData, model: str) -> dict[Transition, Row]:
    scores = read_json(select_path(results.inputs.scores, f"{model}.json"))["probability"]
    return dict(zip(results.period_transitions.transitions, scores, strict=True))


def _plot_reference_line(axes: Axes, x: list[float], y: list[float]) -> None:
    axes.plot(x, y, ":", color="#888", linewidth=1, zorder=0)


def plot_ranking_curves(results: ReportData) -> Figure:
    """Plot a row for each transition: ROC, precision-recall, TOC and reliability curves."""
    models = [*results.models, BEST]
    styles: list[Any] = [
        {"color": COLORS[index % len(COLORS)], "linewidth": 1.0}
        for index in range(len(results.models))
    ]
    styles.append({"color": "black", "linewidth": 1.6})
    scores_by_model = {model: _read_probability_scores(results, model) for model in models}
    transitions = results.plotted_transitions[:_MAX_TRANSITION_ROWS]
    figure, axes_list = create_subplots(4 * len(transitions), column_count=4, aspect=0.85)
    for row, transition in enumerate(transitions):
        roc_axes, pr_axes, toc_axes, reliability_axes = axes_list[4 * row : 4 * row + 4]
        for model, style in zip(models, styles, strict=True):
            scores = scores_by_model[model][transition]
            true_positives = np.array(scores["curve"]["hits"])
            false_positives = np.array(scores["curve"]["false_alarms"])
            precision = ThresholdCurve(true_positives, false_positives).precision
            changed_count = max(true_positives[-1], 1)
            unchanged_count = max(false_positives[-1], 1)
            recall = true_positives / changed_count
            roc_axes.plot(false_positives / unchanged_count, recall, **style)
            pr_axes.plot(recall[1:], precision[1:], **style)
            toc_axes.plot(true_positives + false_positives, true_positives, **style)
            bins = [
                entry
                for entry in scores["reliability"]
                if entry["cells"] >= _MIN_RELIABILITY_BIN_CELLS
            ]
            predicted = [entry["predicted"] for entry in bins]
            observed = [entry["observed"] for entry in bins]
            reliability_axes.plot(predicted, observed, **style)
        cell_count = changed_count + unchanged_count
        prevalence = changed_count / cell_count
        max_probability = max(*reliability_axes.get_xlim(), *reliability_axes.get_ylim())
        _plot_reference_line(roc_axes, x=[0, 1], y=[0, 1])
        _plot_reference_line(pr_axes, x=[0, 1], y=[prevalence, prevalence])
        _plot_reference_line(toc_axes, x=[0, cell_count], y=[0, changed_count])
        toc_axes.fill(
            [0, changed_count, cell_count, unchanged_count],
            [0, changed_count, changed_count, 0],
            color="#f2f2f2",
            zorder=-1,
        )
        _plot_reference_line(reliability_axes, x=[0, max_probability], y=[0, max_probability])
        label = results.format_transition(transition)
        roc_axes.set_title(label, loc="left", fontweight="bold").set_in_layout(False)
        pr_axes.set_title(" ")
        roc_axes.set(xlabel="ROC: false alarm rate", ylabel="share found")
        pr_axes.set(xlabel="PR: share found", ylabel="precision", ylim=(0, None))
        toc_axes.set(xlabel="TOC: cells picked", ylabel="hits")
        reliability_axes.set(xlabel="reliability: forecast", ylabel="happened")
        for axis in (toc_axes.xaxis, toc_axes.yaxis):
            axis.set_major_formatter(EngFormatter(sep=""))
        for axis in (reliability_axes.xaxis, reliability_axes.yaxis):
            axis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
    add_legend(figure, [Line2D([], [], **style) for style in styles], models)
    return figure


def plot_training_losses(results: ReportData) -> Figure | None:
    """Plot each network's training and validation loss. Return None if no model has a log."""
    logs = _read_training_logs(results)
    if not logs:
        return None
    column_count = max(2, min(len(logs), 3))
    figure, axes_list = create_subplots(len(logs), column_count, aspect=0.65)
    colors = {
        results.format_transition(transition): color
        for transition, color in zip(results.plotted_transitions, COLORS, strict=False)
    }
    line_styles: dict[str, Any] = {"train_loss": "--", "validation_loss": "-"}
    for axes, (model, model_logs) in zip(axes_list, logs.items(), strict=True):
        for label, log in model_logs.items():
            color = colors.get(label, "black")
            for column, line_style in line_styles.items():
                if column in log:
                    axes.plot(log["step"], log[column], line_style, color=color)
        axes.set(title=model, xlabel="step", ylabel="loss")
    logged_labels = {label for model_logs in logs.values() for label in model_logs}
    legend_colors = {label: color for label, color in colors.items() if label in logged_labels}
    handles = [Line2D([], [], color="black", linestyle=style) for style in line_styles.values()]
    handles += [Line2D([], [], color=color) for color in legend_colors.values()]
    add_legend(figure, handles, ["training", "validation", *legend_colors])
    return figure
