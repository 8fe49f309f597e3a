"""Public data sources: STAC catalogues, and rasters on HTTP servers."""
