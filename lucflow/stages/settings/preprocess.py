"""Settings of the stages that bring the user's files onto the grid."""

from dataclasses import dataclass

from lucflow.geo.driver_files import DriverFile
from lucflow.geo.grid import Grid
from lucflow.geo.map_reader import MapFile, MapReader
from lucflow.geo.sources.products import ProductRequest
from lucflow.scenarios.forecast_spec import Period


@dataclass(frozen=True)
class FetchSourceSettings:
    key: str  # a product's name and, if it has one, its year: "landsat.2020"
    request: ProductRequest
    catalog: str
    min_coverage: float
    grid: Grid
    mask: str | None = None
    crs: str | None = None

    @property
    def files(self) -> list[str]:
        return [self.mask] if self.mask else []


@dataclass(frozen=True)
class DeriveSlopeSettings:
    pass


@dataclass(frozen=True)
class ClassifyImagerySettings:
    year: int
    imagery: list[str]
    samples: str
    column: str
    min_patch: int
    reader: MapReader
    colors: dict[str, str]
    seed: int
    encoding: str | None = None

    @property
    def files(self) -> list[str]:
        return [*self.imagery, self.samples]


@dataclass(frozen=True)
class TabulateClassificationSettings:
    years: tuple[int, ...]
    note: str


@dataclass(frozen=True)
class PrepareMapsSettings:
    maps: dict[int, list[MapFile]]
    reader: MapReader
    mask: str | None = None
    base_year: int | None = None  # whose raster metadata these maps extend
    grid: Grid | None = None  # used without `base_year`; by default the last map's

    @property
    def files(self) -> list[str]:
        paths = [file.path for files in self.maps.values() for file in files]
        return [*paths, self.mask] if self.mask else paths


@dataclass(frozen=True)
class WriteMapsSettings:
    years: tuple[int, ...]
    colors: dict[str, str]


@dataclass(frozen=True)
class TabulateChangeSettings:
    years: tuple[int, ...]
    periods: list[Period]  # those that have models


@dataclass(frozen=True)
class PrepareDriverSettings:
    key: str
    name: str
    file: DriverFile
    map_year: int  # of the land-use map that the driver must cover

    @property
    def files(self) -> list[str]:
        return self.file.paths


@dataclass(frozen=True)
class PrepareImagerySettings:
    year: int
    files: list[str]
    crs: str | None
    map_year: int  # of the land-use map that the image corresponds to
    metadata_year: int  # of the raster metadata that has the legend
