"""Whether per-district trends forecast better, and the run time of many districts with targets.

Run skill.py first: this reads its results. Few of the studies have districts, so square regions are
used instead.
"""

import time

import numpy as np
import pandas as pd
from cases import iter_cases, make_square_regions

from lucflow.core.tiles import NODATA
from lucflow.metrics.agreement import compute_agreement_scores, cross_tabulate_three_maps
from lucflow.results.serialization import load_automaton
from lucflow.scenarios.districts import Districts, compute_historical_rates
from lucflow.scenarios.interventions.target_areas import AreaTarget, AreaTargets


def score_district_forecasts(case):
    """Yield (case name, district count, method, kappa simulation, quantity error) rows."""
    whole_map, actual = case.load_projection(), case.load_actual_map()
    initial, class_count = whole_map.demand_model.land_use, len(whole_map.demand_model.legend)
    periods = case.spec.training_periods
    maps = {year: case.load_land_use(year) for period in periods for year in period}
    valid_count = np.sum(initial != NODATA)
    for region_count in (10, 100):
        regions = make_square_regions(initial, region_count)
        actual_counts = regions.sum_by_class(actual, class_count)
        rates = compute_historical_rates(regions, maps, class_count)
        by_district = case.load_projection(Districts(regions, AreaTargets(), rates))
        for method, projection in (("whole map", whole_map), ("per district", by_district)):
            ((_, simulated),) = projection.simulate_most_likely([case.spec.target_year])
            table = cross_tabulate_three_maps(initial, actual, simulated, class_count)
            kappa = compute_agreement_scores(table)["kappa_simulation"]
            error = np.abs(regions.sum_by_class(simulated, class_count) - actual_counts).sum()
            yield case.name, region_count, method, kappa, error / 2 / valid_count


def time_district_targets(case, region_count):
    """Time the most likely map and ten realisations over 30 years, with a target per district.

    Returns:
        The actual number of districts, and the seconds.
    """
    whole_map = case.load_projection()
    year = case.spec.origin + 30
    automaton = load_automaton(case.plan.layout.get_automaton_path(case.spec.period))
    demand_model = whole_map.demand_model
    regions = make_square_regions(demand_model.land_use, region_count)
    class_count = len(demand_model.legend)
    ((_, trend_land_use),) = whole_map.simulate_most_likely([year])
    initial_areas, trend_areas = (
        regions.sum_by_class(land_use, class_count, demand_model.hectares)
        for land_use in (demand_model.land_use, trend_land_use)
    )
    land_class = int((trend_areas - initial_areas).sum(axis=0).argmax())
    target_areas = (initial_areas[:, land_class] + trend_areas[:, land_class]) / 2
    targets = [
        AreaTarget(year, region, land_class, target_areas[region], source="")
        for region in range(1, regions.group_count)
    ]
    start_time = time.perf_counter()
    districts = Districts(regions, AreaTargets.from_targets(class_count, targets))
    projection = case.load_projection(districts)
    list(projection.simulate_most_likely([year]))
    for seed in range(10):
        list(projection.simulate_realisation([year], automaton, [seed]))
    return regions.group_count - 1, round(time.perf_counter() - start_time, 1)


if __name__ == "__main__":
    for case in (case for case in iter_cases() if case.name in ("washington", "bungo")):
        time_district_targets(case, region_count=1)  # loads the compiled code
        timings = [time_district_targets(case, region_count) for region_count in (0.01, 1000)]
        print(case.name, "districts and seconds:", *timings, flush=True)
    columns = ["case", "districts", "trend", "kappa", "districts' quantity error"]
    rows = [row for case in iter_cases() for row in score_district_forecasts(case)]
    table = pd.DataFrame(rows, columns=columns).pivot(index="case", columns=["districts", "trend"])
    print(pd.concat([table, table.sum().to_frame("sum").T]).round(3).to_string())
