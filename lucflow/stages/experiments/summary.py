"""An experiment's tables and report, from the tables of its runs."""

from pathlib import Path

import pandas as pd

from lucflow.core.files import Paths, compute_checksum, select_path, write_json, write_text
from lucflow.core.tables import read_table, write_table
from lucflow.metrics.replicates import summarise_replicates
from lucflow.report.experiment_page import ExperimentData, render_experiment_report
from lucflow.results.experiment_summary import EXPERIMENT_TABLES, ExperimentTable, SummaryManifest
from lucflow.stages.settings.experiments import SummarisedRun, SummariseExperimentSettings


def _concatenate_runs(runs: list[SummarisedRun], table: ExperimentTable) -> pd.DataFrame:
    frames = []
    for run in runs:
        rows = read_table(select_path(run.tables, f"{table.run_table}.csv"))
        frames.append(rows.assign(**run.labels)[[*run.labels, *rows.columns]])
    return pd.concat(frames, ignore_index=True).fillna({"note": ""})


def _get_reference(runs: list[SummarisedRun]) -> dict[str, object]:
    """Return the labels of the first variant or, if it is the only one, the first grid point."""
    first = runs[0].labels
    if any(run.labels["variant"] != first["variant"] for run in runs):
        return {"variant": first["variant"]}
    return {key: value for key, value in first.items() if key not in ("study", "seed")}


def _read_training_logs(runs: list[SummarisedRun]) -> pd.DataFrame:
    """Return the epochs of every network, with its run's labels, `model` and `transition`."""
    logs = [
        pd.read_csv(path).assign(
            **run.labels, model=path.parent.parent.name, transition=path.parent.name
        )
        for run in runs
        for path in sorted(Path(run.model_directory).glob("*/*/log.csv"))
    ]
    return pd.concat(logs, ignore_index=True) if logs else pd.DataFrame()


def summarise_experiment(settings: SummariseExperimentSettings, *, summaries: Paths) -> None:
    """Write `summaries`, which are the files of `list_summary_paths`, and their manifest."""
    runs = settings.finished_runs
    labels = [key for key in runs[0].labels if key != "seed"]
    reference = _get_reference(settings.runs)
    results = []
    for table in EXPERIMENT_TABLES[settings.target]:
        rows, keys = _concatenate_runs(runs, table), [*labels, *table.row_keys]
        scores = rows.columns.difference([*keys, "seed", "note"], sort=False)
        summary = summarise_replicates(rows, keys, list(scores), reference)
        summary = summary.merge(rows.drop_duplicates(keys)[[*keys, "note"]], "left", keys)
        for name, frame in {table.runs: rows, table.summary: summary}.items():
            write_table(select_path(summaries, f"{name}.csv"), frame, text_columns=labels)
        results.append((rows, summary))
    data = ExperimentData(
        name=settings.name,
        labels=labels,
        reference=reference,
        run_count=len(settings.runs),
        failures=settings.group_failures(),
        note=max(run.note for run in runs),
        runs=results[0][0],
        summary=results[0][1],
        probability_summary=results[1][1],
        training_logs=_read_training_logs(runs),
    )
    page = render_experiment_report(data, Path(settings.figure_directory))
    write_text(select_path(summaries, "report.html"), page)
    checksums = {path: compute_checksum(path) for path in summaries}
    manifest = SummaryManifest(settings.compute_fingerprint(), checksums)
    write_json(settings.manifest_path, manifest._asdict())
