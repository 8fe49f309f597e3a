"""Formatting of numbers, lists and model names for the report."""

import math
import textwrap
from collections.abc import Iterable, Sequence

from lucflow.models.registry import MODELS

MODEL_DESCRIPTIONS = {
    "logistic": (
        "logistic regression on any drivers and each class's nearness, as established tools use"
    ),
    "weights-of-evidence": "weights of evidence",
    "forest": "a random forest on any drivers and each class's nearness",
    "boosting": (
        "gradient-boosted trees on any drivers and on a cell's surroundings at several scales"
    ),
    "geo-net": "a small neural network on any drivers, the neighbours and the coordinates",
    "conv-net": "a convolutional network that also sees a window of the imagery or the map",
    "cdae-net": "a neural network on what an autoencoder found in the imagery or the map",
    "cdae-forest": "a random forest on what an autoencoder found in the imagery or the map",
    "field-net": "a convolutional network that reads whole maps at once",
    "ensemble": "a weighted mean of the other models",
}
_MODEL_DISPLAY_NAMES = {
    "logistic": "logistic regression",
    "weights-of-evidence": "weights of evidence",
    "forest": "a random forest",
    "boosting": "gradient-boosted trees",
}


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    """Format `value` with a typographic minus and an unsigned zero. None and NaN give a dash."""
    if value is None or math.isnan(value):
        return "–"
    # The option "z" turns negative zero positive. It precedes the separator and the precision.
    marker = "," if "," in format_spec else "."
    text = format(value, format_spec.replace(marker, f"z{marker}"))
    return text.replace("-", "−") if text.strip("+0.") else text.lstrip("+")


def format_integer(value: float) -> str:
    """Round `value`, and separate its thousands."""
    return format_number(value, ",.0f")


def format_quantity(value: float, sign_option: str = "") -> str:
    """Format `value` with thousands separators, and one decimal if 0.05 < |value| < 10."""
    decimals = 1 if 0.05 < abs(value) < 10 else 0
    return format_number(value, f"{sign_option},.{decimals}f")


def format_signed(value: float) -> str:
    """Format `value` as `format_quantity` does, with a plus sign if it is positive."""
    return format_quantity(value, sign_option="+")


def format_range(lowest: float, highest: float, is_signed: bool = False) -> str:
    """Format a range as "3 to 12"; it is "" if both ends read the same."""
    ends = [format_quantity(end, "+" if is_signed else "") for end in (lowest, highest)]
    return "" if ends[0] == ends[1] else "\u00a0to\u00a0".join(ends)


def format_estimate(
    value: float, lowest: float, highest: float, unit: str = "", is_signed: bool = True
) -> str:
    """Format `value` and its range, as in "+7 ha (+3 to +12)"."""
    text = format_quantity(value, "+" if is_signed else "") + (f"\u00a0{unit}" if unit else "")
    range_text = format_range(lowest, highest, is_signed)
    return f"{text} ({range_text})" if range_text else text


def format_table_estimate(
    value: float, lowest: float, highest: float, is_signed: bool = False
) -> str:
    """Format as `format_estimate` does, with the range on its own line so that a table fits."""
    return format_estimate(value, lowest, highest, is_signed=is_signed).replace(" (", "\n(")


def format_percent(fraction: float, decimals: int = 0) -> str:
    if math.isnan(fraction):
        return "–"
    return format_number(100 * fraction, f".{decimals}f") + "\u00a0%"


def format_distance(km: float) -> str:
    """Format a distance to two significant digits, in metres if it is under 1 km."""
    rounded = float(f"{km:.2g}")
    return f"{1000 * rounded:g}\u00a0m" if rounded < 1 else f"{rounded:,g}\u00a0km"


def format_list(items: Iterable[object], conjunction: str = "and") -> str:
    """Join `items` as in "a, b and c"."""
    *first_items, last_item = [str(item) for item in items] or [""]
    return f"{', '.join(first_items)} {conjunction} {last_item}" if first_items else last_item


def describe_models(names: Sequence[str]) -> str:
    """Return a phrase for how a projection combines the models `names`."""
    members = [
        _MODEL_DISPLAY_NAMES.get(name, name) for name in names if not MODELS[name].is_ensemble
    ]
    if len(members) < 2:
        return members[0]
    if len(members) < len(names):
        return f"a blend of {format_list(members)}"
    return f"the best of {format_list(members)} for each transition"


def wrap_label(label: str, width: int = 26) -> str:
    """Wrap a chart label to at most three lines of `width` characters."""
    return textwrap.fill(label, width, max_lines=3, placeholder="…")
