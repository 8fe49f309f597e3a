"""A seeded synthetic landscape: forested hills in the west, a farmed plain, and growing towns.

Soil quality and building plots drive change, and are observable only in the imagery.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from shapely import LineString

from lucflow.core.tiles import Array
from lucflow.geo.nearest import compute_distance_to_segments

WATER, FOREST, AGRICULTURE, BUILT = 1, 2, 3, 4
# Shape (class code, band). The bands are blue, green, red, near infrared, two short-wave infrared
# and panchromatic.
_CLASS_REFLECTANCE = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [0.06, 0.07, 0.05, 0.03, 0.02, 0.01, 0.05],
        [0.03, 0.06, 0.04, 0.33, 0.15, 0.06, 0.13],
        [0.06, 0.10, 0.09, 0.30, 0.22, 0.13, 0.16],
        [0.13, 0.15, 0.17, 0.21, 0.24, 0.22, 0.18],
    ],
    np.float32,
)
# The change in each band's reflectance per standard deviation of the latent field.
_SOIL_REFLECTANCE = np.array([0, 0.004, -0.004, 0.03, -0.012, -0.008, 0.008], np.float32)
_PLOT_REFLECTANCE = np.array([0.012, 0.012, 0.016, -0.005, 0.018, 0.02, 0.01], np.float32)
_CELLS_PER_TOWN = 110**2
_STRIP_HEIGHT = 256  # rows


@dataclass
class LandscapeGenerator:
    """Generates layers of `size` × `size` cells. Coordinates are (column, row), in cells.

    The `generate_` methods share one random generator, so results depend on the order of calls.
    """

    size: int
    seed: int

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        west_weight = np.linspace(1, 0, self.size, dtype=np.float32) ** 2
        relief = self.generate_noise(scale=30) + 0.35 * self.generate_noise(scale=8)
        self.elevation = np.maximum(40 + 420 * west_weight + (15 + 90 * west_weight) * relief, 2)
        town_count = max(3, self.size**2 // _CELLS_PER_TOWN)
        self.towns = (
            self.rng.uniform(low=[0.3, 0.08], high=[0.95, 0.92], size=(town_count, 2)) * self.size
        )
        self.roads = self._generate_roads()
        self.stations = np.array(
            [road.interpolate(0.5, normalized=True).coords[0] for road in self.roads]
        )
        self.road_distance = self._compute_distance([np.array(road.coords) for road in self.roads])
        self.town_distance = self._compute_distance([np.array([town, town]) for town in self.towns])
        self.soil_quality = self.generate_noise(scale=2.5)
        self.building_plots = self.generate_noise(scale=1.8)

    def generate_noise(self, scale: float) -> Array:
        """Generate a smooth (y, x) field of variance 1, with features about `scale` cells wide."""
        noise = self.rng.standard_normal((self.size, self.size), np.float32)
        filter_size = round(2 * scale) | 1  # odd
        for _ in range(3):
            noise = ndimage.uniform_filter(noise, filter_size)
        return np.asarray((noise - noise.mean()) / noise.std())

    def _generate_roads(self) -> list[LineString]:
        """Join the first town to the western edge, and each other to the nearest earlier town."""
        endpoints = [(self.towns[0], np.array([0, self.size * 0.6]))]
        for index, town in enumerate(self.towns[1:], start=1):
            nearest_index = np.linalg.norm(self.towns[:index] - town, axis=1).argmin()
            endpoints.append((town, self.towns[nearest_index]))
        fractions = np.linspace(0, 1, num=12)[:, None]
        roads = []
        for start, end in endpoints:
            offsets = np.sin(fractions * np.pi) * self.rng.normal(scale=8, size=2)
            roads.append(LineString(start + (end - start) * fractions + offsets))
        return roads

    def _compute_distance(self, polylines: list[Array]) -> Array:
        """Compute the (y, x) distance in cells to `polylines`, each of shape (vertex, 2)."""
        segments = np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for line in polylines])
        segments = np.pad(segments, ((0, 0), (0, 0), (0, 1)))  # adds z = 0
        distances = np.empty(self.elevation.shape, np.float32)
        for top in range(0, self.size, _STRIP_HEIGHT):
            bottom = min(top + _STRIP_HEIGHT, self.size)
            rows, cols = np.mgrid[top:bottom, : self.size] + 0.5
            centres = np.dstack([cols, rows, np.zeros_like(rows)])
            distances[top:bottom] = compute_distance_to_segments(centres, segments)
        return distances

    def _compute_accessibility(self) -> Array:
        return np.asarray(
            2.5 * np.exp(-self.town_distance / 22) + 1.2 * np.exp(-self.road_distance / 6)
        )

    def generate_initial_map(self) -> Array:
        """Generate a (y, x) uint8 map of class codes."""
        land_use = np.full(self.elevation.shape, AGRICULTURE, np.uint8)
        forest_score = (
            self.elevation / 90
            + self.generate_noise(scale=5)
            + 0.5 * self.generate_noise(scale=1.5)
        )
        land_use[_select_top_fraction(forest_score, 0.4)] = FOREST
        built_score = self._compute_accessibility() + 0.35 * self.generate_noise(scale=1.5)
        land_use[_select_top_fraction(built_score, 0.08)] = BUILT
        water_score = -np.abs(self.generate_noise(scale=45)) - self.elevation / 4000
        land_use[_select_top_fraction(water_score, 0.025)] = WATER
        return land_use

    def generate_next_map(self, land_use: Array) -> Array:
        """Simulate one period of change from `land_use`, a map of class codes."""
        farm_density, forest_density, built_density = (
            _compute_class_density(land_use, code, window_size=5)
            for code in (AGRICULTURE, FOREST, BUILT)
        )
        scaled_elevation = self.elevation / 250
        clearing_suitability = 3 * farm_density + self.soil_quality - scaled_elevation
        regrowth_suitability = 3 * forest_density - self.soil_quality + scaled_elevation
        building_suitability = (
            3 * built_density + self._compute_accessibility() + self.building_plots
        )
        next_land_use = land_use.copy()
        for source, target, mean_rate, suitability in (
            (FOREST, AGRICULTURE, 0.09, clearing_suitability),
            (AGRICULTURE, FOREST, 0.06, regrowth_suitability),
            (AGRICULTURE, BUILT, 0.06, building_suitability),
        ):
            is_eligible = (land_use == source) & (next_land_use == source)
            scores = suitability + 0.9 * self.generate_noise(scale=1.2)
            rate = mean_rate * self.rng.uniform(0.85, 1.15)
            threshold = np.quantile(scores[is_eligible], 1 - rate)
            next_land_use[is_eligible & (scores > threshold)] = target
        return next_land_use

    def generate_imagery(self, land_use: Array) -> Array:
        """Generate (band, y, x) reflectance × 10,000, with a random gain and haze in each band."""
        bands = np.empty((len(_SOIL_REFLECTANCE), *land_use.shape), np.uint16)
        is_vegetated = np.isin(land_use, (FOREST, AGRICULTURE))
        is_farmed = land_use == AGRICULTURE
        for index, band in enumerate(bands):
            reflectance = _CLASS_REFLECTANCE[land_use, index]
            reflectance += is_vegetated * self.soil_quality * _SOIL_REFLECTANCE[index]
            reflectance += is_farmed * self.building_plots * _PLOT_REFLECTANCE[index]
            reflectance += 0.006 * self.rng.standard_normal(land_use.shape, np.float32)
            gain, haze = self.rng.uniform(low=[0.9, 0.02], high=[1.1, 0.04])
            band[:] = np.clip((reflectance * gain + haze) * 10_000, 1, 10_000)
        return bands

    def compute_population_density(self, land_use: Array) -> Array:
        """Compute the (y, x) population per hectare."""
        return np.asarray(1 + 80 * _compute_class_density(land_use, BUILT, window_size=31))

    def generate_prices(self) -> tuple[Array, Array]:
        """Generate land valuations: coordinates of shape (point, 2), and a price for each."""
        point_count = 20 * len(self.towns)
        coordinates = self.rng.uniform(low=0, high=self.size, size=(point_count, 2))
        cols, rows = coordinates.astype(int).T
        noise = self.rng.normal(scale=0.2, size=point_count)
        return coordinates, np.exp(10 + self._compute_accessibility()[rows, cols] + noise)


def _compute_class_density(land_use: Array, class_code: int, window_size: int) -> Array:
    class_mask = (land_use == class_code).astype(np.float32)
    return np.asarray(ndimage.uniform_filter(class_mask, window_size))


def _select_top_fraction(scores: Array, fraction: float) -> Array:
    return np.asarray(scores > np.quantile(scores, 1 - fraction))
