"""Synthetic training data, and cached models trained on it, for the tests of the models."""

from functools import cache

import numpy as np
from scipy.special import expit
from support import make_smooth_field

from lucflow.config.schema import Study
from lucflow.core.tiles import NODATA, iter_tiles
from lucflow.datasets.holdout import select_validation_blocks
from lucflow.datasets.state import DriverLayer, Imagery, LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits, TrainingPair, draw_samples
from lucflow.legend import Transition
from lucflow.models.base import ModelSpec
from lucflow.models.calibrated_model import fit_model
from lucflow.models.inference import ProbabilityMaps
from lucflow.models.registry import MODELS

SHAPE = (100, 130)
TRANSITION = Transition(source=0, target=1)
STEP_COUNTS = {"geo-net": 200, "conv-net": 120, "cdae": 20, "cdae-net": 200, "field-net": 60}
STUDY = Study(
    land_use={"maps": {2000: "a", 2010: "b"}},
    model_settings={name: {"steps": steps, "rounds": 4} for name, steps in STEP_COUNTS.items()}
    | {"forest": {"trees": 10}},
)


def generate_period(seed):
    """Return a state and its end map. Change depends on a driver and on the imagery.

    The driver, the imagery and the map all have nodata cells.
    """
    land_use = (make_smooth_field(SHAPE, scale=5, seed=seed) > 0.8).astype(np.uint8)
    land_use[make_smooth_field(SHAPE, scale=6, seed=seed + 1) > 1.5] = NODATA
    height = make_smooth_field(SHAPE, scale=3, seed=seed + 2)
    colour = make_smooth_field(SHAPE, scale=2, seed=seed + 3)
    is_changed = np.random.default_rng(seed).random(SHAPE) < expit(2 * height + colour - 4)
    end_land_use = np.where((land_use == 0) & is_changed, 1, land_use).astype(np.uint8)
    height[40:44] = np.nan
    colour[:, 60:63] = np.nan
    imagery = Imagery(np.dstack([colour, land_use == 1]), land_use, np.float32([[0, 0], [0, 1]]))
    state = LandscapeState(
        land_use,
        class_count=2,
        row_spacing=np.full((SHAPE[0], 2), 30.0),
        drivers={"height": DriverLayer(height)},
        imagery=imagery,
    )
    return state, end_land_use


def build_splits(periods):
    """Split each (state, end map) of `periods` into training and validation blocks."""
    last_state, last_end_land_use = periods[-1]
    validation_mask = select_validation_blocks(
        last_state.land_use, last_end_land_use, [TRANSITION], seed=0
    )

    def build_pairs(block_mask):
        return [
            TrainingPair(
                state,
                end_land_use,
                block_mask,
                draw_samples(state.land_use, end_land_use, block_mask, [TRANSITION], seed=0),
            )
            for state, end_land_use in periods
        ]

    train_pairs = build_pairs(~validation_mask)
    validation_pairs = build_pairs(validation_mask)
    merged_pairs = [
        train | validation for train, validation in zip(train_pairs, validation_pairs, strict=True)
    ]
    return DatasetSplits(train_pairs, validation_pairs[-1], merged_pairs)


SPLITS = build_splits([generate_period(seed=0)])
TEST_STATE, TEST_END_LAND_USE = generate_period(seed=10)


def build_spec(model_name, **overrides):
    transitions = () if model_name == "cdae" else (TRANSITION,)
    settings = STUDY.get_model_settings(model_name).model_copy(update=overrides)
    return ModelSpec(("open", "built"), transitions, settings)


def get_dependencies(model_name):
    entry = MODELS[model_name]
    member_names = ("logistic", "boosting") if entry.is_ensemble else ()
    members = {name: get_trained_model(name) for name in member_names}
    return members | {name: get_trained_model(name).model for name in entry.dependencies}


@cache
def get_trained_model(model_name):
    return fit_model(model_name, build_spec(model_name), SPLITS, get_dependencies(model_name))


def predict_map(predictor, state=TEST_STATE, tile_size=768):
    return ProbabilityMaps(predictor, state, list(iter_tiles(SHAPE, tile_size)))[TRANSITION]
