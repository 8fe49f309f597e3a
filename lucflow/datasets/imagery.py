"""Transforms of imagery: normalisation, and additive noise for robustness experiments."""

from dataclasses import dataclass, replace

import numpy as np

from lucflow.core.array_io import DiskArray
from lucflow.core.tiles import NODATA, Array, Layer, iter_tiles
from lucflow.datasets.state import LandscapeState

MAX_Z_SCORE = 8.0
_NOISE_PERIOD = 1021  # cells before the noise repeats: far wider than any window


def normalize_imagery(
    image: Layer, land_use: Array, class_count: int, output: DiskArray | Array
) -> Array:
    """Standardise each band to mean 0 and variance 1 over the mapped cells.

    Each date is normalised separately, since brightness drifts between dates.

    Args:
        image: Shape (y, x, band), with NaN for nodata.
        land_use: The (y, x) class indices at the date of `image`.
        class_count: The number of classes.
        output: Receives the result, clipped to ±MAX_Z_SCORE. It may be `image`.

    Returns:
        The means of the standardised values, shape (class, band).
    """
    band_count = image.shape[2]
    moments = np.zeros((3, NODATA + 1, band_count))
    for tile in iter_tiles(land_use.shape):
        tile_image = np.asarray(image[tile.slices])
        tile_classes = land_use[tile.slices]
        for band in range(band_count):
            is_valid = ~np.isnan(tile_image[..., band])
            values = tile_image[..., band][is_valid].astype(float)
            class_indices = tile_classes[is_valid].astype(np.intp)
            for order, weights in enumerate((None, values, values * values)):
                moments[order, :, band] += np.bincount(class_indices, weights, minlength=NODATA + 1)
    counts, sums, square_sums = moments[:, :class_count]
    cell_counts = np.maximum(counts.sum(axis=0), 1)
    mean = sums.sum(axis=0) / cell_counts
    std = np.sqrt(np.maximum(square_sums.sum(axis=0) / cell_counts - mean**2, 0))
    std[std <= 1e-7 * np.abs(mean)] = 1
    for tile in iter_tiles(land_use.shape):
        z_scores = (np.asarray(image[tile.slices]) - np.float32(mean)) / np.float32(std)
        output[tile.slices] = np.clip(z_scores, -MAX_Z_SCORE, MAX_Z_SCORE)
    return np.asarray((sums - counts * mean) / np.maximum(counts, 1) / std, np.float32)


@dataclass(frozen=True, eq=False)
class _NoisyLayer:
    """A lazy view of (`source` + periodically tiled `noise`) × `scale`."""

    source: Layer
    noise: Array
    scale: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        rows, cols = np.ogrid[key]
        noise = self.noise[rows % _NOISE_PERIOD, cols % _NOISE_PERIOD]
        return np.asarray((self.source[key] + noise) * self.scale)


def add_imagery_noise(
    state: LandscapeState, noise_std: float, rng: np.random.Generator
) -> LandscapeState:
    """Return `state` with Gaussian noise in its imagery, rescaled to variance 1.

    The noise of each cell and band is drawn once, so every read gives the same values.
    """
    if not noise_std or state.imagery is None:
        return state
    scale = (1 + noise_std**2) ** -0.5
    noise_shape = (*np.minimum(state.land_use.shape, _NOISE_PERIOD), state.band_count)
    noise = noise_std * rng.standard_normal(noise_shape, np.float32)
    noisy_imagery = replace(
        state.imagery,
        values=_NoisyLayer(state.imagery.values, noise, scale),
        class_means=state.imagery.class_means * scale,
    )
    return replace(state, imagery=noisy_imagery)
