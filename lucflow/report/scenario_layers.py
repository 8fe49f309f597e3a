"""Map layers of the scenarios' projected land use and class probabilities."""

import math
from typing import NamedTuple

import numpy as np

from lucflow.core.tiles import NODATA, Array
from lucflow.geo.rasters import read_output_band
from lucflow.report.data import ReportData
from lucflow.report.map_layers import MapLayer, build_land_use_layer, build_probability_layer
from lucflow.report.settings import ReportScenario

_MAX_PROJECTED_YEARS = 6
_MIN_PROBABILITY_BY_RANK = (0.01, 0.05, 0.05)  # for a new class to be read out


def select_projected_years(results: ReportData) -> list[int]:
    """Return the years to draw: an evenly spaced subset, and each scenario's last."""
    scenarios = results.plotted_scenarios
    years = sorted({year for scenario in scenarios for year in scenario.years})
    step = max(math.ceil(len(years) / _MAX_PROJECTED_YEARS), 1)
    return sorted({*years[::-step], *(scenario.years[-1] for scenario in scenarios)})


def build_projected_layer(results: ReportData, scenario: ReportScenario, year: int) -> MapLayer:
    """Return the layer of the scenario's most likely map in `year`."""
    land_use = results.read_projected_map(scenario, year)
    return build_land_use_layer(results, f"{scenario.name}, {year}", land_use)


class ProbabilityLayers(NamedTuple):
    """Summaries of a scenario's class probabilities in one year."""

    change_probability: MapLayer  # of any class other than that on the last observed map
    new_classes: list[MapLayer]  # the likeliest of those and its probability, then the next, ...

    @classmethod
    def from_scenario(
        cls, results: ReportData, scenario: ReportScenario, year: int
    ) -> ProbabilityLayers:
        origin_map = results.read_observed_map(results.years[-1])
        path = f"{results.get_projection_directory(scenario)}/{year}-probability.tif"
        change_probability = np.zeros(origin_map.shape, np.float32)
        ranked_shape = len(_MIN_PROBABILITY_BY_RANK), *origin_map.shape
        ranked_probabilities = np.zeros(ranked_shape, np.float32)
        ranked_classes = np.full(ranked_shape, NODATA, np.uint8)
        for index in range(len(results.legend)):
            band = read_output_band(path, band=index + 1)[results.display_slices]
            band = np.nan_to_num(band) * (origin_map != index)
            change_probability += band
            cells = np.flatnonzero(band >= _MIN_PROBABILITY_BY_RANK[0])
            _insert_by_rank(ranked_probabilities, ranked_classes, cells, band.take(cells), index)
        new_classes = []
        for rank, threshold in enumerate(_MIN_PROBABILITY_BY_RANK):
            if (is_likely := ranked_probabilities[rank] >= threshold).any():
                title = f"{scenario.name}: new class {rank + 1} by {year}"
                classes = np.where(is_likely, ranked_classes[rank], np.uint8(NODATA))
                new_classes += [
                    build_land_use_layer(results, title, classes),
                    build_probability_layer(
                        f"{title}, chance", ranked_probabilities[rank], is_likely
                    ),
                ]
        title = f"{scenario.name}: chance of change by {year}"
        has_data = origin_map != NODATA
        return cls(build_probability_layer(title, change_probability, has_data), new_classes)


def _insert_by_rank(
    probabilities: Array, classes: Array, cells: Array, values: Array, class_index: int
) -> None:
    """Insert the `values` of the flat indices `cells` into two descending (rank, y, x) arrays."""
    labels = np.full(len(cells), class_index, np.uint8)
    for rank_values, rank_labels in zip(probabilities, classes, strict=True):
        old_values, old_labels = rank_values.take(cells), rank_labels.take(cells)
        is_higher = values > old_values
        rank_values.put(cells, np.maximum(values, old_values))
        rank_labels.put(cells, np.where(is_higher, labels, old_labels))
        values, labels = np.minimum(values, old_values), np.where(is_higher, old_labels, labels)
