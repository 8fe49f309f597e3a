"""The digest of a plugin's source files, found without executing them."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from lucflow.core.errors import StudyError
from lucflow.core.files import compute_fingerprint
from lucflow.core.source_digest import parse_source


class PluginCode(NamedTuple):
    digest: str
    local_modules: list[str]
    lucflow_modules: tuple[str, ...]


def read_plugin_code(source: str) -> PluginCode:
    """Follow the imports of a file within its directory, or of a module within its package."""
    if source.endswith(".py"):
        root, first_module, package = Path(source).parent, Path(source).stem, ""
    else:
        package = source.partition(".")[0]
        if not (spec := find_spec(package)):
            raise StudyError("there is no module of that name. A file's name must end in .py.")
        first_module = source
        root = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
    digests, stack, visited = {}, [first_module], {first_module}
    while stack:
        path = root.joinpath(*(module := stack.pop()).split("."))
        is_first_file = module == first_module and not package
        is_package = not is_first_file and (path / "__init__.py").is_file()
        file = path / "__init__.py" if is_package else path.with_suffix(".py")
        file = Path(source) if is_first_file else file
        parent, top_level = module.rpartition(".")[0], module.partition(".")[0]
        if module and file.is_file() and top_level != "lucflow" and package in ("", top_level):
            digest, imports = parse_source(file.read_bytes(), module if is_package else parent)
            digests[module] = digest
            stack += {parent, *imports} - visited
            visited |= {parent, *imports}
    lucflow_modules = tuple(sorted(name for name in visited if name.startswith("lucflow.")))
    return PluginCode(compute_fingerprint(digests), list(digests), lucflow_modules)
