"""Selecting a directory's imagery and drivers, once its land-use maps are known."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lucflow.config.discovery.inventory import GeoLayer, Inventory
from lucflow.config.discovery.map_candidates import MAP_NAME_PATTERN
from lucflow.config.discovery.map_selection import DiscoveredMaps
from lucflow.config.discovery.years import YearRange, parse_series_years, remove_years
from lucflow.core.errors import StudyError
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.label_leaks import TileSample
from lucflow.geo.driver_files import DriverFile, open_driver
from lucflow.metrics.association import bin_values, compute_cramers_v

_TERRAIN_NAME_PATTERN = re.compile(
    r"(?<![a-z])(dem|dtm|mde|mdt)(?![a-z])|elev|altit|srtm|aster|alos|slope|aspect|relief|topo|soil|geolog|river|stream",
    re.I,
)
_CATEGORICAL_NAME_PATTERN = re.compile(r"soil|geolog|litho|zon(e|ing)s?(?![a-z_])|district", re.I)
_BAND_NAME_PATTERN = re.compile(r"(?<![a-z])(b|band)_?\d+$", re.I)
_MAX_CODE_COUNT = 250
_MAX_CATEGORICAL_DRIVER_LEVELS = 32
_MIN_MAP_CRAMERS_V = 0.85  # with a land-use map, for a raster to count as one
_MIN_COVERAGE = 0.5
_MAX_CHANGE_GAP = 0.02  # the fraction of changed cells without a value

DriverSeries = dict[int | None, GeoLayer]  # by year; an undated layer has the key None


@dataclass
class DiscoveredLayers:
    imagery: dict[int, list[GeoLayer]] = field(default_factory=dict)  # by year
    drivers: dict[str, DriverSeries] = field(default_factory=dict)  # by name
    categorical_drivers: set[str] = field(default_factory=set)


def _has_integer_codes(values: Array) -> bool:
    valid_values = values[~np.isnan(values)]
    return not (valid_values % 1).any() and len(np.unique(valid_values)) <= _MAX_CODE_COUNT


class _LayerClassifier:
    """Tests whether a layer is usable as a driver, on a sample of the maps' tiles."""

    def __init__(self, inventory: Inventory, discovered_maps: DiscoveredMaps) -> None:
        self.inventory = inventory
        self.grid = discovered_maps.grid
        self.rival_layers = discovered_maps.rival_layers
        self.first_map_year = min(discovered_maps.parts_by_year, default=None)
        self.tile_sample = TileSample(discovered_maps.maps) if discovered_maps.maps else None

    def read_sample(self, layer: GeoLayer) -> Array | None:
        """Read `layer` on the sampled tiles. Return None without maps, or if it needs a CRS."""
        if not (self.tile_sample and self.grid):
            return None
        driver_file = DriverFile(
            self.inventory.get_path(layer),
            source="raster" if layer.band_count else "distance_to",
            layer=layer.layer_name,
            categorical=True,
        )
        try:
            with open_driver(driver_file, self.grid) as read_window:
                return self.tile_sample.read_layer(read_window)
        except StudyError as error:
            if "land_use.crs" not in str(error):
                raise
            return None

    def _is_land_use_map(self, layer: GeoLayer, values: Array) -> bool:
        """Return whether `layer` is one of the maps, a recoding of one, or a cross-tabulation."""
        if not (self.tile_sample and layer.band_count and _has_integer_codes(values)):
            return False
        codes = bin_values(values.ravel(), is_categorical=True)
        is_suspect = MAP_NAME_PATTERN.search(layer.base_name) or layer in self.rival_layers
        min_cramers_v = _MIN_MAP_CRAMERS_V / (2 if is_suspect and codes.max() < 50 else 1)
        for land_use in self.tile_sample.maps.values():
            classes = np.where(land_use == NODATA, -1, land_use.astype(int)).ravel()
            if (
                compute_cramers_v(codes, classes) >= min_cramers_v
                and codes.max() <= max(classes.max() + 1, 7) ** 2
            ):
                return True
        return False

    def find_exclusion_reason(
        self, layer: GeoLayer, values: Array | None, start_year: int | None, end_year: int | None
    ) -> str:
        """Return why `layer` cannot be a driver, or "" if it can.

        Args:
            layer: The layer to test.
            values: Its result from `read_sample`.
            start_year: The year from which it applies, or None if it is undated.
            end_year: The year in which the next layer of its series replaces it, or None.
        """
        if values is None or not self.tile_sample:
            return ""
        if leak := self.tile_sample.find_latest_leak(
            values, lambda year: (start_year or 0) <= year < (end_year or 9999)
        ):
            period_start, period_end, _ = leak
            return f"it leaks the change from {period_start} to {period_end}."
        if self._is_land_use_map(layer, values):
            return (
                "it is a land-use map, or made from them. If it is one more observation, add "
                "it under land_use.maps."
            )
        first_map, *_, last_map = self.tile_sample.maps.values()
        is_changed = (first_map != last_map) & (np.maximum(first_map, last_map) != NODATA)
        # A layer that is clipped to the study area lacks only the maps' background.
        lacks_change = np.isnan(values[is_changed]).sum() > _MAX_CHANGE_GAP * is_changed.sum()
        coverage = np.mean(~np.isnan(values[first_map != NODATA]))
        if coverage < _MIN_COVERAGE and lacks_change:
            return (
                f"it has values on only about {coverage:.0%} of the maps. If it is a tile, "
                "join it to the others in a VRT."
            )
        return ""


def _group_imagery_by_year(series: dict[GeoLayer, YearRange]) -> dict[int, list[GeoLayer]]:
    """Return the layers by year if `series` is dated imagery, and otherwise an empty dict."""
    layers_by_year: dict[int, list[GeoLayer]] = {}
    for layer, years in series.items():
        layers_by_year.setdefault(years.earliest or 0, []).append(layer)
    is_multiband = all(
        len(layers) == 1 and layers[0].band_count > 1 for layers in layers_by_year.values()
    )
    has_file_per_band = all(
        len(layers) > 2 and all(_BAND_NAME_PATTERN.search(layer.name) for layer in layers)
        for layers in layers_by_year.values()
    )
    return layers_by_year if (is_multiband or has_file_per_band) and 0 not in layers_by_year else {}


def _select_imagery(inventory: Inventory, first_map_year: int | None) -> dict[int, list[GeoLayer]]:
    """Select the first series of imagery that starts by `first_map_year`, and exclude the rest."""
    imagery: dict[int, list[GeoLayer]] = {}
    for layers_by_year in filter(None, map(_group_imagery_by_year, inventory.group_into_series())):
        if first_map_year is not None and min(layers_by_year) > first_map_year:
            exclusion_reason = f"imagery needs a scene of {first_map_year} or earlier."
        elif imagery:
            exclusion_reason = "a second series of imagery."
        else:
            exclusion_reason = ""
            imagery = dict(sorted(layers_by_year.items()))
        for year, layers in layers_by_year.items():
            for layer in layers:
                if exclusion_reason:
                    inventory.exclude_layer(layer, exclusion_reason)
                else:
                    inventory.assign_role(layer, f"the imagery of {year}")
    return imagery


def _iter_driver_series(inventory: Inventory, map_years: set[int]) -> Iterator[DriverSeries]:
    """Yield each driver. Layers of one name pattern form one only if their years are distinct."""
    for series in inventory.group_into_series():
        year_by_layer = {layer: years.latest for layer, years in series.items()}
        if not set(year_by_layer.values()) <= map_years:
            # Two-digit numbers count as years only if they match the maps' years.
            year_ranges = parse_series_years(
                [layer.name for layer in series], allow_two_digits=False
            )
            year_by_layer = {
                layer: years.latest for layer, years in zip(series, year_ranges, strict=True)
            }
        if len(set(year_by_layer.values()) - {None}) == len(year_by_layer):
            layers = sorted(year_by_layer, key=lambda layer: year_by_layer[layer] or 0)
            yield {year_by_layer[layer]: layer for layer in layers}
        else:
            yield from ({year: layer} for layer, year in year_by_layer.items())


def _filter_late_series(
    inventory: Inventory, series: DriverSeries, first_map_year: int | None
) -> DriverSeries:
    """Return `series`, or exclude it and return {} if it starts after `first_map_year`.

    A single terrain layer is returned as undated instead, because terrain is static.
    """
    start_year, first_layer = next(iter(series.items()))
    if start_year is None or first_map_year is None or start_year <= first_map_year:
        return series
    if len(series) == 1 and _TERRAIN_NAME_PATTERN.search(first_layer.base_name):
        return {None: first_layer}
    for layer in series.values():
        inventory.exclude_layer(
            layer,
            f"dated after the first map, of {first_map_year}. If it shows nothing that has changed "
            "since, add it as a driver without a year.",
        )
    return {}


def _choose_driver_name(layer: GeoLayer, drivers: dict[str, DriverSeries]) -> str:
    """Return the shortest form of the layer's name that `drivers` lacks, ignoring case."""
    used_names = {name.casefold() for name in drivers}
    names = (remove_years(layer.base_name), remove_years(layer.name), layer.name, str(layer))
    return next(name for name in names if name and name.casefold() not in used_names)


def _add_driver(
    inventory: Inventory,
    classifier: _LayerClassifier,
    series: DriverSeries,
    discovered: DiscoveredLayers,
) -> None:
    """Add `series` to `discovered`, or exclude all of its layers if one is unusable."""
    end_years = [*series, None][1:]
    try:
        samples = {year: classifier.read_sample(layer) for year, layer in series.items()}
        reasons = (
            classifier.find_exclusion_reason(series[year], samples[year], year, end_year)
            for year, end_year in zip(series, end_years, strict=True)
        )
        exclusion_reason = next(filter(None, reasons), "")
    except StudyError as error:
        exclusion_reason = str(error)
    if exclusion_reason:
        for layer in series.values():
            inventory.exclude_layer(layer, exclusion_reason)
        return
    series = _filter_late_series(inventory, series, classifier.first_map_year)
    if not series:
        return
    first_layer = next(iter(series.values()))
    first_sample = next(iter(samples.values()))
    name = _choose_driver_name(first_layer, discovered.drivers)
    discovered.drivers[name] = series
    if (
        first_sample is not None
        and _CATEGORICAL_NAME_PATTERN.search(name)
        and first_layer.band_count
        and _has_integer_codes(first_sample)
        and len(np.unique(first_sample)) <= _MAX_CATEGORICAL_DRIVER_LEVELS
    ):
        discovered.categorical_drivers.add(name)
    for year, layer in series.items():
        validity = f"from {year} on" if year else "undated"
        inventory.assign_role(layer, f"the driver {name}, {validity}")


def discover_layers(inventory: Inventory, discovered_maps: DiscoveredMaps) -> DiscoveredLayers:
    """Assign each unassigned layer of `inventory` to the imagery or a driver, or exclude it."""
    classifier = _LayerClassifier(inventory, discovered_maps)
    discovered = DiscoveredLayers(imagery=_select_imagery(inventory, classifier.first_map_year))
    for layer in inventory.unassigned:
        if layer.band_count > 1:
            inventory.exclude_layer(
                layer,
                "it has several bands. List it under `imagery` by year, or as a driver "
                "with `band`.",
            )
        elif layer.kind == "polygons":
            inventory.exclude_layer(
                layer,
                "polygons. They can be the `mask`, the `regions`, a scenario's zone, or "
                "a `distance_to` driver.",
            )
    map_years = set(discovered_maps.parts_by_year)
    if not map_years:
        for layer in inventory.unassigned:
            if layer.band_count and MAP_NAME_PATTERN.search(layer.name):
                inventory.exclude_layer(
                    layer, "named like a land-use map, but not one of a dated series."
                )
    for series in list(_iter_driver_series(inventory, map_years)):
        _add_driver(inventory, classifier, series, discovered)
    return discovered
