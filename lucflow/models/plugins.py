"""Models from a user's own files: registering them, and importing any model's class."""

import inspect
import math
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from lucflow.core.errors import LucflowError, RunError, StudyError
from lucflow.core.serialization import StrictModel
from lucflow.models.plugin_code import PluginCode, read_plugin_code
from lucflow.models.registry import BUILT_IN_MODELS, MODELS, Plugin, RegistryEntry, list_models
from lucflow.models.settings import PluginEstimatorSettings, PluginNetworkSettings
from lucflow.trainers.config import SearchRange

_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_-]{0,39}")
# The other names in the `model` column of a table, or in simulation/.
_RESERVED_NAMES = ("best", "no-change", "random", "other")
_NETWORK_ENTRY = RegistryEntry(
    "plugin_network",
    PluginNetworkSettings,
    scope="one transition",
    uses_torch=True,
    uses_images=True,
    search_space={"learning_rate": SearchRange(3e-4, 0.03), "weight_decay": SearchRange(1e-3, 0.3)},
)
_ESTIMATOR_ENTRY = RegistryEntry("plugin_estimator", PluginEstimatorSettings)


@dataclass(frozen=True)
class Registration:
    """One call of `register_model`."""

    model: Any
    entry: RegistryEntry
    parameters: Mapping[str, Any]  # the defaults of the arguments of `model` that are settings
    settings: Mapping[str, Any]

    def get_arguments(self, settings: StrictModel) -> dict[str, Any]:
        """Return the values of `parameters` in `settings`, where a tuple has become a list."""
        return {
            name: tuple(value)
            if isinstance(value, list) and isinstance(self.parameters[name], tuple)
            else value
            for name, value in settings
            if name in self.parameters
        }


_new_registrations: list[tuple[str, Registration]] = []  # of the plugin that is being executed
_executed_plugins: dict[tuple[str, str], dict[str, Registration]] = {}  # by source and digest


def is_seed_parameter(name: str) -> bool:
    return name.endswith("random_state")


def _is_plain_data(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain_data, value))
    return (
        value is None
        or isinstance(value, int | str)
        or (isinstance(value, float) and math.isfinite(value))
    )


def _is_subclass(model: object, module: str, class_name: str) -> bool:
    """Test without importing `module`, which any subclass has imported."""
    base = getattr(sys.modules.get(module), class_name, ())
    return isinstance(model, type) and issubclass(model, base)


def _get_network_defaults(module_class: type) -> dict[str, Any]:
    """Return the defaults of the arguments that follow `band_count` and `feature_count`."""
    signature = inspect.signature(module_class)
    try:
        signature.bind("band_count", "feature_count")
    except TypeError as error:
        raise StudyError(
            f"{module_class.__name__}.__init__ must take `band_count` and `feature_count`, and "
            f"have a default for any other argument: {error}."
        ) from error
    return {name: value.default for name, value in list(signature.parameters.items())[2:]}


def _inspect_model(model: Any, base: str) -> tuple[RegistryEntry, Mapping[str, Any]]:
    """Return the entry for the kind of `model`, and the defaults of its arguments."""
    if _is_subclass(model, "torch.nn", "Module"):
        return _NETWORK_ENTRY, _get_network_defaults(model)
    if _is_subclass(model, "lucflow.models.base", "Model"):
        if base not in list_models():
            raise StudyError(f"`base` must be one of {', '.join(list_models())}, not '{base}'.")
        return BUILT_IN_MODELS[base], {}
    has_scores = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
    if isinstance(model, type) or not (has_scores and hasattr(model, "get_params")):
        raise StudyError(
            "`model` must be a subclass of torch.nn.Module, an instance of a scikit-learn "
            f"classifier, or a subclass of lucflow.models.base.Model, not {model!r}."
        )
    return _ESTIMATOR_ENTRY, model.get_params()


def register_model(
    name: str,
    model: Any = None,
    *,
    settings: Mapping[str, Any] | None = None,
    search: Mapping[str, tuple[float, float]] | None = None,
    base: str = "logistic",
) -> Any:
    """Register a model, in a file that a study lists under `plugins`.

    Args:
        name: Its name in `models`: lower-case letters, digits, `-` and `_`.
        model: A subclass of `torch.nn.Module`, an instance of a scikit-learn classifier, or a
            subclass of `lucflow.models.base.Model`. Without it, the call is a class decorator.
        settings: Defaults of its `model_settings`, such as `{"steps": 300}`.
        search: The lowest and highest value of each setting that the target `tune` searches.
        base: For a subclass of `Model`, the built-in model whose settings it has.

    Returns:
        `model`.

    Raises:
        LucflowError: `name`, `model`, `settings` or `search` is invalid.

    Examples:
        >>> from sklearn.ensemble import ExtraTreesClassifier
        >>> lucflow.register_model("extra-trees", ExtraTreesClassifier())
        ExtraTreesClassifier()
    """
    if not (isinstance(name, str) and _NAME_PATTERN.fullmatch(name)):
        raise StudyError(
            f"`name` must be up to 40 lower-case letters, digits, - and _, not {name!r}."
        )
    if name in (*BUILT_IN_MODELS, *_RESERVED_NAMES):
        raise StudyError(f"lucflow has a model or a map named '{name}'. Choose another name.")
    if model is None:
        return partial(register_model, name, settings=settings, search=search, base=base)
    entry, arguments = _inspect_model(model, base)
    parameters = {
        key: value
        for key, value in arguments.items()
        if _is_plain_data(value) and not is_seed_parameter(key)
    }
    settings = settings or {}
    keys = {*entry.settings_class.model_fields, *parameters}
    if entry not in (_NETWORK_ENTRY, _ESTIMATOR_ENTRY):  # a subclass of Model reads any setting
        keys |= set(settings)
    if unknown_keys := {*settings, *(search or ())} - keys:
        raise StudyError(
            f"{name} has no setting {min(unknown_keys)}. It has: {', '.join(sorted(keys))}."
        )
    for key, bounds in (search or {}).items():
        if len(bounds) != 2 or not all(isinstance(x, int | float) and x > 0 for x in bounds):
            raise StudyError(f"`search` needs two positive numbers for {key}, not {bounds!r}.")
    if search is not None:
        entry = entry._replace(search_space={k: SearchRange(*v) for k, v in search.items()})
    _new_registrations.append((name, Registration(model, entry, parameters, settings)))
    return model


def _execute_plugin(source: str, code: PluginCode) -> dict[str, Registration]:
    """Return what `source` registers. It is executed once for each version of its code."""
    if registrations := _executed_plugins.get((source, code.digest)):
        return registrations
    _new_registrations.clear()
    invalidate_caches()
    is_file = source.endswith(".py")
    for module_name in code.local_modules[is_file:]:
        sys.modules.pop(module_name, None)
    if is_file:
        sys.path.append(str(Path(source).parent))
        # The prefix keeps a file such as random.py from replacing a library.
        spec = spec_from_file_location(f"lucflow_plugin_{Path(source).stem}", source)
        assert spec
        module = sys.modules[spec.name] = module_from_spec(spec)
        # Cached bytecode would hide an edit within a second that keeps the file's size.
        exec(compile(Path(source).read_bytes(), source, "exec"), vars(module))
    else:
        import_module(source)
    names = [name for name, _ in _new_registrations]
    if not names:
        raise StudyError("it does not call lucflow.register_model.")
    if len(set(names)) < len(names):
        raise StudyError(f"it registers '{max(names, key=names.count)}' twice.")
    return _executed_plugins.setdefault((source, code.digest), dict(_new_registrations))


def _load_plugin(source: str) -> list[str]:
    """Add the models of `source` to `MODELS`, and return their names."""
    code = read_plugin_code(source)
    # A job has its run's entries, and need not import their libraries to know them.
    known_names = [
        name
        for name, entry in MODELS.items()
        if entry.plugin and (entry.plugin.source, entry.plugin.digest) == (source, code.digest)
    ]
    if known_names and (source, code.digest) not in _executed_plugins:
        return known_names
    registrations = _execute_plugin(source, code)
    for name, registration in registrations.items():
        defaults = {**registration.parameters, **registration.settings}
        plugin = Plugin(source, code.digest, code.lucflow_modules, defaults)
        MODELS[name] = registration.entry._replace(plugin=plugin)
        MODELS[name].build_settings({})
    return list(registrations)


def _describe_error(error: Exception, source: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == source]
    cause = str(error) if isinstance(error, LucflowError) else f"{type(error).__name__}: {error}"
    return "".join(lines[-1:]) + cause


def load_plugins(plugins: Sequence[str], directory: Path) -> list[str]:
    """Execute `plugins`, add their models to `MODELS`, and return the models' names.

    Args:
        plugins: Names of modules, and paths of Python files relative to `directory`.

    Raises:
        StudyError: A plugin is missing or fails, or two register the same name.
    """
    plugin_by_model: dict[str, str] = {}
    for plugin in dict.fromkeys(plugins):
        source = plugin
        if plugin.endswith(".py"):
            path = directory / Path(plugin).expanduser()
            if not path.is_file():
                raise StudyError(f"there is no file {path}. Paths are relative to the study file.")
            source = str(path.resolve())
        try:
            names = _load_plugin(source)
        except Exception as error:
            raise StudyError(f"{plugin}: {_describe_error(error, source)}") from error
        for name in names:
            if plugin_by_model.setdefault(name, plugin) != plugin:
                raise StudyError(f"{plugin_by_model[name]} and {plugin} both register '{name}'.")
    return list(plugin_by_model)


def import_model_class(model_name: str) -> Any:
    """Import the module or the plugin of `model_name`, and return its subclass of `Model`."""
    entry = MODELS[model_name]
    model_class = import_module(entry.modules[0]).MODEL
    if not entry.plugin:
        return model_class
    code = read_plugin_code(entry.plugin.source)
    if code.digest != entry.plugin.digest:
        raise RunError(f"{entry.plugin.source} has changed since the study was loaded. Run again.")
    registration = _execute_plugin(entry.plugin.source, code)[model_name]
    if _is_subclass(registration.model, "lucflow.models.base", "Model"):
        return registration.model
    return type(model_class.__name__, (model_class,), {"registration": registration})
