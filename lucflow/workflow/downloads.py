"""Rasters that a study names by URL. They are downloaded first, and then checked like any file."""

from contextlib import suppress
from pathlib import Path

from lucflow.config.input_files import iter_user_files, list_grid_files
from lucflow.config.sources import is_url
from lucflow.core.errors import prefix_errors
from lucflow.core.files import read_json, write_json
from lucflow.core.serialization import to_json
from lucflow.geo.grid import Grid
from lucflow.results.formats import validate_results_owner
from lucflow.workflow.inputs import StudyInputs

_MARGIN_CELLS = 2  # for interpolation at the grid's edge


def _read_clip_extent(inputs: StudyInputs, url: str) -> Grid | None:
    """Return the extent of stac.bbox or of the mask; None without either, or for the mask's URL."""
    from lucflow.geo.outline import read_extent  # geopandas is slow to import

    study = inputs.study
    if study.stac.bbox or study.mask not in (None, url):
        return read_extent(study.stac.bbox, inputs.mask, study.land_use.crs)
    return None


def _download_raster(inputs: StudyInputs, url: str, area: Grid | None, margin_cells: int) -> None:
    """Skip the download if the stored file was made by the same request."""
    path = Path(inputs.resolve_path(url))
    request_path = path.with_suffix(".json")
    request = to_json({"url": url, "area": area, "margin": margin_cells})
    with suppress(OSError, ValueError):
        if path.exists() and read_json(request_path) == request:
            return
    from lucflow.geo.sources.remote_rasters import download_raster_subset

    download_raster_subset(url, area, margin_cells, inputs.study.land_use.crs, path)
    write_json(request_path, request)


def download_rasters(inputs: StudyInputs, study_file: Path) -> None:
    """Clip the rasters that set the grid to the outline, and then the others to that grid."""
    study = inputs.study
    grid_files = list_grid_files(study)
    key_by_url = {file: key for key, file in iter_user_files(study) if is_url(file)}
    if not key_by_url:
        return
    validate_results_owner(inputs.layout, study_file)
    grid_urls = []
    if any(is_url(file) or file.startswith("stac:") for file in grid_files):
        grid_urls = [str(file) for file in (study.mask, *grid_files) if file in key_by_url]
    for url in dict.fromkeys([*grid_urls, *key_by_url]):
        with prefix_errors(key_by_url[url]):
            if url in grid_urls:
                _download_raster(inputs, url, _read_clip_extent(inputs, url), margin_cells=0)
            else:
                _download_raster(inputs, url, inputs.grid, _MARGIN_CELLS)
