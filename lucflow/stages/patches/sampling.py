"""Selecting the validation blocks, and sampling the cells. Training reads their windows later."""

import numpy as np

from lucflow.core.array_io import save_arrays
from lucflow.core.files import Paths
from lucflow.datasets.holdout import select_validation_blocks, select_validation_strip
from lucflow.datasets.training_pairs import draw_samples
from lucflow.results.loaders import TRAIN_SPLIT, VALIDATION_SPLIT
from lucflow.results.metadata import PeriodTransitions, load_map
from lucflow.scenarios.forecast_spec import Period
from lucflow.stages.settings.train import ExtractPatchesSettings

_MAX_FULLY_SAMPLED_TRANSITIONS = 20  # with more transitions, each gets fewer cells


def extract_patches(
    settings: ExtractPatchesSettings,
    *,
    raster_metadata: str,
    transitions: str,
    maps: Paths,
    samples: str,
) -> None:
    """Store the centre cells of the training and validation patches, and their labels."""
    periods = settings.training_periods
    last_period = periods[-1]
    modelled = PeriodTransitions.from_files(raster_metadata, transitions).transitions
    years = [*(period.start for period in periods), last_period.end]
    land_uses = {year: load_map(maps, year) for year in years}
    origin_map = land_uses[last_period.end]
    if settings.test_year is None:
        earlier_maps = [land_uses[period.start] for period in periods[:-1]]
        validation_mask = select_validation_blocks(
            land_uses[last_period.start], origin_map, modelled, settings.seed, earlier_maps
        )
        train_mask = ~validation_mask
        subsets = [
            (period, split) for period in periods for split in (TRAIN_SPLIT, VALIDATION_SPLIT)
        ]
    else:
        test_map = land_uses[settings.test_year] = load_map(maps, settings.test_year)
        validation_mask = select_validation_strip(origin_map, test_map, modelled)
        train_mask = validation_mask | ~validation_mask
        subsets = [(period, TRAIN_SPLIT) for period in periods]
        subsets.append((Period(last_period.end, settings.test_year), VALIDATION_SPLIT))
    masks = {TRAIN_SPLIT: train_mask, VALIDATION_SPLIT: validation_mask}
    arrays = {"block": np.array(validation_mask.block_size)}
    arrays |= {split: mask.is_selected for split, mask in masks.items()}
    for period, split in subsets:
        if (period, split) == subsets[-1]:  # the one that the models are validated on
            limit_fraction: float = 1
        else:
            limit_fraction = min(1, _MAX_FULLY_SAMPLED_TRANSITIONS / len(modelled)) / len(periods)
        start_map, end_map = land_uses[period.start], land_uses[period.end]
        cell_samples = draw_samples(
            start_map, end_map, masks[split], modelled, settings.seed, limit_fraction
        )
        for index, sample in enumerate(cell_samples.values()):
            name = f"{period.start}.{split}.{index}"
            arrays[name] = np.stack([sample.cells.rows, sample.cells.cols]).astype(np.int32)
            arrays[f"{name}.changed"] = sample.is_changed
            arrays[f"{name}.weight"] = sample.weights
    save_arrays(samples, arrays)
