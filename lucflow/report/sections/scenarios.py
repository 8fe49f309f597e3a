"""The section that compares the scenarios, and gives the effect of each intervention."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from lucflow.core.rows import Row
from lucflow.core.tables import read_table
from lucflow.core.tiles import NODATA, Array
from lucflow.report.blocks import Chart, Fold, MapGroup, PageBuilder, Table
from lucflow.report.data import ReportData
from lucflow.report.formatting import format_quantity, format_signed
from lucflow.report.intervention_text import describe_interventions, format_intervention_label
from lucflow.report.map_layers import BACKGROUND_COLOR, MapLayer, build_change_layer
from lucflow.report.plotting import COLORS
from lucflow.report.scenario_charts import add_area_chart, add_population_chart
from lucflow.report.scenario_layers import build_projected_layer, select_projected_years
from lucflow.report.settings import ReportScenario
from lucflow.results.serialization import load_masks

TITLE = "Scenarios"
IS_COLLAPSED = False
_MAX_FLOW_ROWS = 12
_ROAD_COLORS = {"existing": "#777777", "planned": "#e6007e"}


class _Overlay(NamedTuple):
    label: str
    color: str
    mask: Array


def _iter_intervention_effects(results: ReportData, scenario: ReportScenario) -> Iterator[Row]:
    """Yield each intervention's description and effect. `moved_ha` is None if not measured."""
    settings = scenario.settings
    descriptions = dict(describe_interventions(settings))
    rows_by_label: dict[object, pd.DataFrame] = {}
    mask_keys = set()
    if scenario.has_interventions and not results.read_failure_message(scenario):
        table = results.get_scenario_rows("levers", scenario, scenario.years[-1])
        rows_by_label = dict(list(table.groupby("lever")))
        # Only the keys are used, so one column of each mask is enough.
        mask_keys = {key for key, _ in load_masks(results.get_interventions_directory(scenario), 1)}
    if "drivers" in rows_by_label:
        descriptions.setdefault("drivers", "the study's later drivers apply")
    for key, description in descriptions.items():
        effect = {
            "key": key,
            "label": format_intervention_label(settings, key),
            "description": description,
            "has_mask": key in mask_keys,
            "moved_ha": None,
            "area_differences": [],
        }
        if (rows := rows_by_label.get(settings.get_label(key))) is not None:
            sizes = rows["expected_from_trend_ha"].abs()
            largest = sizes[sizes > max(sizes.max() / 10, results.min_difference_ha)].nlargest(3)
            effect["moved_ha"] = rows["moved_ha"].iloc[0]
            effect["area_differences"] = rows.loc[largest.index].to_dict("records")
        yield effect


def _read_unmet_demand(results: ReportData, scenario: ReportScenario) -> list[Row]:
    """Return the rows of held_back.csv in the scenario's last year, largest first."""
    table = read_table(f"{results.get_projection_directory(scenario)}/held_back.csv")
    rows = table[table["year"] == scenario.years[-1]]
    return rows.sort_values("held_back_ha", ascending=False).to_dict("records")


def _build_scenario_context(results: ReportData, scenario: ReportScenario) -> Row:
    failure_message = results.read_failure_message(scenario)
    return {
        "scenario": scenario,
        "interventions": list(_iter_intervention_effects(results, scenario)),
        "failure_message": failure_message,
        "unmet_demand": [] if failure_message else _read_unmet_demand(results, scenario),
    }


def _build_intervention_layer(results: ReportData, scenario: ReportScenario) -> MapLayer | None:
    """Return a layer of the interventions' masks: small areas above large, and roads above all."""
    masks = load_masks(
        results.get_interventions_directory(scenario), results.metadata.grid.shape[1]
    )
    has_data = results.read_observed_map(results.years[-1]) != NODATA
    road_width = results.display_slices[0].step * (1 + max(has_data.shape) // 400)  # cells
    areas: list[_Overlay] = []
    roads: list[_Overlay] = []
    for key, mask in masks:
        kind, _, name = key.partition(".")
        if kind in _ROAD_COLORS:
            dilated = ndimage.maximum_filter(mask, size=road_width)[results.display_slices]
            roads.append(_Overlay(f"{name}, {kind}", _ROAD_COLORS[kind], dilated))
        elif kind not in ("drivers", "area_ha", "population"):
            color = COLORS[len(areas) % len(COLORS)]
            label = format_intervention_label(scenario.settings, key)
            areas.append(_Overlay(label, color, mask[results.display_slices]))
    overlays = [*areas, *roads][: NODATA - 1]
    if not overlays:
        return None
    draw_order = sorted(
        range(len(overlays)),
        key=lambda index: -overlays[index].mask.sum() if index < len(areas) else index,
    )
    indices = np.where(has_data, len(overlays), NODATA).astype(np.uint8)
    for index in draw_order:
        indices[overlays[index].mask & has_data] = index
    legend = [(overlay.label, overlay.color) for overlay in overlays]
    legend.append(("other land", BACKGROUND_COLOR))
    return MapLayer(f"{scenario.name}: where its levers act", indices, legend)


def _iter_difference_layers(results: ReportData) -> Iterator[MapLayer]:
    """Compare each scenario that has interventions with the trend, and with the previous one."""
    scenarios = [scenario for scenario in results.plotted_scenarios if scenario.has_interventions]
    for scenario in scenarios:
        year = scenario.years[-1]
        trend_path = f"{results.get_interventions_directory(scenario)}/trend-{year}.tif"
        yield build_change_layer(
            results,
            f"{scenario.name} against the trend, {year}",
            before=results.read_land_use_map(trend_path),
            after=results.read_projected_map(scenario, year),
            unchanged_label="the same",
        )
    for first, second in pairwise(scenarios):
        if year := max(set(first.years) & set(second.years), default=0):
            yield build_change_layer(
                results,
                f"{second.name} against {first.name}, {year}",
                before=results.read_projected_map(first, year),
                after=results.read_projected_map(second, year),
                unchanged_label="the same",
            )


def _add_year_maps(page: PageBuilder, year: int) -> list[MapGroup]:
    """Add the scenarios' maps of land use, change and probability of change in `year`."""
    results = page.results
    origin_year = results.years[-1]
    scenarios = [scenario for scenario in results.plotted_scenarios if year in scenario.years]
    land_use_layers = [build_projected_layer(results, scenario, year) for scenario in scenarios]
    change_layers = [
        build_change_layer(
            results,
            f"{scenario.name}: change, {origin_year} to {year}",
            before=results.read_observed_map(origin_year),
            after=layer.indices,
        )
        for scenario, layer in zip(scenarios, land_use_layers, strict=True)
    ]
    # The section map_viewer has registered these.
    probability_layers = [
        page.viewer_layers[f"{scenario.name}: chance of change by {year}"].layer
        for scenario in scenarios
    ]
    land_use_maps = page.add_maps(
        "Scenarios",
        land_use_layers,
        f"The most likely {'maps' if len(scenarios) > 1 else 'map'} of {year}.",
        figure_name=f"scenarios-{year}",
    )
    change_maps = page.add_maps(
        "Scenarios",
        change_layers,
        "What changes, coloured by what the land becomes.",
        figure_name=f"change-{year}",
    )
    probability_maps = page.add_maps(
        "Chance of change",
        probability_layers,
        "The chance that a cell has another class by then.",
        figure_name=f"probability-{year}",
    )
    if len(scenarios) == 1:
        caption = f"{change_maps.caption} {probability_maps.caption}"
        return [land_use_maps, MapGroup([*change_layers, *probability_layers], caption)]
    return [land_use_maps, change_maps, probability_maps]


def _build_area_table(results: ReportData, year: int) -> Table:
    """Tabulate each scenario's class areas in `year`, and their differences from the trend's."""
    areas = {f"observed, {results.years[-1]}": results.get_class_areas(results.years[-1])}
    differences = {}
    for scenario in results.successful_scenarios:
        if year in scenario.years:
            rows = results.get_scenario_rows("areas", scenario, year).set_index("class")
            areas[f"{scenario.name}, {year}"] = rows["area_ha"]
            if scenario.has_interventions:
                differences[f"{scenario.name} less the trend"] = rows["from_trend_ha"]
    texts = pd.DataFrame(areas).map(format_quantity)
    if differences:
        texts = texts.join(pd.DataFrame(differences).map(format_signed))
    return Table.from_matrix("Hectares of each class.", texts, "class", str)


def _build_flow_table(results: ReportData, year: int) -> Table:
    flows = {}
    for scenario in results.successful_scenarios:
        if year in scenario.years:
            rows = results.get_scenario_rows("flows", scenario, year)
            rows = rows.query("`from` != to and cells > 0")
            labels = rows["from"].astype(str) + " → " + rows["to"].astype(str)
            flows[scenario.name] = rows["area_ha"].set_axis(labels)
    all_flows = pd.DataFrame(flows).fillna(0)
    largest_flows = all_flows.loc[all_flows.max(axis=1).nlargest(_MAX_FLOW_ROWS).index]
    caption = f"The largest flows since {results.years[-1]} in the most likely maps, in hectares."
    return Table.from_matrix(caption, largest_flows, "from → to", format_quantity)


def build_context(page: PageBuilder) -> Row | None:
    results = page.results
    if not results.scenarios:
        return None
    blocks: list[MapGroup | Chart | Table | Fold | None] = []
    intervention_layers = [
        layer
        for scenario in results.plotted_scenarios
        if scenario.has_interventions and (layer := _build_intervention_layer(results, scenario))
    ]
    if intervention_layers:
        caption = "Zones, converted land and roads. Where places overlap, the smaller is shown."
        blocks.append(page.add_maps("Scenarios", intervention_layers, caption))
    if difference_layers := list(_iter_difference_layers(results)):
        caption = "Where two futures differ, coloured by the class in the first named."
        blocks.append(
            page.add_maps("Scenarios", difference_layers, caption, figure_name="differences")
        )
    if len(intervention_layers) == len(difference_layers) == 1:
        caption = " ".join(block.caption for block in blocks if isinstance(block, MapGroup))
        blocks = [MapGroup([*intervention_layers, *difference_layers], caption)]
    if results.primary_scenario:
        blocks += [add_area_chart(page), add_population_chart(page)]
    for index, year in enumerate(reversed(select_projected_years(results))):
        tables = [_build_area_table(results, year), _build_flow_table(results, year)]
        if not index and any(scenario.has_interventions for scenario in results.scenarios):
            blocks.append(tables.pop(0))
        blocks.append(Fold(f"Maps and tables of {year}", [*_add_year_maps(page, year), *tables]))
    return {
        "scenarios": [_build_scenario_context(results, scenario) for scenario in results.scenarios],
        "blocks": blocks,
    }
