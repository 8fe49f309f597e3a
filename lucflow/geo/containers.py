"""Files that contain several rasters: zip members, NetCDF variables, and one band per year."""

import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio.errors import RasterioError

from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike
from lucflow.core.names import NameIndex

RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".asc", ".vrt", ".nc", ".rst", ".jp2", ".sdat", ".bil")
_MAX_LISTED_LABELS = 40
_LATITUDE_UNIT = re.compile(r"degrees?_?(north|N)")
# cftime counts years and months only in a calendar in which they have one length.
_WHOLE_TIME_UNITS = {"year": ("common_years", "noleap"), "month": ("months", "360_day")}


def list_raster_layers(path: PathLike) -> dict[str, str]:
    """Return the GDAL dataset name of each raster in `path`, keyed by layer name.

    A plain raster has the layer name "". The result is empty if `path` contains no raster.
    """
    with (
        suppress(RasterioError, OSError, zipfile.BadZipFile),
        warnings.catch_warnings(action="ignore"),
    ):
        if Path(path).suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = archive.namelist()
            return {
                member: f"/vsizip/{{{path}}}/{member}"
                for member in members
                if member.lower().endswith(RASTER_SUFFIXES)
                and not Path(member).name.startswith(".")
            }
        with rasterio.open(path) as dataset:
            if dataset.count:
                return {"": str(path)}
            layers = (name.rpartition(":")[2].strip("/") for name in dataset.subdatasets)
            return {
                layer: dataset_name
                for layer, dataset_name in zip(layers, dataset.subdatasets, strict=True)
                if not layer.endswith(("_bnds", "_bounds"))
            }
    return {}


def resolve_dataset_name(path: PathLike, layer: str | None) -> str:
    """Return the name by which GDAL opens `layer`, which is optional if `path` has one raster."""
    is_plain = Path(path).suffix.lower() in (".tif", ".tiff") or "://" in str(path)
    if is_plain or not (layers := list_raster_layers(path)):
        return str(path)
    if len(layers) == 1:
        return next(iter(layers.values()))
    if layer is None:
        raise StudyError(
            f"{path} holds several rasters: {', '.join(layers)}. Name one with `layer`."
        )
    index = NameIndex(f"raster in {path} called", list(layers)).get_index(layer)
    return list(layers.values())[index]


def read_band_labels(dataset: rasterio.DatasetReader) -> list[str]:
    """Return each band's description or, along a NetCDF dimension, its date or coordinate."""
    dimension = dataset.tags().get("NETCDF_DIM_EXTRA", "").strip("{}")
    if not dimension or "," in dimension:
        return [description or "" for description in dataset.descriptions]
    coordinates = [dataset.tags(band)[f"NETCDF_DIM_{dimension}"] for band in dataset.indexes]
    if " since " not in (units := dataset.tags().get(f"{dimension}#units", "")):
        return coordinates
    import cftime  # slow to import

    calendar = dataset.tags().get(f"{dimension}#calendar", "standard")
    unit, _, epoch = units.partition(" since ")
    unit, calendar = _WHOLE_TIME_UNITS.get(unit.lower().rstrip("s"), (unit, calendar))
    epoch = re.sub(r"^\d+$", r"\g<0>-01-01", epoch)
    try:
        dates = cftime.num2date([*map(float, coordinates)], f"{unit} since {epoch}", calendar)
    except ValueError as error:
        raise StudyError(f"{dataset.name}: its axis {dimension} has no dates: {error}") from error
    return [str(date).partition(" ")[0] for date in dates]


def has_axes_in_degrees(dataset: rasterio.DatasetReader) -> bool:
    """Return whether a NetCDF file has a CF latitude axis."""
    tags = dataset.tags() if dataset.driver == "netCDF" else {}
    units = [value for key, value in tags.items() if key.endswith("#units")]
    return any(map(_LATITUDE_UNIT.fullmatch, units)) and abs(dataset.bounds.top) <= 91


def resolve_band_number(
    dataset: rasterio.DatasetReader, band: str | None, path: PathLike
) -> int | None:
    """Return the 1-based number of `band`, or None if `band` is None.

    `band` is a number, a label, or a substring of exactly one label, such as a year.
    """
    if band is None or (band.isdecimal() and 1 <= int(band) <= dataset.count):
        return int(band) if band else None
    labels = read_band_labels(dataset)
    exact_matches = [number for number, label in enumerate(labels, 1) if band == label]
    partial_matches = [number for number, label in enumerate(labels, 1) if band in label]
    for matches in (exact_matches, partial_matches):
        if len(matches) == 1:
            return matches[0]
    hint = f", or one of: {', '.join(labels[:_MAX_LISTED_LABELS])}" if any(labels) else ""
    raise StudyError(f"{path} has no band '{band}'. Use a number up to {dataset.count}{hint}.")
