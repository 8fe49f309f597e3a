"""The hindcast's score tables."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lucflow.core.files import Paths, read_json, select_path
from lucflow.core.rows import Row
from lucflow.core.tables import write_table
from lucflow.metrics.bootstrap import compute_confidence_interval
from lucflow.models.registry import BASELINE_MODEL
from lucflow.results.layout import EXTERNAL
from lucflow.results.metadata import PeriodTransitions
from lucflow.stages.settings.hindcast import TabulateScoresSettings


def _iter_interval_rows(
    entries: Sequence[Row], key_columns: Sequence[str], baseline_substitutes: Mapping[str, str]
) -> Iterator[Row]:
    """Yield each score with its confidence interval, and its paired difference from the baseline.

    Args:
        entries: Each has a `row` of scores, and their bootstrap `replicates`.
        key_columns: The columns that identify an entry. The first is the model.
        baseline_substitutes: For a key value that the baseline lacks, the one to compare with.
    """
    entries_by_key = {
        tuple(entry["row"][column] for column in key_columns): entry for entry in entries
    }
    for (_, *key_values), entry in entries_by_key.items():
        baseline_values = [baseline_substitutes.get(value, value) for value in key_values]
        baseline = entries_by_key.get((BASELINE_MODEL, *baseline_values))
        labels = {column: entry["row"][column] for column in key_columns}
        for score, replicate_list in entry["replicates"].items():
            value = entry["row"][score]
            replicates = np.array(replicate_list)
            difference = value - baseline["row"][score] if baseline else np.nan
            differences = replicates - (baseline["replicates"][score] if baseline else np.nan)
            low, high = compute_confidence_interval(replicates)
            difference_low, difference_high = compute_confidence_interval(differences)
            yield labels | {
                "score": score,
                "value": value,
                "low": low,
                "high": high,
                "lead": difference,
                "lead_low": difference_low,
                "lead_high": difference_high,
            }


def tabulate_scores(
    settings: TabulateScoresSettings,
    *,
    raster_metadata: str,
    transitions: str,
    scores: Paths,
    other_scores: Paths = (),
    choice: str,
    patch_rules: str,
    tables: Paths,
) -> None:
    """Join all models' scores into the tables of `SCORE_TABLES`."""
    notes = dict(settings.notes)
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    legend = period_transitions.legend
    map_entries: list[Row] = []
    probability_entries: list[Row] = []
    simulated_patch_rows: list[Row] = []
    for model in notes:
        if model not in ("no-change", "random"):  # these are in the file of `best`
            model_scores = read_json(select_path(scores, f"{model}.json"))
            map_entries += model_scores["simulation"]
            probability_entries += model_scores["probability"]
            simulated_patch_rows += model_scores["patches"]
    map_entries += [read_json(path) for path in other_scores]

    model_choice = read_json(choice)
    patch_calibrations = read_json(patch_rules)
    validation_rows: list[Row] = []
    observed_patch_rows: list[Row] = []
    for transition in period_transitions.transitions:
        key = legend.get_transition_key(transition)
        columns = legend.get_transition_columns(transition)
        for model, auc_pr in model_choice["validation_auc_pr"][key].items():
            is_chosen = model_choice["chosen"][key] == model
            validation_rows.append(
                {"model": model, **columns, "auc_pr": auc_pr, "chosen": is_chosen}
            )
        for row in patch_calibrations[key]["observed"]:
            observed_patch_rows.append({"model": "observed", **columns, **row})

    rows_by_table = {
        "simulation": [entry["row"] for entry in map_entries],
        "simulation_intervals": _iter_interval_rows(
            map_entries,
            key_columns=("model", "allocator"),
            baseline_substitutes={"none": "ranked", EXTERNAL: "ranked"},
        ),
        "probability": [entry["row"] for entry in probability_entries],
        "probability_intervals": _iter_interval_rows(
            probability_entries, key_columns=("model", "from", "to"), baseline_substitutes={}
        ),
        "reliability": [row for entry in probability_entries for row in entry["reliability"]],
        "validation": validation_rows,
        "patches": observed_patch_rows + simulated_patch_rows,
    }
    for name, rows in rows_by_table.items():
        annotated = [row | {"note": notes.get(row["model"], notes["no-change"])} for row in rows]
        write_table(select_path(tables, f"{name}.csv"), annotated)
