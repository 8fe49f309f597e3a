"""The tables, charts and map groups of a section. templates/blocks.html renders each kind."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from lucflow.report.data import ReportData
from lucflow.report.map_layers import MapLayer
from lucflow.report.plotting import plot_maps, save_figure

_MAX_VALUE_COLUMNS = 7  # the most that fit on A4

Formatter = Callable[[Any], str]
ColumnFormats = dict[str, tuple[str, Formatter]]  # header and formatter, by column name


@dataclass(frozen=True)
class Table:
    """A table of formatted strings, whose first `label_count` columns are row headers."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_count: int = 1
    highlighted_cells: frozenset[tuple[int, int]] = frozenset()  # (row, column) indices
    kind = "table"

    @classmethod
    def from_columns(
        cls, caption: str, frame: pd.DataFrame, labels: Mapping[str, str], columns: ColumnFormats
    ) -> Table:
        """Format selected columns of `frame`.

        Args:
            labels: The header of each column that identifies a row, by column name.
            columns: The header and formatter of each value column, by column name.
        """
        rows = [
            [
                *(str(row[name]) for name in labels),
                *(formatter(row[name]) for name, (_, formatter) in columns.items()),
            ]
            for row in frame.to_dict("records")
        ]
        headers = [*labels.values(), *(header for header, _ in columns.values())]
        return cls(caption, headers, rows, label_count=len(labels))

    @classmethod
    def from_matrix(
        cls, caption: str, frame: pd.DataFrame, index_header: str, formatter: Formatter
    ) -> Table:
        """Format every value of `frame` with `formatter`, and use its index as row headers."""
        rows = [
            [str(name), *map(formatter, row)]
            for name, row in zip(frame.index, frame.to_numpy(), strict=True)
        ]
        return cls(caption, [index_header, *map(str, frame.columns)], rows)

    def split_columns(self) -> Iterator[list[int]]:
        """Yield the column indices of each part of a wide table. Each repeats the row headers."""
        value_indices = range(self.label_count, len(self.headers))
        part_count = math.ceil(len(value_indices) / _MAX_VALUE_COLUMNS)
        part_size = math.ceil(len(value_indices) / part_count)
        for start in range(0, len(value_indices), part_size):
            yield [*range(self.label_count), *value_indices[start : start + part_size]]


@dataclass(frozen=True)
class Chart:
    """An SVG figure, which downloads as `name`.svg."""

    name: str
    data_url: str
    caption: str
    kind = "chart"


@dataclass(frozen=True)
class MapGroup:
    """Maps side by side, with one legend if all their legends are equal."""

    layers: Sequence[MapLayer]
    caption: str
    kind = "maps"

    @property
    def has_shared_legend(self) -> bool:
        return all(layer.legend_entries == self.layers[0].legend_entries for layer in self.layers)


@dataclass(frozen=True)
class Fold:
    """Blocks that are hidden until the reader opens their title."""

    title: str
    blocks: Sequence[Table | MapGroup]
    kind = "fold"


class ViewerLayer(NamedTuple):
    menu_group: str
    layer: MapLayer


@dataclass
class PageBuilder:
    """Saves the sections' figures, and collects their map layers for the viewer."""

    results: ReportData
    figure_directory: Path
    viewer_layers: dict[str, ViewerLayer] = field(default_factory=dict)  # by title

    def add_chart(self, name: str, figure: Figure, caption: str) -> Chart:
        """Save `figure` as `name`.svg, and return its block."""
        path = self.figure_directory / f"{name}.svg"
        return Chart(name, save_figure(figure, path, self.results.note), caption)

    def register_layer(self, menu_group: str, layer: MapLayer) -> MapLayer:
        """Add `layer` to the viewer, and return the first layer registered under its title.

        If `menu_group` is empty, the viewer reads the layer's values but lists it in no menu.
        """
        return self.viewer_layers.setdefault(layer.title, ViewerLayer(menu_group, layer)).layer

    def add_maps(
        self, menu_group: str, layers: Sequence[MapLayer], caption: str, figure_name: str = ""
    ) -> MapGroup:
        """Register `layers` and return their block. With `figure_name`, also save them as SVG."""
        if figure_name:
            figure = plot_maps(layers, self.results.extent_km)
            save_figure(figure, self.figure_directory / f"{figure_name}.svg", self.results.note)
        return MapGroup([self.register_layer(menu_group, layer) for layer in layers], caption)
