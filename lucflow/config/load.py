"""Loading a study file, with error messages that name the key and the remedy."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from lucflow.config.fields import ensure_list
from lucflow.config.scenario_schema import MAX_ZONES
from lucflow.config.schema import Study, create_study_class
from lucflow.config.sources import CLASSIFIED, get_product
from lucflow.config.validation import find_inconsistencies
from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike
from lucflow.models.plugins import load_plugins

Document = dict[str, Any]  # parsed YAML, before schema validation

_MAX_NESTING_DEPTH = 30
_MAX_LISTED_FILES = 5
# A file name in a message, with its band. It excludes keys such as land_use.crs.
_FILE_NAME_PATTERN = re.compile(
    r"\S+\.(?!nodata|crs|maps)[a-z][a-z\d]{1,6}\b(?<!classes)( \(band [^)]+\))?"
)


class _StringLoader(yaml.SafeLoader):
    """Loads every scalar except null as a string, for the schema to convert.

    YAML's implicit typing would read the class `no` as false and the code 010 as 8. The loader
    also rejects duplicate keys and excessive nesting.
    """

    yaml_implicit_resolvers = {
        first_character: [
            (tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))
        ]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > _MAX_NESTING_DEPTH:
            problem = (
                f"this is nested more than {_MAX_NESTING_DEPTH} levels deep; check the brackets"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key_node, _ in node.value:
            key = re.sub(r"^0+(?=\d+$)", "", str(key_node.value))  # 010 and 10 are the same code
            if key in seen_keys:
                problem = f"'{key_node.value}' is given twice; remove one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            seen_keys.add(key)
        return super().construct_mapping(node, deep)


def merge_documents(base: Any, overrides: Any) -> Any:
    """Merge `overrides` into a copy of `base`, recursively. Any value but a mapping is replaced."""
    if not (isinstance(base, Mapping) and isinstance(overrides, Mapping)):
        return overrides
    merged_values = {
        str(key): merge_documents(base.get(str(key)), value) for key, value in overrides.items()
    }
    return {**base, **merged_values}


def _format_validation_error(error: ErrorDetails, document_class: type[BaseModel]) -> str:
    """Format a pydantic error as "dotted.key: message"."""
    # The location also names the failed branch of a union, which is not a key of the file.
    keys = [
        str(key + 1) if isinstance(key, int) and key < MAX_ZONES else str(key)  # lists count from 1
        for key in error["loc"]
        if not re.search(r"\[|^(int|float|constrained-(int|float|str))$", str(key))
    ]
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        schema = document_class.model_json_schema()
        sections = (schema, *schema.get("$defs", {}).values())
        valid_keys = {key for section in sections for key in section.get("properties", ())}
        matches = difflib.get_close_matches(keys[-1], valid_keys - {keys[-1]}, n=1)
        hint = f"Did you mean {matches[0]}?" if matches else "Remove or move it."
        message = f"unknown key. {hint}"
    elif error["type"] == "missing":
        message = "this key is required. Add it."
    elif error["type"] != "value_error" and isinstance(error["input"], str):
        message += f", not '{error['input']}'"
    return f"{'.'.join(keys)}: {message}"


def read_yaml(path: PathLike) -> Document:
    """Read a YAML mapping, with every scalar except null as a string.

    Raises:
        StudyError: `path` cannot be read, or does not hold a valid YAML mapping.
    """
    try:
        with open(path, "rb") as stream:
            document = yaml.load(stream, _StringLoader)
    except OSError as error:
        raise StudyError(
            f"{path}: {error.strerror}. `lucflow init` writes a study file."
        ) from error
    except yaml.reader.ReaderError as error:
        raise StudyError(f"{path} is not Unicode text. Save it as UTF-8.") from error
    except yaml.YAMLError as error:
        raise StudyError(f"{path} is not valid YAML. Fix this:\n{error}") from error
    if not isinstance(document, dict):
        raise StudyError(f"{path} must hold keys and values, with at least land_use.maps.")
    return document


def _strip_key(problem: str) -> str:
    return problem.partition(": ")[2]


def build_study_error(path: PathLike, problems: list[str]) -> StudyError:
    """Build one error that lists the `problems` of the study file `path`.

    Problems that differ only in their key and their file name are merged into one line.
    """
    groups: dict[str, list[str]] = {}
    for problem in dict.fromkeys(problems):
        cause, file_count = _FILE_NAME_PATTERN.subn("", _strip_key(problem))
        groups.setdefault(cause if file_count else problem, []).append(problem)
    lines = [f"The study {path} cannot run:"]
    for first_problem, *similar_problems in groups.values():
        line = f"  - {first_problem}"
        if similar_problems:
            file_names = [
                next(_FILE_NAME_PATTERN.finditer(_strip_key(problem)))[0].strip()
                for problem in similar_problems
            ]
            listing = ", ".join(file_names[:_MAX_LISTED_FILES])
            if len(file_names) > _MAX_LISTED_FILES:
                listing += f" and {len(file_names) - _MAX_LISTED_FILES} more"
            line += f" The same goes for {listing}."
        lines.append(line)
    return StudyError("\n".join(lines))


def _add_implied_keys(document: Document, path: PathLike) -> Document:
    """Add `land_use.maps` for classified imagery, or `land_use.classes` for a STAC land cover."""
    land_use, imagery, stac = (document.get(key, {}) for key in ("land_use", "imagery", "stac"))
    if not all(isinstance(section, dict) for section in (land_use, imagery, stac)):
        return document
    maps = land_use.get("maps")
    if land_use.get("classify"):
        if maps or len(imagery) < 2:
            problem = (
                "land_use.classify: give `imagery` for two years or more, and no land_use.maps."
            )
            raise build_study_error(path, [problem])
        land_use = land_use | {"maps": dict.fromkeys(imagery, CLASSIFIED)}
    elif isinstance(maps, dict) and not stac.get("reclassify"):
        for file in maps.values():
            if product := get_product(str(file)):
                land_use = {"classes": product.classes} | land_use
    return document | {"land_use": land_use}


def validate_document[T: BaseModel](
    document_class: type[T], document: Document, path: PathLike
) -> T:
    """Validate the contents of the file `path`, or raise a StudyError that lists every problem."""
    try:
        return document_class.model_validate(document)
    except ValidationError as error:
        # Each branch of a union reports its own error, and one per key is enough.
        messages = (_format_validation_error(entry, document_class) for entry in error.errors())
        messages_by_key = {message.partition(": ")[0]: message for message in messages}
        raise build_study_error(path, list(messages_by_key.values())) from error


def parse_study(path: PathLike, overrides: Document | None = None) -> Study:
    """Validate a study file against the schema only, without `find_inconsistencies`."""
    document = merge_documents(read_yaml(path), overrides or {})
    if "studies" in document:
        raise StudyError(f"{path} has `studies`, so it is an experiment, but a study is needed.")
    # A section whose lines are all commented out is null.
    sections = {key: value for key, value in document.items() if value is not None}
    document = {"name": Path(path).stem} | sections
    plugins = [str(entry).replace("\\", "/") for entry in ensure_list(document.get("plugins", []))]
    try:
        study_class = create_study_class(load_plugins(plugins, Path(path).parent))
    except StudyError as error:
        raise build_study_error(path, [f"plugins: {error}"]) from error
    return validate_document(study_class, _add_implied_keys(document, path), path)


def load_study(path: PathLike, overrides: Document | None = None) -> Study:
    """Read a study file, and check that its keys are consistent and its files exist.

    Args:
        path: Path of the study file.
        overrides: Keys to merge into the file's, nested as they are in the file.

    Returns:
        The study's settings, with every default filled in.

    Raises:
        LucflowError: The study is invalid. The message lists each problem with its remedy.

    Examples:
        >>> lucflow.load_study("valley/study.yaml", {"seed": 1}).seed
        1
    """
    study = parse_study(path, overrides)
    if problems := find_inconsistencies(study, Path(path).parent):
        raise build_study_error(path, problems)
    return study
