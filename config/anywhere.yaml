# A study of any place: bring its outline, and choose three years from 2017 on.
# The land cover has errors that look like change; the report shows how much of it reverses.
mask: outline.geojson
land_use:
  maps: {2017: "stac:land-cover", 2020: "stac:land-cover", 2023: "stac:land-cover"}
imagery: {2017: "stac:landsat", 2020: "stac:landsat"}
drivers:
  elevation: {raster: "stac:elevation"}
  slope: {raster: "stac:slope"}
