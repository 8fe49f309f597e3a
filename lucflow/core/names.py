"""Matching the names that users type against the names in their files."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from lucflow.core.errors import StudyError

_MAX_LISTED_NAMES = 12


def format_value(value: object) -> str:
    """Convert an attribute value to stripped text, so that 7 and 7.0 both give "7"."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(value).strip())


def normalize_name(name: str) -> str:
    """Normalise case, white space and Unicode form, and the zeros of an integer code.

    Spreadsheets drop leading zeros, so "007", "7.0" and "7" all give "7".
    """
    normalized = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", normalized)


class NameIndex:
    """Looks up a name in a list: by exact match, or else by a unique normalised match.

    Args:
        description: What the names denote; completes "there is no ..." in the error message.
        names: The valid names.
    """

    def __init__(self, description: str, names: Sequence[str]) -> None:
        self._description = description
        self._names = list(names)
        self._index_by_name = {name: index for index, name in enumerate(names)}
        self._indices_by_normalized_name: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._indices_by_normalized_name.setdefault(normalize_name(name), []).append(index)

    def get_index(self, name: str) -> int:
        """Return the index of `name`, or raise a StudyError that lists valid names."""
        if name in self._index_by_name:
            return self._index_by_name[name]
        if len(matches := self._indices_by_normalized_name.get(normalize_name(name), [])) == 1:
            return matches[0]
        suggestions = self._names
        if len(suggestions) > _MAX_LISTED_NAMES:
            suggestions = [*difflib.get_close_matches(name, suggestions, n=5, cutoff=0), "…"]
        raise StudyError(
            f"there is no {self._description} '{name}'. Use one of: {', '.join(suggestions)}."
        )
