"""English descriptions of a scenario's interventions and spatial selectors."""

from collections.abc import Iterator, Sequence

from lucflow.config.scenario_schema import (
    ConversionSettings,
    Scenario,
    SpatialSelector,
    ZoneSettings,
)
from lucflow.report.formatting import format_list, format_number, format_percent, format_quantity

_KIND_LABELS = {
    "multiply": "rate of",
    "protect": "protection",
    "zones": "zone",
    "convert": "conversion",
    "area_ha": "area targets",
    "compactness": "compactness of",
}


def _describe_selector(selector: SpatialSelector) -> str:
    values = format_list(selector.values, "or") if selector.values else ""
    if selector.driver:
        conditions = [values.strip()] if values.strip() else []
        if selector.above is not None:
            conditions.append(f"above {selector.above:g}")
        if selector.below is not None:
            conditions.append(f"below {selector.below:g}")
        verb = "is not" if selector.outside else "is"
        return f"where {selector.driver} {verb} {format_list(conditions)}"
    name = selector.file
    if selector.values:
        name = f"{selector.file} ({selector.column or 'code'} {values})"
    if selector.buffer_m:
        return f"{'beyond' if selector.outside else 'within'} {selector.buffer_m:g} m of {name}"
    return f"{'outside' if selector.outside else 'in'} {name}"


def describe_selectors(selectors: Sequence[SpatialSelector] | None) -> str:
    """Describe the union of `selectors` as a phrase such as "in parks.gpkg", or "anywhere"."""
    return format_list(map(_describe_selector, selectors), "or") if selectors else "anywhere"


def _describe_zone(zone: ZoneSettings) -> str:
    change = "change"
    if zone.sources:
        change += f" from {format_list(zone.sources, 'or')}"
    if zone.targets:
        change += f" to {format_list(zone.targets, 'or')}"
    rule = f"{change} has {zone.weight:g} times the odds" if zone.weight else f"no {change}"
    start_clause = f", after {zone.since}" if zone.since else ""
    return f"{rule} {describe_selectors(zone.where)}{start_clause}"


def _describe_conversion(conversion: ConversionSettings) -> str:
    area = f"{format_quantity(conversion.area_ha)} ha of {format_list(conversion.sources, 'or')}"
    location = describe_selectors(conversion.where)
    return f"{area} {location} become {conversion.target} by {conversion.by}"


def format_intervention_label(scenario: Scenario, key: str) -> str:
    """Return the `name` of the intervention `key`, or a label such as "zone 2"."""
    if (name := scenario.get_label(key)) != key:
        return name
    kind, _, detail = key.partition(".")
    return f"{_KIND_LABELS.get(kind, kind)} {detail.replace('->', '→')}".strip()


def describe_interventions(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Yield each intervention's key, and a clause that describes it."""
    for name, factor in scenario.multiply.items():
        yield f"multiply.{name}", f"{name.replace('->', '→')} runs at {factor:g} times its rate"
    if scenario.protect:
        yield "protect", f"land {describe_selectors(scenario.protect)} is protected"
    for key, intervention in scenario.iter_zones_and_conversions():
        if isinstance(intervention, ZoneSettings):
            yield key, _describe_zone(intervention)
        else:
            yield key, _describe_conversion(intervention)
    if isinstance(scenario.area_ha, str):
        yield "area_ha", f"the areas of {scenario.area_ha} are reached"
    elif scenario.area_ha:
        targets = [
            f"{class_name} covers {format_quantity(hectares)} ha in {year}"
            for year, areas in scenario.area_ha.items()
            for class_name, hectares in areas.items()
        ]
        yield "area_ha", format_list(targets)
    if population := scenario.population:
        yield "population", f"{population.land_class} follows the population of {population.table}"
    for class_name, value in scenario.compactness.items():
        form = "by infill" if value > 0 else "by sprawl" if value else "as in the trend"
        yield (
            f"compactness.{class_name}",
            f"{class_name} grows {form} ({format_number(value, '+g')})",
        )
    if scenario.leakage < 1:
        yield "leakage", f"{format_percent(scenario.leakage)} of forbidden change happens elsewhere"
    driver_changes = [
        f"{name} {'gains' if driver.add else 'is taken from'} "
        + format_list(f"{file} in {year}" if year else file for year, file in driver.files.items())
        for name, driver in scenario.drivers.items()
    ]
    if driver_changes:
        yield "drivers", "; ".join(f"the driver {change}" for change in driver_changes)
