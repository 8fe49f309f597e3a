"""How often a case's 80 % ranges hold the real areas, on the whole map and in square districts."""

from dataclasses import replace
from itertools import product

import pandas as pd
from cases import make_square_regions

from lucflow.demand.groups import CellGroups
from lucflow.scenarios.estimates import estimate_values
from lucflow.scenarios.expected_change import ExpectedChange
from lucflow.scenarios.valuation import Valuation


def measure_coverage(case, spreads=()):
    """Return the fraction of ranges that hold, less the empty ones that do.

    It has a column for each partition, and a row for each of `spreads` or else the run's own.
    """
    model = case.load_projection().model
    demand_model, year = model.demand_model, case.spec.target_year
    initial, class_count = demand_model.land_use, len(demand_model.legend)
    actual = case.load_actual_map()
    partitions = {"whole map": CellGroups()} | {
        f"{count} districts": make_square_regions(initial, count) for count in (10, 100)
    }
    label_maps = [areas.index_map for areas in partitions.values()]
    change = ExpectedChange.from_model(model, year, label_maps)
    valuations = [Valuation.for_hectares(class_count)]
    half_cell_ha = change.cell_hectares / 2
    coverage = pd.DataFrame()
    for spread, (name, areas) in product(spreads or [change.spread], partitions.items()):
        scaled = replace(change, spread=spread)
        (estimate,) = estimate_values(demand_model, scaled, areas, valuations, [year])
        (lowest,), (highest,) = estimate.compute_range()
        real = areas.sum_by_class(actual, class_count, demand_model.hectares)
        is_held = (lowest - half_cell_ha <= real) & (real <= highest + half_cell_ha)
        coverage.loc[spread, name] = is_held[(highest - lowest > 1e-3) | ~is_held].mean()
    return coverage
