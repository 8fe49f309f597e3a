"""Reading measured points from a table or a vector layer."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike
from lucflow.core.progress import log
from lucflow.core.tiles import Array
from lucflow.geo.grid import Grid
from lucflow.geo.input_tables import TABLE_SUFFIXES, InputTable, read_input_table
from lucflow.geo.vectors import (
    ensure_crs,
    find_column,
    list_attribute_columns,
    list_vector_layers,
    read_layer,
)

_MISSING_VALUE = -9999


def _read_numeric_columns(
    path: str, layer: str | None, names: list[str], encoding: str | None
) -> pd.DataFrame:
    """Return the columns `names` as floats, indexed by spreadsheet row number.

    A vector layer keeps its geometry, unless it is a table and `names` includes x and y.
    """
    if Path(path).suffix.lower() in TABLE_SUFFIXES and len(names) > 1:
        input_table = read_input_table(path, names, encoding=encoding, sheet_name=layer)
        numbers = {name: input_table.parse_numbers(name) for name in names}
        return pd.DataFrame(numbers, input_table.row_numbers, dtype=float)
    columns = [
        find_column(list_attribute_columns(path, layer, encoding), name, path) for name in names
    ]
    table = read_layer(path, layer, encoding, columns=columns)
    table.index += 2  # row numbers start at 1, and the first row is the header
    texts = {
        name: table[column].fillna("").astype(str).str.strip().tolist()
        for name, column in zip(names, columns, strict=True)
    }
    input_table = InputTable(path, table.index.tolist(), texts, decimal_marks=".,")
    return table.assign(
        **{name: np.array(input_table.parse_numbers(name), float) for name in names}
    )


def read_points(
    path: PathLike,
    grid: Grid,
    crs: str | None,
    layer: str | None,
    value_column: str,
    x_column: str | None,
    y_column: str | None,
    encoding: str | None,
) -> tuple[gpd.GeoSeries, Array]:
    """Return the points and their values, without the rows that lack either."""
    names = [value_column]
    if not list_vector_layers(path) or x_column:
        names += [x_column or "x", y_column or "y"]
    table = _read_numeric_columns(str(path), layer, names, encoding)
    values, *coordinates = (table[name].mask(table[name] == _MISSING_VALUE) for name in names)
    if coordinates:
        x, y = coordinates
        points = gpd.GeoSeries.from_xy(x, y)
    else:
        points = table.geometry.representative_point()
    points = ensure_crs(points, path, crs, grid)
    is_valid = np.isfinite(values.to_numpy() + points.bounds.to_numpy().sum(axis=1))
    if not is_valid.any():
        raise StudyError(f"{path} has no row with both coordinates and a value. Check its columns.")
    if not is_valid.all():
        log.info(
            "%s: %d rows lack coordinates or a value, and are skipped", path, np.sum(~is_valid)
        )
    _check_coordinates(points[is_valid], path)
    return points[is_valid], values.to_numpy()[is_valid]


def _check_coordinates(points: gpd.GeoSeries, path: PathLike) -> None:
    xy = np.column_stack([points.x, points.y])
    if len(xy) > 2 and np.allclose(xy[-1], xy[:-1].sum(axis=0), rtol=1e-9):
        raise StudyError(f"{path}, row {points.index[-1]} is a row of totals. Remove it.")
    is_out_of_range = (np.abs(xy) > (360, 90)).any(axis=1)
    if points.crs and points.crs.is_geographic and is_out_of_range.any():
        raise StudyError(
            f"{path}, row {points.index[is_out_of_range][0]} is not a longitude and a "
            "latitude. Check its CRS, and that x and y are not swapped."
        )
