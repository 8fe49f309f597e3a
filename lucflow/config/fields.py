"""Field types and validators that the sections of the study file share."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from lucflow.geo.rasters import is_crs


def normalize_transition_name(text: str) -> str:
    """Return `text` in the form "source -> target". Either "->" or "→" may separate the names."""
    names = [name.strip() for name in re.split("->|→", text)]
    if len(names) != 2 or not all(names) or names[0] == names[1]:
        raise ValueError(f"write '{text}' as two different class names, like forest -> crops")
    return " -> ".join(names)


def validate_class_name(name: str) -> str:
    if re.search("->|→", name):
        raise ValueError(f"a class name cannot contain an arrow; rename '{name}'")
    return name


def normalize_color(text: str) -> str:
    """Convert any Matplotlib colour to lowercase "#rrggbb"."""
    if re.fullmatch("#[0-9a-fA-F]{6}", text):
        return text.lower()
    from matplotlib.colors import to_hex  # slow to import, and rarely needed

    return to_hex(text)


def _normalize_crs(text: str) -> str:
    text = f"EPSG:{text}" if text.isdigit() else text
    if not is_crs(text):
        raise ValueError(f"'{text}' is not a CRS; write it like EPSG:32654")
    return text


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise ValueError(f"'{name}' is not an encoding; write it like cp1252") from error
    return name


def ensure_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def index_files_by_year(files: Any) -> dict[int | None, str]:
    """Convert a `DatedFile` to a dict by year. An undated file has the key None."""
    return dict(files) if isinstance(files, dict) else {None: files}


Text = Annotated[str, Field(min_length=1)]
File = Annotated[Text, AfterValidator(lambda path: path.replace("\\", "/"))]
Year = Annotated[int, Field(ge=0, le=9999)]
DatedFile = File | Annotated[dict[Year, File], Field(min_length=1)]
TransitionName = Annotated[str, AfterValidator(normalize_transition_name)]
Crs = Annotated[str, AfterValidator(_normalize_crs)]
Encoding = Annotated[str, AfterValidator(_validate_encoding)]
Probability = Annotated[float, Field(ge=0, le=1)]
