"""Reading the class names and colours that are stored in or beside an input map."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

from lucflow.core.errors import StudyError
from lucflow.core.names import format_value
from lucflow.geo.map_reader import MapFile
from lucflow.geo.rasters import open_raster

LegendEntry = tuple[str, str | None, str | None]  # code, name, colour
_NON_NAME_COLUMNS = (
    "value",
    "count",
    "histogram",
    "red",
    "green",
    "blue",
    "alpha",
    "opacity",
    "oid",
    "objectid",
)


def _format_hex_color(channels: Sequence[str]) -> str:
    return "#" + bytes(round(float(channel)) for channel in channels).hex()


def _parse_attribute_table(rows: Sequence[Mapping[str, str]]) -> Iterator[LegendEntry]:
    """Take names from the first text column, preferring a header with "name" or "label"."""
    columns = [column for column in (rows[0] if rows else ()) if column not in _NON_NAME_COLUMNS]
    text_columns = [
        column for column in columns if any(any(map(str.isalpha, row[column])) for row in rows)
    ]
    name_column = min(
        text_columns,
        key=lambda column: not any(keyword in column for keyword in ("name", "label")),
        default=None,
    )
    for index, row in enumerate(rows):
        channels = [row.get(channel, "") for channel in ("red", "green", "blue")]
        has_color = all(channel.isdecimal() for channel in channels)
        yield (
            row.get("value", str(index)),
            name_column and row[name_column],
            _format_hex_color(channels) if has_color else None,
        )


def _read_gdal_entries(file: MapFile) -> Iterator[LegendEntry]:
    """Parse a VRT copy, because rasterio has no API for category names or attribute tables."""
    with (
        open_raster(file.path, layer=file.layer, band=file.band) as raster,
        MemoryFile(ext="vrt") as vrt_file,
    ):
        rasterio.shutil.copy(raster.dataset, vrt_file.name, driver="VRT")
        text = vrt_file.read().decode(file.encoding or "utf-8", "replace")
        band = ElementTree.fromstring(text).findall("VRTRasterBand")[raster.bands[0] - 1]
    for code, entry in enumerate(band.findall("ColorTable/Entry")):
        yield str(code), None, _format_hex_color([entry.attrib[key] for key in ("c1", "c2", "c3")])
    for code, category in enumerate(band.findall("CategoryNames/Category")):
        yield str(code), category.text, None
    for item in band.findall("Metadata/MDI"):  # the CLASS_<code> tags that lucflow writes
        yield item.attrib["key"].removeprefix("CLASS_"), item.text, None
    fields = [
        str(name.text).lower() for name in band.findall("GDALRasterAttributeTable/FieldDefn/Name")
    ]
    rows = (
        [format_value(cell.text or "") for cell in row]
        for row in band.findall("GDALRasterAttributeTable/Row")
    )
    yield from _parse_attribute_table([dict(zip(fields, row, strict=True)) for row in rows])


def _read_arcgis_entries(file: MapFile) -> Iterator[LegendEntry]:
    if Path(table_path := f"{file.path}.vat.dbf").exists():
        from lucflow.geo.vectors import read_layer  # geopandas is slow to import

        rows = read_layer(table_path, encoding=file.encoding).fillna("").to_dict("records")
        yield from _parse_attribute_table(
            [{column.lower(): format_value(value) for column, value in row.items()} for row in rows]
        )


def _read_qgis_entries(file: MapFile) -> Iterator[LegendEntry]:
    if (style_path := Path(file.path).with_suffix(".qml")).exists():
        root = ElementTree.parse(style_path)
        for entry in [*root.findall(".//colorrampshader/item"), *root.findall(".//paletteEntry")]:
            yield format_value(entry.get("value")), entry.get("label"), entry.get("color")


def read_stored_legend(
    files: Sequence[MapFile], codes: Sequence[int]
) -> dict[int, tuple[str | None, str | None]]:
    """Return the (name, colour) that `files` store for each of `codes`, with None if unknown.

    A QGIS style overrides the file's metadata. An all-grey palette is ignored.
    """
    names: dict[str, str] = {}
    colors: dict[str, str] = {}
    for read_entries in (_read_gdal_entries, _read_arcgis_entries, _read_qgis_entries):
        for file in files:
            # GDAL generates a colour ramp for an IDRISI legend that has no palette file.
            is_idrisi = read_entries is _read_gdal_entries and file.path.lower().endswith(".rst")
            has_palette = not is_idrisi or Path(file.path).with_suffix(".smp").exists()
            with suppress(StudyError, ElementTree.ParseError):
                for code_text, name, color in read_entries(file):
                    if name and name.strip() not in ("", code_text):
                        names[code_text] = name.strip()
                    if color and has_palette:
                        colors[code_text] = color[:7]
    used_colors = {colors.get(str(code)) for code in codes}
    is_grey = all(not color or color[1:3] * 3 == color[1:] for color in used_colors)
    return {
        code: (names.get(str(code)), None if is_grey else colors.get(str(code))) for code in codes
    }
