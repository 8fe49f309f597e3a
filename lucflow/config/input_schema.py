"""Schema of the study file's input layers: land-use maps, their classes, and drivers."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from lucflow.config.fields import (
    Crs,
    DatedFile,
    Encoding,
    File,
    Text,
    Year,
    ensure_list,
    index_files_by_year,
    normalize_color,
    normalize_transition_name,
    validate_class_name,
)
from lucflow.core.serialization import StrictModel
from lucflow.legend import MAX_CODE

ClassCode = Annotated[int, Field(ge=0, le=MAX_CODE)]

_DIRECTION_SIGNS = {"high": 1, "far": 1, "low": -1, "near": -1}


class MapPart(StrictModel):
    file: File
    """A raster, or a vector file of polygons."""
    band: Text | None = None
    """Band of a stack: its number, its description, or a year in that or on a NetCDF time axis."""
    layer: Text | None = None
    """Layer, NetCDF variable or zip member, if the file has several."""
    column: Text | None = None
    """Attribute column that holds the polygons' class codes or names."""
    encoding: Encoding | None = None
    """Text encoding of a table or a Shapefile. Defaults to the top-level `encoding`."""
    changed_until: float | None = None
    """For a raster of dates of change: changed cells up to this value are class 2, others 1."""
    changed_from: float = 1
    """With `changed_until`: the minimum value that means change."""
    recode: dict[Annotated[int, Field(ge=-128, le=MAX_CODE)], ClassCode | None] | None = None
    """From this file's codes to the other maps', or to `null` for nodata. `{}` confirms them."""


def _get_map_tag(value: Any) -> str:
    """Return the tag of the branch of `_Map` that `value` belongs to."""
    if isinstance(value, list):
        return "[tiles]"
    return _get_tile_tag(value)


def _get_tile_tag(value: Any) -> str:
    return "[part]" if isinstance(value, dict | MapPart) else "[file]"


_TaggedFile = Annotated[File, Tag("[file]")]
_TaggedPart = Annotated[MapPart, Tag("[part]")]
_Tile = Annotated[_TaggedFile | _TaggedPart, Discriminator(_get_tile_tag)]
_Map = Annotated[
    _TaggedFile | _TaggedPart | Annotated[list[_Tile], Field(min_length=1), Tag("[tiles]")],
    Discriminator(_get_map_tag),
]
_NodataValue = Annotated[float, Field(allow_inf_nan=True)]


class ClassEntry(StrictModel):
    name: Annotated[Text, AfterValidator(validate_class_name)]
    """Class name. Codes with the same name are merged into one class."""
    color: Annotated[str, AfterValidator(normalize_color)] | None = None
    """Display colour, like "#c4281b", in quotes."""

    @model_validator(mode="before")
    @classmethod
    def _expand_name_shorthand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"name": value}


class ClassificationSettings(StrictModel):
    samples: DatedFile
    """Training samples, as labelled points or polygons: one file for all years, or one per year."""
    column: Text = "class"
    """Attribute column that holds the samples' class codes or names."""
    encoding: Encoding | None = None
    """Text encoding of a table or a Shapefile. Defaults to the top-level `encoding`."""
    min_patch: PositiveInt = 1
    """Minimum mapping unit, in cells. Smaller patches are merged into their largest neighbour."""
    trusted: bool = False
    """Skip the checks for a year whose map differs from the others as a misclassified one does."""

    @property
    def files(self) -> dict[int | None, str]:
        """The sample files by year. An undated file has the key None."""
        return index_files_by_year(self.samples)


class LandUse(StrictModel):
    maps: Annotated[dict[Year, _Map], Field(min_length=2)]
    """By year: a file of class codes, a band or layer of one, a tile list, or a `stac:` series."""
    classify: ClassificationSettings | None = None
    """Instead of `maps`: supervised classification of each year's imagery."""
    classes: dict[ClassCode, ClassEntry] = {}
    """Name, or name and colour, of each code. By default every code in the maps is a class."""
    nodata: Literal["file"] | _NodataValue | tuple[_NodataValue, ...] | None = "file"
    """Nodata value or values, overriding the files' own; `null` if no value means nodata."""
    crs: Crs | None = None
    """CRS of any file that has none."""
    cell_size: PositiveFloat | None = None
    """Cell size in metres for rasterising polygon maps. The default gives about a million cells."""

    @field_validator("nodata")
    @classmethod
    def _drop_nan(cls, value: Any) -> Any:
        """Remove NaN, which always means nodata."""
        if isinstance(value, tuple):
            return tuple(number for number in value if not math.isnan(number)) or None
        return None if isinstance(value, float) and math.isnan(value) else value

    def get_map_parts(self, year: int) -> list[MapPart]:
        """Return the tiles of the map of `year`, with each bare path expanded to a `MapPart`."""
        return [
            MapPart(file=part) if isinstance(part, str) else part
            for part in ensure_list(self.maps[year])
        ]

    @property
    def names(self) -> dict[int, str]:
        """Class names by code."""
        return {code: entry.name for code, entry in self.classes.items()}

    @property
    def colors(self) -> dict[str, str]:
        """Colours by class name. Among merged codes, the first that has a colour sets it."""
        return {entry.name: entry.color for entry in reversed(self.classes.values()) if entry.color}


def _normalize_class_or_transition(text: str) -> str:
    return normalize_transition_name(text) if "->" in text or "→" in text else text


_ClassOrTransitionName = Annotated[Text, AfterValidator(_normalize_class_or_transition)]


class Driver(StrictModel):
    raster: DatedFile | None = None
    """A single-band raster, `stac:elevation` or `stac:slope`. It may be given by year."""
    distance_to: DatedFile | None = None
    """A vector file. The driver is the ground distance to its nearest feature."""
    interpolate: DatedFile | None = None
    """A table or layer of points, whose `column` is interpolated."""
    categorical: bool = False
    """The raster holds category codes, not continuous values."""
    layer: Text | None = None
    """Layer, NetCDF variable, sheet or zip member, if the file has several."""
    band: Text | None = None
    """Raster band, by number or description."""
    encoding: Encoding | None = None
    """Text encoding of a table or a Shapefile. Defaults to the top-level `encoding`."""
    trusted: bool = False
    """Accept a driver that `check` flags as label leakage, because it predates the change."""
    column: Text | None = None
    """Column to interpolate."""
    x: Text | None = None
    """Table column of eastings or longitudes. Defaults to `x`."""
    y: Text | None = None
    """Table column of northings or latitudes. Defaults to `y`."""
    crs: Crs | None = None
    """CRS of `x` and `y`, or of a file that has none. Defaults to `land_use.crs`."""
    favours: dict[_ClassOrTransitionName, Literal["high", "low", "near", "far"]] = {}
    """Direction of the driver's effect, by target class or by transition, like `{built: near}`."""

    @model_validator(mode="after")
    def _validate_source_fields(self) -> Self:
        options_by_source = {
            "raster": {"categorical", "layer", "band"},
            "distance_to": {"layer"},
            "add": {"layer"},
            "interpolate": {"layer", "column", "x", "y"},
        }
        common_options = {"crs", "favours", "encoding", "trusted"}
        specified_keys = set(self.model_dump(exclude_defaults=True))
        if len(sources := specified_keys & set(options_by_source)) != 1:
            raise ValueError("give exactly one of raster, distance_to and interpolate")
        (source,) = sources
        if invalid_keys := specified_keys - {source} - common_options - options_by_source[source]:
            raise ValueError(
                f"remove {', '.join(sorted(invalid_keys))}: it has no meaning for {source}"
            )
        if self.categorical and self.favours:
            raise ValueError("remove `favours`: the codes of a `categorical` driver have no order")
        if self.interpolate and not self.column:
            raise ValueError("name the values to interpolate with `column`")
        return self

    @property
    def source(self) -> Literal["raster", "distance_to", "interpolate"]:
        """The key that names the driver's files."""
        if self.raster:
            return "raster"
        return "distance_to" if self.distance_to else "interpolate"

    @property
    def signs(self) -> dict[str, int]:
        """`favours` as +1 (high values favour change) or -1, by class or transition name."""
        return {name: _DIRECTION_SIGNS[direction] for name, direction in self.favours.items()}

    @property
    def files(self) -> dict[int | None, str]:
        """The driver's files by year. An undated file has the key None."""
        return index_files_by_year(getattr(self, self.source))


class ScenarioDriver(Driver):
    add: DatedFile | None = None
    """Features to add to those of a `distance_to` driver. Dated files are cumulative."""

    @property
    def source(self) -> Literal["raster", "distance_to", "interpolate"]:
        return "distance_to" if self.add else super().source

    @property
    def files(self) -> dict[int | None, str]:
        return index_files_by_year(self.add) if self.add else super().files
