"""Matplotlib helpers for all figures: style, subplots, legends, maps and saving."""

import base64
import math
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lucflow.report.formatting import wrap_label
from lucflow.report.map_layers import MapLayer

FIGURE_WIDTH_INCHES = 7.2  # two columns of a journal
_OKABE_ITO_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_PAUL_TOL_COLORS = ("#332288", "#999933", "#882255", "#777777", "#44aa99", "#aa4499")
COLORS = _OKABE_ITO_COLORS + _PAUL_TOL_COLORS
STYLE: Any = {
    "font.size": 8,
    "font.family": "sans-serif",
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.cycler(color=COLORS),  # type: ignore[attr-defined]
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    # User-defined names are not mathtext. The browser renders them, as its fonts cover all scripts.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "lucflow",
}
_MAP_FIGURE_WIDTH_PIXELS = 1500


def create_subplots(
    count: int, column_count: int, aspect: float = 0.8
) -> tuple[Figure, list[Axes]]:
    """Create a figure with `count` subplots, each `aspect` times as high as it is wide."""
    row_count = math.ceil(count / column_count)
    height_inches = row_count * (FIGURE_WIDTH_INCHES / column_count * aspect + 0.3) + 0.5
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
    axes_list = [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]
    return figure, axes_list


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Add a legend below the subplots, and increase the figure's height to hold it."""
    labels = [wrap_label(label, width=60) for label in labels]
    is_single_row = sum(len(label) + 8 for label in labels) <= 120
    max_label_length = min(max(map(len, labels)), 60)
    column_count = len(labels) if is_single_row else max(1, 128 // (max_label_length + 8))
    line_count = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.17 * (math.ceil(line_count / column_count) - 1))
    figure.legend(
        handles, labels, loc="outside lower center", ncols=column_count, columnspacing=1.2
    )


def add_color_legend(figure: Figure, colors: Sequence[str], labels: Sequence[str]) -> None:
    """Add a legend of colour swatches below the subplots."""
    add_legend(figure, [Patch(facecolor=color, edgecolor="#999") for color in colors], labels)


def plot_horizontal_bars(
    axes: Axes, labels: Iterable[str], series: Sequence[Any], label_width: int = 40
) -> list[Any]:
    """Plot a group of bars for each label, from the top down, with one bar from each series.

    Returns:
        A legend handle for each series.
    """
    bar_height = 0.8 / len(series)
    ticks = np.arange(len(series[0]))
    axes.set_yticks(ticks, [wrap_label(label, label_width) for label in labels])
    axes.set_ylim(len(ticks) - 0.4, -0.6)
    return [
        axes.barh(ticks - 0.4 + (index + 0.5) * bar_height, values, height=bar_height)
        for index, values in enumerate(series)
    ]


def choose_scale_bar_length(max_length: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `max_length`."""
    power = 10.0 ** math.floor(math.log10(max_length))
    return max(step * power for step in (1, 2, 5) if step * power <= max_length * 1.001)


def _add_scale_bar(axes: Axes, height_km: float, width_km: float) -> None:
    length_km = choose_scale_bar_length(width_km / 4)
    y = -0.025 * max(width_km, height_km)
    axes.plot([0, length_km], [y, y], color="black", linewidth=2.5, solid_capstyle="butt")
    axes.text(length_km + 0.015 * width_km, y, f"{length_km:g} km", va="center", fontsize=8)
    axes.set(xlim=(0, width_km), ylim=(2.2 * y, height_km))


def plot_maps(layers: Sequence[MapLayer], extent_km: tuple[float, float]) -> Figure:
    """Plot `layers` side by side, with scale bars and one legend.

    Args:
        extent_km: The ground height and width of each map.
    """
    height_km, width_km = extent_km
    has_two_columns = len(layers) == 4 or (len(layers) == 6 and width_km > 1.5 * height_km)
    column_count = min(len(layers), 2 if has_two_columns else 3)
    aspect = min(height_km / width_km * 1.05, 0.7 * column_count)
    figure, axes_list = create_subplots(len(layers), column_count, aspect)
    for axes, layer in zip(axes_list, layers, strict=True):
        step = max(1, round(layer.indices.shape[1] * column_count / _MAP_FIGURE_WIDTH_PIXELS))
        axes.imshow(layer.to_rgb(step), extent=(0, width_km, 0, height_km), interpolation="none")
        _add_scale_bar(axes, height_km, width_km)
        axes.set_title(wrap_label(layer.title, width=100 // column_count))
        axes.set_axis_off()
    entries = dict.fromkeys(entry for layer in layers for entry in layer.legend_entries)
    labels, colors = zip(*entries, strict=True)
    add_color_legend(figure, colors, labels)
    return figure


def save_figure(figure: Figure, path: Path, note: str, as_png: bool = False) -> str:
    """Write `figure` as SVG, and return the file as a data URL.

    Args:
        note: A warning for the top right corner, or "".
        as_png: Whether to also write a PNG file beside `path`.
    """
    if note:
        figure.suptitle(note, x=0.995, ha="right", fontsize=8, color="#a33")
    with warnings.catch_warnings():  # an SVG file keeps its text, which the viewer's fonts render
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": "lucflow"})
    if as_png:
        figure.savefig(path.with_suffix(".png"), pil_kwargs={"compress_level": 2})
    return read_svg_data_url(path)


def read_svg_data_url(path: Path) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(path.read_bytes()).decode()
