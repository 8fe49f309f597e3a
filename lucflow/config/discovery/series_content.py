"""Judging from its content how much a series of rasters is like land-use maps."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import NODATA, Array
from lucflow.demand.anomalies import downsample_map
from lucflow.demand.transitions import cross_tabulate
from lucflow.metrics.association import compute_cramers_v

CLUSTER_FLAW = "its codes change their meaning between dates, as the numbers of clusters do"
_MIN_KAPPA = 0.3  # between consecutive maps; the numbers of clusters agree by chance alone
_MIN_RECODING_CRAMERS_V = 0.98
_MAX_ORDERED_CLASSES = 8
_ORDERED_FRACTION = 0.9  # of the edges between classes lie between consecutive codes
_MAX_CLUSTER_COUNT = 50


class SeriesContent(NamedTuple):
    """The content of a series of two or more maps.

    Attributes:
        flaw: Why they are unlike land-use maps; "" if they are not.
        class_count: Of all of them.
        maps: Class indices by year, downsampled.
    """

    flaw: str
    class_count: int
    maps: dict[int, Array]

    @classmethod
    def from_maps(cls, maps: Mapping[int, Array], codes: list[int]) -> SeriesContent:
        """`maps` hold indices into `codes`, by ascending year."""
        samples = {year: downsample_map(land_use) for year, land_use in maps.items()}
        tables = [cross_tabulate(*pair, len(codes)) for pair in pairwise(samples.values())]
        *_, last_map = maps.values()
        edges = cross_tabulate(last_map[:, 1:], last_map[:, :-1], len(codes))
        code_steps = np.abs(np.subtract.outer(codes, codes))
        is_ordered = edges[code_steps == 1].sum() > _ORDERED_FRACTION * edges[code_steps > 0].sum()
        is_stable = np.quantile([*map(_compute_kappa, tables)], 0.5, method="lower") >= _MIN_KAPPA
        flaw = ""
        if all(table.sum() == table.trace() for table in tables):
            flaw = "it never changes"
        elif not (is_stable or is_ordered) and len(codes) <= _MAX_CLUSTER_COUNT:
            flaw = CLUSTER_FLAW
        elif not is_stable or (is_ordered and len(codes) > _MAX_ORDERED_CLASSES):
            flaw = "its values are like a measurement's"
        return cls(flaw, len(codes), samples)

    def is_recoding_of(self, other: SeriesContent) -> bool:
        """Return whether either series only merges or renames classes of the other."""
        year = max(self.maps)
        if year not in other.maps or self.maps[year].shape != other.maps[year].shape:
            return False
        first, second = (
            np.where(land_use == NODATA, -1, land_use.astype(int)).ravel()
            for land_use in (self.maps[year], other.maps[year])
        )
        return compute_cramers_v(first, second) >= _MIN_RECODING_CRAMERS_V


def _compute_kappa(table: Array) -> float:
    fractions = table / max(table.sum(), 1)
    chance = fractions.sum(axis=0) @ fractions.sum(axis=1)
    return float((fractions.trace() - chance) / max(1 - chance, 1e-9))
