"""Each output's manifest in records/: its job's cache key, and its files' checksums."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from lucflow.core.files import compute_fingerprint, read_json, write_json
from lucflow.core.migrations import migrate_manifest
from lucflow.core.serialization import to_json
from lucflow.results.checksums import Contents
from lucflow.results.layout import Layout

# The slow jobs, whose outputs are restored from the archive if their cache key recurs.
CACHED_RULES = ("fetch", "train_model", "run_trial", "run_experiment")


@dataclass(frozen=True)
class CacheKey:
    """All that determines a job's outputs."""

    job: str  # its rule and wildcards, as a path
    settings: dict[str, object]  # by dotted path
    code: str  # the digest of the code that the job runs
    files: dict[str, str]  # the fingerprints of the user's files
    inputs: dict[str, str]  # those of other jobs' outputs, relative to the results directory

    @property
    def rule(self) -> str:
        return self.job.partition("/")[0]

    @property
    def is_cached(self) -> bool:
        return self.rule in CACHED_RULES

    def normalize(self, current: CacheKey, keep_models: bool) -> CacheKey:
        """Return this stored key, less the differences from `current` that `keep_models` allows."""
        if not (keep_models and self.is_cached):
            return self
        # Defaults and the sampling of cells belong to lucflow's version, and not to the study.
        settings = {
            name: value if "model_settings." in name else self.settings.get(name, value)
            for name, value in current.settings.items()
        }
        inputs = {
            path: current.inputs.get(path, value) if path.endswith("samples.npz") else value
            for path, value in self.inputs.items()
        }
        return replace(self, code=current.code, settings=settings, inputs=inputs)


@dataclass(frozen=True)
class Manifest:
    """The record of one output. Formats 1 and 2 have only `key` and `contents`."""

    key: CacheKey
    contents: Contents
    stage: str = ""  # the dotted name of the function that ran
    outputs: list[str] = field(default_factory=list)  # all of its job's, as relative paths

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.contents)

    def list_files(self, output: str) -> dict[str, str]:
        """Return the checksum of each file of `output`, by its path."""
        return {Path(output, name).as_posix(): value for name, value in self.contents.items()}

    def save(self, layout: Layout, output: str) -> None:
        stored = asdict(self)
        write_json(layout.get_manifest_path(output), {"recipe": stored.pop("key")} | stored)


def read_manifest(layout: Layout, output: str) -> Manifest | None:
    """Return None if the manifest is missing or corrupt: `output` then counts as stale."""
    try:
        stored = migrate_manifest(read_json(layout.get_manifest_path(output)))
        return Manifest(CacheKey(**stored.pop("recipe")), **stored)
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return None


def list_recorded_outputs(layout: Layout) -> Iterator[str]:
    """Yield the path of each output that has a manifest, whether or not the output exists."""
    directory = Path(layout / "records")
    for path in directory.rglob("[!.]*.json"):
        yield layout / path.relative_to(directory).as_posix().removesuffix(".json")


def flatten_settings(value: object, path: str = "") -> dict[str, object]:
    """Return the fields of nested settings as JSON values, by dotted path."""
    if not (is_dataclass(value) or isinstance(value, BaseModel)):
        return {path: to_json(value)}
    flattened: dict[str, object] = {}
    for name, field_value in value if isinstance(value, BaseModel) else vars(value).items():
        flattened |= flatten_settings(field_value, f"{path}.{name}".lstrip("."))
    return flattened
