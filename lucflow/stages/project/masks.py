"""Rasterising the study file's spatial selectors and regions."""

from collections.abc import Sequence

import numpy as np

from lucflow.config.scenario_schema import RegionSource, SpatialSelector
from lucflow.core.errors import StudyError, prefix_errors
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.groups import Regions
from lucflow.geo.driver_files import DriverFile
from lucflow.geo.grid import Grid
from lucflow.geo.masks import compute_driver_mask, parse_raster_codes, read_selector_mask
from lucflow.geo.regions import read_regions
from lucflow.stages.settings.project import SourceFiles


def _rasterize_selector(selector: SpatialSelector, sources: SourceFiles, grid: Grid) -> Array:
    selected_values = tuple(selector.values or ())
    if selector.file:
        file = DriverFile(
            sources.paths[selector.file],
            crs=sources.crs,
            values=selected_values,
            encoding=selector.encoding or sources.encoding,
            layer=selector.layer,
            column=selector.column,
        )
        return read_selector_mask(file, grid, selector.buffer_m)
    lower_bound = -np.inf if selector.above is None else selector.above
    upper_bound = np.inf if selector.below is None else selector.below

    def is_selected(driver_values: Array) -> Array:
        mask = (driver_values > lower_bound) & (driver_values < upper_bound)
        if selected_values:
            mask &= np.isin(driver_values, parse_raster_codes(selected_values))
        return mask

    return compute_driver_mask(sources.drivers[str(selector.driver)], grid, is_selected)


def rasterize_selectors(
    selectors: Sequence[SpatialSelector], sources: SourceFiles, grid: Grid, land_use: Array
) -> Array:
    """Return the mask of the cells that have data in `land_use` and match any of `selectors`.

    Raises:
        StudyError: One of `selectors` matches no such cell.
    """
    union_mask = np.zeros(grid.shape, bool)
    is_mapped = land_use != NODATA
    for selector in selectors:
        mask = _rasterize_selector(selector, sources, grid) & is_mapped
        if not mask.any():
            raise StudyError(
                f"no mapped cell lies in {selector.file}. Check its extent and its CRS."
                if selector.file
                else f"no mapped cell has such a value of {selector.driver}. Check its unit."
            )
        union_mask |= is_mapped & ~mask if selector.outside else mask
    return union_mask


def rasterize_regions(
    source: RegionSource, sources: SourceFiles, grid: Grid, land_use: Array
) -> Regions:
    """Return the region of each cell that has data in `land_use`."""
    file = DriverFile(
        sources.paths[source.file],
        crs=sources.crs,
        layer=source.layer,
        column=source.column,
        encoding=source.encoding or sources.encoding,
    )
    with prefix_errors("regions"):
        index_map, names = read_regions(file, source.names, grid, land_use != NODATA)
    return Regions(index_map, group_count=len(names) + 1, names=names)
