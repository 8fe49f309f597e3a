"""Generation of the study file's reference page and JSON schema. `make docs` writes both."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from lucflow.config import input_schema, scenario_schema, schema
from lucflow.config.input_schema import Driver, ScenarioDriver
from lucflow.config.sources import StacSettings
from lucflow.demand.coefficients import DemandCoefficients
from lucflow.models.registry import BUILT_IN_MODELS
from lucflow.scenarios.suitability_weights import SuitabilityWeights

_INTRODUCTION = """\
# The study file

A study is one YAML file. Only `land_use.maps` or `classify` is required. Paths are relative to
the file, and an unknown key is an error. [study.schema.json](study.schema.json) provides
completion in editors. `make docs` generates it and this page from the code.

```yaml
name: valley
land_use:
  maps: {2000: lu_2000.tif, 2005: lu_2005.tif, 2010: lu_2010.tif}
  classes: {1: water, 2: forest, 3: crops, 4: {name: built, color: "#c4281b"}}
imagery: {2000: scene_2000.tif, 2005: [b1.tif, b2.tif, b3.tif]}
mask: district.gpkg
drivers:
  elevation: {raster: dem.tif}
  soil: {raster: soil.tif, categorical: true}
  population: {raster: {2000: pop_2000.tif, 2005: pop_2005.tif}}
  roads: {distance_to: roads.gpkg}
  price: {interpolate: prices.csv, column: yen, x: lon, y: lat, crs: "EPSG:4326"}
models: [geo-net, conv-net, cdae-net]
model_settings:
  conv-net: {steps: 2000, transitions: {crops -> built: {size: wide}}}
scenarios:
  green-belt: {years: [2020, 2030], protect: reserves.gpkg}
```

A period uses the latest dated file that is not after its start.
"""
_SECTIONS: dict[str, type[BaseModel]] = {
    "Top level": schema.Study,
    "land_use": input_schema.LandUse,
    "land_use.maps.YEAR": input_schema.MapPart,
    "land_use.classes.CODE": input_schema.ClassEntry,
    "land_use.classify": input_schema.ClassificationSettings,
    "stac": StacSettings,
    "drivers.NAME": Driver,
    "demand": schema.DemandSettings,
    "allocation": schema.AllocationSettings,
    "trend": schema.TrendSettings,
    "coefficients.demand": DemandCoefficients,
    "coefficients.suitability": SuitabilityWeights,
    "regions": scenario_schema.RegionSource,
    "scenarios.NAME": scenario_schema.Scenario,
    "scenarios.NAME.zones": scenario_schema.ZoneSettings,
    "scenarios.NAME.convert": scenario_schema.ConversionSettings,
    "scenarios.NAME.population": scenario_schema.PopulationSettings,
    "scenarios.NAME.drivers.NAME": ScenarioDriver,
    "impacts.NAME": scenario_schema.Impact,
    "Spatial selectors: `where`, `within` and `protect`": scenario_schema.SpatialSelector,
    "tuning": schema.TuningSettings,
    "ablation": schema.AblationSettings,
}


def _format_default(name: str, field: FieldInfo) -> str:
    """Format the "default" cell of a key. It is blank for an empty default and for a section."""
    if field.is_required():
        return "" if name == "maps" else "required"  # `classify` may replace `maps`
    if field.default_factory or field.default in (None, {}, []):
        return ""
    value = to_jsonable_python(field.default)
    if isinstance(value, dict):
        return ""
    unquoted_value = json.dumps(value).replace('"', "")
    return f"`{unquoted_value}`"


def _iter_table_lines(section: type[BaseModel]) -> Iterator[str]:
    yield from ("| key | default | meaning |", "|---|---|---|")
    for name, field in section.model_fields.items():
        if section is ScenarioDriver and name in Driver.model_fields:
            continue
        description = str(field.description).replace("\n", " ")
        if typing.get_origin(field.annotation) is typing.Literal:
            choices = ", ".join(f"`{choice}`" for choice in typing.get_args(field.annotation))
            description += f" One of {choices}."
        yield f"| `{field.alias or name}` | {_format_default(name, field)} | {description} |"


def render_reference_page() -> str:
    """Return the Markdown of docs/study-file.md."""
    model_sections = {
        f"model_settings.{name}": schema.ModelSettings.model_fields[name].annotation
        for name in BUILT_IN_MODELS
    }
    lines = [_INTRODUCTION]
    for title, section in (_SECTIONS | model_sections).items():
        lines += [f"## {title}", "", *_iter_table_lines(section), ""]
    return "\n".join(lines)


def render_json_schema() -> str:
    """Return the text of docs/study.schema.json."""
    json_schema = schema.Study.model_json_schema()
    del json_schema["$defs"]["LandUse"]["required"]  # `classify` may replace `maps`
    # A plugin may add a model of any name.
    properties = json_schema["properties"]
    for model_list in (properties["models"], properties["projection_models"]["anyOf"][0]):
        model_list["items"] = {"anyOf": [model_list["items"], {"type": "string"}]}
    json_schema["$defs"]["ModelSettings"]["additionalProperties"] = {"type": "object"}
    return json.dumps(json_schema, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    Path("docs/study-file.md").write_text(render_reference_page(), encoding="utf-8")
    Path("docs/study.schema.json").write_text(render_json_schema(), encoding="utf-8")
