"""`lucflow init`: a commented study file, and a summary of how each input file was used."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from lucflow.config.discovery.inventory import Inventory
from lucflow.config.discovery.layer_selection import DiscoveredLayers, DriverSeries, discover_layers
from lucflow.config.discovery.map_candidates import CandidatePart
from lucflow.config.discovery.map_selection import DiscoveredMaps, discover_maps
from lucflow.core.errors import StudyError
from lucflow.core.files import write_text


def _format_flow_yaml(value: object) -> str:
    """Format `value` as one line of YAML. Omit None from mappings, and unwrap one-item lists."""
    if isinstance(value, Mapping):
        entries = (
            f"{key}: {_format_flow_yaml(item)}" for key, item in value.items() if item is not None
        )
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_format_flow_yaml, value))
        return items if len(value) == 1 else f"[{items}]"
    return f"{value:.17g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _build_map_entry(part: CandidatePart) -> object:
    """Return the study file's value for `part`: a bare path, unless it needs further keys."""
    layer, options = part
    if layer.layer_name or options:
        return {"file": layer.file, "layer": layer.layer_name} | options
    return layer.file


def _iter_land_use_lines(maps: DiscoveredMaps) -> Iterator[str]:
    yield "land_use:"
    if maps.close_series:
        yield "  # Which series are the maps? Remove the # before one."
        for series in (maps.parts_by_year, *maps.close_series):
            entries = {year: [*map(_build_map_entry, parts)] for year, parts in series.items()}
            yield f"  # maps: {_format_flow_yaml(entries)}"
        maps = DiscoveredMaps(grid=maps.grid)  # its classes and nodata are not the others'
    elif maps.parts_by_year:
        yield "  maps:"
        for year, parts in maps.parts_by_year.items():
            yield f"    {year}: {_format_flow_yaml([_build_map_entry(part) for part in parts])}"
    else:
        yield "  # No series of maps was found. Name yours here, in any of these forms."
        yield "  maps: {2000: first.tif, 2010: second.tif, 2020: third.tif}"
        yield "  #   2000: {file: stack.tif, band: 1}"
        yield (
            "  #   2010: {file: year_of_loss.tif, changed_until: 10}  # values 1 to 10 have changed"
        )
    if maps.classes:
        yield "  classes:  # give them names; codes that share a name merge"
        for code, (name, color) in maps.classes.items():
            name = name and name.replace("->", "to").replace("→", "to")
            default_name = f"class {code}"
            entry = {"name": name or default_name, "color": color} if color else name
            yield f"    {code}: {_format_flow_yaml(entry) if entry else default_name}"
    else:
        yield "  # classes: {1: water, 2: forest, 3: crops, 4: built}"
    if (nodata := maps.reader.nodata) == "file":
        yield "  # nodata: [0, 255]  # if codes mean no data, put them here and remove them above"
    elif nodata:
        yield f"  nodata: {_format_flow_yaml(nodata)}  # these lie outside the area"
    else:
        yield f"  nodata: {_format_flow_yaml(nodata)}  # what the files call no data is a class"
    if maps.grid and not maps.grid.crs:
        code = 4326 if maps.grid.has_extent_like_degrees else 32654
        yield f"  # crs: EPSG:{code}  # the maps have no CRS: give theirs"


def _format_driver(series: DriverSeries, is_categorical: bool) -> str:
    first_layer = next(iter(series.values()))
    source = "raster" if first_layer.band_count else "distance_to"
    files_by_year = {year: layer.file for year, layer in series.items()}
    return _format_flow_yaml(
        {
            source: first_layer.file if None in series else files_by_year,
            "layer": first_layer.layer_name,
            "categorical": is_categorical or None,
        }
    )


def _iter_layer_lines(layers: DiscoveredLayers) -> Iterator[str]:
    imagery = {year: [layer.file for layer in scene] for year, scene in layers.imagery.items()}
    if imagery:
        yield f"imagery: {_format_flow_yaml(imagery)}"
    else:
        yield "# imagery: {2000: scene_2000.tif}"
    yield "# mask: district.gpkg  # the study area"
    yield ""
    yield "drivers:  # remove any that cannot explain change; mark codes with categorical: true"
    for name, series in layers.drivers.items():
        driver = _format_driver(series, is_categorical=name in layers.categorical_drivers)
        yield f"  {_format_flow_yaml(name)}: {driver}"
    yield "  # roads: {distance_to: roads.gpkg}"


def _format_exclusions(inventory: Inventory) -> list[str]:
    """Return one line per reason for exclusion, which lists the files that it applies to."""
    files_by_reason: dict[str, list[str]] = {}
    for file, reason in inventory.exclusion_reasons.items():
        files_by_reason.setdefault(reason, []).append(file)
    return [
        " ".join(f"{', '.join(files)}: {reason}".split())  # a reason may span several lines
        for reason, files in files_by_reason.items()
    ]


def _format_study_file(inventory: Inventory, maps: DiscoveredMaps, layers: DiscoveredLayers) -> str:
    lines = [
        "# A lucflow study. Paths are relative to this file.",
        f"name: {_format_flow_yaml(inventory.directory.resolve().name or 'study')}",
    ]
    if inventory.is_generated:
        lines.append("generated: true  # these files are made up")
    lines += ["", *_iter_land_use_lines(maps), "", *_iter_layer_lines(layers), ""]
    if exclusions := _format_exclusions(inventory):
        lines += ["# Left out:", *(f"#   {line}" for line in exclusions), ""]
    last_year = max(maps.parts_by_year, default=2020)
    lines += ["# scenarios:", f"#   trend: {{years: [{last_year + 10}, {last_year + 20}]}}"]
    return "\n".join(lines) + "\n"


def _format_summary(inventory: Inventory, maps: DiscoveredMaps) -> str:
    lines = []
    if inventory.roles:
        lines += ["Used:", *(f"  {file}: {role}" for file, role in inventory.roles.items())]
    if exclusions := _format_exclusions(inventory):
        lines += ["Left out:", *(f"  {line}" for line in exclusions)]
    lines += maps.notes
    if maps.close_series:
        lines.append("Several series may be the maps. Which is it? Choose one in the study file.")
    elif maps.error_message:
        lines.append(f"The maps cannot be used as they are: {maps.error_message}")
    elif not maps.parts_by_year:
        lines.append(
            "No series of land-use maps was found. Name yours in the study file, which shows how "
            "to take them from a stack's bands, or from one raster that holds the period of change."
        )
    return "\n".join(lines)


def write_template(directory: Path) -> tuple[Path, str]:
    """Write `directory`/study.yaml, filled in from the files under `directory`.

    Returns:
        The path of the study file, and a summary of each file's role or reason for exclusion.

    Raises:
        StudyError: `directory` does not exist, or already has a study.yaml.
    """
    path = directory / "study.yaml"
    if not directory.is_dir():
        raise StudyError(f"There is no directory {directory}.")
    if path.exists():
        raise StudyError(f"{path} exists already. Edit it, or move it to write a new one.")
    inventory = Inventory.from_directory(directory)
    maps = discover_maps(inventory)
    layers = discover_layers(inventory, maps)
    write_text(path, _format_study_file(inventory, maps, layers))
    return path, _format_summary(inventory, maps)
