"""Export of the synthetic landscape as the GIS files that a user would supply."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from pyproj import CRS

from lucflow.core.tiles import Array
from lucflow.demo import GENERATED_BAND_DESCRIPTION
from lucflow.demo.landscape import LandscapeGenerator
from lucflow.geo.grid import Grid
from lucflow.geo.raster_writer import create_raster

YEARS = (2000, 2005, 2010)
_TRANSFORM = Affine(a=30, b=0, c=340_000, d=0, e=-30, f=4_000_000)  # cells of 30 m, north up
_CRS = "EPSG:32654"
# The (column, row) of each quarter of the map.
_DISTRICTS = {"Northwest": (0, 0), "Northeast": (1, 0), "Southwest": (0, 1), "Southeast": (1, 1)}


def _georeference_geometries(geometries: Any) -> gpd.GeoSeries:
    """Transform `geometries` from (column, row) to map coordinates."""
    return gpd.GeoSeries(geometries, crs=_CRS).affine_transform(_TRANSFORM.to_shapely())


def write_landscape(output_directory: Path, size: int, seed: int = 0) -> None:
    """Write the rasters, vectors and price table of a landscape of `size` × `size` cells."""
    output_directory.mkdir(parents=True, exist_ok=True)
    generator = LandscapeGenerator(size, seed)
    grid = Grid((size, size), _TRANSFORM, CRS(_CRS).to_wkt())

    def write_raster(name: str, values: Array, nodata: float) -> None:
        path = output_directory / f"{name}.tif"
        band_names = [GENERATED_BAND_DESCRIPTION] * (len(values) if values.ndim == 3 else 1)
        with create_raster(path, grid, band_names, values.dtype.name, nodata) as writer:
            writer.write_window(grid.full_window, values)

    land_use = generator.generate_initial_map()
    for year in YEARS:
        if year != YEARS[0]:
            land_use = generator.generate_next_map(land_use)
        write_raster(f"landuse_{year}", land_use, nodata=0)
        write_raster(f"imagery_{year}", generator.generate_imagery(land_use), nodata=0)
        population = generator.compute_population_density(land_use)
        write_raster(f"population_{year}", population, nodata=np.nan)
    write_raster("elevation", generator.elevation, nodata=np.nan)

    districts = [
        shapely.box(
            xmin=col * size / 2,
            ymin=row * size / 2,
            xmax=(col + 1) * size / 2,
            ymax=(row + 1) * size / 2,
        )
        for col, row in _DISTRICTS.values()
    ]
    district_table = gpd.GeoDataFrame(
        {"name": list(_DISTRICTS)}, geometry=_georeference_geometries(districts)
    )
    district_table.to_file(output_directory / "districts.gpkg")

    bypass = shapely.LineString(np.array([[0.45, 0], [0.55, 0.5], [1, 0.95]]) * size)
    river = shapely.LineString(np.array([[0.3, 1], [0.45, 0.6], [0.6, 0.35], [1, 0.25]]) * size)
    reserve = shapely.box(xmin=0.05 * size, ymin=0.05 * size, xmax=0.5 * size, ymax=0.45 * size)
    vector_layers = {
        "roads": generator.roads,
        "planned_roads": [*generator.roads, bypass],
        "stations": shapely.points(generator.stations),
        "centres": shapely.points(generator.towns),
        "reserves": [reserve],
        "bypass": [bypass],
        "river": [river],
        "floodplain": [river.buffer(0.05 * size)],
        "new_town": [shapely.Point(0.88 * size, 0.12 * size).buffer(0.08 * size)],
    }
    for name, geometries in vector_layers.items():
        _georeference_geometries(geometries).to_file(output_directory / f"{name}.gpkg")

    coordinates, prices = generator.generate_prices()
    points = _georeference_geometries(shapely.points(coordinates)).to_crs("EPSG:4326")
    price_table = pd.DataFrame({"lon": points.x, "lat": points.y, "price": prices.round()})
    price_table.to_csv(output_directory / "prices.csv", index=False)
