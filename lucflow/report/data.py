"""Read access to the tables and maps that the report shows."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from lucflow.core.files import Paths, read_json, select_path
from lucflow.core.rows import Row
from lucflow.core.tables import read_table
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.trend import Trend
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.legend import Legend, Transition
from lucflow.report.settings import ReportScenario, ReportSettings
from lucflow.results.layout import BEST, FAILURE_FILE
from lucflow.results.metadata import (
    PeriodTransitions,
    RasterMetadata,
    load_map,
    select_metadata_path,
)
from lucflow.results.raster_readers import read_map
from lucflow.results.serialization import load_trend

MAX_PLOTTED_TRANSITIONS = 12
_MAX_PLOTTED_SCENARIOS = 8
_MAX_SIDE_PIXELS = 1700  # bounds the page's size for any study area


@dataclass(frozen=True, kw_only=True)
class ReportInputs:
    """The paths that the report reads. A field is empty if the study has no such input."""

    maps: Paths
    raster_metadata: Paths
    transitions: str
    trained_models: Paths = ()
    simulations: Paths = ()
    other_maps: Paths = ()
    probability: str = ""
    scores: Paths = ()
    backtest: str = ""
    trend: str = ""
    projections: Paths = ()
    interventions: Paths = ()
    driver_summaries: Paths = ()
    image_summaries: Paths = ()
    tables: Paths = ()
    experiment_figures: Paths = ()
    provenance: str = ""


@dataclass(frozen=True, kw_only=True)
class ReportData(ReportSettings):
    """The report's settings, with lazy readers for its inputs.

    The `read_*_map` methods return class indices, cropped and downsampled by `display_slices`.
    """

    inputs: ReportInputs
    _table_cache: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, inputs: ReportInputs, settings: ReportSettings) -> ReportData:
        return cls(inputs=inputs, **vars(settings))

    @property
    def has_hindcast(self) -> bool:
        return len(self.years) > 2

    @cached_property
    def metadata(self) -> RasterMetadata:
        """The grid and legend of the last observed map."""
        path = select_metadata_path(self.inputs.raster_metadata, self.years[-1])
        return RasterMetadata.from_file(path)

    @cached_property
    def legend(self) -> Legend:
        return self.metadata.legend.with_colors(self.colors)

    @cached_property
    def period_transitions(self) -> PeriodTransitions:
        metadata_path = select_metadata_path(self.inputs.raster_metadata, self.period.end)
        return PeriodTransitions.from_files(metadata_path, self.inputs.transitions)

    @property
    def plotted_transitions(self) -> list[Transition]:
        """The transitions that figures show, largest first."""
        cell_counts = self.period_transitions.cell_counts
        ranked = sorted(
            self.period_transitions.transitions, key=lambda transition: -cell_counts[transition]
        )
        return ranked[:MAX_PLOTTED_TRANSITIONS]

    def format_transition(self, transition: Transition) -> str:
        """Return a label such as "forest → built-up"."""
        return " → ".join(self.legend.names[index] for index in transition)

    def get_table(self, name: str) -> pd.DataFrame:
        """Return tables/`name`.csv, which is read once and cached."""
        if name not in self._table_cache:
            self._table_cache[name] = read_table(select_path(self.inputs.tables, f"{name}.csv"))
        return self._table_cache[name]

    @cached_property
    def trend(self) -> Trend:
        return load_trend(self.inputs.trend)

    @cached_property
    def provenance(self) -> Row:
        return dict(read_json(self.inputs.provenance))

    def get_class_areas(self, year: int) -> pd.Series:
        """Return the hectares on the observed map of `year`, indexed by class name."""
        table = self.get_table("classes")
        return table[table["year"] == year].set_index("class")["area_ha"]

    def get_scenario_rows(
        self, table_name: str, scenario: ReportScenario, year: int
    ) -> pd.DataFrame:
        """Return a table's rows for `scenario` whose column `year`, or else `end`, is `year`."""
        table = self.get_table(table_name)
        years = table["year" if "year" in table else "end"]
        return table[(table["scenario"] == scenario.name) & (years == year)]

    def get_transition_rows(self, table_name: str, transition: Transition) -> pd.DataFrame:
        """Return a table's rows whose columns `from` and `to` name `transition`."""
        table = self.get_table(table_name)
        names = self.legend.get_transition_columns(transition)
        return table[(table["from"] == names["from"]) & (table["to"] == names["to"])]

    @cached_property
    def cell_size_metres(self) -> float:
        return GeodeticGrid(self.metadata.grid).cell_size

    @property
    def min_difference_ha(self) -> float:
        """The area of two cells. A smaller difference between maps is rounding."""
        return 2 * self.cell_size_metres**2 / 1e4

    @cached_property
    def display_slices(self) -> tuple[slice, slice]:
        """The rows and columns that are drawn: the data's bounding box, downsampled if large."""
        previous_map, last_map = (load_map(self.inputs.maps, year) for year in self.years[-2:])
        has_data = np.minimum(previous_map, last_map) != NODATA
        rows = np.flatnonzero(has_data.any(axis=1))
        cols = np.flatnonzero(has_data.any(axis=0))
        step = math.ceil(max(rows[-1] - rows[0] + 1, cols[-1] - cols[0] + 1) / _MAX_SIDE_PIXELS)
        return slice(rows[0], rows[-1] + 1, step), slice(cols[0], cols[-1] + 1, step)

    @cached_property
    def extent_km(self) -> tuple[float, float]:
        """The ground height and width of `display_slices`."""
        rows, cols = self.display_slices
        spacing = GeodeticGrid(self.metadata.grid).row_spacing
        height_metres = spacing[rows.start : rows.stop, 0].sum()
        width_metres = spacing[(rows.start + rows.stop) // 2, 1] * (cols.stop - cols.start)
        return float(height_metres) / 1000, float(width_metres) / 1000

    def read_land_use_map(self, path: str) -> Array:
        return read_map(path, self.legend)[self.display_slices].copy()

    def read_observed_map(self, year: int) -> Array:
        return np.array(load_map(self.inputs.maps, year, memory_map=True)[self.display_slices])

    def read_simulated_map(self, allocator: str, model: str = BEST) -> Array:
        path = select_path(self.inputs.simulations, f"{model}/{allocator}.tif")
        return self.read_land_use_map(path)

    def read_projected_map(self, scenario: ReportScenario, year: int) -> Array:
        return self.read_land_use_map(f"{self.get_projection_directory(scenario)}/{year}.tif")

    def get_projection_directory(self, scenario: ReportScenario) -> str:
        return select_path(self.inputs.projections, scenario.directory_name)

    def get_interventions_directory(self, scenario: ReportScenario) -> str:
        return select_path(self.inputs.interventions, scenario.directory_name)

    def read_failure_message(self, scenario: ReportScenario) -> str:
        """Return why `scenario` has no maps, or "" if it has them."""
        path = Path(self.get_projection_directory(scenario), FAILURE_FILE)
        return path.read_text("utf-8") if path.exists() else ""

    @cached_property
    def successful_scenarios(self) -> list[ReportScenario]:
        """The scenarios that have maps."""
        return [scenario for scenario in self.scenarios if not self.read_failure_message(scenario)]

    @property
    def plotted_scenarios(self) -> list[ReportScenario]:
        """The scenarios that figures show."""
        return self.successful_scenarios[:_MAX_PLOTTED_SCENARIOS]

    @cached_property
    def primary_scenario(self) -> ReportScenario | None:
        """The scenario of the summary: the first without interventions, or else the first."""
        return min(
            self.successful_scenarios, key=lambda scenario: scenario.has_interventions, default=None
        )
