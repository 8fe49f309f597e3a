"""Reading labelled points and polygons as cells of a grid."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from lucflow.core.errors import StudyError
from lucflow.core.tiles import Array, Cells, Window
from lucflow.geo.grid import Grid
from lucflow.geo.vectors import ensure_crs, find_column, rasterize_mask, read_layer
from lucflow.legend import MAX_CODE

_MAX_CELLS_PER_POLYGON = 200


class Labels(NamedTuple):
    cells: Cells
    codes: Array
    anchors: Cells  # for each cell, the representative cell of its point or polygon


def parse_class_code(label: Any, classes: Mapping[int, str], path: str) -> int:
    """Return the code of `label`, a class name or a code. A merged class has its smallest code."""
    text = str(label).strip().removesuffix(".0")
    code_by_name = {name: code for code, name in sorted(classes.items(), reverse=True)}
    if text in code_by_name:
        return code_by_name[text]
    if text.isdecimal() and int(text) <= MAX_CODE and (not classes or int(text) in classes):
        return code_by_name[classes[int(text)]] if classes else int(text)
    raise StudyError(
        f"{path} has the label '{text}'. List it under land_use.classes, as a code or a name."
    )


def _sample_shape_cells(shape: Any, grid: Grid) -> tuple[Array, Array]:
    """Return the (2, cell_count) rows and columns of cells in `shape`, and its anchor's."""
    representative_point = shape.representative_point().coords[0][:2]
    anchor = np.floor(~grid.transform @ representative_point)[::-1].astype(int)
    left, top, right, bottom = shapely.affinity.affine_transform(
        shape, (~grid.transform).to_shapely()
    ).bounds
    window = Window(int(top), int(left), int(bottom - top) + 2, int(right - left) + 2)
    window = window.clip(grid.shape)
    if shape.area and 0 not in window.shape:
        cells = Cells.from_mask(rasterize_mask([shape], grid.crop(window)), window)
        if len(cells):
            stride = math.ceil(len(cells) / _MAX_CELLS_PER_POLYGON)
            sampled_cells = cells[::stride]
            return np.stack([sampled_cells.rows, sampled_cells.cols]), anchor
    return anchor[:, None], anchor


def read_labels(
    path: str,
    column: str,
    classes: Mapping[int, str],
    grid: Grid,
    crs: str | None,
    encoding: str | None = None,
) -> Labels:
    """Read the labelled cells that lie on `grid`. `column` holds class codes or class names."""
    table = read_layer(path, encoding=encoding)
    if not isinstance(table, gpd.GeoDataFrame):
        raise StudyError(f"{path} has no geometries. Export the samples as a GeoPackage.")
    labels = table[find_column(list(table.columns), column, path)]
    shapes = ensure_crs(table.geometry, path, crs, grid).make_valid()
    parts = (shapes.to_crs(grid.crs) if grid.crs else shapes).explode(index_parts=False)
    parts = parts[
        np.isfinite(parts.bounds.to_numpy()).all(axis=1) & labels[parts.index].notna().to_numpy()
    ]
    code_by_label = {
        label: parse_class_code(label, classes, path) for label in labels.dropna().unique()
    }
    # Each sample is a column: row, col, anchor row, anchor col and class code.
    sample_blocks = [np.empty((5, 0), int)]
    for label, shape in zip(labels[parts.index], parts, strict=True):
        cells, anchor = _sample_shape_cells(shape, grid)
        anchor_and_code = np.r_[anchor, code_by_label[label]][:, None]
        sample_blocks.append(np.vstack([cells, np.tile(anchor_and_code, cells.shape[1])]))
    samples = np.hstack(sample_blocks)
    is_on_grid = ((samples[:2] >= 0) & (samples[:2] < np.array(grid.shape)[:, None])).all(axis=0)
    rows, cols, anchor_rows, anchor_cols, codes = samples[:, is_on_grid]
    if len(set(codes)) < 2:
        raise StudyError(
            f"{path} must have samples of at least two classes within the imagery. "
            "Check its extent and CRS."
        )
    return Labels(Cells(rows, cols), codes, Cells(anchor_rows, anchor_cols))
