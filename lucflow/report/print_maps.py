"""Land-use maps for print, with a legend, a scale bar, a north arrow and coordinates."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Affine2D, ScaledTranslation
from pyproj import CRS, Geod, Transformer

from lucflow.core.progress import log
from lucflow.core.tiles import NODATA, Array
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.grid import Grid
from lucflow.legend import Legend
from lucflow.report.formatting import format_distance, wrap_label
from lucflow.report.map_layers import MapLayer, darken_light_color
from lucflow.report.plotting import FIGURE_WIDTH_INCHES, add_color_legend, choose_scale_bar_length

DPI = 300
_MAX_HEIGHT_INCHES = 7.5
_NORTH_ARROW_POINTS = 26
_UNCHANGED_OPACITY = 0.45
_BORDER_COLOR = "#222222"
_MIN_BORDER_IMAGE_PIXELS = 900  # along the longer side; a border is one pixel wide
_INCHES_PER_TICK = 1.2


class ObservedMap(NamedTuple):
    year: int
    land_use: Array


def _find_missing_characters(characters: set[str], font_path: str) -> set[str]:
    try:
        font = font_manager.get_font(font_path)
    except OSError, RuntimeError:  # such as a bitmap font
        return characters
    return {character for character in characters if not font.get_char_index(ord(character))}


def list_font_families(text: str) -> list[str]:
    """Return matplotlib's default font, and installed ones for the characters that it lacks."""
    families = ["DejaVu Sans"]
    characters = set("".join(text.split()))
    missing = _find_missing_characters(characters, font_manager.findfont(families[0]))
    # matplotlib's own list of fonts lacks those that were installed after its first use.
    paths = font_manager.findSystemFonts() if missing else []
    for path in sorted(paths, key=lambda path: ("bold" in path.lower(), path)):
        if missing and (still_missing := _find_missing_characters(missing, path)) != missing:
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            missing = still_missing
    if missing:
        log.warning(
            "no installed font has %s, so the PNG maps show boxes", "".join(sorted(missing))
        )
    return families


def _build_change_layer(land_use: Array, origin: ObservedMap, legend: Legend) -> MapLayer:
    """Draw unchanged cells pale, and changed ones in the full colour of their new class."""
    white = np.ones(3)
    pale_colors = [
        to_hex(tuple(white + _UNCHANGED_OPACITY * (to_rgb(color) - white)))
        for color in legend.colors
    ]
    entries = [
        entry
        for name, color, pale_color in zip(legend.names, legend.colors, pale_colors, strict=True)
        for entry in (
            (name, pale_color),
            (f"{name}, new since {origin.year}", darken_light_color(color)),
        )
    ]
    indices = np.where(land_use == NODATA, land_use, 2 * land_use + (land_use != origin.land_use))
    return MapLayer("", indices, entries)


def _draw_borders(region_map: Array, has_data: Array) -> Array:
    """Return an RGBA image of the borders between mapped cells of different regions."""
    factor = math.ceil(_MIN_BORDER_IMAGE_PIXELS / max(region_map.shape))
    enlarged = np.where(has_data, region_map, np.float32("nan")).repeat(factor, 0).repeat(factor, 1)
    is_border = np.zeros(enlarged.shape, bool)
    is_border[1:] = np.abs(np.diff(enlarged, axis=0)) > 0
    is_border[:, 1:] |= np.abs(np.diff(enlarged, axis=1)) > 0
    return is_border[..., None] * np.frombuffer(bytes.fromhex(f"{_BORDER_COLOR[1:]}ff"), np.uint8)


def _compute_north_angle(crs: CRS, x: float, y: float, aspect: float) -> float:
    """Return true north at (x, y), in radians clockwise from the top of the page."""
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    north_lon, north_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, az=0, dist=100)
    to_map = Transformer.from_crs(4326, crs, always_xy=True)
    north_x, north_y = to_map.transform(north_lon, north_lat)
    return 0 if crs.is_geographic else math.atan2(north_x - x, (north_y - y) * aspect)


def _compute_metres_per_unit(grid: Grid, x: float, y: float) -> tuple[float, float]:
    """Return the ground length of one map unit along x and along y, at (x, y)."""
    geodetic_grid = GeodeticGrid(grid)
    cell_side = math.sqrt(abs(grid.transform.determinant))

    def measure_scale(dx: float, dy: float) -> float:
        points = geodetic_grid.to_cartesian(np.array([x, x + dx]), np.array([y, y + dy]))
        return float(np.linalg.norm(np.diff(points, axis=0)) / cell_side)

    return measure_scale(dx=cell_side, dy=0), measure_scale(dx=0, dy=cell_side)


def _add_scale_bar(axes: Axes, width_km: float) -> None:
    """Draw it below the axes, where it covers no data."""
    length_km = choose_scale_bar_length(width_km / 4)
    width_fraction = length_km / width_km
    transform = axes.transAxes + ScaledTranslation(0, -0.38, axes.figure.dpi_scale_trans)
    axes.plot(
        [0, width_fraction],
        [0, 0],
        "k",
        linewidth=3,
        solid_capstyle="butt",
        transform=transform,
        clip_on=False,
        scalex=False,
        scaley=False,
    )
    label = format_distance(length_km)
    axes.text(width_fraction + 0.015, 0, label, va="center", transform=transform)


def _add_north_arrow(axes: Axes, angle: float) -> None:
    """Draw it right of the axes, where it covers no data."""
    transform = axes.transAxes + ScaledTranslation(0.25, -0.25, axes.figure.dpi_scale_trans)
    axes.annotate(
        "N",
        xy=(1, 1),
        xytext=(-_NORTH_ARROW_POINTS * math.sin(angle), -_NORTH_ARROW_POINTS * math.cos(angle)),
        xycoords=transform,
        textcoords="offset points",
        arrowprops={"arrowstyle": "-|>", "color": "black"},
        annotation_clip=False,
        ha="center",
        va="center",
        fontweight="bold",
    )


def _format_coordinate_axes(axes: Axes, crs: CRS | None, size_inches: tuple[float, float]) -> None:
    for axis, hemispheres, inches in zip(
        (axes.xaxis, axes.yaxis), ("WE", "SN"), size_inches, strict=True
    ):
        degree_formatter = FuncFormatter(
            lambda value, _, letters=hemispheres: f"{abs(value):.6g}° {letters[int(value > 0)]}"
        )
        integer_formatter = FuncFormatter(lambda value, _: f"{value:,.0f}")
        axis.set(
            major_locator=MaxNLocator(max(int(inches / _INCHES_PER_TICK), 1), min_n_ticks=1),
            major_formatter=degree_formatter if crs and crs.is_geographic else integer_formatter,
        )
    for label in axes.get_yticklabels():
        label.set(rotation=90, va="center")
    axes.spines[:].set_visible(True)
    crs_name = "no coordinate system"
    if crs:
        crs_name = "" if crs.name == "unknown" else crs.name
    axes.set_xlabel(wrap_label(crs_name, width=60), loc="right", labelpad=8, color="#555")


def plot_print_map(
    title: str,
    land_use: Array,
    grid: Grid,
    legend: Legend,
    origin: ObservedMap,
    region_map: Array | None,
) -> Figure:
    """Plot the class indices `land_use` in map coordinates, cropped to the cells with data.

    Args:
        origin: The map against which change is shown.
        region_map: Each cell's region, if their borders are to be drawn.
    """
    has_data = land_use != NODATA
    # The start and stop of the data's bounding box.
    rows = np.flatnonzero(has_data.any(axis=1))[[0, -1]] + [0, 1]
    cols = np.flatnonzero(has_data.any(axis=0))[[0, -1]] + [0, 1]
    crs = CRS(grid.crs) if grid.crs else None
    corner_cols, corner_rows = np.meshgrid(cols, rows)
    xs, ys = grid.compute_coordinates(corner_cols, corner_rows)
    metres_per_x, metres_per_y = _compute_metres_per_unit(grid, xs.mean(), ys.mean())
    aspect = metres_per_y / metres_per_x
    width_km = np.ptp(xs) * metres_per_x / 1000
    height_km = np.ptp(ys) * metres_per_y / 1000
    height_inches = min((FIGURE_WIDTH_INCHES - 1) * height_km / width_km, _MAX_HEIGHT_INCHES)
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, height_inches + 1.1), layout="constrained")
    axes = figure.add_subplot()
    step = max(1, int(np.ptp(rows) / (height_inches * DPI)))
    window = slice(rows[0], rows[1], step), slice(cols[0], cols[1], step)
    layer = _build_change_layer(
        land_use[window], origin._replace(land_use=origin.land_use[window]), legend
    )
    present_indices = np.flatnonzero(np.bincount(layer.indices.ravel())[: len(layer.legend)])
    entries = [layer.legend[index] for index in present_indices.tolist()]
    entries += layer.legend_entries[len(layer.legend) :]
    images = [layer.to_rgb(1)]
    if region_map is not None:
        images.append(_draw_borders(region_map[window], has_data[window]))
        entries.append(("border of a region", _BORDER_COLOR))
    pixel_to_map = Affine2D(np.reshape(list(grid.transform), (3, 3)))
    for image in images:
        axes.imshow(
            image,
            extent=(cols[0], cols[1], rows[1], rows[0]),
            interpolation="none",
            transform=pixel_to_map + axes.transData,
        )
    axes.set(
        xlim=(xs.min(), xs.max()),
        ylim=(ys.max(), ys.min()) if grid.transform.is_identity else (ys.min(), ys.max()),
        aspect=aspect,
        title=wrap_label(title, width=90),
    )
    _format_coordinate_axes(axes, crs, (height_inches * width_km / height_km, height_inches))
    _add_scale_bar(axes, width_km)
    if crs and GeodeticGrid(grid).is_georeferenced:
        _add_north_arrow(axes, _compute_north_angle(crs, xs.mean(), ys.mean(), aspect))
    labels, colors = zip(*entries, strict=True)
    add_color_legend(figure, colors, labels)
    return figure
