"""Encoding of drivers as model inputs, fitted to their values in the calibration period.

The field names of the three `Encoding` classes are keys in a model's stored metadata.
"""

from dataclasses import dataclass

import numpy as np

from lucflow.core.tiles import NODATA, Array, Cells, Window, iter_tiles
from lucflow.datasets.state import LandscapeState

MAX_CATEGORY_LEVELS = 32
_QUANTILE_COUNT = 33
_MAX_SAMPLED_CELLS = 250_000


@dataclass(frozen=True)
class CategoricalEncoding:
    """One-hot encoding of a categorical driver's most frequent codes."""

    gaps: bool  # whether there is a nodata indicator
    levels: list[float]


@dataclass(frozen=True)
class QuantileEncoding:
    """Quantile transform of a continuous driver."""

    gaps: bool  # whether there is a nodata indicator
    quantiles: list[float]
    mean: float


@dataclass(frozen=True)
class DriverEncoder:
    """Converts a landscape state's drivers to float32 features."""

    encodings: dict[str, CategoricalEncoding | QuantileEncoding]  # by driver name

    @classmethod
    def fit(cls, state: LandscapeState) -> DriverEncoder:
        """Fit each driver's encoding to a regular sample of the study area's cells."""
        stride = int(np.ceil(np.sqrt(state.class_cell_counts.sum() / _MAX_SAMPLED_CELLS))) ** 2
        encodings: dict[str, CategoricalEncoding | QuantileEncoding] = {}
        # Sorted, so that the order of drivers in the study file has no effect.
        for name, driver in sorted(state.drivers.items()):
            tile_samples = []
            for tile in iter_tiles(state.land_use.shape):
                is_mapped = state.land_use[tile.slices] != NODATA
                tile_samples.append(np.asarray(driver.values[tile.slices])[is_mapped][::stride])
            values = np.concatenate(tile_samples)
            valid_values = values[~np.isnan(values)].astype(float)
            has_nodata = len(valid_values) < len(values)
            if driver.is_categorical:
                levels, counts = np.unique(valid_values, return_counts=True)
                frequent_indices = np.argsort(-counts, kind="stable")[:MAX_CATEGORY_LEVELS]
                encodings[name] = CategoricalEncoding(
                    gaps=has_nodata, levels=np.sort(levels[frequent_indices]).tolist()
                )
            else:
                valid_values = valid_values if len(valid_values) else np.zeros(1)
                quantiles = np.quantile(valid_values, np.linspace(0, 1, _QUANTILE_COUNT)).tolist()
                encodings[name] = QuantileEncoding(
                    gaps=has_nodata, quantiles=quantiles, mean=float(valid_values.mean())
                )
        return cls(encodings)

    @property
    def feature_names(self) -> list[str]:
        names = []
        for name, encoding in self.encodings.items():
            if isinstance(encoding, CategoricalEncoding):
                names += [f"{name} = {level:g}" for level in encoding.levels]
            else:
                names.append(name)
            if encoding.gaps:
                names.append(f"{name} is missing")
        return names

    def encode_cells(
        self, state: LandscapeState, cells: Cells, use_ranks: bool = True
    ) -> list[Array]:
        """Return one array of shape (cell,) for each of `feature_names`.

        With `use_ranks`, continuous drivers are mapped to a uniform distribution with mean 0 and
        variance 1. Otherwise they keep their units. Nodata is replaced by the mean.
        """
        values = {name: cells.read_values(state.drivers[name].values) for name in self.encodings}
        return self._encode_values(values, use_ranks)

    def encode_window(self, state: LandscapeState, window: Window) -> list[Array]:
        """Return one (y, x) array for each of `feature_names`, with continuous drivers ranked."""
        values = {
            name: window.read_padded(state.drivers[name].values, np.nan) for name in self.encodings
        }
        return self._encode_values(values, use_ranks=True)

    def _encode_values(self, values_by_driver: dict[str, Array], use_ranks: bool) -> list[Array]:
        columns = []
        for name, encoding in self.encodings.items():
            values = values_by_driver[name]
            is_nodata = np.isnan(values)
            if isinstance(encoding, CategoricalEncoding):
                columns += [values == level for level in encoding.levels]
            elif use_ranks:
                columns.append(np.where(is_nodata, 0, _compute_ranks(values, encoding.quantiles)))
            else:
                columns.append(np.where(is_nodata, encoding.mean, values))
            if encoding.gaps:
                columns.append(is_nodata)
        return [column.astype(np.float32) for column in columns]


def _compute_ranks(values: Array, quantiles: list[float]) -> Array:
    """Interpolate `values` to ranks from −√3 to √3. Tied `quantiles` get their mean rank."""
    knots, knot_indices = np.unique(quantiles, return_inverse=True)
    ranks = np.linspace(-np.sqrt(3), np.sqrt(3), len(quantiles))
    knot_ranks = np.bincount(knot_indices, weights=ranks) / np.bincount(knot_indices)
    return np.asarray(np.interp(values, knots, knot_ranks))


@dataclass(frozen=True)
class StateEncoding:
    """What a model stores to encode every landscape state as it did its calibration state."""

    drivers: dict[str, CategoricalEncoding | QuantileEncoding]
    bands: int  # the band count; 0 without imagery
    # Only models of format 1 use these two inputs, which let them memorise locations.
    history: bool = False
    coordinates: bool = True

    @classmethod
    def fit(cls, state: LandscapeState) -> StateEncoding:
        band_count = state.band_count if state.imagery else 0
        return cls(drivers=DriverEncoder.fit(state).encodings, bands=band_count, coordinates=False)
