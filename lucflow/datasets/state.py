"""The state of a study area at one date: its land use, drivers and imagery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lucflow.core.tiles import NODATA, Array, Layer, Window
from lucflow.demand.transitions import count_class_cells, cross_tabulate
from lucflow.legend import Transition

if TYPE_CHECKING:
    from lucflow.datasets.distance import ClassDistance


@dataclass(frozen=True, eq=False)
class DriverLayer:
    values: Layer  # (y, x), NaN for nodata
    is_categorical: bool = False
    signs: Mapping[str, int] = field(default_factory=dict)  # by target class name, or by `a -> b`

    def get_sign(self, class_names: Sequence[str], transition: Transition) -> int:
        """Return 1 if high values are declared to favour `transition`, -1 if low ones, else 0."""
        source, target = class_names[transition.source], class_names[transition.target]
        return self.signs.get(f"{source} -> {target}", self.signs.get(target, 0))


@dataclass(frozen=True, eq=False)
class Imagery:
    values: Layer  # (y, x, band), normalised, NaN for nodata
    land_use: Array  # the map that corresponds to the imagery
    class_means: Array  # (class, band)


@dataclass(frozen=True, eq=False)
class LandscapeState:
    """All inputs that are available to a model at one date."""

    land_use: Array  # (y, x) class indices, NODATA outside the study area
    class_count: int
    row_spacing: Array  # (y, 2): each row's cell height and width in metres
    drivers: Mapping[str, DriverLayer] = field(default_factory=dict)
    imagery: Imagery | None = None
    previous_land_use: Array | None = None  # the map one period earlier

    @cached_property
    def class_cell_counts(self) -> Array:
        return count_class_cells(self.land_use, self.class_count)

    @cached_property
    def class_distances(self) -> list[ClassDistance]:
        from lucflow.datasets.distance import ClassDistance  # needs numba; most networks do not

        return [
            ClassDistance(self.land_use, class_index, self.row_spacing)
            for class_index in range(self.class_count)
        ]

    def read_recent_change(self, window: Window) -> tuple[Array, Array]:
        """Return (y, x) masks of the cells that changed last period, and of those in both maps."""
        assert self.previous_land_use is not None
        previous_classes = window.read_padded(self.previous_land_use, NODATA)
        current_classes = window.read_padded(self.land_use, NODATA)
        is_valid = (previous_classes != NODATA) & (current_classes != NODATA)
        return is_valid & (previous_classes != current_classes), is_valid

    @cached_property
    def recent_change_fraction(self) -> float:
        """The fraction of cells that changed class in the last period."""
        assert self.previous_land_use is not None
        cross_table = cross_tabulate(self.previous_land_use, self.land_use, self.class_count)
        return float(1 - np.trace(cross_table) / cross_table.sum()) if cross_table.any() else 0.0

    @property
    def band_count(self) -> int:
        """The number of bands that `read_image` returns."""
        return self.imagery.values.shape[2] if self.imagery else self.class_count

    def read_one_hot(self, window: Window) -> Array:
        """Return the one-hot map, shape (y, x, class), which is 0 outside the study area."""
        lookup_table = np.eye(NODATA + 1, self.class_count, dtype=np.float32)
        return lookup_table.take(window.read_padded(self.land_use, NODATA), axis=0)

    def read_image(self, window: Window) -> Array:
        """Return the imagery, shape (y, x, band), or the one-hot map if there is no imagery.

        The mean of a cell's class is imputed where the imagery has nodata, or shows a class that
        the cell no longer has.
        """
        if self.imagery is None:
            return self.read_one_hot(window)
        image = window.read_padded(self.imagery.values, 0).astype(np.float32)
        land_use = window.read_padded(self.land_use, NODATA)
        is_missing = np.isnan(image)
        if self.imagery.land_use is not self.land_use:
            is_missing |= (window.read_padded(self.imagery.land_use, NODATA) != land_use)[..., None]
        if is_missing.any():
            np.copyto(image, self._imputed_values.take(land_use, axis=0), where=is_missing)
        return image

    @cached_property
    def _imputed_values(self) -> Array:
        """The class means, shape (NODATA + 1, band), padded with 0."""
        assert self.imagery
        means = np.zeros((NODATA + 1, self.band_count), np.float32)
        means[: len(self.imagery.class_means)] = self.imagery.class_means
        return means
