"""Fetching a public source as a raster on the study's grid."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lucflow.core.errors import SourceError, StudyError
from lucflow.core.files import (
    compute_fingerprint,
    remove_keyed_directories,
    sanitize_file_name,
    write_json,
)
from lucflow.core.progress import log, track_progress
from lucflow.core.serialization import to_json
from lucflow.core.tiles import Array, iter_tiles
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.grid import Grid
from lucflow.geo.masks import read_area_mask
from lucflow.geo.raster_writer import create_raster
from lucflow.geo.rasters import (
    BLOCK_SIZE,
    compute_geographic_bounds,
    open_raster,
    read_output_band,
)
from lucflow.geo.sources.footprints import compute_uncovered_mask, select_uncovered_items
from lucflow.geo.sources.network import CorruptAssetError
from lucflow.geo.sources.products import PRODUCTS, Product
from lucflow.stages.settings.preprocess import DeriveSlopeSettings, FetchSourceSettings

if TYPE_CHECKING:
    from lucflow.geo.sources.catalog import Catalog

_COMPOSITE_TILE_SIZE = 256
_SCENE_CACHE_VERSION = 2  # the format of the scene files that a failed fetch leaves


def _download_scene(
    product: Product, grid: Grid, path: Path, get_asset_url: Callable[[str], str]
) -> None:
    """Write one item's observation on `grid`. Its last band is positive where it has data."""
    with ExitStack() as stack:
        assets = [
            stack.enter_context(open_raster(get_asset_url(name), target_grid=grid))
            for name in product.assets
        ]
        writer = stack.enter_context(create_raster(path, grid, [*product.bands, "reach"]))
        for window in iter_tiles(grid.shape, BLOCK_SIZE):
            writer.write_window(window, product.read_observation(assets, grid.crop(window)))


def _download_scenes(
    catalog: Catalog, product: Product, items: list[Any], grid: Grid, directory: Path
) -> tuple[dict[Any, Path], dict[str, str]]:
    """Download the items that `product` selects. The next best replaces a corrupt one.

    Returns:
        The path of each selected item, and the error message of each corrupt one by its id.
    """
    errors: dict[str, str] = {}
    while True:
        selected_items = product.select_items([item for item in items if item.id not in errors])
        paths = {item: directory / f"{sanitize_file_name(item.id)}.tif" for item in selected_items}
        missing_items = [item for item in selected_items if not paths[item].exists()]
        if not missing_items:
            return paths, errors
        for item in track_progress(missing_items, "scenes"):
            try:
                catalog.read_item(item, partial(_download_scene, product, grid, paths[item]))
            except CorruptAssetError as error:
                errors[item.id] = str(error)
                log.info("%s is broken, and is skipped", item.id)


def _write_composite(
    product: Product,
    scene_paths: Sequence[Path],
    items: list[Any],
    settings: FetchSourceSettings,
    output_path: str,
) -> float:
    """Composite the scenes, and return the fraction of the study area that they cover."""
    grid = settings.grid
    if settings.mask:
        area_mask = read_area_mask(settings.mask, grid, settings.crs)
    else:
        area_mask = np.ones(grid.shape, bool)
    _, south, _, north = compute_geographic_bounds(grid)
    latitudes = product.tiled_latitudes
    is_untiled_sea = latitudes and latitudes[0] <= south and north <= latitudes[1]
    covered_count = 0
    with ExitStack() as stack:
        scenes = [stack.enter_context(open_raster(path)) for path in scene_paths]
        writer = stack.enter_context(create_raster(output_path, grid, product.bands))
        for window in track_progress(list(iter_tiles(grid.shape, _COMPOSITE_TILE_SIZE)), "tiles"):
            observations = [scene.read_window(window) for scene in scenes]
            nonempty = [observation for observation in observations if (observation[-1] > 0).any()]
            stacked: Array = np.stack(nonempty or observations[:1])
            values = product.composite_observations(stacked)
            is_covered = (stacked[:, -1] > 0).any(axis=0)
            if is_untiled_sea and not is_covered.all():
                is_sea = ~is_covered & compute_uncovered_mask(items, grid.crop(window))
                values[:, is_sea] = 0
                is_covered = is_covered | is_sea
            covered_count += int(np.sum(is_covered & area_mask[window.slices]))
            writer.write_window(window, values)
    return covered_count / int(area_mask.sum())


def _search_items(catalog: Catalog, product: Product, grid: Grid) -> list[Any]:
    # The padding is for cells at the edge, which are interpolated from a tile beyond it.
    bounds = compute_geographic_bounds(grid.crop(grid.full_window.pad(2)))
    items = catalog.search_items(product.collection, bounds, product.date_range)
    if (fallback := product.fallback_collection) and catalog.get_collection(fallback):
        fallback_items = catalog.search_items(fallback, bounds, product.date_range)
        items += select_uncovered_items(fallback_items, items)
    if not product.select_items(items):
        date_text = f" in {product.date_range}" if product.date_range else ""
        raise SourceError(
            f"{catalog.url} has no usable {product.collection} item for the study area{date_text}. "
            f"{product.coverage_hint}"
        )
    return items


def _build_coverage_error(product: Product, coverage: float, errors: dict[str, str]) -> SourceError:
    message = (
        f"{product.collection} covers only {coverage:.1%} of the study area. "
        f"{product.coverage_hint}"
    )
    if coverage:
        max_threshold = int(100 * coverage) / 100
        message += f" To accept the nodata cells, set stac.min_coverage below {max_threshold}."
    if errors:
        item_id, error = next(iter(errors.items()))
        message += f" {item_id} is broken: {error}"
    return SourceError(message)


def fetch_source(
    settings: FetchSourceSettings, *, download_directory: str, raster: str, attribution: str
) -> None:
    """Download a product's scenes, and write their composite and its attribution.

    The scenes stay in `download_directory` until the end, so that a failed fetch resumes.

    Raises:
        SourceError: The catalogue lacks the product, or covers less than `min_coverage`.
    """
    from lucflow.geo.sources.catalog import Catalog  # an optional extra

    grid = settings.grid
    catalog = Catalog(settings.catalog)
    product_name = settings.key.partition(".")[0]
    product = PRODUCTS[product_name](settings.request)
    if grid.crs is None:
        raise StudyError(f"stac:{product_name} needs maps with a CRS. Set land_use.crs.")
    if not (collection := catalog.get_collection(product.collection)):
        raise SourceError(
            f"{catalog.url} has no collection {product.collection}. Set its id in that catalogue "
            f"as stac.collections.{product_name}."
        )
    items = _search_items(catalog, product, grid)
    cache_key = [grid, catalog.url, product.collection, product.assets, settings.request.reclassify]
    cache_name = compute_fingerprint([_SCENE_CACHE_VERSION, to_json(cache_key)])
    scene_paths, errors = _download_scenes(
        catalog, product, items, grid, Path(download_directory, cache_name)
    )
    coverage = 0.0
    if scene_paths:
        coverage = _write_composite(product, list(scene_paths.values()), items, settings, raster)
    if not coverage or coverage < settings.min_coverage:
        raise _build_coverage_error(product, coverage, errors)
    if coverage < 1:
        log.info("%s covers %.1f %% of the study area", product.collection, 100 * coverage)
    selected_items = list(scene_paths)
    write_json(attribution, to_json(catalog.build_attribution(collection, selected_items, errors)))
    remove_keyed_directories(download_directory)


def derive_slope(settings: DeriveSlopeSettings, *, elevation: str, slope: str) -> None:
    """Write the slope of the fetched `elevation` raster, in degrees."""
    with open_raster(elevation) as elevation_raster:
        grid = elevation_raster.grid
    row_spacing = GeodeticGrid(grid).row_spacing
    with create_raster(slope, grid, ["slope"]) as writer:
        for window in iter_tiles(grid.shape):
            padded = window.pad(1).clip(grid.shape)
            rise_per_cell = np.gradient(read_output_band(elevation, padded))
            gradient_y, gradient_x = rise_per_cell / row_spacing[padded.slices[0]].T[..., None]
            degrees = np.degrees(np.arctan(np.hypot(gradient_y, gradient_x)))
            writer.write_window(
                window, degrees[window.get_relative_slices(padded)].astype(np.float32)
            )
