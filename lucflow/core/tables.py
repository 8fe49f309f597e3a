"""Reading and writing CSV tables, with user-supplied names preserved as text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lucflow.core.files import PathLike, write_atomically
from lucflow.core.rows import Row
from lucflow.core.tiles import Array

# A spreadsheet evaluates a cell with this prefix as a formula, unless an apostrophe precedes it.
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_NAME_COLUMNS = (
    "from",
    "to",
    "class",
    "scenario",
    "driver",
    "region",
    "impact",
    "unit",
    "source",
    "lever",
    "model",
    "other",
    "variable",
    "study",
    "variant",
)


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell


def build_long_table(labels: Mapping[str, object], **columns: Array) -> pd.DataFrame:
    """Return a row for each combination of `labels`, which index the axes of each of `columns`."""
    index = pd.MultiIndex.from_product(list(labels.values()), names=list(labels))
    flattened = {name: np.ravel(values) for name, values in columns.items()}
    return pd.DataFrame(flattened, index).reset_index()


def round_numbers(table: pd.DataFrame, decimals: int = 3) -> pd.DataFrame:
    """Round the float columns, without leaving negative zeros."""
    floats = table.select_dtypes("floating")
    return table.assign(**{str(name): floats[name].round(decimals) + 0 for name in floats})


def write_table(
    path: PathLike, rows: list[Row] | pd.DataFrame, text_columns: Sequence[str] = ()
) -> None:
    """`text_columns` are the columns with a user's text, besides the usual ones."""
    table = pd.DataFrame(rows)
    for column in table.columns.intersection([*_NAME_COLUMNS, *text_columns]):
        table[column] = table[column].map(_escape_formula)
    with write_atomically(path) as temporary_path:
        table.to_csv(temporary_path, index=False, float_format="%.10g", lineterminator="\n")


def read_table(path: PathLike) -> pd.DataFrame:
    converters = dict.fromkeys(_NAME_COLUMNS, _unescape_formula)
    table = pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])
    for column in table.columns.intersection(_NAME_COLUMNS):
        table[column] = table[column].astype(object).fillna("").astype(str)
    return table
