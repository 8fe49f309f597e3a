"""Writing a map's class names and colours to the two sidecar files that a GIS reads."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lucflow.core.files import PathLike, write_text
from lucflow.legend import Legend


def get_style_paths(path: PathLike) -> list[str]:
    """Return the paths of the GDAL category file and the QGIS style of the raster at `path`."""
    return [f"{path}.aux.xml", Path(path).with_suffix(".qml").as_posix()]


def _build_category_xml(legend: Legend) -> Element:
    root = Element("PAMDataset")
    names = dict(zip(legend.codes, legend.names, strict=True))
    categories = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for code in range(max(names) + 1):
        SubElement(categories, "Category").text = names.get(code)
    return root


def _build_qgis_style_xml(legend: Legend) -> Element:
    root = Element("qgis", version="3.22", styleCategories="Symbology")
    renderer = SubElement(
        SubElement(root, "pipe"), "rasterrenderer", type="paletted", band="1", opacity="1"
    )
    palette = SubElement(renderer, "colorPalette")
    for code, name, color in legend.classes:
        SubElement(palette, "paletteEntry", value=str(code), label=name, color=color, alpha="255")
    return root


def write_styles(path: PathLike, legend: Legend) -> None:
    documents = (_build_category_xml(legend), _build_qgis_style_xml(legend))
    for style_path, root in zip(get_style_paths(path), documents, strict=True):
        indent(root)
        write_text(style_path, tostring(root, "unicode") + "\n")
