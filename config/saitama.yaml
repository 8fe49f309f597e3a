# The paper's study of Saitama Prefecture, at its own settings. Copy this folder's saitama files,
# add the files marked YOURS, and `lucflow check saitama.yaml` lists what is still missing.
# It differs from the paper in having six bands: this Landsat product has no panchromatic one.
name: saitama
land_use:
  classify: {samples: samples.gpkg, column: class} # YOURS: points or polygons of the four classes
  classes: {1: water, 2: forest, 3: agriculture, 4: built-up}
imagery: {2000: "stac:landsat", 2005: "stac:landsat", 2010: "stac:landsat"}
stac:
  bbox: [138.71, 35.75, 139.91, 36.29] # around the prefecture; add its outline as `mask` to clip
  cell_size: 15
  months: [4, 10]
drivers:
  roads: {distance_to: major_roads.gpkg} # YOURS
  stations: {distance_to: railway_stations.gpkg} # YOURS
  centre: {distance_to: saitama-centre.geojson} # the paper does not say which; this is Omiya
  price: {interpolate: land_price.gpkg, column: price} # YOURS: points with a price
  population: {raster: population.tif} # YOURS: density, in 2000 or before
  elevation: {raster: "stac:elevation"}
transitions: [forest -> agriculture, agriculture -> forest, agriculture -> built-up]
models: [geo-net, conv-net, cdae-net]
preset: paper
validation: paper
model_settings:
  conv-net: {steps: 10000, transitions: {agriculture -> built-up: {size: wide}}}
  cdae: {steps: 5000}
  cdae-net: {steps: 10000, transitions: {agriculture -> built-up: {size: wide}}}
# The paper sets the quantity by a threshold, but does not give it:
# demand: {method: threshold, threshold: 0.4}
