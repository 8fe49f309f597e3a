"""The section with two synchronised maps, and a readout of every layer's value at a cell."""

from importlib import import_module
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer

from lucflow.core.rows import Row
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.report.blocks import PageBuilder
from lucflow.report.data import ReportData
from lucflow.report.map_layers import EVEN_ODDS_INDEX, build_observed_layer
from lucflow.report.scenario_layers import (
    ProbabilityLayers,
    build_projected_layer,
    select_projected_years,
)
from lucflow.report.settings import ReportScenario

TITLE = "Explore the maps"
IS_COLLAPSED = False
_NODES_PER_SIDE = 33  # readout.js interpolates longitude and latitude between these nodes


def _build_georeference(results: ReportData) -> Row:
    """Return what readout.js needs to convert a pixel to coordinates.

    `crsName` is None for a geographic CRS, whose x and y would repeat longitude and latitude.
    """
    rows, cols = results.display_slices
    grid = results.metadata.grid
    georeference: Row = {
        "transform": list(grid.transform)[:6],
        "rowRange": [int(rows.start), int(rows.stop)],
        "colRange": [int(cols.start), int(cols.stop)],
        "crsName": "",
        "lonLatGrids": None,
    }
    if grid.crs and GeodeticGrid(grid).is_georeferenced:
        crs = CRS(grid.crs)
        node_cols, node_rows = np.meshgrid(
            np.linspace(cols.start, cols.stop, _NODES_PER_SIDE),
            np.linspace(rows.start, rows.stop, _NODES_PER_SIDE),
        )
        xs, ys = grid.compute_coordinates(node_cols, node_rows)
        lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(xs, ys)
        lon = np.unwrap(np.unwrap(lon, period=360), period=360, axis=0)
        georeference["lonLatGrids"] = np.nan_to_num([lon, lat], posinf=0).round(6).tolist()
        georeference["crsName"] = None if crs.is_geographic else crs.name.replace("unknown", "")
    return georeference


def _register_scenario_layers(page: PageBuilder, scenario: ReportScenario, year: int) -> list[str]:
    """Return the titles of the most likely map and of all `ProbabilityLayers`."""
    probabilities = ProbabilityLayers.from_scenario(page.results, scenario, year)
    layers = [
        page.register_layer("Scenarios", build_projected_layer(page.results, scenario, year)),
        page.register_layer("Chance of change", probabilities.change_probability),
        *(page.register_layer("", layer) for layer in probabilities.new_classes),
    ]
    return [layer.title for layer in layers]


def _measure_unlikely_change(page: PageBuilder, titles: list[str]) -> float:
    """Return the fraction of a map's changed cells whose probability of change is under 0.5."""
    land_use, probability = (page.viewer_layers[title].layer.indices for title in titles[:2])
    levels = probability[land_use != page.results.read_observed_map(page.results.years[-1])]
    return np.count_nonzero(levels < EVEN_ODDS_INDEX) / max(len(levels), 1)


def build_context(page: PageBuilder) -> Row:
    results = page.results
    observed_titles = {
        year: page.register_layer("Observed", build_observed_layer(results, year)).title
        for year in results.years
    }
    scenario_titles = [
        _register_scenario_layers(page, scenario, year)
        for scenario in results.plotted_scenarios
        for year in select_projected_years(results)
        if year in scenario.years
    ]
    initial_titles = [observed_titles[year] for year in results.years[-2:]]
    if scenario := results.primary_scenario:
        initial_titles = [initial_titles[1], f"{scenario.name}, {scenario.years[-1]}"]
    primary_titles = next((t for t in scenario_titles if t[0] == initial_titles[1]), None)
    leaflet_directory = Path(import_module("xstatic.pkg.leaflet").BASE_DIR)
    leaflet_script = (leaflet_directory / "leaflet.js").read_text("utf-8")
    return {
        "primary_title": initial_titles[1],
        "unlikely_fraction": primary_titles and _measure_unlikely_change(page, primary_titles),
        "viewer_data": {
            "observedTitles": list(observed_titles.items()),
            "scenarioTitles": scenario_titles,
            "initialTitles": initial_titles,
            **_build_georeference(results),
        },
        "leaflet_script": leaflet_script.partition("//# sourceMappingURL")[0],
        "leaflet_style": (leaflet_directory / "leaflet.css").read_text("utf-8"),
    }
