"""The experiment file: studies × variants × grid × seeds, expanded into runs."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lucflow.config.fields import File, Text, ensure_list
from lucflow.config.load import (
    Document,
    build_study_error,
    merge_documents,
    read_yaml,
    validate_document,
)
from lucflow.config.model_schema import parse_literals
from lucflow.config.schema import Seed, Study
from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike, get_relative_path, sanitize_file_name
from lucflow.core.serialization import StrictModel

MAX_RUN_COUNT = 10_000
_GRID_DIRECTORY_PATTERN = re.compile(r"[\w.=,-]{0,99}\w", re.ASCII)

type _NonEmptyList[T] = Annotated[list[T], BeforeValidator(ensure_list), Field(min_length=1)]


class Experiment(StrictModel):
    """The keys of an experiment file. Any key of a study may stand beside them."""

    name: Text
    studies: _NonEmptyList[File]
    seeds: _NonEmptyList[Seed] | None = None
    variants: Annotated[dict[Text, Document | None], Field(min_length=1)] = {"default": {}}
    grid: dict[Text, _NonEmptyList[Any]] = {}
    target: Literal["evaluate", "backtest"] = "evaluate"


@dataclass(frozen=True)
class RunSpec:
    """One study with one variant, one point of the grid and one seed.

    Attributes:
        labels: Its values in the tables' columns `study`, `variant`, `seed` and the grid's keys.
        name: Its directory under runs/, which other runs of the experiment do not affect.
    """

    labels: dict[str, Any]
    name: str
    study_file: Path
    overrides: Document


def is_experiment_file(path: PathLike) -> bool:
    return "studies" in read_yaml(path)


def _format_grid_value(value: Any) -> Any:
    """Return a number, or else text."""
    parsed = parse_literals(value)
    is_scalar = isinstance(parsed, str | int | float) and not isinstance(parsed, bool)
    return parsed if is_scalar else json.dumps(parsed, ensure_ascii=False).replace('"', "")


def _get_study_label(study_file: Path, document: Document) -> str:
    """`lucflow init` names every file study.yaml, so its directory tells more."""
    default = study_file.absolute().parent.name if study_file.stem == "study" else study_file.stem
    return str(document.get("name") or default)


def _find_duplicates(key: str, values: Iterable[object]) -> Iterator[str]:
    """Letter case is ignored, as it is by some file systems."""
    for value, count in Counter(str(value).casefold() for value in values).items():
        if count > 1:
            yield f"{key}: '{value}' is there twice. Remove or rename one."


def _find_problems(experiment: Experiment, common: Document) -> Iterator[str]:
    yield from _find_duplicates("seeds", experiment.seeds or ())
    yield from _find_duplicates("variants", experiment.variants)
    for key, values in experiment.grid.items():
        yield from _find_duplicates(f"grid.{key}", map(_format_grid_value, values))
    sections = {f"variants.{name}.": keys or {} for name, keys in experiment.variants.items()}
    for prefix, keys in {"": common, "grid.": experiment.grid, **sections}.items():
        if "seed" in keys:
            yield f"{prefix}seed: an experiment lists its seeds under `seeds`."
        if "name" in keys:
            yield f"{prefix}name: a run is named after its study and its variant. Remove it."


def _merge_overrides(layers: Iterable[Document], study: Document, directory: Path) -> Document:
    """Merge `layers`, whose `plugins` add to those of `study`.

    Args:
        directory: The experiment file's, relative to the study file's.
    """
    overrides: Document = reduce(merge_documents, layers, {})
    if plugins := overrides.get("plugins"):
        overrides["plugins"] = ensure_list(study.get("plugins") or []) + [
            (directory / Path(name).expanduser()).as_posix() if name.endswith(".py") else name
            for name in map(str, ensure_list(plugins))
        ]
    return overrides


def _iter_grid_points(experiment: Experiment) -> Iterator[tuple[dict[str, Any], list[Document]]]:
    """Yield each point's labels by key, and its values as nested documents."""
    for values in product(*experiment.grid.values()):
        point = dict(zip(experiment.grid, values, strict=True))
        documents = [
            reduce(lambda nested, part: {part: nested}, reversed(key.split(".")), value)
            for key, value in point.items()
        ]
        yield {key: _format_grid_value(value) for key, value in point.items()}, documents


def _format_run_name(study: str, variant: str, grid_labels: dict[str, Any], seed: object) -> str:
    """Return a name such as "valley/deep/learning_rate=0.05/seed-0"."""
    parts = [sanitize_file_name(study), sanitize_file_name(variant)]
    if point := ",".join(f"{k.rpartition('.')[2]}={v}" for k, v in sorted(grid_labels.items())):
        is_safe = _GRID_DIRECTORY_PATTERN.fullmatch(point)
        parts.append(point if is_safe else sanitize_file_name(point))
    return "/".join([*parts, f"seed-{seed}"])


def _iter_runs(
    experiment: Experiment, common: Document, studies: dict[Path, Document], directory: Path
) -> Iterator[RunSpec]:
    for (study_file, study), (variant, keys), (grid_labels, grid_documents) in product(
        studies.items(), experiment.variants.items(), _iter_grid_points(experiment)
    ):
        label = _get_study_label(study_file, study)
        plugin_directory = Path(get_relative_path(directory.resolve(), study_file.parent.resolve()))
        overrides = _merge_overrides([common, keys or {}, *grid_documents], study, plugin_directory)
        for seed in experiment.seeds or [parse_literals(study.get("seed") or 0)]:
            yield RunSpec(
                labels={"study": label, "variant": variant, "seed": seed, **grid_labels},
                name=_format_run_name(label, variant, grid_labels, seed),
                study_file=study_file,
                overrides=overrides | {"seed": seed},
            )


def load_experiment(
    path: PathLike, overrides: Document | None = None
) -> tuple[Experiment, list[RunSpec]]:
    """Read an experiment file, and list its runs. Their studies are not yet validated.

    Args:
        path: Path of the experiment file.
        overrides: Keys to merge into the file's.

    Raises:
        StudyError: The file is invalid, or has more than `MAX_RUN_COUNT` runs.
    """
    merged = merge_documents(read_yaml(path), overrides or {})
    if "land_use" in merged and "studies" not in merged:
        raise StudyError(f"{path} is a study, but an experiment is needed: a file with `studies`.")
    document = {"name": Path(path).stem} | {k: v for k, v in merged.items() if v is not None}
    common_keys = Study.model_fields.keys() - Experiment.model_fields.keys()
    common = {key: document.pop(key) for key in list(document) if key in common_keys}
    experiment = validate_document(Experiment, document, path)
    factors = [experiment.studies, experiment.variants, *experiment.grid.values()]
    sizes = [*map(len, factors), len(experiment.seeds or [0])]
    if (run_count := math.prod(sizes)) > MAX_RUN_COUNT:
        raise StudyError(
            f"{path} has {run_count:,} runs: studies × variants × grid × seeds is "
            f"{' × '.join(map(str, sizes))}. The limit is {MAX_RUN_COUNT:,}."
        )
    directory = Path(path).absolute().parent
    study_files = [
        Path(get_relative_path(directory / Path(os.path.expandvars(file)).expanduser()))
        for file in experiment.studies
    ]
    problems = [
        f"studies: there is no file {file}. Paths are relative to the experiment file."
        for file in study_files
        if not file.is_file()
    ]
    if problems := [*problems, *_find_problems(experiment, common)]:
        raise build_study_error(path, problems)
    studies = {file: read_yaml(file) for file in study_files}
    labels = (_get_study_label(file, studies[file]) for file in study_files)
    if problems := list(_find_duplicates("studies", labels)):
        raise build_study_error(path, [f"{text} A study's `name` labels it." for text in problems])
    return experiment, list(_iter_runs(experiment, common, studies, directory))
