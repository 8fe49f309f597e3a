"""The check that no input file lies where a run writes its results."""

import os
from pathlib import Path

from lucflow.config.input_files import iter_user_files
from lucflow.config.sources import (
    is_url,
)
from lucflow.geo.sidecars import find_sidecar_files
from lucflow.results.patterns import RESERVED_NAMES
from lucflow.workflow.inputs import StudyInputs


def find_misplaced_inputs(inputs: StudyInputs, study_file: Path) -> list[str]:
    """Return a problem for each of the user's files that lies where a run writes its results."""
    root, problems = inputs.layout.root, []
    if not os.path.isdir(root):
        return []
    reserved = {Path(root, name).resolve(): name for name in RESERVED_NAMES - {"set-aside"}}
    files = [
        (key, inputs.resolve_path(file))
        for key, file in iter_user_files(inputs.study)
        if not is_url(file)
    ]
    for key, path in [("the study file", str(study_file)), *files]:
        for file in map(Path, find_sidecar_files(path).files):
            # A link there would be replaced, and so would the target of a link from elsewhere.
            locations = file.resolve(), file.parent.resolve() / file.name
            ancestors = (
                parent for location in locations for parent in (location, *location.parents)
            )
            if name := next(filter(None, map(reserved.get, ancestors)), None):
                problems.append(
                    f"{key}: {file.as_posix()} is in a path reserved for results ({root}/{name}), "
                    f"which a run replaces. Move it out of {root}, or give the study another "
                    "`name`."
                )
                break
    return problems
