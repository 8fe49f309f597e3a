"""Sentences on what drives change, from response.csv and importance.csv."""

import numpy as np
import pandas as pd

from lucflow.core.rows import Row
from lucflow.report.formatting import format_list, format_number, format_percent

_MIN_ODDS_RATIO = 1.5  # between a driver's most and least favourable value
_MAX_DRIVERS_BY_TRANSITION = 2
_MIN_RELATIVE_LOSS = 0.02
_INPUT_LABELS = {"(neighbourhood)": "the land use around a cell", "(imagery)": "the imagery"}


def _describe_best_value(name: str, curve: pd.DataFrame, settings: Row) -> str:
    """Return where a driver's odds are highest. `curve` is in ascending order of its values."""
    index = int(curve["odds_factor"].to_numpy().argmax())
    value = curve["value"].iloc[index]
    if settings["categorical"]:
        return f"where {name} is {value:g}"
    side = round(2 * index / max(len(curve) - 1, 1))
    rounded = f"{float(f'{value:.2g}'):,g}"
    if settings["distance_to"]:
        return (f"near {name}", f"about {rounded}\u00a0m from {name}", f"far from {name}")[side]
    return f"where {name} is {('low', f'about {rounded}', 'high')[side]}"


def describe_responses(rows: pd.DataFrame, driver_settings: Row) -> str:
    """Complete a sentence that starts with the transition whose curves are `rows`."""
    factors = rows.groupby("driver")["odds_factor"]
    ratios = (factors.max() / factors.min()).nlargest(_MAX_DRIVERS_BY_TRANSITION)
    clauses = []
    for name, ratio in ratios[ratios >= _MIN_ODDS_RATIO].items():
        place = _describe_best_value(str(name), rows[rows["driver"] == name], driver_settings[name])
        rounded = format_number(ratio, ".1f" if ratio < 10 else ",.0f")
        clauses.append(f"{place} ({rounded} times the odds of its least favourable value)")
    return f"is likeliest {format_list(clauses)}" if clauses else "depends little on any driver"


def describe_importance(rows: pd.DataFrame) -> str:
    """Rank the inputs by their `relative_loss`, averaged over transitions by their `area_ha`."""
    losses = {
        _INPUT_LABELS.get(str(name), name): np.average(
            group["relative_loss"], weights=group["area_ha"]
        )
        for name, group in rows.groupby("driver")
    }
    ranked = pd.Series(losses).sort_values(ascending=False)
    strong, weak = ranked[ranked >= _MIN_RELATIVE_LOSS], ranked[ranked < _MIN_RELATIVE_LOSS]
    clauses = [f"{name} ({format_percent(loss)})" for name, loss in strong.items()]
    sentences = []
    if clauses:
        sentences.append(
            f"To tell where land changes, the models rely on {format_list(clauses)}. In brackets "
            "is the part of their score that is lost when that input is shuffled."
        )
    if len(weak):
        sentences.append(f"They gain little or nothing from {format_list(weak.index, 'or')}.")
    return " ".join(sentences)
