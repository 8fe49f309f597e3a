"""The demo's input directory."""

import shutil
import tempfile
from pathlib import Path

from lucflow.results.archive import choose_archive, install_file
from lucflow.results.layout import Layout
from lucflow.workflow import WORKFLOW_ROOT
from lucflow.workflow.digest import compute_code_digest

GRID_SIZE = 256


def prepare_demo() -> Path:
    """Generate the demo's files unless they are up to date, and return its study file.

    A file that they replace goes to the archive, since the user may have edited it.
    """
    layout, template = Layout("results/demo"), WORKFLOW_ROOT / "config/demo.yaml"
    directory = Path(layout / "input")
    marker = directory / f"generated-{compute_code_digest('lucflow.demo.export')}-{GRID_SIZE}"
    study_file = directory / "study.yaml"
    with tempfile.TemporaryDirectory() as staging:
        if not marker.exists():
            from lucflow.demo.export import write_landscape  # slow to import

            write_landscape(Path(staging), GRID_SIZE)
        if not study_file.exists() or study_file.read_bytes() != template.read_bytes():
            shutil.copyfile(template, Path(staging, study_file.name))
        archive = choose_archive(layout)
        for path in list(Path(staging).iterdir()):
            install_file(layout, archive, str(path), (directory / path.name).as_posix())
    if not marker.exists():
        for previous in directory.glob(f"generated-{'[0-9a-f]' * 16}-{GRID_SIZE}"):
            previous.unlink()
        marker.touch()
    return study_file
