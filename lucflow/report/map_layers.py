"""Maps as palette images, each with its legend."""

import base64
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from lucflow.core.rows import Row
from lucflow.core.tiles import NODATA, Array
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_integer

LegendEntries = Sequence[tuple[str, str]]  # label and colour

BACKGROUND_COLOR = "#e6e6e6"
NODATA_ENTRY = ("no data", "#ffffff")
_MAX_CHANGE_LUMINANCE = 0.6  # of a class's colour on `BACKGROUND_COLOR`
_MAX_OBSERVED_YEARS = 6
# Probabilities, in per cent: the legend's bin edges, and the values that a layer is rounded to.
_LEGEND_BIN_EDGES = (0, 1, 2, 5, 10, 20, 35, 50, 75, 100)
_PERCENT_LEVELS = np.r_[0:10, 10:90:5, 90:101]
# A palette entry starts at each of these, so that it has one rounded value and one legend bin.
_PALETTE_EDGES = np.union1d(
    (_PERCENT_LEVELS[2:-1] + _PERCENT_LEVELS[1:-2]) / 2, [*_LEGEND_BIN_EDGES[:-1], 99]
)
EVEN_ODDS_INDEX = int(np.searchsorted(_PALETTE_EDGES, 50))
_OUTCOME_LEGEND = (
    ("no change, rightly", BACKGROUND_COLOR),
    ("hit: change foreseen", "#000000"),
    ("miss: change not foreseen", "#0072b2"),
    ("false alarm", "#e69f00"),
    ("changed, but to another class", "#cc79a7"),
)
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_BIT_DEPTH = 8
_PNG_PALETTE_COLOR_TYPE = 3


def _encode_png_chunk(chunk_type: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)


@dataclass(frozen=True, eq=False)
class MapLayer:
    """A map as a palette image. Its methods keep every `step`-th cell along each axis."""

    title: str
    indices: Array  # into `palette`, or NODATA; shape (height, width)
    legend: LegendEntries
    value_labels: LegendEntries = ()  # what the viewer shows for a cell, if not the legend's entry

    @cached_property
    def legend_entries(self) -> LegendEntries:
        """`legend`, and an entry for no data if the layer has any."""
        return [*self.legend, *([NODATA_ENTRY] if self.indices.max() == NODATA else [])]

    @property
    def palette(self) -> LegendEntries:
        return self.value_labels or self.legend

    def _to_indexed_image(self, step: int) -> tuple[Array, bytes]:
        """Return palette indices and the palette's RGB bytes, which end with white for NODATA."""
        rgb_bytes = b"".join(bytes.fromhex(color[1:]) for _, color in self.palette)
        pixels = np.minimum(self.indices[::step, ::step], len(self.palette))
        return pixels, rgb_bytes + b"\xff\xff\xff"

    def to_rgb(self, step: int) -> Array:
        """Return a uint8 image of shape (height, width, 3)."""
        pixels, rgb_bytes = self._to_indexed_image(step)
        return np.asarray(np.frombuffer(rgb_bytes, np.uint8).reshape(-1, 3)[pixels])

    def to_data_url(self, step: int) -> str:
        """Encode a PNG with unfiltered scanlines, so that the viewer can decode the indices.

        Image libraries choose their own scanline filters, so none is used.
        """
        pixels, rgb_bytes = self._to_indexed_image(step)
        height, width = pixels.shape
        # The three padding bytes select the default compression and filter, and no interlacing.
        header = struct.pack(">2I2B3x", width, height, _PNG_BIT_DEPTH, _PNG_PALETTE_COLOR_TYPE)
        scanlines = np.pad(pixels, ((0, 0), (1, 0)))  # each starts with filter type 0
        png = (
            _PNG_SIGNATURE
            + _encode_png_chunk(b"IHDR", header)
            + _encode_png_chunk(b"PLTE", rgb_bytes)
            + _encode_png_chunk(b"IDAT", zlib.compress(scanlines.tobytes(), level=4))
            + _encode_png_chunk(b"IEND", b"")
        )
        return "data:image/png;base64," + base64.b64encode(png).decode()


def _list_class_colors(results: ReportData) -> LegendEntries:
    return [(name, color) for _, name, color in results.legend.classes]


def build_land_use_layer(results: ReportData, title: str, land_use: Array) -> MapLayer:
    """Return a layer of the class indices `land_use`, in the study's colours."""
    return MapLayer(title, land_use, _list_class_colors(results))


def build_observed_layer(results: ReportData, year: int) -> MapLayer:
    return build_land_use_layer(results, f"Land use in {year}", results.read_observed_map(year))


def select_observed_years(results: ReportData) -> list[int]:
    """Return the observed years to draw: all, or an evenly spaced subset of a long series."""
    year_count = len(results.years)
    indices = np.linspace(0, year_count - 1, num=min(year_count, _MAX_OBSERVED_YEARS))
    return [results.years[round(index)] for index in indices]


def darken_light_color(color: str) -> str:
    """Return `color`, darkened if it would not stand out on a light background."""
    rgb = np.array(to_rgb(color))
    luminance = rgb @ [0.3, 0.59, 0.11]
    return to_hex(tuple(rgb * _MAX_CHANGE_LUMINANCE / max(luminance, _MAX_CHANGE_LUMINANCE)))


def build_change_layer(
    results: ReportData, title: str, before: Array, after: Array, unchanged_label: str = "unchanged"
) -> MapLayer:
    """Return a layer that shows the class in `after` wherever it differs from `before`."""
    indices = np.where(before == after, len(results.legend), after).astype(np.uint8)
    indices[np.maximum(before, after) == NODATA] = NODATA
    legend = [(name, darken_light_color(color)) for name, color in _list_class_colors(results)]
    return MapLayer(title, indices, [*legend, (unchanged_label, BACKGROUND_COLOR)])


def _format_palette_entry(start: float) -> str:
    """Return the rounded percentage of the entry that starts at `start` per cent."""
    if not 1 <= start < 99:
        return "under 1 %" if start < 1 else "over 99 %"
    return f"{_PERCENT_LEVELS[np.abs(_PERCENT_LEVELS - start - 0.01).argmin()]} %"


def build_probability_layer(title: str, probability: Array, has_data: Array) -> MapLayer:
    """Return a layer of binned probabilities.

    Args:
        probability: From 0 to 1, or NaN where a cell is not of the transition's source class.
        has_data: False where the layer is NODATA.
    """
    level_by_permille = (np.digitize(np.arange(1001) / 10, _PALETTE_EDGES) - 1).astype(np.uint8)
    indices = level_by_permille[(np.nan_to_num(probability).clip(0, 1) * 1000).astype(np.uint16)]
    other_class_index = len(_PALETTE_EDGES)
    indices[np.isnan(probability)] = other_class_index
    indices[~has_data] = NODATA
    bin_count = len(_LEGEND_BIN_EDGES) - 1
    colors = [to_hex(rgba) for rgba in colormaps["YlOrRd"](np.linspace(0, 1, num=bin_count))]
    legend = [
        (f"{low}–{high} %", color)
        for (low, high), color in zip(pairwise(_LEGEND_BIN_EDGES), colors, strict=True)
    ]
    value_labels = [
        (_format_palette_entry(start), colors[np.digitize(start, _LEGEND_BIN_EDGES) - 1])
        for start in _PALETTE_EDGES
    ]
    if (indices == other_class_index).any():
        other_class_entry = ("another class", "#cfd4d8")
        legend.append(other_class_entry)
        value_labels.append(other_class_entry)
    return MapLayer(title, indices, legend, value_labels)


def build_outcome_layer(
    results: ReportData, title: str, years: Sequence[int], simulated: Array, scores: Row
) -> MapLayer:
    """Return a layer of the hits, misses, false alarms and wrong hits of `simulated`.

    Args:
        years: The years of the initial and the actual map.
        scores: The legend's cell counts, which are of the map at full resolution.
    """
    initial, actual = map(results.read_observed_map, years)
    has_actual_change = actual != initial
    has_simulated_change = simulated != initial
    conditions = [  # in the order of _OUTCOME_LEGEND; the first that is true applies
        ~has_actual_change & ~has_simulated_change,
        actual == simulated,
        ~has_simulated_change,
        ~has_actual_change,
    ]
    indices = np.select(conditions, range(4), default=4).astype(np.uint8)
    indices[np.maximum(initial, actual) == NODATA] = NODATA
    count_columns = ("hits", "misses", "false_alarms", "wrong_hits")
    suffixes = ["", *(f" ({format_integer(scores[column])} cells)" for column in count_columns)]
    legend = [
        (label + suffix, color)
        for (label, color), suffix in zip(_OUTCOME_LEGEND, suffixes, strict=True)
    ]
    return MapLayer(title, indices, legend, value_labels=_OUTCOME_LEGEND)
