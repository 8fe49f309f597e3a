"""Reading regions from named polygons or from a raster of codes."""

from collections.abc import Mapping

import numpy as np

from lucflow.core.errors import StudyError
from lucflow.core.names import NameIndex, format_value
from lucflow.core.tiles import Array
from lucflow.geo.driver_files import DriverFile
from lucflow.geo.grid import Grid
from lucflow.geo.rasters import is_raster, open_raster

MAX_REGIONS = 2000
_CODE_LIMIT = 2**24  # float32 cannot distinguish larger integers
_MAX_OVERLAP_FRACTION = 0.01  # of the regions' cells; slivers along borders are common


def _check_region_count(region_count: int, path: str) -> None:
    if region_count > MAX_REGIONS:
        raise StudyError(
            f"{path} has more than {MAX_REGIONS:,} regions on the maps, which is the limit. "
            "Use a coarser level of districts."
        )


def _read_raster_regions(
    file: DriverFile, grid: Grid, valid_mask: Array
) -> tuple[Array, list[str]]:
    region_map = np.zeros(grid.shape, np.uint16)
    number_by_code: dict[float, int] = {}
    with open_raster(file.path, file.crs, grid, layer=file.layer) as raster:
        for window, (values, *_) in raster.iter_blocks(grid, categorical=True):
            has_region = valid_mask[window.slices] & ~np.isnan(values)
            codes, code_indices = np.unique(values[has_region], return_inverse=True)
            if (codes % 1).any() or (np.abs(codes) >= _CODE_LIMIT).any():
                raise StudyError(
                    f"{file.path} must hold integer codes below {_CODE_LIMIT:,}. Use the polygons."
                )
            numbers = [
                number_by_code.setdefault(code, len(number_by_code) + 1) for code in codes.tolist()
            ]
            _check_region_count(len(number_by_code), file.path)
            region_map[window.slices][has_region] = np.array(numbers, np.uint16)[code_indices]
    # Renumber the regions in the order of their codes.
    sorted_numbers = np.r_[0, np.argsort(np.argsort(list(number_by_code))) + 1].astype(np.uint16)
    return sorted_numbers[region_map], [format_value(code) for code in sorted(number_by_code)]


def _read_polygon_regions(
    file: DriverFile, grid: Grid, valid_mask: Array
) -> tuple[Array, list[str]]:
    from lucflow.geo import vectors  # geopandas takes half a second to import

    if not file.column:
        column_names = vectors.list_attribute_columns(file.path, file.layer, file.encoding)
        columns = ", ".join(column_names) or "it has none"
        raise StudyError(f"name the `column` of {file.path} that names the regions: {columns}.")
    shapes = vectors.read_shapes(file.path, grid, file.crs, file.layer, file.column, file.encoding)
    polygons = vectors.reproject_polygons(shapes, grid).sort_index()
    names, name_indices = np.unique(polygons.index.to_numpy(str), return_inverse=True)
    numbers = (name_indices + 1).astype(np.uint32)
    # Rasterising in both orders gives different numbers where regions overlap.
    region_map, reversed_map = (
        vectors.rasterize_values(polygons.to_numpy()[::step], numbers[::step], grid) * valid_mask
        for step in (1, -1)
    )
    overlap_indices = np.flatnonzero(region_map != reversed_map)
    if len(overlap_indices) > _MAX_OVERLAP_FRACTION * np.count_nonzero(region_map):
        example_index = overlap_indices[len(overlap_indices) // 2]
        first = names[region_map.flat[example_index] - 1]
        second = names[reversed_map.flat[example_index] - 1]
        raise StudyError(
            f"regions of {file.path} overlap, as '{first}' and '{second}' do. Keep one level."
        )
    is_present = np.bincount(region_map.ravel(), minlength=len(names) + 1)[1:] > 0
    _check_region_count(int(is_present.sum()), file.path)
    if "" in names[is_present]:
        raise StudyError(f"a polygon of {file.path} has no {file.column}. Name it, or remove it.")
    return np.r_[0, is_present.cumsum()].astype(np.uint16)[region_map], names[is_present].tolist()


def read_regions(
    file: DriverFile, name_overrides: Mapping[str, str], grid: Grid, valid_mask: Array
) -> tuple[Array, tuple[str, ...]]:
    """Read the regions that intersect `valid_mask`, the cells that have land-use data.

    `name_overrides` maps a code or name in `file` to a new name. Regions with equal names merge.

    Returns:
        A uint16 map of region numbers from 1, with 0 outside all regions, and the region names.
    """
    read_file = _read_raster_regions if is_raster(file.path) else _read_polygon_regions
    region_map, names = read_file(file, grid, valid_mask)
    if not names:
        raise StudyError(f"{file.path} has no region on the maps. Check its extent and its CRS.")
    name_index = NameIndex("region on the maps called", names)
    for code, name in name_overrides.items():
        names[name_index.get_index(code)] = name
    number_by_name = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    merged_numbers = np.array([0, *map(number_by_name.get, names)], np.uint16)
    return merged_numbers[region_map], tuple(number_by_name)
