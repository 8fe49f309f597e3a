"""Schema of the study file's keys that depend on which models are registered."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, create_model

from lucflow.config.fields import TransitionName, ensure_list
from lucflow.core.serialization import StrictModel
from lucflow.models.registry import MODELS
from lucflow.models.settings import STUDY_LEVEL_KEYS, PluginEstimatorSettings


def parse_literals(value: Any) -> Any:
    """Convert text such as "3", "0.5" and "true", also within lists, for a key without a type."""
    if isinstance(value, list):
        return [*map(parse_literals, value)]
    if isinstance(value, dict):
        return {key: parse_literals(entry) for key, entry in value.items()}
    if not isinstance(value, str):
        return value
    for parse in (int, float):
        with suppress(ValueError):
            return parse(value)
    return {"true": True, "false": False}.get(value.lower(), value)


def _create_plugin_fields(model_name: str) -> dict[str, Any]:
    """A number stays a number, but scikit-learn's parameters take several types."""
    entry = MODELS[model_name]
    types: dict[type, Any] = {bool: bool, int: int | float, float: int | float, str: str}
    if entry.settings_class is PluginEstimatorSettings:
        types = {}
    untyped = Annotated[Any, BeforeValidator(parse_literals)]
    return {
        key: (types.get(type(default), untyped), default)
        for key, default in (entry.plugin.defaults.items() if entry.plugin else ())
    }


class DynamicModel(StrictModel):
    # A class created at run time has no source code, and pydantic's search for it is slow.
    model_config = ConfigDict(use_attribute_docstrings=False)


def _create_settings_field(model_name: str) -> Any:
    """Create the (type, default) of `model_settings.<model_name>`, without study-level keys."""
    entry = MODELS[model_name]
    class_name = model_name.title().replace("-", "")
    fields = _create_plugin_fields(model_name)
    for key, field in entry.settings_class.model_fields.items():
        if key in STUDY_LEVEL_KEYS:
            continue
        # A subclass that only changes a default inherits the description.
        definitions = (
            getattr(base, "model_fields", {}).get(key) for base in entry.settings_class.__mro__
        )
        description = next(
            (
                definition.description
                for definition in definitions
                if definition and definition.description
            ),
            None,
        )
        annotations = (field.annotation, *field.metadata, Field(description=description))
        fields[key] = (Annotated[annotations], fields.get(key, (None, field.default))[1])
    section: Any = create_model(class_name, __base__=DynamicModel, **fields)
    if entry.scope == "one transition":
        transitions_field: Any = (
            dict[TransitionName, section],
            Field({}, description="Overrides of any of these keys, by transition."),
        )
        section = create_model(
            f"{class_name}Settings", __base__=section, transitions=transitions_field
        )
    return section, Field(default_factory=section)


def create_model_settings_class(model_names: Iterable[str]) -> Any:
    """Create the type of `model_settings`, with a section for each of `model_names`."""
    fields = {name: _create_settings_field(name) for name in model_names}
    return create_model("ModelSettings", __base__=DynamicModel, **fields)


def create_model_list_type(model_names: Iterable[str]) -> Any:
    """Create the type of `models`: a list of `model_names`, without duplicates."""
    return Annotated[
        list[Literal[tuple(model_names)]],  # type: ignore[misc]
        BeforeValidator(ensure_list),
        Field(min_length=1),
        AfterValidator(lambda names: list(dict.fromkeys(names))),
    ]
