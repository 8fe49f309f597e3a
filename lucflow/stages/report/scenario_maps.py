"""A scenario's maps, as figures for print."""

from pathlib import Path

import matplotlib

from lucflow.core.files import Paths
from lucflow.report.plotting import STYLE, save_figure
from lucflow.report.print_maps import DPI, ObservedMap, list_font_families, plot_print_map
from lucflow.results.layout import FAILURE_FILE
from lucflow.results.metadata import RasterMetadata, load_map
from lucflow.results.raster_readers import read_map
from lucflow.stages.project.masks import rasterize_regions
from lucflow.stages.settings.report import DrawMapsSettings


def draw_maps(
    settings: DrawMapsSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    projection: str,
    figure_directory: str,
) -> None:
    """Write each year's most likely map as SVG and PNG, unless the scenario failed."""
    if Path(projection, FAILURE_FILE).exists():
        return
    grid, legend = RasterMetadata.from_file(raster_metadata)
    legend = legend.with_colors(settings.colors)
    origin = ObservedMap(settings.origin, load_map(maps, settings.origin))
    region_map = None
    if settings.regions:
        regions = rasterize_regions(settings.regions, settings.sources, grid, origin.land_use)
        region_map = regions.index_map
    font_families = list_font_families(" ".join([settings.name, *legend.names]))
    with matplotlib.rc_context(STYLE | {"font.family": font_families, "savefig.dpi": DPI}):
        for year in settings.years:
            land_use = read_map(f"{projection}/{year}.tif", legend)
            title = f"{settings.name}, {year}"
            figure = plot_print_map(title, land_use, grid, legend, origin, region_map)
            save_figure(figure, Path(figure_directory, f"{year}.svg"), settings.note, as_png=True)
