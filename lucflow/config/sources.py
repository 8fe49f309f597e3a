"""Managed sources: inputs that lucflow fetches from a STAC catalogue or classifies from imagery."""

from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from lucflow.config.fields import Text, Year
from lucflow.core.serialization import StrictModel
from lucflow.geo.sources.products import PRODUCTS, Product, ProductRequest
from lucflow.legend import MAX_CODE

# Identifiers that the study file accepts instead of a file path.
LANDSAT = "stac:landsat"
LAND_COVERS = tuple(f"stac:{name}" for name, product in PRODUCTS.items() if product.classes)
ELEVATION = "stac:elevation"
SLOPE = "stac:slope"
CLASSIFIED = "classified:"

Month = Annotated[int, Field(ge=1, le=12)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Latitude = Annotated[float, Field(ge=-90, le=90)]


def is_managed_source(file: str) -> bool:
    """Return whether `file` names a STAC product or a classified map, and not a user's file."""
    return file.startswith("stac:") or file == CLASSIFIED


def is_url(file: str) -> bool:
    return file.lower().startswith(("https://", "http://"))


def get_product(file: str) -> type[Product] | None:
    """Return the product that a `stac:` identifier names, or None for any other `file`."""
    return PRODUCTS.get(file.removeprefix("stac:")) if is_managed_source(file) else None


def get_source_id(source: str, year: int | None) -> str:
    """Return the key of a fetched source: "landsat.2000" if it varies by year, or "slope"."""
    name = source.removeprefix("stac:")
    return f"{name}.{year}" if source in (LANDSAT, *LAND_COVERS) else name


class CollectionSettings(StrictModel):
    id: Text
    """Collection ID in the catalogue. It must hold the same kind of values as the default."""
    assets: dict[Text, Text] = {}
    """Mapping from the default asset names to this collection's, like `{nir08: nir}`."""
    years: tuple[Year, Year] | None = None
    """First and last year of the collection, if they differ from the default's."""

    @model_validator(mode="before")
    @classmethod
    def _expand_id_shorthand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"id": value}


class StacSettings(StrictModel):
    catalog: str = "https://planetarycomputer.microsoft.com/api/stac/v1"
    """URL of the STAC API that `stac:` sources are fetched from."""
    collections: dict[Text, CollectionSettings] = {}
    """Collection to use for a source in another catalogue, like `{elevation: my-dem}`."""
    bbox: tuple[Longitude, Latitude, Longitude, Latitude] | None = None
    """Bounding box: west, south, east and north, in degrees. Defaults to the bounds of `mask`."""
    cell_size: PositiveFloat | None = None
    """In metres, if no map or imagery of yours sets the grid. Default: 30, or 300 for ESA CCI."""
    months: tuple[Month, Month] = (1, 12)
    """First and last month of a Landsat composite. `[11, 2]` starts in the previous year."""
    max_cloud: Annotated[float, Field(ge=0, le=100)] = 60
    """Maximum cloud cover of a scene, in per cent. Cloudier scenes are skipped."""
    max_scenes: PositiveInt = 12
    """Maximum number of scenes per Landsat footprint. The least cloudy are used."""
    min_coverage: Annotated[float, Field(ge=0, le=1)] = 0.98
    """Minimum fraction of the study area that a source must cover. Less is an error."""
    reclassify: dict[int, Annotated[int, Field(ge=1, le=MAX_CODE)] | None] = Field(default={})
    """Mapping from land-cover codes to new codes, or `null` for nodata. Other codes are kept."""

    @field_validator("collections")
    @classmethod
    def _validate_collections(
        cls, collections: dict[str, CollectionSettings]
    ) -> dict[str, CollectionSettings]:
        for name, collection in collections.items():
            if name not in PRODUCTS:
                raise ValueError(f"'{name}' is not a source; use one of: {', '.join(PRODUCTS)}")
            default_assets = PRODUCTS[name].assets
            if unknown_assets := set(collection.assets) - set(default_assets):
                raise ValueError(
                    f"{name} has no asset '{min(unknown_assets)}'; "
                    f"use one of: {', '.join(default_assets)}"
                )
        return collections

    @field_validator("bbox")
    @classmethod
    def _validate_bbox(cls, bbox: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if bbox:
            west, south, east, north = bbox
            if not (south < north and 0 < (east - west) % 360 < 180):
                raise ValueError(
                    f"give west, south, east and north, in that order, not {list(bbox)}"
                )
        return bbox

    def build_request(self, source: str, year: int = 0) -> ProductRequest:
        """Build the request for the product `source`, with only the settings that it uses."""
        collection = self.collections.get(source)
        settings: dict[str, Any] = self.model_dump(include=set(PRODUCTS[source].request_fields))
        if collection:
            settings |= {"collection": collection.id, "assets": collection.assets}
        return ProductRequest(year, **settings)

    def get_year_range(self, source: str) -> tuple[int, int] | None:
        """Return the first and last year of the product `source`, or None if it has no limit."""
        collection = self.collections.get(source)
        return (collection and collection.years) or PRODUCTS[source].years
