"""The versions of the software that affects results."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = (
    "lucflow",
    "snakemake",
    "torch",
    "pytorch-lightning",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "pandas",
    "rasterio",
    "pyproj",
    "geopandas",
)


@cache
def get_versions() -> dict[str, str]:
    """Return the installed versions of Python and of the main packages, by name."""
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
