"""Which paths in a results directory are lucflow's, as regular expressions."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lucflow.geo.styles import get_style_paths
from lucflow.models.registry import MODELS
from lucflow.results.layout import (
    ABLATION_TABLES,
    ALL_TRANSITIONS,
    ALLOCATORS,
    BACKTEST_TABLES,
    BEST,
    CHANGE_TABLES,
    FAILURE_FILE,
    FLAG_FILE,
    SCENARIO_TABLES,
    SCORE_TABLES,
    Layout,
)

NUMERIC_WILDCARDS = ("year", "part", "batch", "trial", "seed")
# The transition key of a model's one placeholder job, until the transitions are selected.
PENDING = "pending"
_WILDCARDS = dict.fromkeys(NUMERIC_WILDCARDS, r"\d+") | {
    "period": r"\d+-\d+",
    "transition": rf"\d+-\d+|{ALL_TRANSITIONS}|{PENDING}",
    "scenario": "[^/]+",
    "other": "[^/]+",
    "driver_set": r"\w+",
    "variant": "[^/]+",
    "source": r"elevation|[a-z-]+\.\d+",
    "driver": ".+",
}
_TABLES = (
    *CHANGE_TABLES,
    *SCORE_TABLES,
    *BACKTEST_TABLES,
    *SCENARIO_TABLES,
    *ABLATION_TABLES,
    "classification",
    "importance",
    "landscape",
    "driver_association",
    "response",
    "tuning",
)
# Formats 1 and 2 also have an areas.csv there.
PROJECTION_FILE_REGEX = (
    r"(?:realisations/)?\d+(?:-\d+)?\.(?:tif|qml|tif\.aux\.xml)"
    rf"|\d+-(?:probability|frequency)\.tif|(?:areas|held_back)\.csv|{re.escape(FAILURE_FILE)}"
)
_ASSESSMENT_FILE_REGEX = rf"(?:{'|'.join(SCENARIO_TABLES)}|landscape)\.csv"
_FIGURE_FILE_REGEX = r"[^/]+\.(?:svg|png)"

_layout = Layout(".")
_STYLED_MAPS = [
    _layout.get_prepared_map_path("{year}"),
    _layout.get_other_map_path("{other}"),
    *(_layout.get_simulation_path("{model}", allocator) for allocator in ALLOCATORS),
]
_FILES = [
    *_STYLED_MAPS,
    *(style for path in _STYLED_MAPS for style in get_style_paths(path)),
    *map(_layout.get_table_path, _TABLES),
    _layout.get_source_path("{source}"),
    _layout.get_source_path("slope"),
    _layout.get_attribution_path("{source}"),
    _layout.get_classified_map_path("{year}"),
    _layout.get_accuracy_path("{year}"),
    _layout.get_index_map_path("{year}"),
    _layout.get_metadata_path("{year}"),
    _layout.get_driver_path("{driver}"),
    _layout.get_driver_summary_path("{driver}"),
    _layout.get_feature_path("{driver}"),
    _layout.get_image_path("{year}"),
    _layout.get_image_summary_path("{year}"),
    _layout.get_transitions_path("{period}"),
    _layout.get_samples_path("{period}"),
    _layout.get_patch_rules_path("{period}"),
    _layout.get_trend_path("{period}"),
    _layout.get_automaton_path("{period}"),
    _layout.get_rating_path("{period}", "{driver_set}", "{part}"),
    _layout.get_suitability_path("{period}", "{driver_set}"),
    _layout.get_choice_path("{period}"),
    _layout.get_prediction_path("{model}", "{part}"),
    _layout.get_scores_path("{model}"),
    _layout.get_other_scores_path("{other}"),
    _layout.get_trial_path("{model}", "{transition}", "{trial}"),
    _layout.get_tuning_path("{model}"),
    _layout.get_experiment_path("{model}", "{variant}", "{seed}"),
    _layout.provenance_path,
    _layout.report_path,
    _layout.methods_path,
]
# Each output that is a directory, with a regex for the names of its files.
_DIRECTORIES = {
    _layout.get_model_directory("{period}", "{model}", "{transition}"): (
        r"model\.json|(?:arrays|validation)\.npz|(?:log|weights)\.csv"
    ),
    _layout.get_probability_directory("{model}"): r"\d+-\d+\.tif",
    _layout.get_projection_directory("{scenario}"): PROJECTION_FILE_REGEX,
    _layout.get_batch_directory("{scenario}", "{batch}"): PROJECTION_FILE_REGEX,
    _layout.get_backtest_directory("projection"): PROJECTION_FILE_REGEX,
    _layout.get_backtest_directory(
        "baseline"
    ): f"(?:(?:forest|weights-of-evidence)/)?(?:{PROJECTION_FILE_REGEX})",
    _layout.get_interventions_directory(
        "{scenario}"
    ): r"trend-\d+\.tif|(?:levers|population)\.csv|places\.npz",
    _layout.get_assessment_directory("{scenario}"): _ASSESSMENT_FILE_REGEX,
    _layout.backtest_assessment_directory: _ASSESSMENT_FILE_REGEX,
    _layout.get_figure_directory("report"): _FIGURE_FILE_REGEX,
    _layout.get_figure_directory("paper"): _FIGURE_FILE_REGEX,
    _layout.get_figure_directory("ablation"): _FIGURE_FILE_REGEX,
    _layout.get_figure_directory("maps/{scenario}"): _FIGURE_FILE_REGEX,
}


def get_wildcard_constraints() -> dict[str, str]:
    """Return each wildcard's regex. That of `model` has the plugins' models that are loaded."""
    return _WILDCARDS | {"model": "|".join([*MODELS, BEST])}


def _build_regex(templates: Iterable[str]) -> str:
    """Return a regex that matches any of `templates`, relative to the results directory."""
    wildcards, alternatives = get_wildcard_constraints(), []
    for template in templates:
        parts = re.split(r"\{(\w+)\}", _layout.get_relative_path(template))
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = (f"(?:{wildcards[name]})" for name in parts[1::2])
        alternatives.append("".join(parts))
    return f"(?:{'|'.join(alternatives)})"


class ResultRegexes(NamedTuple):
    directory: str  # an output that is a directory
    member: str  # a file in one
    output: str
    file: str  # any file of an output, or a directory's flag


@cache
def _build_regexes(model_count: int) -> ResultRegexes:
    """`model_count` is the cache's key, since plugins only add to `MODELS`."""
    directory, file = _build_regex(_DIRECTORIES), _build_regex(_FILES)
    member = "|".join(
        f"{_build_regex([template])}/(?:{names})" for template, names in _DIRECTORIES.items()
    )
    flag = f"{directory}/{re.escape(FLAG_FILE)}"
    return ResultRegexes(directory, member, f"{file}|{directory}", f"{file}|{member}|{flag}")


def get_regexes() -> ResultRegexes:
    return _build_regexes(len(MODELS))


_METADATA_DIRECTORIES = ("set-aside", "records", "logs", "benchmarks")
# The entries of a results directory that lucflow writes to.
RESERVED_NAMES = {
    _layout.get_relative_path(path).partition("/")[0] for path in (*_FILES, *_DIRECTORIES)
} | {
    "study.json",
    "downloads",
    *_METADATA_DIRECTORIES,
}


def is_output(layout: Layout, path: str) -> bool:
    """Whether `path` is a file or directory that one of lucflow's jobs makes, for some study."""
    relative_path = layout.get_relative_path(path)
    return relative_path != path and bool(re.fullmatch(get_regexes().output, relative_path))


def get_output_directory(layout: Layout, path: str) -> str | None:
    """Return the output directory that `path` is or lies in, if there is one."""
    match = re.match(rf"{get_regexes().directory}(?=/|$)", layout.get_relative_path(path))
    return layout / match[0] if match else None


def find_result_files(layout: Layout) -> Iterator[str]:
    """Yield each file on disk that has the name of a result, whoever wrote it."""
    # Each name is walked on its own, since it may be a link to another disk.
    for reserved_name in sorted(RESERVED_NAMES.difference(_METADATA_DIRECTORIES)):
        root = layout / reserved_name
        paths = [
            f"{Path(parent).as_posix()}/{file_name}"
            for parent, _, file_names in os.walk(root)
            for file_name in file_names
        ]
        for path in [root] if os.path.isfile(root) else paths:
            if re.fullmatch(get_regexes().file, layout.get_relative_path(path)):
                yield path
