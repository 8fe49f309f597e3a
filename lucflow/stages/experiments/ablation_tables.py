"""The paper's Tables 7 and 8, and the test with noisy imagery."""

from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from lucflow.core.files import Paths, read_json, select_path
from lucflow.core.tables import write_table
from lucflow.report.plotting import COLORS, STYLE, add_legend, create_subplots, save_figure
from lucflow.stages.settings.experiments import TabulateAblationSettings

_SCORE_COLUMNS = ["auc_roc", "auc_pr", "train_loss", "test_loss"]


def _summarise_runs(runs: pd.DataFrame, key_columns: list[str]) -> pd.DataFrame:
    """Return each score's mean and standard deviation over the seeds."""
    groups = runs.groupby([*key_columns, "from", "to"], sort=False)
    summary = groups[_SCORE_COLUMNS].agg(["mean", "std"])
    summary.columns = [f"{score}_{statistic}" for score, statistic in summary.columns]
    return summary.reset_index()


def _plot_variants(runs: pd.DataFrame) -> Figure:
    groups = runs.groupby(["from", "to"], sort=False)
    variants = list(runs["variant"].unique())
    figure, axes_list = create_subplots(len(groups), column_count=3, aspect=0.6)
    for axes, (class_names, rows) in zip(axes_list, groups, strict=True):
        axes.plot(rows["auc_pr"], rows["variant"].map(variants.index), "o", alpha=0.7, markersize=4)
        axes.set_yticks(range(len(variants)), variants)
        axes.set(title=" → ".join(class_names), xlabel="test AUC-PR of each seed")
        axes.invert_yaxis()
    return figure


def _plot_noise(runs: pd.DataFrame) -> Figure:
    groups = runs.groupby(["from", "to"], sort=False)
    figure, axes_list = create_subplots(len(groups), column_count=3, aspect=0.75)
    for axes, (class_names, rows) in zip(axes_list, groups, strict=True):
        lines = []
        for color, (_, model_rows) in zip(COLORS, rows.groupby("model"), strict=False):
            scores = model_rows.groupby("noise")["auc_pr"]
            lines += axes.plot(scores.mean(), "o-", color=color, markersize=4)
            axes.fill_between(
                scores.min().index, scores.min(), scores.max(), color=color, alpha=0.2
            )
        axes.set(
            title=" → ".join(class_names),
            xlabel="noise, in standard deviations",
            ylabel="test AUC-PR",
        )
    add_legend(figure, lines, sorted(runs["model"].unique()))
    return figure


def tabulate_ablation(
    settings: TabulateAblationSettings, *, results: Paths, tables: Paths, figure_directory: str
) -> None:
    """Join the experiments' `results` into the tables of `ABLATION_TABLES`, and plot them."""
    runs = pd.DataFrame([row for path in results for row in read_json(path)])
    variant_runs = runs.query("model == 'conv-net' and noise == 0").drop(columns=["model", "noise"])
    noise_runs = runs.query("variant == 'baseline' or noise > 0").drop(columns="variant")
    tables_by_name = {
        "ablation": variant_runs,
        "ablation_summary": _summarise_runs(variant_runs, ["variant"]),
        "noise": noise_runs,
        "noise_summary": _summarise_runs(noise_runs, ["model", "noise"]),
    }
    for name, table in tables_by_name.items():
        write_table(select_path(tables, f"{name}.csv"), table.assign(note=settings.note))
    directory = Path(figure_directory)
    with matplotlib.rc_context(STYLE):
        save_figure(_plot_variants(variant_runs), directory / "variants.svg", settings.note)
        if noise_runs["noise"].any():
            save_figure(_plot_noise(noise_runs), directory / "noise.svg", settings.note)
