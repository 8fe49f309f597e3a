# The demo. Its files are generated, and this study file is copied next to them.
name: demo
generated: true
land_use:
  maps: {2000: landuse_2000.tif, 2005: landuse_2005.tif, 2010: landuse_2010.tif}
  classes: {1: water, 2: forest, 3: agriculture, 4: built-up}
imagery: {2000: imagery_2000.tif, 2005: imagery_2005.tif, 2010: imagery_2010.tif}
drivers:
  roads: {distance_to: roads.gpkg}
  stations: {distance_to: stations.gpkg}
  centres: {distance_to: centres.gpkg}
  price: {interpolate: prices.csv, column: price, x: lon, y: lat, crs: "EPSG:4326"}
  population:
    raster: {2000: population_2000.tif, 2005: population_2005.tif, 2010: population_2010.tif}
  elevation: {raster: elevation.tif}
models: [logistic, geo-net, conv-net, cdae-net, boosting, field-net, ensemble]
projection_models: [boosting, field-net, ensemble]
model_settings:
  conv-net: {steps: 600}
  field-net: {steps: 400}
scenarios:
  trend: {years: [2020, 2030], realisations: 5}
  green-belt:
    years: [2020, 2030]
    multiply: {forest -> agriculture: 0.5}
    area_ha: {2030: {built-up: 1000}}
    protect: reserves.gpkg
    drivers: {roads: {distance_to: planned_roads.gpkg}}
    realisations: 5
