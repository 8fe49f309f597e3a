"""The columns of the scenarios' tables, and the stage that joins those tables."""

from pathlib import Path

import pandas as pd

from lucflow.core.files import Paths, select_path
from lucflow.core.tables import read_table, write_table
from lucflow.stages.settings.project import TabulateScenariosSettings

_RANGE_DIFFERENCE_HA = ["from_trend_lowest_ha", "from_trend_highest_ha"]
_IMPACT_COLUMNS = [
    *("value", "unit", "change", "from_trend", "lowest", "highest", "source", "expected"),
    *("expected_change", "expected_from_trend", "from_trend_lowest", "from_trend_highest"),
]
# Each table's columns, after `scenario`.
_COLUMNS = {
    "areas": [
        *("year", "class", "cells", "area_ha", "lowest_ha", "highest_ha", "from_trend_ha"),
        *_RANGE_DIFFERENCE_HA,
    ],
    "flows": ["start", "end", "from", "to", "cells", "area_ha"],
    "levers": [
        *("year", "lever", "moved_ha", "class", "area_ha", "trend_ha"),
        *("expected_ha", "expected_from_trend_ha", *_RANGE_DIFFERENCE_HA),
    ],
    "population": ["year", "region", "class", "population", "area_ha", "form", "slope"],
    "region_areas": [
        *("year", "region", "class", "cells", "area_ha", "change_ha", "from_trend_ha"),
        *("expected_ha", "expected_change_ha", "expected_from_trend_ha", "lowest_ha", "highest_ha"),
        *_RANGE_DIFFERENCE_HA,
    ],
    "impacts": ["year", "impact", "class", *_IMPACT_COLUMNS],
    "impact_totals": ["year", "impact", *_IMPACT_COLUMNS],
    "region_impacts": ["year", "region", "impact", *_IMPACT_COLUMNS],
}
_INTERVENTION_TABLES = ("levers", "population")  # those that `measure_interventions` writes


def tabulate_scenarios(
    settings: TabulateScenariosSettings,
    *,
    assessments: Paths,
    interventions: Paths = (),
    tables: Paths,
) -> None:
    """Concatenate the scenarios' tables, with a leading `scenario` column."""
    scenario_names = {directory_name: name for name, directory_name in settings.scenarios}
    for table_name in settings.tables:
        directories = interventions if table_name in _INTERVENTION_TABLES else assessments
        rows = [
            row | {"scenario": scenario_names[directory.name]}
            for directory in map(Path, directories)
            if (path := directory / f"{table_name}.csv").exists()
            for row in read_table(path).to_dict("records")
        ]
        table = pd.DataFrame(rows, columns=["scenario", *_COLUMNS[table_name]])
        write_table(select_path(tables, f"{table_name}.csv"), table.assign(note=settings.note))
