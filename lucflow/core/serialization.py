"""The base class of settings models, and conversion of typed values to and from JSON data."""

from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from pydantic_core import to_jsonable_python

NonNegative = Annotated[float, Field(ge=0)]


class StrictModel(BaseModel):
    """Base class of user-written settings: immutable, and unknown keys are rejected."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
    )


@cache
def allow_extra_keys(base: type[StrictModel]) -> type[StrictModel]:
    """Return a subclass of `base` that takes any further keys, and whose instances pickle."""

    class OpenSettings(base):  # type: ignore[valid-type, misc]
        model_config = ConfigDict(extra="allow", use_attribute_docstrings=False)

        def __reduce__(self) -> tuple[Any, ...]:
            return _restore_settings, (base, dict(self))

    return OpenSettings


def _restore_settings(base: type[StrictModel], values: dict[str, Any]) -> StrictModel:
    return allow_extra_keys(base)(**values)


def to_json(value: object) -> Any:
    return to_jsonable_python(value, fallback=list, inf_nan_mode="strings")


def from_json[T](value_type: type[T], data: object) -> T:
    return TypeAdapter(value_type).validate_python(data)
