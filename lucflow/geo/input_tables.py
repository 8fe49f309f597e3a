"""Reading input tables as spreadsheets save them: delimited text, or a workbook."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from lucflow.core.errors import MissingFileError, StudyError
from lucflow.core.names import normalize_name

_WORKBOOK_SUFFIXES = (".xlsx", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOK_SUFFIXES)
_MISSING_VALUE_TEXTS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_REPLACEMENT_CHARACTER = "\ufffd"
_FULL_WIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_MAX_HEADER_ROW = 50
# The next three tables are keyed by decimal mark. A thousands separator is a regex character class.
_THOUSANDS_SEPARATORS = {mark: "[ \u00a0\u202f'’" + other + "]" for mark, other in (".,", ",.")}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)"
        rf"(\d*|[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, separator in _THOUSANDS_SEPARATORS.items()
}
_NUMBER_TRANSLATIONS = {
    mark: str.maketrans({**dict.fromkeys(separator), mark: ".", "−": "-"})
    for mark, separator in _THOUSANDS_SEPARATORS.items()
}

Numbers = list[float | None]


@dataclass(frozen=True)
class InputTable:
    """Selected columns of a user's table, as text."""

    path: str
    row_numbers: list[int]  # 1-based, as a spreadsheet shows them
    columns: dict[str, list[str]]
    decimal_marks: str  # the candidates, most likely first
    unused_columns: Sequence[tuple[str, list[str]]] = ()  # the others' headings and cells

    def get_location(self, index: int) -> str:
        """Return the path and row number of data row `index`, for an error message."""
        return f"{self.path}, row {self.row_numbers[index]}"

    def _iter_invalid_indices(self, column: str, mark: str) -> Iterator[int]:
        return (
            index
            for index, text in enumerate(self.columns[column])
            if not _NUMBER_PATTERNS[mark].fullmatch(text)
            and text.casefold() not in _MISSING_VALUE_TEXTS
        )

    @cached_property
    def _valid_marks(self) -> dict[str, list[str]]:
        """For each column, the decimal marks with which all its cells parse as numbers."""
        return {
            column: [
                mark
                for mark in self.decimal_marks
                if next(self._iter_invalid_indices(column, mark), None) is None
            ]
            for column in self.columns
        }

    def parse_numbers(self, column: str, prefer_integers: bool = False) -> Numbers:
        """Parse `column`, with None for a missing value.

        If both decimal marks are valid, the other columns decide, and then `prefer_integers`.

        Raises:
            StudyError: A cell is not a number, or its value remains ambiguous.
        """
        texts = self.columns[column]
        marks = self._valid_marks[column]
        if not marks:
            invalid_indices = (
                list(self._iter_invalid_indices(column, mark)) for mark in self.decimal_marks
            )
            index = min(invalid_indices, key=len)[0]
            raise StudyError(
                f"{self.get_location(index)}: '{texts[index]}' under {column} is not a number, or "
                "not written as the others are. Give plain numbers, without units."
            )
        unambiguous_marks = {valid[0] for valid in self._valid_marks.values() if len(valid) == 1}
        if len(marks) > 1 and len(unambiguous_marks) == 1:
            marks = list(unambiguous_marks)
        candidates = [[_parse_number(text, mark) for text in texts] for mark in marks]
        if prefer_integers:
            integer_candidates = [
                numbers
                for numbers in candidates
                if not any(number and number % 1 for number in numbers)
            ]
            candidates = integer_candidates or candidates
        index = next(
            (i for i, number in enumerate(candidates[0]) if number != candidates[-1][i]), -1
        )
        # In a comma-separated file, a point is the decimal mark, as programs write it.
        if index >= 0 and (self.decimal_marks != ".," or "," in texts[index]):
            raise StudyError(
                f"{self.get_location(index)}: '{texts[index]}' under {column} can be read in two "
                "ways. Save the table without thousands separators, or as .xlsx."
            )
        return candidates[0]


def _parse_number(text: str, decimal_mark: str) -> float | None:
    if text.casefold() in _MISSING_VALUE_TEXTS:
        return None
    return float(text.translate(_NUMBER_TRANSLATIONS[decimal_mark]))


def _iter_candidate_tables(
    path: str, encoding: str | None, sheet_name: str | None
) -> Iterator[tuple[Iterator[list[str]], str]]:
    """Yield (rows, decimal marks) for each sheet of a workbook, or each delimiter of a text."""
    if not Path(path).is_file():
        raise MissingFileError(path)
    if Path(path).suffix.lower() in _WORKBOOK_SUFFIXES:
        from lucflow.geo.vectors import read_workbook  # geopandas is slow to import

        yield from ((iter(rows), ".,") for rows in read_workbook(path, sheet_name))
        return
    # Undecodable bytes are an error only in a column that is used.
    text = Path(path).read_text(encoding or "utf-8", "replace").removeprefix("\ufeff")
    text = text.translate(_FULL_WIDTH_TO_ASCII)
    for delimiter in ",;\t|":
        yield (
            csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True),
            ".," if delimiter == "," else ",.",
        )


def _normalize_heading(text: str) -> str:
    return re.sub(r"[\W_]+", " ", normalize_name(text)).strip()


def _iter_data_rows(
    path: str,
    numbered_rows: Iterator[tuple[int, list[str]]],
    header: list[str],
    names: Sequence[str],
) -> Iterator[tuple[int, list[str]]]:
    """Yield (row number, cells) for each row in which any of the columns `names` is not empty."""
    headings = [_normalize_heading(text) for text in header]
    if duplicates := [name for name in names if headings.count(_normalize_heading(name)) > 1]:
        raise StudyError(f"{path} has two columns called {duplicates[0]}. Remove one.")
    column_indices = [headings.index(_normalize_heading(name)) for name in names]
    for row_number, row in numbered_rows:
        if any(text.strip() for text in row[len(header) :]):
            raise StudyError(
                f"{path}, row {row_number} has more cells than there are headings. Put quotes "
                "around a name or number that holds the separator."
            )
        cells = [row[index].strip() if index < len(row) else "" for index in range(len(header))]
        values = [cells[index] for index in column_indices]
        if any(values) and row != header:
            if _REPLACEMENT_CHARACTER in "".join(values):
                raise _build_decoding_error(f"{path}, row {row_number}")
            yield row_number, cells


def _build_decoding_error(location: str) -> StudyError:
    return StudyError(
        f"{location} is not UTF-8 text. Save it as CSV UTF-8, or state its `encoding`, such "
        "as cp1252 or utf-16."
    )


def read_input_table(
    path: str,
    required_columns: Sequence[str],
    optional_columns: Sequence[str] = (),
    encoding: str | None = None,
    sheet_name: str | None = None,
) -> InputTable:
    """Read the rows below the first row that has all `required_columns` as headings.

    In a workbook, every sheet is searched unless `sheet_name` is given.
    """
    scanned_rows: list[list[str]] = [[]]
    try:
        for rows, decimal_marks in _iter_candidate_tables(path, encoding, sheet_name):
            numbered_rows = enumerate(rows, 1)
            for _, header in islice(numbered_rows, _MAX_HEADER_ROW):
                scanned_rows.append(header)
                names = [
                    name
                    for name in (*required_columns, *optional_columns)
                    if _normalize_heading(name) in map(_normalize_heading, header)
                ]
                if set(required_columns) <= set(names):
                    data_rows = dict(_iter_data_rows(path, numbered_rows, header, names))
                    if not data_rows:
                        raise StudyError(f"{path} has no rows below its headings. Add some.")
                    column_texts = map(list, zip(*data_rows.values(), strict=True))
                    used_names = {_normalize_heading(name): name for name in names}
                    columns, unused_columns = {}, []
                    for heading, texts in zip(header, column_texts, strict=True):
                        if name := used_names.get(_normalize_heading(heading)):
                            columns[name] = texts
                        else:
                            unused_columns.append((heading, texts))
                    return InputTable(path, list(data_rows), columns, decimal_marks, unused_columns)
    except csv.Error as error:
        raise StudyError(f"{path} is not a valid table: {error}. Save it as CSV UTF-8.") from error
    if any(_REPLACEMENT_CHARACTER in cell for row in scanned_rows for cell in row):
        raise _build_decoding_error(path)
    likely_header = max(
        scanned_rows, key=lambda row: sum(any(map(str.isalpha, cell)) for cell in row)
    )
    raise StudyError(
        f"{path} needs a row with the headings {', '.join(required_columns)}; it has: "
        f"{', '.join(likely_header)[:200]}."
    )
