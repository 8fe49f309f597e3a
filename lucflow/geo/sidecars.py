"""Finding every file that GDAL reads when it opens an input file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from lucflow.core.errors import StudyError
from lucflow.geo.rasters import open_raster

_TABLE_SIDECAR_SUFFIXES = (".csvt", ".prj")
_VECTOR_SIDECAR_SUFFIXES = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".gfs", ".xsd"),
    ".csv": _TABLE_SIDECAR_SUFFIXES,
    ".tsv": _TABLE_SIDECAR_SUFFIXES,
}
_VRT_SOURCE_TAGS = ("SourceFilename", "SourceDataset", "SrcDataSource")
# A GIS writes statistics and overviews to these files as soon as it displays the raster.
_DISPLAY_CACHE_SUFFIXES = (".aux.xml", ".ovr", ".aux", ".rrd")


class SidecarFiles(NamedTuple):
    files: list[str]
    headers: list[str]  # each raster's metadata as GDAL reads it, with what its .aux.xml sets


def find_sidecar_files(path: str) -> SidecarFiles:
    """Return `path` itself, its sidecar files and, for a VRT, its sources recursively."""
    files: dict[Path, None] = {}  # an ordered set
    headers = []
    queue = [Path(path)]
    visited = set()
    while queue:
        file = queue.pop(0)
        if file.resolve() in visited or not file.exists():
            continue
        visited.add(file.resolve())
        related_files = [file, *_list_sidecar_candidates(file)]
        with suppress(StudyError), open_raster(file) as raster:
            dataset = raster.dataset
            color_types = [int(color_type) for color_type in dataset.colorinterp]
            band_metadata = (dataset.nodatavals, dataset.scales, dataset.offsets, color_types)
            headers.append(f"{raster.grid.crs} {tuple(raster.grid.transform)} {band_metadata}")
            related_files += map(Path, dataset.files)
        files |= dict.fromkeys(related_files)
        queue += _iter_vrt_sources(file)
    data_files = (file for file in files if not file.name.lower().endswith(_DISPLAY_CACHE_SUFFIXES))
    # SQLite keeps an empty -wal file for as long as any program has the database open.
    return SidecarFiles(
        [str(file) for file in data_files if file.is_file() and file.stat().st_size], headers
    )


def _list_sidecar_candidates(file: Path) -> list[Path]:
    if file.is_dir():
        return sorted(member for member in file.rglob("*") if member.suffix != ".lock")
    suffixes = _VECTOR_SIDECAR_SUFFIXES.get(file.suffix.lower(), ())
    candidates = [
        file.with_suffix(variant) for suffix in suffixes for variant in (suffix, suffix.upper())
    ]
    return [*candidates, Path(f"{file}-wal")]


def _iter_vrt_sources(file: Path) -> Iterator[Path]:
    """Parse the sources from the XML: GDAL omits those of a vector VRT, and those in archives."""
    if file.suffix.lower() not in (".vrt", ".ovf"):
        return
    with suppress(ElementTree.ParseError):
        for element in ElementTree.parse(file).iter():
            if element.tag in _VRT_SOURCE_TAGS and element.text:
                options = {key.lower(): value.lower() for key, value in element.attrib.items()}
                is_relative = options.get("relativetovrt", "0") not in ("0", "false", "no", "off")
                # Strip GDAL's syntax from /vsizip/a.zip/b.tif, NETCDF:"a.nc":height or CSV:a.txt.
                name = re.sub(r"^(/vsi\w+/|\w\w+:)+|[{}]", "", element.text.strip())
                name = name.split('"')[1] if '"' in name else name
                source = file.parent / name if is_relative else Path(name)
                yield next((parent for parent in source.parents if parent.is_file()), source)
