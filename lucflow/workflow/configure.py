"""From Snakemake's config to a plan."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from lucflow.config.load import Document, build_study_error, merge_documents, read_yaml
from lucflow.core.errors import LucflowError, StudyError
from lucflow.core.files import PathLike, get_relative_path
from lucflow.models.registry import MODELS, Plugin
from lucflow.results.formats import validate_results_owner
from lucflow.results.layout import Layout
from lucflow.workflow.demo import prepare_demo
from lucflow.workflow.downloads import download_rasters
from lucflow.workflow.misplaced_inputs import find_misplaced_inputs
from lucflow.workflow.plan import Plan
from lucflow.workflow.protocol import OUT_OF_MEMORY_HINT
from lucflow.workflow.resources import ResourceLimits

# The keys of the config that are no part of a study. `study` is the path of a study file.
_WORKFLOW_KEYS = ("study", *ResourceLimits.model_fields)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the run with a message, where Snakemake would print a traceback."""
    try:
        yield
    except (LucflowError, OSError) as error:
        print(f"\nError: {error}", file=sys.stderr)
        sys.exit(1)
    except MemoryError:
        print(f"\nError: The study does not fit in memory. {OUT_OF_MEMORY_HINT}", file=sys.stderr)
        sys.exit(1)


def _find_changes(base: Any, config: Mapping[Any, Any]) -> Document:
    """Return the entries of `config` that `base` lacks or has with another value."""
    changes: Document = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            if nested := _find_changes(base[key], value):
                changes[str(key)] = nested
        elif key not in base or base[key] != value:
            changes[str(key)] = value
    return changes


def _merge_as_snakemake(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{k: _merge_as_snakemake(base.get(k), v) for k, v in changes.items()}}


def _has_study(document: Document) -> bool:
    """Whether `document` is a study or an experiment, and not only keys to merge into one."""
    return "land_use" in document or "studies" in document


def resolve_study(
    config: Document, config_files: Sequence[PathLike], cli_files: Sequence[PathLike]
) -> tuple[PathLike, Document]:
    """Return the study file or the experiment file, and the keys to merge into it.

    Args:
        config: Snakemake's config, in which it has merged `config_files` and --config.
        config_files: Every config file, of the command line and of `configfile:` directives.
        cli_files: Those of --configfile. A study among them replaces that of a directive.
    """
    if not _has_study(config):
        if not config.get("study") and cli_files:
            return cli_files[0], {}  # loading it says what it lacks
        return config.get("study") or prepare_demo(), config
    directive_files = [path for path in config_files if path not in cli_files]
    study_files = [path for path in [*cli_files, *directive_files] if _has_study(read_yaml(path))]
    # `study` wins, unless it is a directive's and the command line gives a study of its own.
    has_cli_study = any(
        path in cli_files and "study" not in read_yaml(path) for path in study_files
    )
    if config.get("study") and not has_cli_study:
        return config["study"], config
    if not study_files:
        raise StudyError(
            "The config is a study, but no config file is. Give `study: PATH` instead."
        )
    # lucflow reads the files itself, since YAML would take the class `no` for false and 010 for 8.
    # What Snakemake's config has beyond them came from --config.
    documents = (yaml.safe_load(Path(path).read_bytes()) for path in [*directive_files, *cli_files])
    options = _find_changes(reduce(_merge_as_snakemake, documents), config)
    study_file = study_files[0]
    merged_files = cli_files if study_file in cli_files else [*directive_files, *cli_files]
    overrides = [read_yaml(path) for path in merged_files if path != study_file]
    return study_file, reduce(merge_documents, [*overrides, options], {})


def remove_workflow_keys(overrides: Document) -> Document:
    return {key: value for key, value in overrides.items() if key not in _WORKFLOW_KEYS}


def validate_plugin_names(plan: Plan, loaded_plugins: dict[str, Plugin]) -> None:
    """The studies of one DAG share the registry, so a model's name must mean the same code in all.

    Args:
        plan: The study that was loaded last.
        loaded_plugins: Those of the earlier studies, by model name. This adds those of `plan`.
    """
    for name in plan.study.registered_models:
        plugin = MODELS[name].plugin
        if plugin and (other := loaded_plugins.setdefault(name, plugin)).digest != plugin.digest:
            paths = " and ".join(get_relative_path(entry.source) for entry in (other, plugin))
            raise StudyError(f"plugins: {paths} both register '{name}'. Give each its own name.")


def load_plan(study_file: PathLike, overrides: Document, layout: Layout | None = None) -> Plan:
    """Load a study, and download the rasters that it names by URL."""
    plan = Plan(get_relative_path(study_file), overrides, layout)
    if problems := find_misplaced_inputs(plan.inputs, plan.study_file):
        raise build_study_error(plan.study_file, problems)
    validate_results_owner(plan.layout, plan.study_file)
    download_rasters(plan.inputs, plan.study_file)
    plan.cell_count, plan.feature_count  # noqa: B018 (a bad raster must fail here, not in a rule)
    return plan
