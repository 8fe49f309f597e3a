"""The effect of each of a scenario's interventions in isolation, compared with the trend."""

from pathlib import Path

import numpy as np
import pandas as pd

from lucflow.config.scenario_schema import Interventions
from lucflow.core.files import Paths, select_path
from lucflow.core.progress import track_progress
from lucflow.core.tables import round_numbers, write_table
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.groups import CellGroups
from lucflow.demand.transitions import count_class_cells
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.raster_writer import write_map
from lucflow.results.layout import FAILURE_FILE
from lucflow.results.serialization import save_masks
from lucflow.scenarios.estimates import Estimate, estimate_values
from lucflow.scenarios.expected_change import ExpectedChange
from lucflow.scenarios.projection import Projection
from lucflow.scenarios.valuation import Valuation
from lucflow.stages.project.resolved_scenario import ResolvedScenario
from lucflow.stages.project.scenario_inputs import ScenarioInputs
from lucflow.stages.settings.project import (
    ChangedDriver,
    MeasureInterventionsSettings,
)

_EFFECT_RADIUS_CELLS = 10  # around a new feature, within which its effect is measured
_ON_FEATURE_DISTANCE_CELLS = 0.71  # half a cell's diagonal
_DRIVER_RELATIVE_TOLERANCE = 1e-4


def _get_intervention_mask(scenario: ResolvedScenario, projection: Projection) -> Array | None:
    """Return where the only intervention of `scenario` acts; None for the whole map."""
    districts = scenario.districts
    zones = scenario.zoning.zones
    if districts and len(target_regions := districts.targets.regions):
        assert districts.regions.index_map is not None
        return np.isin(districts.regions.index_map, target_regions)
    return zones[0].mask if zones else projection.demand_model.locked


def _compute_driver_masks(
    driver_paths: Paths, changed_drivers: list[ChangedDriver], cell_size_metres: float
) -> dict[str, Array]:
    """Return the masks of where the drivers change, and of the existing and planned features."""
    masks = {}
    for driver in changed_drivers:
        origin_values = np.load(
            select_path(driver_paths, f"{driver.origin_key}.npy"), mmap_mode="r"
        )
        final_values = np.load(select_path(driver_paths, f"{driver.final_key}.npy"), mmap_mode="r")
        tolerance = _DRIVER_RELATIVE_TOLERANCE * np.abs(origin_values)
        is_changed = np.abs(final_values - origin_values) > tolerance
        if driver.is_distance:
            effect_radius = _EFFECT_RADIUS_CELLS * cell_size_metres
            is_changed &= np.minimum(origin_values, final_values) < effect_radius
            on_feature_distance = _ON_FEATURE_DISTANCE_CELLS * cell_size_metres
            is_existing = origin_values < on_feature_distance
            masks[f"existing.{driver.name}"] = is_existing
            masks[f"planned.{driver.name}"] = (final_values < on_feature_distance) & ~is_existing
        masks["drivers"] = is_changed | masks.get("drivers", False)
    return masks


class _EffectMeasurer:
    """Compares projections with `trend`, in each of `years`."""

    def __init__(self, trend: Projection, years: list[int]) -> None:
        self._trend = trend
        self._years = years
        self.trend_maps = dict(trend.simulate_most_likely(years))

    def _estimate_areas(self, projection: Projection, mask: Array | None) -> Estimate:
        """Return each class's hectares within `mask`, by (year, class)."""
        change = ExpectedChange.from_model(projection.model, self._years[-1], [mask])
        valuation = Valuation.for_hectares(change.class_count)
        regions = CellGroups().split_by_mask(mask)
        (estimate,) = estimate_values(
            projection.demand_model, change, regions, [valuation], self._years
        )
        return estimate.transform(lambda values: values[..., 0, :])

    def build_table(self, projection: Projection, mask: Array | None) -> pd.DataFrame:
        """Return the rows of levers.csv. The class areas are those within `mask`."""
        hectares, legend = projection.demand_model.hectares, projection.demand_model.legend

        def compute_class_areas(land_use: Array) -> Array:
            masked = land_use if mask is None else np.where(mask, land_use, NODATA)
            return count_class_cells(masked, len(legend), hectares)

        estimate = self._estimate_areas(projection, mask)
        difference = estimate.subtract(self._estimate_areas(self._trend, mask))
        lowest, highest = difference.compute_range()
        tables = []
        for index, (year, land_use) in enumerate(projection.simulate_most_likely(self._years)):
            columns = {
                "year": year,
                "moved_ha": hectares[land_use != self.trend_maps[year]].sum(dtype=float),
                "class": legend.names,
                "area_ha": compute_class_areas(land_use),
                "trend_ha": compute_class_areas(self.trend_maps[year]),
                "expected_ha": estimate.expected[index],
                "expected_from_trend_ha": difference.expected[index],
                "from_trend_lowest_ha": lowest[index],
                "from_trend_highest_ha": highest[index],
            }
            tables.append(pd.DataFrame(columns))
        return round_numbers(pd.concat(tables))


def measure_interventions(
    settings: MeasureInterventionsSettings,
    *,
    raster_metadata: str,
    maps: Paths,
    trend: str,
    suitability: Paths,
    drivers: Paths = (),
    projection: str,
    output_directory: str,
) -> None:
    """Write the trend's maps, and each intervention's mask and effect, unless the scenario failed.

    All changed drivers together count as one intervention.
    """
    if Path(projection, FAILURE_FILE).exists():
        return
    directory = Path(output_directory)
    inputs = ScenarioInputs(settings, raster_metadata, maps, trend, suitability)
    grid, legend = inputs.initial_state.metadata
    measurer = _EffectMeasurer(inputs.build_trend_projection(), settings.years)
    for year, land_use in measurer.trend_maps.items():
        write_map(directory / f"trend-{year}.tif", land_use, grid, legend, with_styles=False)
    masks = _compute_driver_masks(drivers, settings.drivers, GeodeticGrid(grid).cell_size)
    effect_tables = {}
    interventions = settings.scenario.interventions
    isolated = list(interventions.split_by_key().items())
    for key, intervention in track_progress(isolated, "interventions"):
        scenario = inputs.resolve_scenario(intervention)
        isolated_projection = inputs.build_projection(scenario, has_drivers=False, is_strict=False)
        mask = _get_intervention_mask(scenario, isolated_projection)
        if mask is not None:
            masks[key] = mask
        effect_tables[interventions.get_label(key)] = measurer.build_table(
            isolated_projection, mask
        )
        if intervention.population:
            population_table = pd.DataFrame(scenario.population.rows)
            population_table["class"] = intervention.population.land_class
            write_table(directory / "population.csv", population_table)
    if settings.drivers:
        isolated_projection = inputs.build_projection(inputs.resolve_scenario(Interventions()))
        effect_tables["drivers"] = measurer.build_table(isolated_projection, masks["drivers"])
    effects = pd.concat(effect_tables, names=["lever"]).reset_index("lever")
    write_table(directory / "levers.csv", effects)
    save_masks(directory, masks)
