"""Migrations of what earlier releases stored, as far as they need no study.

Release 0.1.0 wrote format 1, and 0.2.0 format 2. Format 1 had no manifests: they are derived from
the study, in `lucflow.workflow.legacy_manifests`.
"""

from collections.abc import Mapping
from typing import Any

# Where format 1 kept its prepared imagery, relative to the results directory.
FORMAT_1_PATCH_DIRECTORY = "work/patches"
_FORMAT_1_IMAGE_PREFIX = "image-"

# Format 2's field names in the settings of the cached rules, with today's names.
_TRAINING_FIELDS = {
    "unit": "transition_key",
    "lessons": "training_pairs",
    "given": "overrides",
    "tuned": "is_tuned",
}
_TRAINING_PAIR_FIELDS = {"scene": "state", "outcome": "end_year"}
_STATE_FIELDS = {"previous": "previous_year"}
_DRIVER_FIELDS = {"categorical": "is_categorical"}
_IMAGERY_FIELDS = {"shows": "map_year"}

# By rule, the dotted paths of the flattened settings. None of the rule `fetch` has changed.
_FORMAT_2_SEARCH_SPACE = {
    "learning_rate": [0.005, 0.2, False],
    "decay_every": [0.1, 0.5, False],
    "momentum": [0.03, 0.5, True],
    "gradient_noise": [1e-5, 0.03, False],
}
_SETTING_PATHS = {
    "train_model": _TRAINING_FIELDS,
    "run_trial": {f"training.{old}": f"training.{new}" for old, new in _TRAINING_FIELDS.items()},
    "run_experiment": {
        "lessons": "training_pairs",
        "test.scene.year": "test_pair.state.year",
        "test.scene.previous": "test_pair.state.previous_year",
        "test.scene.drivers": "test_pair.state.drivers",
        "test.scene.imagery": "test_pair.state.imagery",  # only if there is none
        "test.scene.imagery.year": "test_pair.state.imagery.year",
        "test.scene.imagery.shows": "test_pair.state.imagery.map_year",
        "test.outcome": "test_pair.end_year",
    },
}


def get_format_1_image_path(file_name: str) -> str:
    """Return the relative path at which format 1 kept an imagery file such as "2000.npy"."""
    return f"{FORMAT_1_PATCH_DIRECTORY}/{_FORMAT_1_IMAGE_PREFIX}{file_name}"


def migrate_image_file_name(file_name: str) -> str:
    """Return today's name, such as "2000.npy", for an imagery file of any format."""
    return file_name.removeprefix(_FORMAT_1_IMAGE_PREFIX)


def migrate_model_metadata(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed model.json of format 1 or 2 in format 2."""
    if stored["format_version"] == 1:
        return stored | {"format_version": 2, "versions": {"lucflow": "0.1.0"}}
    return stored


def migrate_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed manifest with today's field names in its settings.

    Only format 2, which has no `stage` key, is translated, and only for the cached rules:
    `keep_models` compares their settings with the study's. All other jobs are rerun anyway.
    """
    if "stage" in stored:
        return stored
    cache_key = stored["recipe"]
    rule = cache_key["job"].partition("/")[0]
    settings = _rename_keys(cache_key["settings"], _SETTING_PATHS.get(rule, {}))
    # Lists and dictionaries are not flattened, so the specs within them have keys of their own.
    for path in settings.keys() & {"training_pairs", "training.training_pairs"}:
        settings[path] = [_migrate_training_pair(pair) for pair in settings[path]]
    for path in settings.keys() & {"test_pair.state.drivers"}:
        settings[path] = _migrate_drivers(settings[path])
    if rule in ("train_model", "run_trial"):
        settings["plugin_digest" if rule == "train_model" else "training.plugin_digest"] = ""
    if rule == "run_trial":
        settings["search_space"] = _FORMAT_2_SEARCH_SPACE
    if settings.get("model") == "logistic":
        settings["model_settings.penalty"] = 1.0
    return stored | {"recipe": cache_key | {"settings": settings}}


def _rename_keys(fields: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _migrate_drivers(drivers: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of `drivers` are the user's names, which stay."""
    return {name: _rename_keys(driver, _DRIVER_FIELDS) for name, driver in drivers.items()}


def _migrate_training_pair(stored: Mapping[str, Any]) -> dict[str, Any]:
    pair = _rename_keys(stored, _TRAINING_PAIR_FIELDS)
    state = _rename_keys(pair["state"], _STATE_FIELDS)
    state["drivers"] = _migrate_drivers(state["drivers"])
    if state["imagery"] is not None:
        state["imagery"] = _rename_keys(state["imagery"], _IMAGERY_FIELDS)
    return pair | {"state": state}
