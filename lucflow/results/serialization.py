"""The stored inputs of projections: the trend, the suitability, the masks and the automaton."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from lucflow.allocation.cell_index import Scores
from lucflow.allocation.dinamica import PatchRules
from lucflow.core.array_io import load_arrays, save_arrays
from lucflow.core.files import PathLike, Paths, read_json, select_path, write_json
from lucflow.core.serialization import from_json
from lucflow.core.tiles import Array
from lucflow.demand.trend import Trend
from lucflow.legend import Transition
from lucflow.scenarios.automaton import Automaton

_MASK_FILE = "places.npz"


def _format_transition(transition: Transition) -> str:
    """Return a key of class indices, such as "2-3". File names have class codes instead."""
    return f"{transition.source}-{transition.target}"


def _parse_transition(key: str) -> Transition:
    source, target = key.split("-")
    return Transition(int(source), int(target))


def save_trend(path: str, trend: Trend) -> None:
    save_arrays(path, asdict(trend))


def load_trend(path: str) -> Trend:
    arrays = load_arrays(path).items()
    fields: dict[str, Any] = {name: array if array.ndim else float(array) for name, array in arrays}
    return Trend(**fields)


def save_scores(path: str, scores: Scores) -> None:
    """Write each transition's suitability scores."""
    arrays = {_format_transition(transition): values for transition, values in scores.items()}
    save_arrays(path, arrays)


def load_scores(path: str) -> Scores:
    """Read each transition's suitability scores."""
    return {_parse_transition(key): values for key, values in load_arrays(path).items()}


def load_scores_by_driver_set(paths: Paths, driver_set_ids: Iterable[str]) -> dict[str, Scores]:
    """Read the suitability scores of each of `driver_set_ids` from one of `paths`."""
    return {
        driver_set_id: load_scores(select_path(paths, f"suitability-{driver_set_id}.npz"))
        for driver_set_id in set(driver_set_ids)
    }


def save_masks(directory: PathLike, masks: Mapping[str, Array]) -> None:
    """Write boolean `masks` of shape (height, width), by key, with eight cells to a byte."""
    packed = {str(index): np.packbits(mask, axis=1) for index, mask in enumerate(masks.values())}
    save_arrays(Path(directory, _MASK_FILE), packed | {"keys": np.array(list(masks), str)})


def load_masks(directory: PathLike, width: int) -> Iterator[tuple[str, Array]]:
    """Yield the key of each of a scenario's interventions, and the mask of where it acts."""
    arrays = load_arrays(Path(directory, _MASK_FILE))
    for index, key in enumerate(arrays["keys"].tolist()):
        yield key, np.unpackbits(arrays[str(index)], axis=1, count=width).view(bool)


def save_automaton(path: str, automaton: Automaton) -> None:
    rules_by_key = {
        _format_transition(transition): asdict(rules)
        for transition, rules in automaton.rules.items()
    }
    write_json(path, vars(automaton) | {"rules": rules_by_key})


def load_automaton(path: str) -> Automaton:
    stored = read_json(path)
    rules_by_key = from_json(dict[str, PatchRules], stored.pop("rules"))
    rules_by_transition = {_parse_transition(key): rules for key, rules in rules_by_key.items()}
    return Automaton(rules=rules_by_transition, **stored)
