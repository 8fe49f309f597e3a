"""The console summary of a finished run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from lucflow.core.tables import read_table
from lucflow.results.experiment_summary import EXPERIMENT_TABLES
from lucflow.results.layout import Layout
from lucflow.workflow.plan import Plan

_MAX_EXPERIMENT_ROWS = 40
_SCORE_HEADERS = {
    "kappa_simulation": "Kappa simulation",
    "figure_of_merit": "figure of merit",
    "fks_7": "fuzzy 7×7",
}
_OUTPUT_DESCRIPTIONS = {
    "report.html": "the report",
    "tables": "scores and areas",
    "probability": "probability maps",
    "simulation": "hindcast maps",
    "backtest": "maps projected from an early date",
    "projection": "scenario maps",
    "figures": "charts, and maps for print",
}


def _format_scores(row: Mapping[Any, Any]) -> list[str]:
    return [f"{row[column]:.3f}" for column in _SCORE_HEADERS]


def _print_notes(console: Console, notes: Iterable[str]) -> None:
    for note in dict.fromkeys(part for text in notes for part in text.split("; ") if part):
        console.print(f"Note: {note}.")


def _print_hindcast(console: Console, plan: Plan) -> None:
    rows = read_table(plan.layout.get_table_path("simulation")).fillna({"note": ""})
    table = Table(
        Column("model", no_wrap=True), "allocator", *_SCORE_HEADERS.values(), box=box.SIMPLE_HEAD
    )
    for row in rows.to_dict("records"):
        table.add_row(row["model"], row["allocator"], *_format_scores(row))
    spec = plan.hindcast_spec
    console.print(
        f"\nHindcast of {spec.origin} to {spec.target_year}; 0 is no better than chance.", table
    )
    _print_notes(console, rows["note"])


def _print_backtest(console: Console, plan: Plan) -> None:
    """Print the scores of the backtest's last year."""
    rows, spec = read_table(plan.layout.get_table_path("backtest")), plan.backtest_specs[-1]
    table = Table("map", *_SCORE_HEADERS.values(), "wrong amounts", box=box.SIMPLE_HEAD)
    for row in rows[rows["year"] == spec.target_year].to_dict("records"):
        table.add_row(row["map"], *_format_scores(row), f"{row['quantity']:.1%}")
    console.print(
        f"Backtest: projected from {spec.origin}, and scored on {spec.target_year}.", table
    )
    backtest_horizon = spec.target_year - spec.origin
    if (plan.horizon or 0) > backtest_horizon:
        console.print(
            f"The scenarios reach {plan.horizon} years ahead, "
            f"but only {backtest_horizon} could be tested."
        )


def print_summary(plan: Plan) -> None:
    """Print whichever scores exist, and list the results directory's main outputs."""
    console = Console(markup=False, highlight=False, emoji=False)
    if Path(plan.layout.get_table_path("simulation")).exists():
        _print_hindcast(console, plan)
    if Path(plan.layout.get_table_path("backtest")).exists():
        _print_backtest(console, plan)
    console.print(f"\nResults are in {plan.layout.root}/", soft_wrap=True)
    for name, description in _OUTPUT_DESCRIPTIONS.items():
        if Path(plan.layout / name).exists():
            console.print(f"  {name:<13}{description}")


def print_experiment_summary(layout: Layout, target: str) -> None:
    """Print the first rows of the headline score, from the experiment's summary.csv."""
    # Slow to import.
    from lucflow.report.experiment_page import (
        HEADLINE_SCORE,
        format_difference,
        format_mean,
        select_headline_rows,
    )

    summary = read_table(layout.get_table_path("summary")).fillna({"note": ""})
    row_keys = EXPERIMENT_TABLES[target][0].row_keys
    labels = list(summary.loc[:, : row_keys[0]].columns[:-1])
    rows = select_headline_rows(summary[summary["score"] == HEADLINE_SCORE])
    headers = [Column(label.rpartition(".")[2], overflow="fold") for label in labels]
    table = Table(*headers, "seeds", "Kappa simulation", "difference", box=box.SIMPLE_HEAD)
    for row in rows.head(_MAX_EXPERIMENT_ROWS).to_dict("records"):
        cells = [str(row[key]) for key in (*labels, "count")]
        table.add_row(*cells, format_mean(row), format_difference(row))
    console = Console(markup=False, highlight=False, emoji=False)
    subject = (
        "`best`, with ranked allocation" if target == "evaluate" else "The backtest's last map"
    )
    console.print(f"\n{subject}. Differences have 95 % intervals, paired by seed.", table)
    if len(rows) > _MAX_EXPERIMENT_ROWS:
        console.print(f"These are {_MAX_EXPERIMENT_ROWS} of {len(rows):,} rows.")
    _print_notes(console, rows["note"])
    console.print(f"Results are in {layout.root}/: report.html, tables and runs.", soft_wrap=True)
