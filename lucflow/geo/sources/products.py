"""The public STAC products: item selection, decoding of values, and compositing."""

import calendar
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from lucflow.core.tiles import Array, Window
from lucflow.geo.grid import Grid
from lucflow.geo.rasters import Raster

# Bits of Landsat's qa_pixel band.
_FILL_BIT = 1
_UNCLEAR_BITS = 0b111111  # fill, dilated cloud, cirrus, cloud, shadow and snow
_TILE_PADDING = 1024  # cells
_REFLECTANCE_SCALE = 2.75e-5
_REFLECTANCE_OFFSET = -0.2


@dataclass(frozen=True)
class ProductRequest:
    """A study's options for a product. Each product reads only its `request_fields`."""

    year: int = 0
    months: tuple[int, int] = (1, 12)
    max_cloud: float = 100
    max_scenes: int = 1
    reclassify: Mapping[int, int | None] = field(default_factory=dict)
    collection: str | None = None  # overrides the product's collection
    assets: Mapping[str, str] = field(default_factory=dict)  # overrides its asset names


class Product:
    """Base class of a STAC collection that can be read and composited onto a grid."""

    collection: str
    assets: Sequence[str]
    bands: Sequence[str]
    years: tuple[int, int] | None = None
    cell_size = 30.0
    classes: Mapping[int, str] = {}
    fallback_collection: str | None = None  # supplies the tiles that `collection` lacks
    tiled_latitudes: tuple[float, float] | None = None  # between them, only the sea has no tile
    coverage_hint = "Check the outline and its CRS."
    request_fields: Sequence[str] = ()

    def __init__(self, request: ProductRequest) -> None:
        self.year = request.year
        self.request = request
        self.assets = [request.assets.get(name, name) for name in self.assets]
        if request.collection not in (None, self.collection):
            self.collection = str(request.collection)
            self.fallback_collection = None

    @property
    def date_range(self) -> str | None:
        """The STAC datetime interval to search, or None for any date."""
        return None

    def select_items(self, items: Sequence[Any]) -> list[Any]:
        """Return the STAC items to download, among the search results `items`."""
        return list(items)

    def read_observation(self, assets: Sequence[Raster], grid: Grid) -> Array:
        """Resample one item's `assets` onto `grid`.

        Returns:
            Shape (band_count + 1, y, x). The last band is positive within the item's footprint.
        """
        raise NotImplementedError

    def composite_observations(self, observations: Array) -> Array:
        """Reduce stacked results of `read_observation` to shape (band_count, y, x)."""
        raise NotImplementedError


class Elevation(Product):
    """Copernicus DEM or NASADEM. Each tile gives a weighted sum and a weight, to add at a seam."""

    collection = "cop-dem-glo-30"
    assets: Sequence[str] = ("data",)
    bands = ("elevation",)
    fallback_collection = "cop-dem-glo-90"
    last_survey_year = 2015  # it shows the trees and buildings of 2011 to then
    early_collection = "nasadem"  # surveyed in February 2000

    def __init__(self, request: ProductRequest) -> None:
        super().__init__(request)
        if self.fallback_collection:
            self.tiled_latitudes = (-91, 91)
        elif self.collection == self.early_collection:
            self.assets = [request.assets.get("data", "elevation")]
            self.tiled_latitudes = (-56, 60)
            self.coverage_hint = (
                "It covers 56° S to 60° N. Elsewhere give an elevation model of your own: "
                f"{Elevation.collection} shows the trees and buildings of 2011 to 2015."
            )

    def read_observation(self, assets: Sequence[Raster], grid: Grid) -> Array:
        (tile,) = assets
        padded_window = tile.grid.full_window.pad(_TILE_PADDING)

        def read_elevation(window: Window) -> Array:
            top, left = window.top + padded_window.top, window.left + padded_window.left
            return tile.read_window(Window(top, left, window.height, window.width))

        padded_tile = replace(tile, grid=tile.grid.crop(padded_window))
        weighted = padded_tile.with_reader(lambda window: np.nan_to_num(read_elevation(window)))
        weights = padded_tile.with_reader(
            lambda window: np.isfinite(read_elevation(window)).astype(np.float32)
        )
        return np.nan_to_num(
            np.concatenate([weighted.read_aligned(grid), weights.read_aligned(grid)])
        )

    def composite_observations(self, observations: Array) -> Array:
        weighted, weight = observations.sum(axis=0)
        return np.asarray(weighted / np.where(weight > 0, weight, np.nan))[None]


class LandCover(Product):
    collection = "io-lulc-annual-v02"
    assets = ("data",)
    bands = ("land cover",)
    years = (2017, 2023)
    request_fields = ("reclassify",)
    classes = {
        1: "water",
        2: "trees",
        4: "flooded vegetation",
        5: "crops",
        7: "built",
        8: "bare",
        9: "snow",
        11: "rangeland",
    }
    cloud_codes: Sequence[int] = (10,)

    @property
    def date_range(self) -> str:
        return f"{self.year}-01-01/{self.year}-12-31"

    def select_items(self, items: Sequence[Any]) -> list[Any]:
        # The search also returns items of the previous year that end on 1 January.
        starts = (
            item.properties.get("start_datetime") or item.properties["datetime"] for item in items
        )
        return [
            item for item, start in zip(items, starts, strict=True) if start[:4] == str(self.year)
        ]

    def _remap_codes(self, codes: Array) -> Array:
        """Remap `codes` before the mode resampling. An unobserved cell becomes 0."""
        result = np.where(codes > 0, codes, np.nan)
        code_mapping = {**dict.fromkeys(self.cloud_codes), **self.request.reclassify}
        for old_code, new_code in code_mapping.items():
            result[codes == old_code] = new_code or 0
        return result

    def read_observation(self, assets: Sequence[Raster], grid: Grid) -> Array:
        (cover,) = assets
        recoded = cover.with_reader(lambda window: self._remap_codes(cover.read_window(window)))
        (codes,) = recoded.read_aligned(grid, categorical=True)
        return np.stack([np.where(codes > 0, codes, np.nan), np.isfinite(codes)])

    def composite_observations(self, observations: Array) -> Array:
        first_valid_index = np.isnan(observations[:, :1]).argmin(axis=0)
        return np.asarray(
            np.take_along_axis(observations[:, :1], first_valid_index[None], axis=0)[0]
        )


class EsaCci(LandCover):
    collection = "esa-cci-lc"
    assets = ("lccs_class",)
    years = (1992, 2020)
    cell_size = 300.0
    cloud_codes = ()
    # The 37 codes are merged, because change within these groups is mostly relabelling.
    classes = {
        code: name
        for name, codes in {
            "crops": (10, 11, 12, 20, 30, 40),
            "forest": (50, 60, 61, 62, 70, 71, 72, 80, 81, 82, 90, 100, 160, 170),
            "grassland": (110, 130),
            "shrubland": (120, 121, 122),
            "sparse vegetation": (140, 150, 151, 152, 153),
            "wetland": (180,),
            "built": (190,),
            "bare": (200, 201, 202),
            "water": (210,),
            "snow": (220,),
        }.items()
        for code in codes
    }


class Lcmap(LandCover):
    collection = "usgs-lcmap-conus-v13"
    assets = ("lcpri",)
    years = (1985, 2021)
    cloud_codes = ()
    classes = {
        1: "developed",
        2: "cropland",
        3: "grass and shrub",
        4: "trees",
        5: "water",
        6: "wetland",
        7: "snow",
        8: "barren",
    }
    coverage_hint = "It covers the conterminous United States. Check the outline and its CRS."


class Landsat(Product):
    collection = "landsat-c2-l2"
    bands = ("blue", "green", "red", "nir08", "swir16", "swir22")
    assets = (*bands, "qa_pixel")
    years = (1982, date.today().year)
    request_fields = ("months", "max_cloud", "max_scenes")
    coverage_hint = "Widen stac.months or raise stac.max_cloud, and check the year and the outline."

    @property
    def date_range(self) -> str:
        first_month, last_month = self.request.months
        start_year = self.year - 1 if first_month > last_month else self.year
        last_day = calendar.monthrange(self.year, last_month)[1]
        return f"{start_year}-{first_month:02}-01/{self.year}-{last_month:02}-{last_day}"

    def select_items(self, items: Sequence[Any]) -> list[Any]:
        def get_cloud_cover(item: Any) -> float:
            return float(item.properties.get("eo:cloud_cover") or 0)

        items_by_footprint = defaultdict(list)
        for item in sorted(items, key=get_cloud_cover):
            properties = item.properties
            # Only tier 1 is registered well enough to compare between dates.
            is_tier_1 = properties.get("landsat:collection_category", "T1") == "T1"
            if is_tier_1 and get_cloud_cover(item) <= self.request.max_cloud:
                footprint = properties.get("landsat:wrs_path"), properties.get("landsat:wrs_row")
                items_by_footprint[footprint].append(item)
        return [
            item
            for footprint_items in items_by_footprint.values()
            for item in footprint_items[: self.request.max_scenes]
        ]

    def read_observation(self, assets: Sequence[Raster], grid: Grid) -> Array:
        """Mask clouds before interpolation, or they would contaminate neighbouring cells."""
        *bands, quality = assets

        def read_quality_flags(window: Window) -> Array:
            return np.nan_to_num(quality.read_window(window), nan=_FILL_BIT).astype(np.uint16)

        def read_clear_values(band: Raster, window: Window) -> Array:
            values = band.read_window(window)
            return np.where(
                (values > 0) & (read_quality_flags(window) & _UNCLEAR_BITS == 0), values, np.nan
            )

        coverage = quality.with_reader(
            lambda window: np.float32(1) - (read_quality_flags(window) & _FILL_BIT)
        )
        reflectance = [
            band.with_reader(partial(read_clear_values, band)).read_aligned(grid) for band in bands
        ]
        return np.concatenate([*reflectance, coverage.read_aligned(grid, categorical=True)])

    def composite_observations(self, observations: Array) -> Array:
        """Return the median reflectance of each cell's clear observations."""
        # NumPy warns about a cell that has no clear observation.
        with warnings.catch_warnings(category=RuntimeWarning, action="ignore"):
            return np.asarray(
                np.nanmedian(observations[:, :-1], axis=0) * _REFLECTANCE_SCALE
                + _REFLECTANCE_OFFSET
            )


PRODUCTS: dict[str, type[Product]] = {
    "landsat": Landsat,
    "land-cover": LandCover,
    "esa-cci": EsaCci,
    "lcmap": Lcmap,
    "elevation": Elevation,
}
