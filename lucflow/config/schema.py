"""Schema of the study file. Its models hold the defaults, and the reference page's text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from lucflow.config.fields import (
    Encoding,
    File,
    Probability,
    Text,
    TransitionName,
    Year,
    ensure_list,
)
from lucflow.config.input_schema import Driver, LandUse
from lucflow.config.model_schema import (
    DynamicModel,
    create_model_list_type,
    create_model_settings_class,
    parse_literals,
)
from lucflow.config.scenario_schema import Impact, RegionSource, Scenario
from lucflow.config.sources import StacSettings
from lucflow.core.serialization import NonNegative, StrictModel
from lucflow.core.tiles import TILE_SIZE
from lucflow.demand.coefficients import DemandCoefficients
from lucflow.models.registry import BUILT_IN_MODELS, MODELS, list_models
from lucflow.models.settings import STUDY_LEVEL_KEYS, OddSize, Preset
from lucflow.scenarios.suitability_weights import DEFAULT_MOMENTUM, SuitabilityWeights
from lucflow.trainers.config import SearchRange

MAX_PROJECTION_PERIODS = 200

# The paper's Tables 7 and 8: each variant overrides settings of the same conv-net.
ABLATION_VARIANTS: dict[str, dict[str, object]] = {
    "baseline": {},
    "filter-5": {"filter_size": 5},
    "filter-7": {"filter_size": 7},
    "no-spatial-weight": {"spatial_weight": False},
    "average-pooling": {"pooling": "average"},
}
PAPER_BASELINE_SETTINGS = {
    "size": "narrow",
    "filter_size": 3,
    "spatial_weight": True,
    "pooling": "max",
}


class DemandSettings(StrictModel):
    method: Literal["markov", "threshold", "observed"] = "markov"
    """Demand model. `observed` takes the demand from the test map, to score allocation alone."""
    threshold: Probability | None = None
    """For `method: threshold`: demand is the cells whose calibrated probability exceeds this."""

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if (self.method == "threshold") != (self.threshold is not None):
            raise ValueError("give `method: threshold` and a `threshold` together, or neither")
        return self


class PatchSettings(StrictModel):
    expander_share: Probability | None = None
    """Fraction of the change that the expander allocates, by growing existing patches."""
    mean: Annotated[float, Field(ge=1)] | None = None
    """Mean patch size, in cells."""
    variance: NonNegative | None = None
    """Variance of patch size, in cells²."""
    isometry: Annotated[float, Field(ge=0, le=2)] | None = None
    """Patch isometry. Above 1 gives compact patches, and below 1 elongated ones."""


class AllocationSettings(PatchSettings):
    prune_factor: Annotated[float, Field(ge=1)] | None = 10
    """The hindcast seeds in the top `prune_factor` × demand cells; `null` is the unbiased draw."""
    expander_threshold: Probability = 0.5
    """The expander's threshold t, as a probability before the prior correction."""
    transitions: dict[TransitionName, PatchSettings] = {}
    """Overrides of the first four keys, by transition. Any that is not given is calibrated."""


class TrendSettings(StrictModel):
    method: Literal["learned", "continuation"] = "learned"
    """`learned` scales the rates as such records went on in 33 regions; `continuation` does not."""
    since: Year | None = None
    """Year of the first map that sets the trend. By default all do; recent ones weigh more."""
    by_region: bool = False
    """Divide the demand among the `regions` by their historical rates, not by suitability."""


class Coefficients(StrictModel):
    demand: DemandCoefficients = DemandCoefficients()
    suitability: SuitabilityWeights = SuitabilityWeights()


_Bounds = Annotated[
    tuple[PositiveInt | PositiveFloat, PositiveInt | PositiveFloat], BeforeValidator(parse_literals)
]


class TuningSettings(StrictModel):
    trials: Annotated[int, Field(ge=1, le=1000)] = 12
    """Number of trials per model and transition. The first uses the study's own settings."""
    use: bool = False
    """Train the tuned models with the settings of their best trials."""
    models: Annotated[list[Text], BeforeValidator(ensure_list)] | None = None
    """Models to tune. Defaults to all that have a search space."""
    ranges: dict[Text, dict[Text, _Bounds]] = {}
    """Further or other search ranges by model, like `{boosting: {trees: [50, 400]}}`."""


class AblationSettings(StrictModel):
    seeds: Annotated[int, Field(ge=1, le=100)] = 3
    """Number of training runs per variant."""
    noise: list[PositiveFloat] = Field(default=[0.5, 1.0, 2.0])
    """Levels of Gaussian noise to add to the imagery, in standard deviations of each band."""


ModelSettings = create_model_settings_class(BUILT_IN_MODELS)
if TYPE_CHECKING:
    ModelNames = list[str]
else:
    ModelNames = create_model_list_type(list_models())
Seed = Annotated[int, Field(ge=0, lt=2**32)]
_BaselineLearner = Literal["forest", "weights-of-evidence"]
_FileList = Annotated[list[File], BeforeValidator(ensure_list), Field(min_length=1)]


class Study(StrictModel):
    name: Text | None = None
    """Results go to `results/<name>/`. Defaults to the study file's name without its extension."""
    land_use: LandUse
    """Land-use maps and their classes."""
    imagery: dict[Year, _FileList] = {}
    """By year: a multiband raster, a list of rasters, or `stac:landsat`."""
    mask: File | None = None
    """Study area: polygons, or a raster's cells with data; if all have data, those not 0."""
    encoding: Encoding | None = None
    """Encoding of text tables and Shapefiles, like `cp1252`. Default: UTF-8, or a Shapefile's."""
    stac: StacSettings = StacSettings()
    """Settings for fetching `stac:` sources."""
    drivers: dict[Text, Driver] = {}
    """Explanatory variables, under names of your choice."""
    transitions: Annotated[list[TransitionName], Field(min_length=1)] | None = None
    """Transitions to model, like `forest -> crops`.
    By default, of those with ≥ 100 cells: all with ≥ 1 % of their source class, and then the
    largest, until they cover 90 % of the change."""
    plugins: Annotated[list[File], BeforeValidator(ensure_list)] = []
    """Python files or modules that call `lucflow.register_model`. Loading the study runs them."""
    models: ModelNames = ["logistic", "boosting", "ensemble"]
    """Models to train and compare."""
    projection_models: ModelNames | None = None
    """Models for the scenarios and the backtest. Defaults to `models`."""
    model_settings: ModelSettings = Field(default_factory=ModelSettings)  # type: ignore[valid-type]
    """Hyperparameters by model name."""
    preset: Preset = "compact"
    """`paper` gives conv-net and cdae-net the paper's widths, and keeps its 1 % rule alone."""
    validation: Literal["blocks", "paper"] = "blocks"
    """Validation split. `paper` uses part of the test period, which biases the scores upwards."""
    enrichment_window: Annotated[OddSize, Field(ge=3, le=201)] = 7
    """Side of the neighbourhood window for the enrichment factor, in cells. It must be odd."""
    momentum: Annotated[float, Field(ge=0, le=2)] = DEFAULT_MOMENTUM
    """Weight of recent change in projections, `best`, the ensemble, boosting and field-net."""
    demand: DemandSettings = DemandSettings()
    """Demand, the quantity of change, in the hindcast."""
    other_maps: dict[Text, File] = {}
    """Other programs' forecasts of the last map from the previous one, by name."""
    extra_baselines: Annotated[list[_BaselineLearner], BeforeValidator(ensure_list)] = []
    """Learners that the backtest also tries in the established method, besides `logistic`."""
    allocation: AllocationSettings = AllocationSettings()
    """Parameters of the `dinamica` cellular automaton."""
    trend: TrendSettings = TrendSettings()
    """Demand in the scenarios and the backtest."""
    coefficients: Coefficients = Coefficients()
    """The numbers that projections have learned across regions, to replace with your own."""
    regions: RegionSource | None = None
    """Regions, such as districts, for which scenarios report results and may set area targets."""
    scenarios: dict[Text, Scenario] = {}
    """Scenarios to project, under names of your choice."""
    impacts: dict[Text, Impact] = {}
    """Impact indicators: each scenario's costs or yields, under names of your choice."""
    tuning: TuningSettings = TuningSettings()
    """Settings of the target `tune`, the hyperparameter search."""
    ablation: AblationSettings = AblationSettings()
    """Settings of the target `ablation`."""
    seed: Seed = 0
    """Seed of all random number generators."""
    tile_size: Annotated[PositiveInt, Field(ge=16, le=4096)] = TILE_SIZE
    """Side of a prediction tile, in cells. It affects memory use, not results."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Device for networks. `auto` uses a working GPU, if any. Changing it retrains nothing."""
    logger: Literal["csv", "tensorboard"] = "csv"
    """`tensorboard` also logs training live, under `logs/`. Changing it retrains nothing."""
    keep_models: bool = False
    """Keep stored models and downloads that are stale only because lucflow was upgraded."""
    generated: bool = False
    """The data are synthetic. Every table and figure is labelled accordingly."""

    @property
    def registered_models(self) -> list[str]:
        """The built-in models, encoders included, and those of `plugins`."""
        return [name for name, _ in self.model_settings]  # type: ignore[attr-defined]

    @property
    def demand_coefficients(self) -> DemandCoefficients | None:
        """None if the observed rates are to continue."""
        return self.coefficients.demand if self.trend.method == "learned" else None

    def get_model_overrides(self, model: str, transition: str | None = None) -> dict[str, Any]:
        """Return the settings that the study file sets for `model`, and its study-level keys.

        Args:
            model: A model name.
            transition: A name like "forest -> crops", whose overrides take precedence.
        """
        section = getattr(self.model_settings, model)
        overrides = section.model_dump(exclude={"transitions"}, exclude_unset=True)
        if transition_section := getattr(section, "transitions", {}).get(transition):
            overrides |= transition_section.model_dump(exclude_unset=True)
        model_keys = set(MODELS[model].settings_class.model_fields)
        return dict(overrides) | self.model_dump(include=set(STUDY_LEVEL_KEYS) & model_keys)

    def get_model_settings(self, model: str, transition: str | None = None) -> StrictModel:
        """Return the complete settings of `model`: its defaults, with the study's overrides."""
        return MODELS[model].build_settings(self.get_model_overrides(model, transition))

    def get_search_space(self, model: str) -> dict[str, SearchRange]:
        """Return the settings of `model` that tuning searches; none if it is not tuned."""
        if self.tuning.models is not None and model not in self.tuning.models:
            return {}
        ranges = self.tuning.ranges.get(model, {})
        return {**MODELS[model].search_space, **{k: SearchRange(*v) for k, v in ranges.items()}}


def create_study_class(plugin_models: Sequence[str]) -> type[Study]:
    """Return the schema of a study whose plugins have registered `plugin_models`."""
    if not plugin_models:
        return Study
    model_list = create_model_list_type([*list_models(), *plugin_models])
    model_settings = create_model_settings_class([*BUILT_IN_MODELS, *plugin_models])
    fields: Any = {
        "models": (model_list, Study.model_fields["models"].default),
        "projection_models": (model_list | None, None),
        "model_settings": (model_settings, Field(default_factory=model_settings)),
    }
    bases: Any = Study, DynamicModel
    return create_model("Study", __base__=bases, **fields)
