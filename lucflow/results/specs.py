"""Which prepared files make up a landscape state.

The manifests store these classes' field names: see `lucflow.core.migrations` before renaming one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from lucflow.results.layout import Layout


@dataclass(frozen=True)
class DriverSpec:
    key: str
    is_categorical: bool
    signs: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ImagerySpec:
    year: int
    map_year: int  # of the land-use map that the image corresponds to


@dataclass(frozen=True)
class StateSpec:
    """The maps, drivers and imagery that apply in `year`."""

    year: int
    previous_year: int | None  # of the preceding map
    drivers: dict[str, DriverSpec]
    imagery: ImagerySpec | None


@dataclass(frozen=True)
class TrainingPairSpec:
    """A state, and the year of the later map that supplies its labels."""

    state: StateSpec
    end_year: int


def get_layer_paths(
    layout: Layout, specs: Iterable[StateSpec | TrainingPairSpec], years: Iterable[int] = ()
) -> dict[str, list[str]]:
    """Return the `maps`, `drivers` and `imagery` paths that `StateLoader` needs for `specs`.

    Args:
        years: The years of further maps to include.
    """
    map_years = set(years)
    driver_paths: set[str] = set()
    imagery_paths: set[str] = set()
    for spec in specs:
        if isinstance(spec, TrainingPairSpec):
            state = spec.state
            map_years.add(spec.end_year)
        else:
            state = spec
        map_years.add(state.year)
        if state.previous_year is not None:
            map_years.add(state.previous_year)
        driver_paths |= {layout.get_driver_path(driver.key) for driver in state.drivers.values()}
        if imagery := state.imagery:
            imagery_paths.add(layout.get_image_path(imagery.year))
            imagery_paths.add(layout.get_image_summary_path(imagery.year))
            map_years.add(imagery.map_year)
    return {
        "maps": [layout.get_index_map_path(year) for year in sorted(map_years)],
        "drivers": sorted(driver_paths),
        "imagery": sorted(imagery_paths),
    }
