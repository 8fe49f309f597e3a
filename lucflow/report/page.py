"""Rendering of report.html from its sections and templates."""

import math
from pathlib import Path

import matplotlib

from lucflow.core.rows import Row
from lucflow.report.blocks import PageBuilder
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_distance
from lucflow.report.map_layers import MapLayer
from lucflow.report.plotting import STYLE, choose_scale_bar_length
from lucflow.report.rendering import create_environment
from lucflow.report.sections import (
    backtest,
    downloads,
    driver_effects,
    exclusions,
    experiments,
    impacts,
    intensity,
    landscape,
    map_viewer,
    methods,
    observed_change,
    provenance,
    scenarios,
    summary,
    validation,
)

# In page order, by HTML id. Users' links depend on the ids.
_SECTIONS = {
    "answer": summary,
    "map": map_viewer,
    "scenarios": scenarios,
    "impacts": impacts,
    "landscape": landscape,
    "backtest": backtest,
    "change": observed_change,
    "intensity": intensity,
    "drivers": driver_effects,
    "test": validation,
    "experiments": experiments,
    "left_out": exclusions,
    "methods": methods,
    "files": downloads,
    "provenance": provenance,
}
# For all map images together.
_MAX_IMAGE_BYTES = 11_000_000
_MAX_IMAGE_PIXELS = 150_000_000


class EmbeddedImages:
    """The page's map images: each is embedded once, and all are downsampled to a size limit."""

    def __init__(self, page: PageBuilder) -> None:
        self._page = page
        self._embedded_titles: set[str] = set()
        layers = [entry.layer for entry in page.viewer_layers.values()]
        pixel_count = sum(layer.indices.size for layer in layers)
        step = math.ceil(math.sqrt(pixel_count / _MAX_IMAGE_PIXELS))
        while True:
            self._data_urls = {layer.title: layer.to_data_url(step) for layer in layers}
            byte_count = sum(map(len, self._data_urls.values()))
            if byte_count <= _MAX_IMAGE_BYTES:
                break
            step = math.ceil(step * math.sqrt(byte_count / _MAX_IMAGE_BYTES))
        self._element_ids = {
            title: f"layer-{index}" for index, title in enumerate(page.viewer_layers)
        }
        self.cells_per_pixel = step * page.results.display_slices[0].step  # along each axis
        self.scale_bar_km = choose_scale_bar_length(page.results.extent_km[1] / 4)

    def embed_layer(self, layer: MapLayer) -> dict[str, str]:
        """Return the attributes of an `img` for `layer`. layers.js sets the `src` of a repeat."""
        element_id = self._element_ids[layer.title]
        if layer.title in self._embedded_titles:
            return {"data-same": element_id}
        self._embedded_titles.add(layer.title)
        return {"id": element_id, "src": self._data_urls[layer.title]}

    def build_layer_data(self) -> Row:
        """Return the layers as layers.js reads them. Call it after every `embed_layer`."""
        layers = []
        for title, (menu_group, layer) in self._page.viewer_layers.items():
            entry: Row = {
                "title": title,
                "menuGroup": menu_group,
                "legend": layer.legend_entries,
                "valueLabels": [label for label, _ in layer.palette],
            }
            if title in self._embedded_titles:
                entry["elementId"] = self._element_ids[title]
            else:
                entry["dataUrl"] = self._data_urls[title]
            layers.append(entry)
        height_km, width_km = self._page.results.extent_km
        return {
            "layers": layers,
            "cellsPerPixel": self.cells_per_pixel,
            "heightKm": height_km,
            "widthKm": width_km,
            "scaleBar": {"km": self.scale_bar_km, "label": format_distance(self.scale_bar_km)},
            "note": self._page.results.note,
        }


def _build_sections(page: PageBuilder) -> list[Row]:
    return [
        {
            "id": section_id,
            "title": module.TITLE,
            "is_collapsed": module.IS_COLLAPSED,
            "template": f"sections/{module.__name__.rpartition('.')[2]}.html",
            "context": context,
        }
        for section_id, module in _SECTIONS.items()
        if (context := module.build_context(page)) is not None
    ]


def render_report(results: ReportData, figure_directory: Path) -> str:
    """Return the report's HTML, and save its figures in `figure_directory`."""
    page = PageBuilder(results, figure_directory)
    with matplotlib.rc_context(STYLE):
        sections = _build_sections(page)
    height_km, width_km = results.extent_km
    template = create_environment().get_template("templates/report.html")
    return template.render(
        results=results,
        sections=sections,
        images=EmbeddedImages(page),
        aspect=round(width_km / height_km, 4),
    )
