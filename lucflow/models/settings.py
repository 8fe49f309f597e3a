"""Each model's settings and their defaults.

The field names are keys of the study file, and their docstrings are its reference documentation.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from lucflow.core.serialization import NonNegative, StrictModel
from lucflow.trainers.config import AdamWConfig, BatchSize, SgdConfig

DropoutRate = Annotated[float, Field(ge=0, lt=1)]
SampleSize = Annotated[int, Field(ge=100)]
Preset = Literal["compact", "paper"]

# A study sets these once, at its top level, for every model that has them.
STUDY_LEVEL_KEYS = ("preset", "enrichment_window")


def _validate_odd_size(size: int) -> int:
    if size % 2 == 0:
        raise ValueError(f"use an odd number, not {size}, so that the window has a centre cell")
    return size


OddSize = Annotated[int, AfterValidator(_validate_odd_size)]


class PresetMixin(StrictModel):
    preset: Preset = "compact"


class EnrichmentMixin(StrictModel):
    enrichment_window: int = 7


class PaperNetSettings(EnrichmentMixin, PresetMixin, SgdConfig):
    """The settings that the paper's three classifiers share."""


class ConvNetSettings(PaperNetSettings):
    batch_size: BatchSize = 64
    size: Literal["narrow", "wide"] = "narrow"
    """Layer widths: the first two columns of the paper's Table 2 (narrow), or its last (wide)."""
    colour_jitter: NonNegative = 0.25
    """Standard deviation of the PCA colour jitter, relative to that of each component."""
    filter_size: Annotated[OddSize, Field(ge=3, le=7)] = 3
    """Kernel size of the convolutions: 3, 5 or 7."""
    spatial_weight: bool = True
    """Whether each convolution is followed by the spatial weight layer."""
    pooling: Literal["max", "average"] = "max"
    """Type of pooling after each of the first two convolutions."""


class CdaeSettings(PresetMixin, SgdConfig):
    steps: PositiveInt = 300
    batch_size: BatchSize = 8
    weight_decay: NonNegative = 0
    gradient_noise: NonNegative = 1e-5
    masking_noise: DropoutRate = 0.2
    """Fraction of the input values that are set to zero."""
    colour_jitter: NonNegative = 0.1
    """Standard deviation of the PCA colour jitter, relative to that of each component."""


class CdaeNetSettings(PaperNetSettings):
    weight_decay: NonNegative = 1e-2
    gradient_noise: NonNegative = 1e-5
    size: Literal["narrow", "wide"] = "narrow"
    """Layer widths: the first two columns of the paper's Table 3 (narrow), or its last (wide)."""


class PluginNetworkSettings(EnrichmentMixin, AdamWConfig):
    batch_size: BatchSize = 64
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegative = 0.01
    window: Annotated[OddSize, Field(ge=1, le=201)] = 27
    """Side of the image window around a cell, in cells. It must be odd."""
    colour_jitter: NonNegative = 0.25
    """Standard deviation of the PCA colour jitter, relative to that of each component."""


class FieldNetSettings(AdamWConfig):
    steps: PositiveInt = 800
    batch_size: BatchSize = 8
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegative = 0.05
    patience: PositiveInt = 10
    width: Annotated[int, Field(ge=2, le=256)] = 16
    """Number of channels at full resolution."""
    crop: Annotated[int, Field(ge=16, le=512, multiple_of=8)] = 64
    """Side length of a training crop, in cells."""
    driver_dropout: DropoutRate = 0.2
    """Probability that a driver is masked in a crop, so that it cannot identify the location."""
    refit_share: NonNegative = 0.25
    """Further training steps on the whole period after validation, as a fraction of `steps`."""


class TabularSettings(StrictModel):
    cells: SampleSize = 64_000
    """Maximum number of training cells per transition."""


class LogisticSettings(TabularSettings):
    penalty: PositiveFloat = 1.0
    """Strength of the L2 penalty on the standardised coefficients."""


class WeightsOfEvidenceSettings(TabularSettings):
    ranges: Annotated[int, Field(ge=2, le=200)] = 12
    """Maximum number of ranges into which a continuous variable is divided."""


class PluginEstimatorSettings(TabularSettings):
    features: Literal["multiscale", "conventional"] = "multiscale"
    """The features of boosting (multiscale), or those of logistic and forest (conventional)."""


class ForestSettings(TabularSettings):
    cells: SampleSize = 60_000
    trees: PositiveInt = 100
    """Number of trees per transition."""
    depth: PositiveInt = 14
    """Maximum depth of a tree."""
    leaf_cells: PositiveInt = 20
    """Minimum number of cells in a leaf."""
    split_share: Annotated[float, Field(gt=0, le=1)] = 0.3
    """Fraction of the features that are candidates at each split."""


class CdaeForestSettings(EnrichmentMixin, ForestSettings):
    cells: SampleSize = 12_000
    trees: PositiveInt = 50
    split_share: Annotated[float, Field(gt=0, le=1)] = 0.12


class BoostingSettings(ForestSettings):
    trees: PositiveInt = 100
    """Number of trees per transition; a rare transition gets half as many."""
    depth: PositiveInt = 4
    leaf_cells: PositiveInt = 100
    split_share: Annotated[float, Field(gt=0, le=1)] = 0.15
    learning_rate: PositiveFloat = 0.1
    """Shrinkage: the factor on each tree's contribution."""
    refit: bool = False
    """Whether to train again after validation, with the validation blocks included."""


class EnsembleSettings(StrictModel):
    prior: dict[str, PositiveFloat] = Field({"logistic": 1.0, "boosting": 1.0, "field-net": 1.0})
    """Prior weights of the members, before validation; an unlisted member has the weight 0.1."""
    shrinkage: NonNegative = 10.0
    """Strength of the L2 penalty towards `prior`; at 0, validation alone sets the weights."""
