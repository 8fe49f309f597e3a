"""Discovery of the maps, imagery and drivers in a directory, for `lucflow init`."""
