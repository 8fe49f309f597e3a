"""Parsing years from file names. In a series of names, the year is the number that varies."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import PurePosixPath
from typing import NamedTuple

_NUMBER_PATTERN = re.compile(r"\d+")
_YEAR_GROUP = r"((?:1[89]|2[01])\d\d)"
_DATE_PATTERNS = (
    rf"{_YEAR_GROUP}",
    rf"{_YEAR_GROUP}(?:0[1-9]|1[0-2])(?:[0-3]\d)?",  # YYYYMM or YYYYMMDD
    rf"{_YEAR_GROUP}[0-3]\d\d",  # YYYY and the day of the year
    rf"[0-3]\d[0-3]\d{_YEAR_GROUP}",  # DDMMYYYY or MMDDYYYY
)


class YearRange(NamedTuple):
    """The years in a file name. A map is dated by `earliest`, and a driver by `latest`."""

    earliest: int | None = None
    latest: int | None = None


def _parse_year(digits: str) -> int | None:
    """Return the year of `digits`, or None if they are neither a year nor a date."""
    for pattern in _DATE_PATTERNS:
        if match := re.fullmatch(pattern, digits):
            return int(match[1])
    return None


def find_years(text: str) -> list[int]:
    """List the years in `text`, whether they stand alone or are part of a date."""
    return [year for digits in _NUMBER_PATTERN.findall(text) if (year := _parse_year(digits))]


def remove_years(text: str) -> str:
    """Remove the years and dates from `text`, and then any separators at its ends."""
    stripped = _NUMBER_PATTERN.sub(lambda match: "" if _parse_year(match[0]) else match[0], text)
    return stripped.strip(" _-./")


def get_name_pattern(name: str) -> str:
    """Replace each number in `name` by "#". Names with the same pattern form a series."""
    return _NUMBER_PATTERN.sub("#", name.casefold())


def _parse_single_name(name: str) -> YearRange:
    """Date a file on its own. A parent directory counts only if its whole name is a year."""
    path = PurePosixPath(name)
    years = find_years(path.name) or [
        year for part in path.parts if part.isdecimal() for year in find_years(part)
    ]
    return YearRange(min(years, default=None), max(years, default=None))


def _iter_year_columns(columns: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    """Yield the years of each column that holds only years, and not all the same."""
    for column in columns:
        years = [_parse_year(digits) or 0 for digits in column]
        if len(set(years)) > 1 and all(years):
            yield years


def _iter_two_digit_year_columns(columns: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    """Yield each varying two-digit column as past years, unless it is a counter (01, 02, ...)."""
    current_year = date.today().year
    for column in columns:
        if any(len(digits) != 2 for digits in column):
            continue
        numbers = sorted({int(digits) for digits in column})
        is_counter = numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
        if len(numbers) > 1 and not is_counter:
            yield [current_year - (current_year - int(digits)) % 100 for digits in column]


def parse_series_years(names: Sequence[str], allow_two_digits: bool = True) -> list[YearRange]:
    """Return the years of each of `names`, which must have the same pattern.

    Args:
        names: Relative paths without their suffixes.
        allow_two_digits: Whether to read "95" as 1995, if no name has a four-digit year.
    """
    # Column i holds the i-th number of every name.
    columns = list(zip(*map(_NUMBER_PATTERN.findall, names), strict=True))
    year_columns = list(_iter_year_columns(columns))
    if (
        not year_columns
        and allow_two_digits
        and not any(_parse_single_name(name).earliest for name in names)
    ):
        year_columns = list(_iter_two_digit_year_columns(columns))[:1]
    if not year_columns:
        return [_parse_single_name(name) for name in names]
    primary_years = min(year_columns, key=lambda years: (-len(set(years)), sum(years)))
    return [
        YearRange(earliest=year, latest=max(all_years))
        for year, *all_years in zip(primary_years, *year_columns, strict=True)
    ]
