"""provenance.json: a run's settings, input checksums, data sources and package versions."""

import json

from lucflow.core.files import Paths, compute_checksum, read_json, select_path, write_json
from lucflow.core.versions import get_versions
from lucflow.geo.sidecars import find_sidecar_files
from lucflow.stages.settings.report import WriteProvenanceSettings

FORMAT_VERSION = 1


def write_provenance(
    settings: WriteProvenanceSettings, *, attributions: Paths = (), provenance: str
) -> None:
    study = json.loads(settings.study)
    input_paths = [file for path in settings.files for file in find_sidecar_files(path).files]
    document = {
        "format_version": FORMAT_VERSION,
        "study_file": settings.study_file,
        "seed": study["seed"],
        "settings": study,
        "inputs": {path: {"sha256": compute_checksum(path)} for path in input_paths},
        "sources": {
            key: read_json(select_path(attributions, f"{key}.json")) for key in settings.sources
        },
        "versions": get_versions(),  # under conda, these differ from `settings.versions`
    }
    write_json(provenance, document)
