"""The section with download links for the tables, and the paths of the other results."""

import base64
from pathlib import Path

from lucflow.core.rows import Row
from lucflow.report.blocks import PageBuilder

TITLE = "Files"
IS_COLLAPSED = True
_MAX_EMBEDDED_BYTES = 2_000_000  # of all tables together; the smallest are embedded first


def build_context(page: PageBuilder) -> Row:
    paths = {path.stem: path for path in map(Path, page.results.inputs.tables)}
    data_urls = dict.fromkeys(sorted(paths), "")
    total_bytes = 0
    for name, path in sorted(paths.items(), key=lambda item: item[1].stat().st_size):
        total_bytes += path.stat().st_size
        if total_bytes <= _MAX_EMBEDDED_BYTES:
            data_urls[name] = "data:text/csv;base64," + base64.b64encode(path.read_bytes()).decode()
    return {"data_urls": data_urls}
