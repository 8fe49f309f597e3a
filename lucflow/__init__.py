"""Land-use change forecasting.

The public names are imported lazily, so that the command and its jobs start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lucflow.api import open_results, run_experiment, run_study
    from lucflow.config.load import load_study
    from lucflow.core.errors import LucflowError
    from lucflow.models.plugins import register_model
    from lucflow.models.registry import list_models
    from lucflow.notebook import StudyResults
    from lucflow.stages.evaluate.external_maps import compare_maps
    from lucflow.workflow.describe import check_study

__all__ = [
    "LucflowError",
    "StudyResults",
    "check_study",
    "compare_maps",
    "list_models",
    "load_study",
    "open_results",
    "register_model",
    "run_experiment",
    "run_study",
]
_MODULES_BY_NAME = {
    "LucflowError": "core.errors",
    "StudyResults": "notebook",
    "check_study": "workflow.describe",
    "compare_maps": "stages.evaluate.external_maps",
    "list_models": "models.registry",
    "load_study": "config.load",
    "open_results": "api",
    "register_model": "models.plugins",
    "run_experiment": "api",
    "run_study": "api",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'lucflow' has no attribute '{name}'")
    return getattr(import_module(f"lucflow.{_MODULES_BY_NAME[name]}"), name)
