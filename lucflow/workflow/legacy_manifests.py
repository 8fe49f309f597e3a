"""Manifests for the trained models of format 1, which had none, so that `keep_models` applies."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lucflow.core.files import compute_fingerprint, format_json
from lucflow.core.migrations import FORMAT_1_PATCH_DIRECTORY
from lucflow.models.metadata import read_model_metadata
from lucflow.models.registry import MODELS
from lucflow.results.checksums import compute_contents
from lucflow.results.formats import get_stored_layout
from lucflow.results.manifests import CacheKey, Manifest, flatten_settings
from lucflow.results.metadata import RasterMetadata
from lucflow.results.specs import get_layer_paths
from lucflow.workflow.plan import Plan, add_encoders
from lucflow.workflow.settings import UnknownJobError, get_job_settings


def migrate_v1_manifests(plan: Plan) -> dict[str, Manifest]:
    """Return the manifests, by directory, of the models of format 1 that the study still has."""
    manifests = {}
    if os.path.isdir(plan.layout / FORMAT_1_PATCH_DIRECTORY):
        for path in Path(plan.layout / "models").glob("*/*/*/model.json"):
            with suppress(OSError, ValueError, KeyError, UnknownJobError):
                manifests[path.parent.as_posix()] = _migrate_v1_manifest(plan, path.parent)
    return manifests


def _migrate_v1_manifest(plan: Plan, directory: Path) -> Manifest:
    """Use the model.json in `directory`, and the files in work/ that the model was trained on."""
    job_name = "/".join(["train_model", *directory.parts[-3:]])
    layout, settings = plan.layout, get_job_settings(plan, job_name)
    period, model = settings.period, settings.model
    model_metadata = read_model_metadata(directory)

    # The inputs of the rule `train_model`, each with the path that format 1 gave it.
    paths = [layout.get_transitions_path(period), layout.get_samples_path(period)]
    for name in add_encoders([*MODELS[model].dependencies, *settings.members]):
        paths += [
            path.as_posix()
            for path in Path(layout.get_model_directory(period, name, "")).glob("*/")
        ]
    if settings.is_tuned:
        paths.append(layout.get_tuning_path(model))
    stored_paths = dict(zip(paths, paths, strict=True))
    stored_layers = get_layer_paths(get_stored_layout(layout), settings.training_pairs)
    for kind, layer_paths in get_layer_paths(layout, settings.training_pairs).items():
        stored_paths.update(zip(layer_paths, stored_layers[kind], strict=True))
    contents = {path: compute_contents(stored) for path, stored in stored_paths.items()}
    # The raster metadata of format 1 also had the classes' colours.
    metadata_path = layout.get_metadata_path(period.end)
    metadata_json = format_json(RasterMetadata.from_file(metadata_path).to_json())
    contents[metadata_path] = {".": hashlib.sha256(metadata_json.encode()).hexdigest()}

    compared_keys = set(settings.overrides) - set(
        plan.study.get_search_space(model) if settings.is_tuned else ()
    )
    overrides = settings.overrides | model_metadata.settings.model_dump(include=compared_keys)
    key = CacheKey(
        job=job_name,
        settings=flatten_settings(replace(settings, overrides=overrides, seed=model_metadata.seed)),
        code="unknown",
        files={},
        inputs={
            layout.get_relative_path(path): compute_fingerprint(files)
            for path, files in contents.items()
        },
    )
    return Manifest(key, compute_contents(str(directory)))
