"""The section on the settings, input files and package versions of the run."""

import json

from lucflow.core.rows import Row
from lucflow.report.blocks import PageBuilder

TITLE = "Provenance"
IS_COLLAPSED = True


def build_context(page: PageBuilder) -> Row:
    provenance = page.results.provenance
    settings_json = json.dumps(provenance["settings"], indent=1, ensure_ascii=False)
    return provenance | {"settings_json": settings_json}
