"""Reading land-use maps as arrays of class indices."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import numpy as np

from lucflow.core.errors import StudyError
from lucflow.core.files import PathLike
from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.geo.containers import RASTER_SUFFIXES
from lucflow.geo.grid import MAX_CELLS, Grid
from lucflow.geo.rasters import Nodata, Raster, is_raster, open_raster
from lucflow.legend import MAX_CODE, Legend, get_class_name

NODATA_CODE = MAX_CODE + 1
# The class codes of a map that is derived from a raster of change dates.
UNCHANGED_CODE = 1
CHANGED_CODE = 2
_MAX_CONFLICT_FRACTION = 0.005  # of the cells with data, on which overlapping tiles may differ
_MAX_DISTINCT_CODES = 250  # unless land_use.classes lists more


class NonIntegerRasterError(StudyError):
    """A land-use map holds continuous values instead of class codes.

    Attributes:
        value: The first invalid value, or None if the cause is the number of distinct values.
    """

    def __init__(self, path: PathLike, evidence: str, value: float | None = None) -> None:
        self.value = value
        if value is not None and value in range(-128, 0):
            super().__init__(
                f"{path} holds {evidence}, which is {value + 256:g} read as a signed byte. If that "
                f"is its class, write {{file: ..., recode: {{{value:g}: {value + 256:g}}}}}; if it "
                "means no data, add it to land_use.nodata."
            )
            return
        super().__init__(
            f"{path} holds {evidence}, like a continuous raster. A land-use map holds class codes: "
            f"integers from 0 to {MAX_CODE}. Classify it or list it under drivers; "
            "for a value that means no data, set land_use.nodata."
        )


@dataclass(frozen=True)
class MapFile:
    """A map, or one tile of it. The study file's `MapPart` documents the options."""

    path: str
    band: str | None = None
    layer: str | None = None
    column: str | None = None
    encoding: str | None = None
    changed_from: float = 1
    changed_until: float | None = None
    recode: dict[int, int | None] | None = None

    def __str__(self) -> str:
        qualifiers = (self.layer, self.band and f"band {self.band}")
        return self.path + "".join(f" ({qualifier})" for qualifier in qualifiers if qualifier)

    @property
    def is_vector(self) -> bool:
        return Path(self.path).suffix.lower() not in RASTER_SUFFIXES and not is_raster(self.path)


MapSource = PathLike | Sequence[MapFile]


def _list_map_files(source: MapSource) -> Sequence[MapFile]:
    return [MapFile(os.fspath(source))] if isinstance(source, str | os.PathLike) else source


@dataclass(frozen=True)
class MapReader:
    """Reads maps according to the `land_use` settings of a study."""

    classes: Mapping[int, str] = field(default_factory=dict)  # class names by code
    nodata: Nodata = "file"
    crs: str | None = None
    cell_size: float | None = None  # in metres, for polygon maps

    def _read_native_grid(self, file: MapFile) -> Grid:
        if file.is_vector:
            from lucflow.geo.polygon_maps import build_polygon_grid  # geopandas is slow to import

            return build_polygon_grid(file.path, file.layer, self.crs, self.cell_size)
        with open_raster(file.path, self.crs, layer=file.layer) as raster:
            grid = raster.grid
            # An image with no georeference is not south-up; its first row is its top.
            return grid if grid.transform.is_identity else grid.orient_north_up()

    def read_grid(self, source: MapSource) -> Grid:
        """Return the grid of `source`: for tiles, the first one's, extended to cover them all."""
        files = _list_map_files(source)
        grid = reduce(Grid.extend_to_cover, map(self._read_native_grid, files))
        if math.prod(grid.shape) > MAX_CELLS:
            raise StudyError(
                f"{files[0]} has {math.prod(grid.shape):,} cells; the limit is {MAX_CELLS:,}. "
                "Clip the maps, or resample them to larger cells."
            )
        return grid

    def _iter_blocks(self, file: MapFile, grid: Grid) -> Iterator[tuple[Window, Array]]:
        """Yield windows of `grid` and their values, with NaN for nodata."""
        if file.is_vector:
            from lucflow.geo.polygon_maps import read_polygon_codes  # geopandas is slow to import

            values = read_polygon_codes(
                file.path, file.layer, file.column, file.encoding, self.classes, grid, self.crs
            )
            values[np.isin(values, self._explicit_nodata)] = np.nan
            if file.changed_until is not None:
                values = _classify_change_dates(values, file)
            yield grid.full_window, values
            return
        with open_raster(file.path, self.crs, grid, self.nodata, file.layer, file.band) as raster:
            self._check_header(raster, file)
            if file.changed_until is not None:
                # Classify before resampling, or distinct years would split the majority vote.
                read_dates = raster.read_window
                raster = raster.with_reader(
                    lambda window: _classify_change_dates(read_dates(window), file)
                )
            for window, (values,) in raster.iter_blocks(grid, categorical=True):
                if raster.dataset.dtypes[0] == "int8":  # −1 and −128 may as well mean no data
                    values[(values > -128) & (values < -1)] += 256
                yield window, values

    def read_codes(self, source: MapSource, grid: Grid, mask: Array | None = None) -> Array:
        """Return the user's class codes on `grid`, with NODATA_CODE for nodata or outside `mask`.

        Where tiles overlap, the first one that has data takes precedence.
        """
        files = _list_map_files(source)
        codes = np.full(grid.shape, NODATA_CODE, np.uint16)
        conflict_count = 0
        for file_index, file in enumerate(files):
            for window, values in self._iter_blocks(file, grid):
                if mask is not None:
                    values[~mask[window.slices]] = np.nan
                block = _convert_to_codes(values, file)
                if file_index:
                    existing = codes[window.slices]
                    is_conflict = (block != existing) & (np.maximum(block, existing) != NODATA_CODE)
                    conflict_count += int(np.sum(is_conflict))
                    block = np.where(existing == NODATA_CODE, block, existing)
                codes[window.slices] = block
        if conflict_count and (
            conflict_count > _MAX_CONFLICT_FRACTION * np.count_nonzero(codes != NODATA_CODE)
        ):
            raise StudyError(
                f"{' and '.join(map(str, files[:4]))} are given for one year, but differ on "
                f"{conflict_count:,} cells. Keep one of them or, if they are tiles with a "
                "background, put its code in land_use.nodata."
            )
        return codes

    def read_map(
        self, source: MapSource, grid: Grid, legend: Legend, mask: Array | None = None
    ) -> tuple[Array, Legend]:
        """Return the class indices on `grid`, and `legend` extended with the map's new classes."""
        codes = self.read_codes(source, grid, mask)
        return self.convert_to_indices(codes, legend, str(_list_map_files(source)[0]))

    def convert_to_indices(
        self, codes: Array, legend: Legend, source_name: str
    ) -> tuple[Array, Legend]:
        """Return `codes` as uint8 class indices, and `legend` extended with their new classes.

        `source_name` identifies the map in error messages.
        """
        is_present = np.zeros(NODATA_CODE + 1, bool)
        for window in iter_tiles(codes.shape):
            tile = codes[window.slices]
            is_present[tile[:, 0]] = True
            is_present[tile[:, 1:][tile[:, 1:] != tile[:, :-1]]] = True  # where a run starts
        present_codes = np.flatnonzero(is_present[:NODATA_CODE]).tolist()
        self._check_codes(present_codes, source_name)
        legend = legend.with_classes(present_codes, self.classes)
        index_by_code = np.full(NODATA_CODE + 1, NODATA, np.uint8)
        index_by_code[present_codes] = [
            legend.get_index(get_class_name(code, self.classes)) for code in present_codes
        ]
        return index_by_code[codes], legend

    def read_nodata_values(self, files: Iterable[MapFile]) -> list[float]:
        """Return the sorted values, except NaN, that are treated as nodata in any of `files`."""
        values = set(self._explicit_nodata)
        for file in files:
            if self.nodata == "file" and not file.is_vector:
                with open_raster(file.path, layer=file.layer) as raster:
                    values.add(raster.dataset.nodata)
        return sorted(value for value in values if value is not None and not math.isnan(value))

    @property
    def _explicit_nodata(self) -> list[float]:
        return [] if self.nodata in ("file", None) else np.ravel(self.nodata).tolist()

    def _check_header(self, raster: Raster, file: MapFile) -> None:
        if len(raster.bands) != 1:
            raise StudyError(
                f"{raster.path} has {len(raster.bands)} bands. If they are years, name each one's "
                "as {file: ..., band: 1}. If it is a colour image, export the raw class codes, "
                "and not the rendered image."
            )
        nodata_values = [raster.dataset.nodata] if self.nodata == "file" else self._explicit_nodata
        ambiguous_codes = [code for code in nodata_values if code in self.classes]
        if file.changed_until is None and ambiguous_codes:
            raise StudyError(
                f"{raster.path}: {ambiguous_codes[0]:g} is both the nodata value and a listed "
                "class. If it is a class, set land_use.nodata to the true nodata value, or to "
                "null; if not, remove it from land_use.classes."
            )

    def _check_codes(self, present_codes: list[int], path: PathLike) -> None:
        if not present_codes:
            raise StudyError(
                f"{path} has no data in the study area. Check that the maps and the mask "
                "overlap, and that their CRS and nodata values are right."
            )
        if len(present_codes) > max(_MAX_DISTINCT_CODES, len(self.classes)):
            raise NonIntegerRasterError(path, f"{len(present_codes)} different values")
        unlisted_codes = [code for code in present_codes if code not in self.classes]
        if self.classes and unlisted_codes:
            raise StudyError(
                f"{path} holds values that are not in land_use.classes: "
                f"{', '.join(map(str, unlisted_codes[:12]))}. Add them there or, if they mean no "
                "data, to the list land_use.nodata, with the files' own nodata values."
            )


def _classify_change_dates(dates: Array, file: MapFile) -> Array:
    is_changed = (dates >= file.changed_from) & (dates <= file.changed_until)
    codes = np.where(is_changed, np.float32(CHANGED_CODE), UNCHANGED_CODE)
    return np.where(np.isnan(dates), dates, codes)


def _convert_to_codes(values: Array, file: MapFile) -> Array:
    recoded = [(values == old_code, new_code) for old_code, new_code in (file.recode or {}).items()]
    for mask, new_code in recoded:
        values[mask] = np.nan if new_code is None else new_code
    is_nodata = np.isnan(values)
    values[is_nodata] = 0
    is_invalid = (values != np.rint(values)) | (values < 0) | (values > MAX_CODE)
    if is_invalid.any():
        invalid_value = values[is_invalid][0]
        raise NonIntegerRasterError(str(file), f"the value {invalid_value:g}", float(invalid_value))
    codes = values.astype(np.uint16)
    codes[is_nodata] = NODATA_CODE
    return codes
