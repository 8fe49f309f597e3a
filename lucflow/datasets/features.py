"""Per-cell features, computed from the land-use map, the drivers and the imagery."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from lucflow.core.tiles import NODATA, Array, Cells
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.neighbourhood import Neighbourhoods, compute_enrichment
from lucflow.datasets.state import LandscapeState

_CLASS_WINDOW_SIZES = (3, 5, 9, 15, 27, 81)
_IMAGE_WINDOW_SIZES = (3, 9, 27)
_RELIEF_WINDOW_SIZE = 9
_QUANTIZATION_STEPS = 1024  # per standard deviation; integers make window sums exact


class FeatureExtractor(ABC):
    """Computes a fixed list of named features for any cells of a landscape state."""

    def __init__(self, class_names: Sequence[str], driver_encoder: DriverEncoder) -> None:
        self.class_names = class_names
        self.driver_encoder = driver_encoder

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @abstractmethod
    def compute_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        """Compute one array for each of `feature_names`, for `cells` of one tile."""

    def extract_tile(self, state: LandscapeState, cells: Cells) -> Array:
        """Compute float32 features of shape (cell, feature), for `cells` of one tile."""
        return np.stack(self.compute_columns(state, cells), dtype=np.float32).T

    def iter_tiles(self, state: LandscapeState, cells: Cells) -> Iterator[tuple[Array, Array]]:
        """Yield, for each tile, the indices into `cells` and the features of those cells."""
        for indices in cells.group_by_tile():
            yield indices, self.extract_tile(state, cells[indices])

    def extract_features(self, state: LandscapeState, cells: Cells) -> Array:
        """Compute float32 features of shape (cell, feature), for `cells` anywhere on the map."""
        features = np.empty((len(cells), len(self.feature_names)), np.float32)
        for indices, tile_features in self.iter_tiles(state, cells):
            features[indices] = tile_features
        return features


class GeographicFeatureExtractor(FeatureExtractor):
    """The paper's Table 1: each class's enrichment, the drivers, and the coordinates."""

    def __init__(
        self, class_names: Sequence[str], driver_encoder: DriverEncoder, window_size: int
    ) -> None:
        super().__init__(class_names, driver_encoder)
        self.window_size = window_size

    @property
    def feature_names(self) -> list[str]:
        enrichment_names = [f"enrichment of {name}" for name in self.class_names]
        return [*enrichment_names, *self.driver_encoder.feature_names, "x", "y"]

    def compute_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        enrichment = compute_enrichment(
            state.land_use, state.class_cell_counts, cells, self.window_size
        )
        driver_columns = self.driver_encoder.encode_cells(state, cells)
        return [*enrichment, *driver_columns, cells.cols, -cells.rows]


def compute_class_distances(state: LandscapeState, cells: Cells) -> list[Array]:
    """Compute the distance in metres from `cells` to each class.

    The distance to an absent class is the map's height plus its width.
    """
    bounds = cells.bounds
    max_distance = np.float32(state.row_spacing.max(axis=0) @ state.land_use.shape)
    cell_classes = cells.read_values(state.land_use)
    columns = []
    for class_index in range(state.class_count):
        if (cell_classes != class_index).any():
            distances = state.class_distances[class_index].compute_window(bounds)
            columns.append(np.minimum(distances[cells.get_relative_indices(bounds)], max_distance))
        else:
            columns.append(np.zeros(len(cells), np.float32))
    return columns


class ConventionalFeatureExtractor(FeatureExtractor):
    """The features of established tools: drivers, and each class's distance and 3×3 fraction."""

    @property
    def feature_names(self) -> list[str]:
        return [
            *self.driver_encoder.feature_names,
            *(f"log distance to {name}" for name in self.class_names),
            *(f"{name} in 3×3" for name in self.class_names),
        ]

    def compute_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        neighbourhoods = Neighbourhoods(cells, sizes=[3])
        fractions = neighbourhoods.compute_class_fractions(state.land_use, state.class_count)[:, 0]
        cell_size = np.float32(np.median(state.row_spacing))
        log_distances = [
            np.log1p(distances / cell_size) for distances in compute_class_distances(state, cells)
        ]
        driver_columns = self.driver_encoder.encode_cells(state, cells, use_ranks=False)
        return [*driver_columns, *log_distances, *fractions]


class MultiscaleFeatureExtractor(FeatureExtractor):
    """Class fractions in windows of 3 to 81 cells, class distances, and image means and texture."""

    def __init__(
        self,
        class_names: Sequence[str],
        driver_encoder: DriverEncoder,
        band_count: int,
        has_history: bool = False,
        has_coordinates: bool = False,
    ) -> None:
        super().__init__(class_names, driver_encoder)
        self.band_count = band_count
        self.has_history = has_history
        self.has_coordinates = has_coordinates

    @property
    def feature_names(self) -> list[str]:
        driver_names = self.driver_encoder.feature_names
        names = [*driver_names, *(f"distance to {name}" for name in self.class_names)]
        for name in self.class_names:
            names += [f"{name} in {size}×{size}" for size in _CLASS_WINDOW_SIZES]
        if self.has_coordinates:
            names += ["x", "y"]
        names += [f"{name} over its surroundings" for name in driver_names]
        for band in range(1, self.band_count + 1):
            names.append(f"band {band}")
            for statistic in ("mean", "deviation"):
                names += [
                    f"band {band} {statistic} in {size}×{size}" for size in _IMAGE_WINDOW_SIZES
                ]
        if self.has_history:
            names += [f"was {name}" for name in self.class_names]
            names += [f"change in {size}×{size}" for size in _CLASS_WINDOW_SIZES]
        return names

    def compute_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        neighbourhoods = Neighbourhoods(cells, _CLASS_WINDOW_SIZES)
        fractions = neighbourhoods.compute_class_fractions(state.land_use, state.class_count)
        columns = [
            *self.driver_encoder.encode_cells(state, cells, use_ranks=False),
            *compute_class_distances(state, cells),
            *fractions.reshape(-1, len(cells)),
        ]
        if self.has_coordinates:
            columns += [cells.cols, -cells.rows]
        columns += self._compute_relief_columns(state, cells)
        if self.band_count:
            columns += self._compute_image_columns(state, cells)
        if self.has_history and state.previous_land_use is not None:
            is_changed, _ = state.read_recent_change(neighbourhoods.window)
            previous_classes = cells.read_values(state.previous_land_use)
            columns += [previous_classes == index for index in range(state.class_count)]
            columns += list(neighbourhoods.compute_sums(is_changed))
        elif self.has_history:
            history_column_count = state.class_count + len(_CLASS_WINDOW_SIZES)
            columns += [np.full(len(cells), -1)] * history_column_count
        return columns

    def get_feature_indices(
        self, excluded_classes: Sequence[int], excluded_reliefs: Sequence[int] | Array = ()
    ) -> Array:
        """Return the indices of all features but the excluded ones.

        Args:
            excluded_classes: The classes whose distance and fractions are excluded.
            excluded_reliefs: The indices of the driver features whose relief is excluded.
        """
        class_count = len(self.class_names)
        scale_count = len(_CLASS_WINDOW_SIZES)
        distance_offset = len(self.driver_encoder.feature_names)
        fraction_offset = distance_offset + class_count
        relief_offset = fraction_offset + class_count * scale_count
        if self.has_coordinates:
            relief_offset += 2
        class_indices = np.array(excluded_classes, int)
        excluded_indices = np.r_[
            distance_offset + class_indices,
            fraction_offset + np.add.outer(class_indices * scale_count, range(scale_count)).ravel(),
            relief_offset + np.array(excluded_reliefs, int),
        ]
        return np.setdiff1d(np.arange(len(self.feature_names)), excluded_indices)

    def _compute_relief_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        """Compute each driver minus its local mean, which separates a ridge from a hollow."""
        neighbourhoods = Neighbourhoods(cells, sizes=[_RELIEF_WINDOW_SIZE])
        cell_indices = cells.get_relative_indices(neighbourhoods.window)
        columns = []
        for ranks in self.driver_encoder.encode_window(state, neighbourhoods.window):
            quantized = np.rint(ranks * _QUANTIZATION_STEPS).astype(np.int32)
            local_mean = neighbourhoods.compute_sums(quantized)[0] / _RELIEF_WINDOW_SIZE**2
            columns.append(quantized[cell_indices] - local_mean)
        return columns

    def _compute_image_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        """Compute each band's value, and its mean and standard deviation in each window size."""
        neighbourhoods = Neighbourhoods(cells, _IMAGE_WINDOW_SIZES)
        window = neighbourhoods.window
        is_valid = window.read_padded(state.land_use, NODATA) != NODATA
        valid_counts = np.maximum(neighbourhoods.compute_sums(is_valid), 1)
        columns = []
        for band in np.moveaxis(state.read_image(window), 2, 0):
            quantized = np.rint(band * _QUANTIZATION_STEPS).astype(np.int32) * is_valid
            mean = neighbourhoods.compute_sums(quantized) / valid_counts
            mean_square = neighbourhoods.compute_sums(quantized * quantized) / valid_counts
            std = np.sqrt(np.maximum(mean_square - mean * mean, 0))
            columns.append(band[cells.get_relative_indices(window)])
            columns += [*(mean / _QUANTIZATION_STEPS), *(std / _QUANTIZATION_STEPS)]
        return [column.astype(np.float32) for column in columns]
