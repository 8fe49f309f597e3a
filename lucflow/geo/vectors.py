"""Reading vector layers, and rasterising their polygons."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.features import rasterize

from lucflow.core.errors import MissingFileError, StudyError
from lucflow.core.files import PathLike
from lucflow.core.names import NameIndex, format_value, normalize_name
from lucflow.core.tiles import Array
from lucflow.geo.grid import Grid

_SUFFIXES_WITH_ENCODING = (".shp", ".dbf", ".zip", ".csv", ".tab", ".mif")  # others are UTF-8
_MAX_SEGMENT_METRES = 1000
METRES_PER_DEGREE = 111_000


def read_layer(
    path: PathLike, layer: str | None = None, encoding: str | None = None, **options: Any
) -> Any:
    """Read one layer of a vector file or table as a (Geo)DataFrame. `options` go to pyogrio."""
    if encoding and Path(path).suffix.lower() in _SUFFIXES_WITH_ENCODING:
        options["encoding"] = encoding
    if not Path(path).exists():
        raise MissingFileError(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = pyogrio.list_layers(path)
            spatial_layers = [name for name, geometry in layers if geometry]
            if layer is None and len(spatial_layers) > 1:
                raise StudyError(
                    f"{path} has several layers: {', '.join(spatial_layers)}. "
                    "Name one with `layer`, or save it on its own."
                )
            selected_layer = layer or next(iter(spatial_layers), 0)
            return pyogrio.read_dataframe(path, layer=selected_layer, on_invalid="fix", **options)
    except UnicodeDecodeError as error:
        raise StudyError(
            f"{path} is not UTF-8 text. State its `encoding`, such as cp1252."
        ) from error
    except (DataSourceError, DataLayerError) as error:
        raise StudyError(
            f"{path} cannot be read; it may be truncated or in another format. "
            f"Copy or export it again. GDAL says: {error}"
        ) from error


def read_workbook(path: PathLike, sheet_name: str | None) -> Iterator[list[list[str]]]:
    """Yield the rows of text of the sheet `sheet_name`, or of every sheet if it is None."""
    options = {"HEADERS": "DISABLE", "FIELD_TYPES": "STRING"}
    read_layer(path, sheet_name, where="0 = 1")  # raises StudyError if the file is unreadable
    for name in [sheet_name] if sheet_name else pyogrio.list_layers(path)[:, 0]:
        table = read_layer(path, name, None, **options).fillna("").astype(str)
        # Despite HEADERS=DISABLE, GDAL takes the first row as a header if the sheet marks it so.
        header = [] if list(table.columns[:1]) == ["Field1"] else [list(table.columns)]
        yield header + table.to_numpy().tolist()


def list_vector_layers(path: PathLike) -> list[str]:
    """Return the names of the layers that have geometries; empty if `path` is no vector file."""
    with suppress(DataSourceError, DataLayerError), warnings.catch_warnings(action="ignore"):
        return [name for name, geometry in pyogrio.list_layers(path) if geometry]
    return []


def list_attribute_columns(path: PathLike, layer: str | None, encoding: str | None) -> list[str]:
    return [name for name in read_layer(path, layer, encoding, where="0 = 1") if name != "geometry"]


def ensure_crs(shapes: gpd.GeoSeries, path: PathLike, crs: str | None, grid: Grid) -> Any:
    """Return `shapes`, with `crs` if they have none; raise if only they or `grid` lack a CRS."""
    if shapes.crs is None and crs:
        shapes = shapes.set_crs(crs)
    if (shapes.crs is None) != (grid.crs is None):
        subject = f"{path} has" if shapes.crs is None else "The land-use maps have"
        raise StudyError(
            f"{subject} no CRS, so {path} cannot be aligned to the maps' grid. "
            "Give the CRS as land_use.crs, for example EPSG:32654."
        )
    return shapes


def _wrap_longitudes(shapes: Any, central_longitude: float) -> Any:
    """Shift each longitude by multiples of 360° to within 180° of `central_longitude`."""
    return shapely.transform(
        shapes, lambda xy: xy - np.round((xy - central_longitude) / 360) * (360, 0)
    )


def read_shapes(
    path: PathLike,
    grid: Grid,
    crs: str | None = None,
    layer: str | None = None,
    column: str | None = None,
    encoding: str | None = None,
) -> gpd.GeoSeries:
    """Read valid single-part geometries, densified so that they reproject accurately.

    The index is the text of `column`, which is empty where a feature has no value.
    """
    columns = (
        [find_column(list_attribute_columns(path, layer, encoding), column, path)] if column else []
    )
    table = read_layer(path, layer, encoding, columns=columns, force_2d=True)
    if not isinstance(table, gpd.GeoDataFrame):
        raise StudyError(f"{path} has no geometries. Export it as a GeoPackage or a Shapefile.")
    if columns:
        table.index = table[columns[0]].map(format_value, na_action="ignore").fillna("")
    shapes = ensure_crs(table.geometry.dropna(), path, crs, grid)
    names = shapes.index.to_numpy()
    parts = shapes.to_numpy().copy()
    if shapes.crs is not None and shapes.crs.is_geographic:
        # A shape with only far-eastern and far-western vertices crosses the antimeridian.
        west, _, east, _ = shapely.bounds(parts).T
        for i in np.flatnonzero(east - west > 180):
            longitudes = np.abs(shapely.get_coordinates(parts[i])[:, 0])
            if longitudes.min() > 90 and (longitudes < 180).any():
                parts[i] = _wrap_longitudes(parts[i], 180)
    parts = shapely.make_valid(parts, method="structure")
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parent_indices = shapely.get_parts(parts, return_index=True)
        names = names[parent_indices]
    is_empty = shapely.is_empty(parts)
    parts, names = parts[~is_empty], names[~is_empty]
    if not len(parts):
        raise StudyError(f"{path} holds no features. Export it again, or remove it from the study.")
    if shapes.crs is not None:
        if shapes.crs.is_geographic and np.abs(shapely.total_bounds(parts)).max() > 360:
            raise StudyError(
                f"{path} is marked as longitude and latitude, but its coordinates are not "
                "degrees. Export it with its true CRS."
            )
        unit_factor = shapes.crs.axis_info[0].unit_conversion_factor
        metres_per_unit = METRES_PER_DEGREE if shapes.crs.is_geographic else unit_factor
        parts = shapely.segmentize(parts, _MAX_SEGMENT_METRES / metres_per_unit)
    return gpd.GeoSeries(parts, names, shapes.crs)


def read_selected_shapes(
    path: PathLike,
    grid: Grid,
    crs: str | None,
    layer: str | None,
    column: str | None,
    values: Sequence[str],
    encoding: str | None,
) -> gpd.GeoSeries:
    """Read the shapes that have one of `values` in `column`, or all if `values` is empty."""
    shapes = read_shapes(path, grid, crs, layer, column, encoding)
    if not values:
        return shapes
    names = sorted(set(shapes.index))
    name_index = NameIndex(f"{column} of {path} that is", names)
    selected_names = {normalize_name(names[name_index.get_index(value)]) for value in values}
    return shapes[shapes.index.map(normalize_name).isin(selected_names)]


def reproject_polygons(shapes: gpd.GeoSeries, grid: Grid) -> gpd.GeoSeries:
    """Return the polygons among `shapes`, in the CRS and longitude range of `grid`."""
    polygons = shapes[shapes.geom_type == "Polygon"]
    reprojected = polygons.to_crs(grid.crs) if grid.crs else polygons
    reprojected = reprojected[np.isfinite(reprojected.bounds.to_numpy()).all(axis=1)]
    if not (reprojected.crs and reprojected.crs.is_geographic):
        return reprojected
    west, _, east, _ = grid.bounds
    if not polygons.crs.is_geographic:
        return gpd.GeoSeries(
            _wrap_longitudes(reprojected.to_numpy(), (west + east) / 2),
            reprojected.index,
            reprojected.crs,
        )
    left, _, right, _ = reprojected.bounds.to_numpy().T
    shifted_copies = [
        reprojected[(left + shift < east) & (right + shift > west)].translate(shift)
        for shift in (360, -360)
    ]
    return pd.concat([reprojected, *filter(len, shifted_copies)])


def rasterize_values(polygons: Any, values: Array, grid: Grid) -> Array:
    """Return for each cell the value of the last polygon that contains its centre, or 0."""
    polygons = np.asarray(polygons)
    is_overlapping = shapely.intersects(shapely.envelope(polygons), shapely.box(*grid.bounds))
    if not is_overlapping.any():
        return np.zeros(grid.shape, values.dtype)
    pairs = zip(polygons[is_overlapping], values[is_overlapping], strict=True)
    return np.asarray(rasterize(pairs, grid.shape, transform=grid.transform, dtype=values.dtype))


def rasterize_mask(polygons: Any, grid: Grid) -> Array:
    """Return a mask that is true where a polygon contains the cell's centre."""
    return rasterize_values(polygons, np.ones(len(polygons), np.uint8), grid).view(bool)


def extract_segments(shapes: gpd.GeoSeries) -> Array:
    """Return the segments of lines and polygon rings, with shape (segment_count, 2 endpoints, xy).

    A point becomes a segment of length zero.
    """
    parts = shapes.to_numpy()
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    lines = np.concatenate([parts[~is_polygon], shapely.get_rings(parts[is_polygon])])
    vertices, line_indices = shapely.get_coordinates(lines, return_index=True)
    start_indices = np.flatnonzero(line_indices[:-1] == line_indices[1:])
    point_indices = np.flatnonzero(np.bincount(line_indices)[line_indices] == 1)
    return np.stack(
        [
            vertices[np.r_[start_indices, point_indices]],
            vertices[np.r_[start_indices + 1, point_indices]],
        ],
        axis=1,
    )


def find_column(header: list[str], name: str, path: PathLike) -> str:
    """Return the column that is `name`: exactly, or else uniquely up to case and outer spaces."""
    matches = [column for column in header if column.strip().casefold() == name.casefold()]
    if name not in header and len(matches) != 1:
        raise StudyError(
            f"{path} needs one column named '{name}'; its first row has: {', '.join(header)}. "
            "Use one of those names, and keep the header in the first row."
        )
    return name if name in header else matches[0]
