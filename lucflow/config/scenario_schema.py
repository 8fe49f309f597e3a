"""Schema of the study file's scenarios, spatial selectors, regions and impacts."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PositiveFloat,
    Tag,
    field_validator,
    model_validator,
)

from lucflow.config.fields import Encoding, File, Text, TransitionName, Year, ensure_list
from lucflow.config.input_schema import ScenarioDriver
from lucflow.core.serialization import NonNegative, StrictModel

MAX_REALISATIONS = 1000
MAX_ZONES = 100
MAX_COMPACTNESS = 5

NameList = Annotated[list[Text], BeforeValidator(ensure_list), Field(min_length=1)]


class _FileShorthandModel(StrictModel):
    """A section that may be written as a bare path, which sets its `file`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_file_shorthand(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class SpatialSelector(_FileShorthandModel):
    file: File | None = None
    """Polygons, or a raster whose non-zero cells are selected. A bare path sets this key."""
    layer: Text | None = None
    """Layer of the vector file, if it has several."""
    column: Text | None = None
    """Attribute column by which `values` filters the features."""
    encoding: Encoding | None = None
    """Text encoding of a table or a Shapefile. Defaults to the top-level `encoding`."""
    values: NameList | None = None
    """Values of `column`, or raster codes, to select."""
    buffer_m: PositiveFloat | None = None
    """Buffer distance in metres around the features, which may then be lines or points."""
    driver: Text | None = None
    """Instead of `file`: the name of a driver, evaluated in the year of the last map."""
    above: float | None = None
    """Select cells where the driver is greater than this. Distances are in metres."""
    below: float | None = None
    """Select cells where the driver is less than this."""
    outside: bool = False
    """Invert the selection."""

    @model_validator(mode="after")
    def _validate_source_fields(self) -> Self:
        specified_keys = set(self.model_dump(exclude_defaults=True))
        threshold_keys = specified_keys & {"above", "below"}
        file_keys = specified_keys & {"layer", "column", "buffer_m", "encoding"}
        if self.driver and not (threshold_keys or self.values):
            raise ValueError("give the driver's threshold as `above` or `below`, or its `values`")
        if bool(self.file) == bool(self.driver):
            raise ValueError("give either a `file` or a `driver`")
        if invalid_keys := (file_keys if self.driver else threshold_keys):
            source = "driver" if self.driver else "file"
            raise ValueError(
                f"remove {', '.join(sorted(invalid_keys))}: it has no meaning for a {source}"
            )
        if self.column and not self.values:
            raise ValueError(f"list the `values` to select in the column '{self.column}'")
        return self


SelectorList = Annotated[list[SpatialSelector], BeforeValidator(ensure_list), Field(min_length=1)]


class ZoneSettings(StrictModel):
    name: Text | None = None
    """Name in the tables and the report."""
    where: SelectorList
    """A spatial selector, or a list of them."""
    sources: NameList | None = Field(None, alias="from")
    """Source classes of the affected transitions. Defaults to all."""
    targets: NameList | None = Field(None, alias="to")
    """Target classes of the affected transitions. Defaults to all."""
    weight: NonNegative
    """Factor on the odds of those transitions in the zone. 0 forbids them."""
    since: Year | None = None
    """The zone applies to change after the map of this year. Defaults to the last map's year."""

    @field_validator("sources", "targets")
    @classmethod
    def _reject_null(cls, names: list[str] | None) -> list[str]:
        if names is None:
            raise ValueError("name a class or, for all classes, remove the key")
        return names


class ConversionSettings(StrictModel):
    name: Text | None = None
    """Name in the tables and the report."""
    sources: NameList = Field(alias="from")
    """Source classes."""
    target: Text = Field(alias="to")
    """Target class."""
    area_ha: PositiveFloat
    """Area to convert, in hectares."""
    by: Year
    """Year whose map shows the complete conversion."""
    since: Year | None = None
    """Last year whose map shows none of the conversion. Defaults to the last map's year."""
    where: SelectorList | None = None
    """Spatial selectors that restrict the conversion. By default it may occur anywhere."""


class PopulationSettings(StrictModel):
    table: File
    """Table with the columns year, population and optionally region, for past and future years."""
    land_class: Text = Field(alias="class")
    """Class whose area follows the population."""


_AreaTargets = Annotated[
    Annotated[dict[Year, dict[Text, NonNegative]], Tag("[areas]")]
    | Annotated[File, Tag("[table]")],
    Discriminator(lambda value: "[table]" if isinstance(value, str) else "[areas]"),
]


class Interventions(StrictModel):
    multiply: dict[TransitionName, NonNegative] = {}
    """Factors on the annual transition rates, by transition."""
    protect: SelectorList | None = None
    """Spatial selectors of protected areas, in which no cell changes."""
    zones: Annotated[
        list[ZoneSettings], BeforeValidator(ensure_list), Field(max_length=MAX_ZONES)
    ] = []
    """Zones in which some transitions are forbidden, discouraged or encouraged."""
    convert: Annotated[
        list[ConversionSettings], BeforeValidator(ensure_list), Field(max_length=MAX_ZONES)
    ] = []
    """Scheduled conversions: change that is prescribed, not modelled."""
    area_ha: _AreaTargets = {}
    """Area targets in ha by year and class, or a table: year, class, area_ha, optionally region."""
    population: PopulationSettings | None = None
    """Derive a class's area targets from a population projection."""
    compactness: dict[Text, Annotated[float, Field(ge=-MAX_COMPACTNESS, le=MAX_COMPACTNESS)]] = {}
    """Form of each class's growth: 0 is the trend's, above 0 is infill, and below 0 sprawl."""
    leakage: Annotated[float, Field(ge=0, le=1)] = 1
    """Fraction of the change that closed land prevents which happens on other suitable land."""

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        labels = [self.get_label(key) for key in self.split_by_key()]
        for label in labels:
            if labels.count(label) + (label == "drivers") > 1:
                raise ValueError(f"two interventions are called '{label}'. Change a `name`")
        return self

    def get_label(self, key: str) -> str:
        """Return the `name` of the zone or conversion `key` if it has one, and else `key`."""
        entry = dict(self.iter_zones_and_conversions()).get(key)
        return (entry.name if entry else None) or key

    @property
    def table_files(self) -> dict[str, str]:
        """The paths of the tables that the interventions read, by key."""
        files = {"area_ha": self.area_ha, "population": self.population and self.population.table}
        return {key: file for key, file in files.items() if isinstance(file, str)}

    def iter_selectors(self) -> Iterator[tuple[str, SpatialSelector]]:
        """Yield each spatial selector with the key of its intervention."""
        yield from (("protect", selector) for selector in self.protect or ())
        for key, intervention in self.iter_zones_and_conversions():
            yield from ((key, selector) for selector in intervention.where or ())

    def iter_zones_and_conversions(self) -> Iterator[tuple[str, ZoneSettings | ConversionSettings]]:
        """Yield each with its key, numbered from 1: "zones.1", ..., "convert.1", ..."""
        for number, zone in enumerate(self.zones, start=1):
            yield f"zones.{number}", zone
        for number, conversion in enumerate(self.convert, start=1):
            yield f"convert.{number}", conversion

    def split_by_key(self) -> dict[str, Interventions]:
        """Return each single intervention as an `Interventions` of its own, by its key."""
        updates: dict[str, dict[str, Any]] = {
            f"multiply.{name}": {"multiply": {name: factor}}
            for name, factor in self.multiply.items()
        }
        if self.protect:
            updates["protect"] = {"protect": self.protect}
        for key, intervention in self.iter_zones_and_conversions():
            updates[key] = {key.partition(".")[0]: [intervention]}
        for key in ("area_ha", "population"):
            if value := getattr(self, key):
                updates[key] = {key: value}
        for name, compactness in self.compactness.items():
            updates[f"compactness.{name}"] = {"compactness": {name: compactness}}
        common = Interventions.model_construct(leakage=self.leakage)
        return {key: common.model_copy(update=update) for key, update in updates.items()}


class Scenario(Interventions):
    years: Annotated[list[Year], BeforeValidator(ensure_list), Field(min_length=1)]
    """Years to project, all after the last map."""
    drivers: dict[Text, ScenarioDriver] = {}
    """Replacements for, or additions to, same-named drivers. A dated one applies from its year."""
    realisations: Annotated[int, Field(ge=1, le=MAX_REALISATIONS)] = 10
    """Number of stochastic `dinamica` runs that the frequencies are computed from."""

    @property
    def interventions(self) -> Interventions:
        """The scenario without its years, drivers and realisations."""
        values = {key: getattr(self, key) for key in Interventions.model_fields}
        return Interventions().model_copy(update=values)


class RegionSource(_FileShorthandModel):
    file: File
    """Polygons, or a raster of region codes."""
    layer: Text | None = None
    """Layer of the vector file, if it has several."""
    column: Text | None = None
    """Attribute column of region names. Polygons with the same name form one region."""
    encoding: Encoding | None = None
    """Text encoding of a table or a Shapefile. Defaults to the top-level `encoding`."""
    names: dict[Text, Text] = {}
    """Mapping from region codes to names."""


class Impact(StrictModel):
    per_ha: dict[Text, float] | None = None
    """Value per hectare by class; 0 for an unlisted class. Without it, the impact is hectares."""
    unit: Text | None = None
    """Unit of that value, such as `t C`."""
    maturity_years: dict[Text, NonNegative] = {}
    """Years over which a class's new land reaches its value, linearly. By default it is at once."""
    within: SelectorList | None = None
    """Spatial selectors that restrict the cells that are counted."""
    source: Text | None = None
    """Citation for the values. It is copied to the tables and the report."""

    @model_validator(mode="after")
    def _validate_required_keys(self) -> Self:
        if not (self.per_ha or self.within):
            raise ValueError("give `per_ha`, `within` or both")
        if self.unit and not self.per_ha:
            raise ValueError("remove `unit`, or give `per_ha`: `within` alone counts hectares")
        if unvalued := [name for name in self.maturity_years if name not in (self.per_ha or ())]:
            raise ValueError(f"maturity_years names '{unvalued[0]}': give its value under `per_ha`")
        return self

    @property
    def result_unit(self) -> str:
        """The unit of the computed impact: "ha" without `per_ha`, and "" if none is given."""
        return (self.unit or "") if self.per_ha else "ha"
