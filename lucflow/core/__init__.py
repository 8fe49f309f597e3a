"""Errors, file I/O, tiling and other utilities that every other package depends on."""
