"""Readers of the rasters that earlier stages wrote."""

from collections.abc import Iterator, Mapping

import numpy as np

from lucflow.core.files import PathLike
from lucflow.core.tiles import NODATA, Array, Window
from lucflow.geo.rasters import read_output_band
from lucflow.legend import MAX_CODE, Legend, Transition
from lucflow.results.metadata import PeriodTransitions


class ProbabilityRasters(Mapping[Transition, Array]):
    """A model's probability maps in `directory`. Each is read when it is accessed."""

    def __init__(self, directory: str, period_transitions: PeriodTransitions) -> None:
        legend = period_transitions.legend
        self.paths = {
            transition: f"{directory}/{legend.get_transition_key(transition)}.tif"
            for transition in period_transitions.transitions
        }

    def __getitem__(self, transition: Transition) -> Array:
        return read_output_band(self.paths[transition])

    def __iter__(self) -> Iterator[Transition]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


def read_map(path: PathLike, legend: Legend, window: Window | None = None) -> Array:
    """Read a land-use raster of the user's class codes, and return indices into `legend`."""
    index_by_code = np.full(MAX_CODE + 2, NODATA, np.uint8)
    codes = read_output_band(path, window)
    index_by_code[legend.codes] = range(len(legend))
    if codes.dtype == np.uint8:
        index_by_code[255] = NODATA  # even if a later map added the code 255 to `legend`
    return np.asarray(index_by_code[codes])
