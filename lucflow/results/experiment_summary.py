"""The files that summarise an experiment's runs."""

from contextlib import suppress
from typing import NamedTuple

from lucflow.core.files import read_json
from lucflow.results.layout import Layout


class ExperimentTable(NamedTuple):
    """A table that each run has, and the names of its concatenation and of its summary."""

    run_table: str
    row_keys: list[str]  # the columns that identify a row within a run
    runs: str = "runs"
    summary: str = "summary"


# By target. The first has the scores of the maps.
EXPERIMENT_TABLES = {
    "evaluate": [
        ExperimentTable("simulation", ["model", "allocator"]),
        ExperimentTable(
            "probability", ["model", "from", "to"], "probability_runs", "probability_summary"
        ),
    ],
    "backtest": [
        ExperimentTable("backtest", ["origin", "year", "map"]),
        ExperimentTable(
            "backtest_probability",
            ["origin", "year", "forecast"],
            "probability_runs",
            "probability_summary",
        ),
    ],
}


class SummaryManifest(NamedTuple):
    fingerprint: str  # of all that the summary was made from
    checksums: dict[str, str]  # of its files, by path


def list_summary_paths(layout: Layout, target: str) -> list[str]:
    names = (name for table in EXPERIMENT_TABLES[target] for name in (table.runs, table.summary))
    return [*map(layout.get_table_path, names), layout.report_path]


def read_summary_manifest(layout: Layout) -> SummaryManifest:
    """Return an empty manifest if the file is missing or corrupt."""
    with suppress(OSError, ValueError, TypeError):
        return SummaryManifest(**read_json(layout.summary_manifest_path))
    return SummaryManifest("", {})
