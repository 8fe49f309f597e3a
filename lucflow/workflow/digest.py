"""A digest of the code that a job runs, which changes only with edits that could alter a result."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

from lucflow.core import source_digest
from lucflow.core.files import compute_checksum, compute_fingerprint, read_json, write_json
from lucflow.models.registry import MODELS, RegistryEntry
from lucflow.workflow import WORKFLOW_ROOT

_IMPORT_ROOT = Path(__file__).parents[2]
_DIGEST_MODULE_SOURCE = Path(source_digest.__file__).read_bytes()
# These declare every model. A job depends only on the declarations of the models that it runs.
_DECLARATION_MODULES = ("lucflow.models.registry", "lucflow.models.settings")


class _ParsedModule(NamedTuple):
    digest: str
    imports: frozenset[str]


def _parse_module_cached(file: Path, package: str) -> tuple[str, list[str]]:
    """Parsing the package takes a second, so the results are cached beside its bytecode."""
    source = file.read_bytes()
    cache_file = Path(cache_from_source(file)).with_suffix(".digest")
    key = hashlib.sha256(source + _DIGEST_MODULE_SOURCE).hexdigest()
    with suppress(OSError, ValueError, KeyError):
        digest, imports = read_json(cache_file)[key]
        return digest, imports
    parsed = source_digest.parse_source(source, package)
    with suppress(OSError):  # the installation may be read-only
        write_json(cache_file, {key: parsed})
    return parsed


@cache
def _read_module(module: str) -> _ParsedModule | None:
    """Return None if the dotted name `module` is not a module or package of lucflow."""
    path = _IMPORT_ROOT.joinpath(*module.split("."))
    parent = module.rpartition(".")[0]
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if module.partition(".")[0] != "lucflow" or not file.is_file():
        return None
    digest, imports = _parse_module_cached(file, module if path.is_dir() else parent)
    template_paths = sorted([*path.glob("templates/*.*"), *path.glob("*.html")])
    templates = [(template.name, compute_checksum(template)) for template in template_paths]
    return _ParsedModule(compute_fingerprint([digest, templates]), frozenset([parent, *imports]))


@cache
def compute_code_digest(*modules: str) -> str:
    """Return the digest of `modules`, their packages, and the lucflow modules that they import."""
    digests = {}
    visited = set(modules)
    stack = list(modules)
    while stack:
        if parsed := _read_module(name := stack.pop()):
            digests[name] = "" if name in _DECLARATION_MODULES else parsed.digest
            stack += parsed.imports - visited
            visited |= parsed.imports
    return compute_fingerprint(digests)


def _describe_declaration(entry: RegistryEntry) -> object:
    """Return a model's flags and default settings."""
    flags = [entry.scope, entry.dependencies, entry.is_ensemble, entry.uses_recent_change]
    return [flags, entry.settings_class().model_dump(mode="json")]


@cache
def get_stage_digest(stage: str, models: tuple[str, ...]) -> str:
    """Return the digest of a stage's module, of its script, and of the `models` that it runs."""
    module, _, function = stage.rpartition(".")
    script = WORKFLOW_ROOT / f"workflow/scripts/{function}.py"
    entries = [MODELS[name] for name in models]
    return compute_fingerprint(
        [
            compute_code_digest(module, *(name for entry in entries for name in entry.modules)),
            source_digest.parse_source(script.read_bytes(), "")[0] if script.exists() else "",
            [*map(_describe_declaration, entries)],
        ]
    )
