"""The small files that stages pass on: the grid and legend, and a period's transitions."""

from typing import NamedTuple

import numpy as np
from affine import Affine

from lucflow.core.files import Paths, read_json, select_path, write_json
from lucflow.core.tiles import Array
from lucflow.geo.grid import Grid
from lucflow.legend import LandClass, Legend, Transition
from lucflow.results.layout import ALL_TRANSITIONS


class RasterMetadata(NamedTuple):
    """The grid and the legend of the prepared land-use maps."""

    grid: Grid
    legend: Legend

    def to_json(self) -> object:
        grid = {
            "shape": self.grid.shape,
            "transform": list(self.grid.transform)[:6],
            "crs": self.grid.crs,
        }
        # Colours are omitted, so that changing one makes no model stale.
        legend = [{"code": code, "name": name} for code, name, _ in self.legend.classes]
        return {"grid": grid, "legend": legend}

    def save(self, path: str) -> None:
        write_json(path, self.to_json())

    @classmethod
    def from_file(cls, path: str) -> RasterMetadata:
        """Read what `save` wrote. The classes get their default colours."""
        stored = read_json(path)
        grid = stored["grid"]
        classes = [LandClass(entry["code"], entry["name"], color="") for entry in stored["legend"]]
        return cls(
            Grid(tuple(grid["shape"]), Affine(*grid["transform"]), grid["crs"]),
            Legend(tuple(classes)).with_colors({}),
        )


class PeriodTransitions(NamedTuple):
    """A period's grid and legend, its cross-tabulation, and the transitions that are modelled."""

    grid: Grid
    legend: Legend
    cell_counts: Array  # shape (source class, target class)
    transitions: tuple[Transition, ...]

    def select_transitions(self, transition_key: str) -> tuple[Transition, ...]:
        """Return the modelled transitions that a key such as "3-4" or "all" denotes."""
        return tuple(
            transition
            for transition in self.transitions
            if transition_key in (ALL_TRANSITIONS, self.legend.get_transition_key(transition))
        )

    def save(self, path: str) -> None:
        """Write all but the grid and the legend, which have a file of their own."""
        transitions = {
            self.legend.get_transition_key(transition): list(transition)
            for transition in self.transitions
        }
        write_json(path, {"table": self.cell_counts.tolist(), "transitions": transitions})

    @classmethod
    def from_files(cls, metadata_path: str, transitions_path: str) -> PeriodTransitions:
        stored = read_json(transitions_path)
        transitions = tuple(Transition(*pair) for pair in stored["transitions"].values())
        grid, legend = RasterMetadata.from_file(metadata_path)
        return cls(grid, legend, np.array(stored["table"]), transitions)


def select_metadata_path(metadata_paths: Paths, year: int) -> str:
    return select_path(metadata_paths, f"frame-{year}.json")


def select_map_path(map_paths: Paths, year: int) -> str:
    return select_path(map_paths, f"{year}.npy")


def load_map(map_paths: Paths, year: int, memory_map: bool = False) -> Array:
    """Load the class indices of `year`, shape (height, width), from one of `map_paths`."""
    path = select_map_path(map_paths, year)
    return np.asarray(np.load(path, mmap_mode="r" if memory_map else None))
