"""The type of a table row, keyed by column name: the only untyped mapping in the package."""

from typing import Any

Row = dict[str, Any]
