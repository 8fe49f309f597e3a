"""The grid, and all reading and writing of rasters and vectors."""
