"""The section on the models and their hindcast: the last map, predicted from the one before."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lucflow.core.files import select_path
from lucflow.core.rows import Row
from lucflow.core.tiles import NODATA
from lucflow.models.registry import BASELINE_MODEL, MODELS
from lucflow.report.blocks import Chart, ColumnFormats, MapGroup, PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import MODEL_DESCRIPTIONS, format_integer, format_number, wrap_label
from lucflow.report.map_layers import (
    build_land_use_layer,
    build_outcome_layer,
    build_probability_layer,
)
from lucflow.report.model_charts import plot_ranking_curves, plot_training_losses
from lucflow.report.plotting import COLORS, add_legend, create_subplots
from lucflow.results.layout import BEST, EXTERNAL
from lucflow.results.raster_readers import ProbabilityRasters

TITLE = "The models, one period ahead"
IS_COLLAPSED = True
_MAX_PROBABILITY_MAPS = 6
_ALLOCATOR_LABELS = {
    "ranked": "likeliest cells (ranked)",
    "dinamica": "lifelike patches (dinamica)",
    EXTERNAL: "another program",
}
# By each table's caption, the headers of its columns.
_SCORE_TABLE_HEADERS = {
    "Kappa simulation, with its 95 % interval and its lead over logistic.": {
        "kappa_simulation": "Kappa simulation",
        "low": "from",
        "high": "to",
        "lead": "lead",
        "lead_low": "lead, from",
        "lead_high": "lead, to",
    },
    "Other scores of the change.": {
        "figure_of_merit": "figure of merit",
        "fks_3": "fuzzy 3×3",
        "fks_7": "fuzzy 7×7",
        "fks_11": "fuzzy 11×11",
        "quantity": "amount error",
        "allocation": "place error",
    },
    "Scores of the whole map. They mostly reward land that did not change: see no-change.": {
        "accuracy": "accuracy",
        "kappa": "Kappa",
        "kno": "Kno",
        "klocation": "Klocation",
        "khisto": "Khisto",
    },
}


def _get_best_name(results: ReportData) -> str:
    """Return the name of the one model that `best` is, or else `BEST`."""
    chosen = results.get_table("validation").query("chosen")["model"].unique()
    is_same = len(chosen) == 1 and (
        len(results.models) == 1 or MODELS[chosen[0]].uses_recent_change
    )
    return str(chosen[0]) if is_same else BEST


def _read_simulation_scores(results: ReportData) -> pd.DataFrame:
    """Return simulation.csv, joined with the confidence intervals of Kappa simulation."""
    intervals = results.get_table("simulation_intervals").query("score == 'kappa_simulation'")
    return results.get_table("simulation").merge(intervals.drop(columns="note"))


def _plot_kappa_intervals(scores: pd.DataFrame) -> Figure:
    scores = scores[scores["allocator"].isin(list(_ALLOCATOR_LABELS))]
    models = list(scores["model"].unique())
    figure, (axes,) = create_subplots(1, column_count=1, aspect=0.04 + 0.034 * len(models))
    y_offsets = (-0.14, 0.14, 0)
    markers = ("o", "s", "D")
    handles = {}
    for (allocator, label), y_offset, marker, color in zip(
        _ALLOCATOR_LABELS.items(), y_offsets, markers, COLORS, strict=False
    ):
        if len(rows := scores[scores["allocator"] == allocator]):
            y = rows["model"].map(models.index) + y_offset
            axes.hlines(y, rows["low"], rows["high"], color=color)
            (handles[label],) = axes.plot(rows["value"], y, marker, color=color, markersize=4)
    axes.axvline(0, color="#777", linewidth=0.8)
    axes.set_yticks(range(len(models)), map(wrap_label, models))
    axes.set(xlabel="Kappa simulation (0 is chance, 1 is perfect)", ylim=(len(models) - 0.5, -0.5))
    add_legend(figure, list(handles.values()), list(handles))
    return figure


def _build_score_tables(scores: pd.DataFrame) -> list[Table]:
    scores = scores.replace({"allocator": {"none": "–"}})
    labels = {"model": "model", "allocator": "placing"}
    tables = []
    for caption, headers in _SCORE_TABLE_HEADERS.items():
        columns: ColumnFormats = {name: (header, format_number) for name, header in headers.items()}
        tables.append(Table.from_columns(caption, scores, labels, columns))
    count_columns: ColumnFormats = {
        name: (name.replace("_", " "), format_integer)
        for name in ("hits", "misses", "false_alarms", "wrong_hits")
    }
    caption = "Cells. A wrong hit changed, but to another class."
    return [*tables, Table.from_columns(caption, scores, labels, count_columns)]


def _build_auc_tables(results: ReportData) -> list[Table]:
    """Return AUC-PR and AUC-ROC by transition and model, with the selected model highlighted."""
    scores_by_label = {}
    highlighted_cells = set()
    for row, transition in enumerate(results.plotted_transitions):
        scores = results.get_transition_rows("probability", transition)
        scores_by_label[results.format_transition(transition)] = scores.set_index("model")
        validation_rows = results.get_transition_rows("validation", transition)
        selected_model = validation_rows.query("chosen")["model"].item()
        # The transition and the random baseline take the first two columns.
        highlighted_cells.add((row, results.models.index(selected_model) + 2))
    tables = []
    for column, name in (("auc_pr", "AUC-PR"), ("auc_roc", "AUC-ROC")):
        matrix = pd.DataFrame(
            {label: scores[column][results.models] for label, scores in scores_by_label.items()}
        ).T
        random_baselines = [
            scores["prevalence"].iloc[0] if column == "auc_pr" else 0.5
            for scores in scores_by_label.values()
        ]
        matrix.insert(0, "by chance", random_baselines)
        caption = (
            f"{name} of the largest transitions. The model in bold is the one that was chosen."
        )
        table = Table.from_matrix(caption, matrix, "transition", format_number)
        tables.append(replace(table, highlighted_cells=frozenset(highlighted_cells)))
    return tables


def _add_outcome_maps(page: PageBuilder, scores: pd.DataFrame) -> MapGroup:
    results = page.results
    rows = scores.set_index(["model", "allocator"]).to_dict("index")
    simulated_maps = {(BEST, "ranked"): results.read_simulated_map("ranked")}
    for key, name in results.other_map_names.items():
        path = select_path(results.inputs.other_maps, f"{key}.tif")
        simulated_maps[name, EXTERNAL] = results.read_land_use_map(path)
    labels = {BEST: _get_best_name(results)}
    layers = [
        build_outcome_layer(
            results,
            title=f"Hits, misses and false alarms of {labels.get(model, model)}",
            years=results.years[-2:],
            simulated=land_use,
            scores=rows[model, allocator],
        )
        for (model, allocator), land_use in simulated_maps.items()
    ]
    caption = f"Where the forecast of {results.years[-1]} was right and wrong."
    return page.add_maps("Tests", layers, caption, figure_name="outcomes")


def _add_simulated_maps(page: PageBuilder) -> MapGroup:
    results = page.results
    layers = [
        build_land_use_layer(
            results,
            f"Forecast for {results.years[-1]}: {_ALLOCATOR_LABELS[allocator]}",
            results.read_simulated_map(allocator),
        )
        for allocator in ("ranked", "dinamica")
    ]
    return page.add_maps(
        "Tests",
        layers,
        f"The two forecast maps of {_get_best_name(results)}.",
        figure_name="simulated",
    )


def _add_probability_maps(page: PageBuilder) -> MapGroup:
    results = page.results
    origin_year, target_year = results.years[-2:]
    rasters = ProbabilityRasters(results.inputs.probability, results.period_transitions)
    has_data = results.read_observed_map(origin_year) != NODATA
    layers = [
        build_probability_layer(
            f"{results.format_transition(transition)}, by {target_year}",
            np.array(rasters[transition][results.display_slices]),
            has_data,
        )
        for transition in results.plotted_transitions[:_MAX_PROBABILITY_MAPS]
    ]
    caption = f"The chance that {_get_best_name(results)} gave each cell."
    return page.add_maps("Chance of change in the test", layers, caption, figure_name="probability")


def _add_training_chart(page: PageBuilder) -> Chart | None:
    figure = plot_training_losses(page.results)
    if figure is None:
        return None
    caption = (
        "The networks' error while they learned. A validation line that rises while its training "
        "line falls is learning by heart; each network is kept as it was at its best."
    )
    return page.add_chart("training", figure, caption)


def build_context(page: PageBuilder) -> Row:
    results = page.results
    context: Row = {
        "model_descriptions": {
            name: MODEL_DESCRIPTIONS.get(name, "a model of this study's own")
            for name in results.models
        },
        "training_chart": _add_training_chart(page),
    }
    if not results.has_hindcast:
        return context
    scores = _read_simulation_scores(results)
    best_scores = scores[(scores["model"] == BEST) & (scores["allocator"] == "ranked")].iloc[0]
    notes = scores.dropna(subset="note").drop_duplicates("model")
    outcome_maps = _add_outcome_maps(page, scores)
    if _get_best_name(results) != BEST:
        scores = scores[scores["model"] != BEST]
    return context | {
        "best_name": _get_best_name(results),
        "best_scores": best_scores,
        "has_baseline": BASELINE_MODEL in results.models and len(results.models) > 1,
        "warnings": [
            note
            for note in str(best_scores["note"]).split("; ")
            if note not in ("nan", results.note)
        ],
        "models_without_imagery": [
            row.model for row in notes.itertuples() if "stands in" in str(row.note)
        ],
        "outcome_maps": outcome_maps,
        "simulated_maps": _add_simulated_maps(page),
        "probability_maps": _add_probability_maps(page),
        "skill_chart": page.add_chart(
            "skill", _plot_kappa_intervals(scores), "Each model's skill, with its 95 % interval."
        ),
        "score_tables": _build_score_tables(scores),
        "auc_tables": _build_auc_tables(results),
        "curves_chart": page.add_chart(
            "curves",
            plot_ranking_curves(results),
            "In the first three columns higher is better, and the dotted line is chance. In the "
            "last, a model whose chances mean what they say follows the dotted line.",
        ),
    }
