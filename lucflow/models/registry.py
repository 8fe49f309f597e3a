"""The registry of models by name. A model's module is imported only when the model is built."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from lucflow.core.serialization import StrictModel, allow_extra_keys
from lucflow.models import settings
from lucflow.trainers.config import SearchRange

BASELINE_MODEL = "logistic"


class Plugin(NamedTuple):
    """The origin of a model that a study's `plugins` registered.

    Attributes:
        source: The absolute path of a file, or the name of a module.
        digest: Of its code, and of the user's modules that it imports.
        imports: The modules of lucflow that those import.
        defaults: The settings that the model adds to its `settings_class`, or changes.
    """

    source: str
    digest: str
    imports: tuple[str, ...]
    defaults: Mapping[str, Any]


class RegistryEntry(NamedTuple):
    """What the workflow knows of a model without importing it.

    Attributes:
        module: The module in `lucflow.models` that exports the model's class as `MODEL`.
        settings_class: The class of its settings.
        scope: The transitions that one trained model predicts.
        dependencies: The names of the trained models that it is built on.
        is_ensemble: It depends on every other model of the study.
        uses_torch: It needs PyTorch.
        uses_images: It reads imagery, or the one-hot map where there is none.
        uses_recent_change: Its forecasts apply the recent-change prior (study key `momentum`).
        search_space: The settings that the target `tune` searches.
    """

    module: str
    settings_class: type[StrictModel]
    scope: Literal["one transition", "all transitions", "no transition"] = "all transitions"
    dependencies: tuple[str, ...] = ()
    is_ensemble: bool = False
    uses_torch: bool = False
    uses_images: bool = False
    uses_recent_change: bool = False
    search_space: Mapping[str, SearchRange] = {}
    plugin: Plugin | None = None

    @property
    def modules(self) -> tuple[str, ...]:
        """The import path of `module`, and then those of lucflow's that a plugin imports."""
        return f"lucflow.models.{self.module}", *(self.plugin.imports if self.plugin else ())

    @property
    def plugin_digest(self) -> str:
        return self.plugin.digest if self.plugin else ""

    def build_settings(self, overrides: Mapping[str, Any]) -> StrictModel:
        """Return the model's default settings, with `overrides`."""
        if not self.plugin:
            return self.settings_class(**overrides)
        return allow_extra_keys(self.settings_class)(**{**self.plugin.defaults, **overrides})


_PAPER_SEARCH_SPACE = {
    "learning_rate": SearchRange(0.005, 0.2),
    "decay_every": SearchRange(0.1, 0.5),
    "momentum": SearchRange(0.03, 0.5, is_complement=True),
    "gradient_noise": SearchRange(1e-5, 3e-2),
}
_FOREST_SEARCH_SPACE = {
    "depth": SearchRange(6, 24),
    "leaf_cells": SearchRange(5, 200),
    "split_share": SearchRange(0.05, 0.6),
}
BUILT_IN_MODELS = {
    "logistic": RegistryEntry(
        "logistic", settings.LogisticSettings, search_space={"penalty": SearchRange(0.1, 1e4)}
    ),
    "weights-of-evidence": RegistryEntry(
        "weights_of_evidence",
        settings.WeightsOfEvidenceSettings,
        search_space={"ranges": SearchRange(4, 40)},
    ),
    "forest": RegistryEntry("forest", settings.ForestSettings, search_space=_FOREST_SEARCH_SPACE),
    "geo-net": RegistryEntry(
        "geo_net",
        settings.PaperNetSettings,
        scope="one transition",
        uses_torch=True,
        search_space=_PAPER_SEARCH_SPACE,
    ),
    "conv-net": RegistryEntry(
        "conv_net",
        settings.ConvNetSettings,
        scope="one transition",
        uses_torch=True,
        uses_images=True,
        search_space=_PAPER_SEARCH_SPACE,
    ),
    "cdae": RegistryEntry("cdae", settings.CdaeSettings, scope="no transition", uses_torch=True),
    "cdae-net": RegistryEntry(
        "cdae_net",
        settings.CdaeNetSettings,
        scope="one transition",
        dependencies=("cdae",),
        uses_torch=True,
        uses_images=True,
        search_space=_PAPER_SEARCH_SPACE,
    ),
    "cdae-forest": RegistryEntry(
        "cdae_forest",
        settings.CdaeForestSettings,
        dependencies=("cdae",),
        uses_torch=True,
        uses_images=True,
        search_space=_FOREST_SEARCH_SPACE,
    ),
    "boosting": RegistryEntry(
        "boosting",
        settings.BoostingSettings,
        uses_recent_change=True,
        search_space={
            "learning_rate": SearchRange(0.03, 0.3),
            "depth": SearchRange(2, 8),
            "leaf_cells": SearchRange(20, 400),
            "split_share": SearchRange(0.05, 0.5),
        },
    ),
    "field-net": RegistryEntry(
        "field_net",
        settings.FieldNetSettings,
        uses_torch=True,
        uses_recent_change=True,
        search_space={
            "learning_rate": SearchRange(0.002, 0.03),
            "weight_decay": SearchRange(0.005, 0.3),
            "driver_dropout": SearchRange(0.05, 0.5),
        },
    ),
    "ensemble": RegistryEntry(
        "ensemble", settings.EnsembleSettings, is_ensemble=True, uses_recent_change=True
    ),
}
# Loading a study adds the models of its plugins.
MODELS = dict(BUILT_IN_MODELS)


def list_models() -> list[str]:
    """Return the names that a study's `models` may list, besides those of its `plugins`.

    Examples:
        >>> "boosting" in lucflow.list_models()
        True
    """
    return [name for name, entry in BUILT_IN_MODELS.items() if entry.scope != "no transition"]
