"""The inventory of the geodata layers under a directory, and the role assigned to each."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lucflow.config.discovery.years import YearRange, get_name_pattern, parse_series_years
from lucflow.core.errors import StudyError
from lucflow.demo import GENERATED_BAND_DESCRIPTION
from lucflow.geo.containers import RASTER_SUFFIXES, list_raster_layers, read_band_labels
from lucflow.geo.input_tables import TABLE_SUFFIXES
from lucflow.geo.rasters import open_raster
from lucflow.geo.vectors import list_vector_layers, read_layer

_VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".kml", ".gml", ".tab", ".gdb", ".zip")
_RESULTS_MARKER_FILES = {"study.json", "provenance.json"}


@dataclass(frozen=True)
class GeoLayer:
    """One raster or vector layer of a file."""

    file: str  # relative to the inventory's directory
    kind: Literal["raster", "polygons", "lines"]  # points count as lines
    layer_name: str | None = None  # set only if the file has several layers
    band_labels: tuple[str, ...] = ()  # empty for a vector layer
    is_generated: bool = False

    @property
    def name(self) -> str:
        """The relative path without its suffix, followed by "/<layer>" if there is a layer name."""
        stem = Path(self.file).with_suffix("").as_posix()
        return f"{stem}/{Path(self.layer_name).stem}" if self.layer_name else stem

    @property
    def base_name(self) -> str:
        """The last component of `name`."""
        return self.name.rpartition("/")[2]

    @property
    def band_count(self) -> int:
        return len(self.band_labels)

    def __str__(self) -> str:
        return f"{self.file} ({self.layer_name})" if self.layer_name else self.file


def _iter_paths(directory: Path) -> Iterator[Path]:
    """Yield the files and geodatabases under `directory`, except hidden ones and results."""
    for parent, subdirectories, files in os.walk(directory):
        if parent != str(directory) and _RESULTS_MARKER_FILES & set(files):
            subdirectories.clear()
            continue
        geodatabases = [name for name in subdirectories if name.lower().endswith(".gdb")]
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not name.startswith((".", "__")) and name not in geodatabases
        )
        yield from (
            Path(parent, name) for name in sorted(files + geodatabases) if not name.startswith(".")
        )


def _iter_layers(path: Path, relative_path: str) -> Iterator[GeoLayer]:
    layer_names = list(list_raster_layers(path))
    for layer_name in layer_names:
        with open_raster(path, layer=layer_name) as raster:
            labels = tuple(read_band_labels(raster.dataset)[band - 1] for band in raster.bands)
        yield GeoLayer(
            relative_path,
            kind="raster",
            layer_name=layer_name if len(layer_names) > 1 else None,
            band_labels=labels,
            is_generated=GENERATED_BAND_DESCRIPTION in labels,
        )
    layer_names = list_vector_layers(path) if path.suffix.lower() in _VECTOR_SUFFIXES else []
    for layer_name in layer_names:
        geometry_types = read_layer(path, layer_name, columns=[], max_features=20).geom_type
        yield GeoLayer(
            relative_path,
            kind="polygons" if geometry_types.str.contains("Polygon").any() else "lines",
            layer_name=layer_name if len(layer_names) > 1 else None,
        )


@dataclass
class Inventory:
    """A directory's layers. Each stays in `unassigned` until it is given a role or excluded."""

    directory: Path
    unassigned: list[GeoLayer] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # by layer
    exclusion_reasons: dict[str, str] = field(default_factory=dict)  # by layer or file
    is_generated: bool = False

    @classmethod
    def from_directory(cls, directory: Path) -> Inventory:
        """Scan `directory` recursively. Tables and unreadable files are excluded at once."""
        inventory = cls(directory)
        for path in _iter_paths(directory):
            file = path.relative_to(directory).as_posix()
            suffix = path.suffix.lower()
            if suffix in TABLE_SUFFIXES and suffix != ".txt":
                inventory.exclusion_reasons[file] = (
                    "a table. If it holds points, add it as a driver with `interpolate`."
                )
            elif suffix in (*RASTER_SUFFIXES, *_VECTOR_SUFFIXES) or path.name.lower() == "hdr.adf":
                try:
                    layers = list(_iter_layers(path, file))
                except StudyError as error:
                    inventory.exclusion_reasons[file] = str(error)
                    continue
                inventory.unassigned += layers
                if not layers:
                    inventory.exclusion_reasons[file] = (
                        "GDAL finds no raster or features in it. Copy or export it again."
                    )
        inventory.is_generated = any(layer.is_generated for layer in inventory.unassigned)
        return inventory

    def group_into_series(self) -> list[dict[GeoLayer, YearRange]]:
        """Group the unassigned layers by kind and name pattern, and give each layer its years."""
        groups: dict[object, list[GeoLayer]] = {}
        for layer in self.unassigned:
            key = (layer.kind, layer.band_count > 1, get_name_pattern(layer.name))
            groups.setdefault(key, []).append(layer)
        return [
            dict(zip(layers, parse_series_years([layer.name for layer in layers]), strict=True))
            for layers in groups.values()
        ]

    def get_path(self, layer: GeoLayer) -> str:
        return os.path.normpath(self.directory / layer.file)

    def assign_role(self, layer: GeoLayer, role: str) -> None:
        self.unassigned = [other for other in self.unassigned if other != layer]
        self.roles[str(layer)] = role

    def exclude_layer(self, layer: GeoLayer, reason: str) -> None:
        self.unassigned = [other for other in self.unassigned if other != layer]
        self.exclusion_reasons[str(layer)] = reason
