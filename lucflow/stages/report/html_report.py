"""report.html, its figures and its methods paragraph."""

from pathlib import Path
from typing import Any

from lucflow.core.files import write_text
from lucflow.report.data import ReportData, ReportInputs
from lucflow.report.page import render_report
from lucflow.report.sections.methods import build_methods_paragraph
from lucflow.report.settings import ReportSettings


def write_report(
    settings: ReportSettings, *, page: str, figure_directory: str, methods: str, **inputs: Any
) -> None:
    """Write the report's three outputs. `inputs` are the fields of `ReportInputs`."""
    data = ReportData.from_settings(ReportInputs(**inputs), settings)
    write_text(page, render_report(data, Path(figure_directory)))
    write_text(methods, build_methods_paragraph(data) + "\n")
