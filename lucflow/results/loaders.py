"""Landscape states and training pairs, from the prepared files and the stored samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lucflow.core.array_io import DiskArray, load_arrays
from lucflow.core.files import Paths, read_json, select_path
from lucflow.core.migrations import migrate_image_file_name
from lucflow.core.tiles import Array, Cells
from lucflow.datasets.state import DriverLayer, Imagery, LandscapeState
from lucflow.datasets.training_pairs import (
    BlockMask,
    CellSample,
    DatasetSplits,
    TrainingPair,
    draw_samples,
)
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.results.metadata import PeriodTransitions, RasterMetadata, load_map
from lucflow.results.specs import StateSpec, TrainingPairSpec
from lucflow.scenarios.forecast_spec import Period

# The splits' names in samples.npz.
TRAIN_SPLIT = "training"
VALIDATION_SPLIT = "held"


class StateLoader:
    """Loads landscape states from the paths of prepared `maps`, `drivers` and `imagery`."""

    def __init__(
        self,
        metadata: RasterMetadata | PeriodTransitions,
        maps: Paths,
        drivers: Paths = (),
        imagery: Paths = (),
    ) -> None:
        self._map_paths = maps
        self._driver_paths = drivers
        self._imagery_paths = {migrate_image_file_name(Path(path).name): path for path in imagery}
        self._class_count = len(metadata.legend)
        self._row_spacing = GeodeticGrid(metadata.grid).row_spacing
        self._land_use_cache: dict[int, Array] = {}

    def load_land_use(self, year: int) -> Array:
        """Return the class indices of `year`, shape (height, width). Each map is read once."""
        if year not in self._land_use_cache:
            self._land_use_cache[year] = load_map(self._map_paths, year)
        return self._land_use_cache[year]

    def load_observed_state(self, spec: StateSpec) -> LandscapeState:
        """Return the state with the observed maps of `spec.year` and `spec.previous_year`."""
        previous_year = spec.previous_year
        previous_land_use = None if previous_year is None else self.load_land_use(previous_year)
        return self.load_state(spec, self.load_land_use(spec.year), previous_land_use)

    def load_state(
        self, spec: StateSpec, land_use: Array, previous_land_use: Array | None
    ) -> LandscapeState:
        """Return the state with the given maps, and the drivers and imagery of `spec`."""
        drivers = {
            name: DriverLayer(
                DiskArray(select_path(self._driver_paths, f"{driver.key}.npy")),
                driver.is_categorical,
                driver.signs,
            )
            for name, driver in spec.drivers.items()
        }
        imagery = None
        if spec.imagery:
            image_land_use = self.load_land_use(spec.imagery.map_year)
            summary = read_json(self._imagery_paths[f"{spec.imagery.year}.json"])
            values = DiskArray(self._imagery_paths[f"{spec.imagery.year}.npy"])
            imagery = Imagery(values, image_land_use, np.array(summary["class_means"], np.float32))
        return LandscapeState(
            land_use, self._class_count, self._row_spacing, drivers, imagery, previous_land_use
        )


def _read_sample(arrays: Mapping[str, Array], name: str) -> CellSample:
    rows, cols = arrays[name].astype(np.int64)
    return CellSample(Cells(rows, cols), arrays[f"{name}.changed"], arrays[f"{name}.weight"])


def load_dataset_splits(
    samples_path: str,
    loader: StateLoader,
    period: Period,
    period_transitions: PeriodTransitions,
    specs: Sequence[TrainingPairSpec],
) -> DatasetSplits:
    """Return the training and validation pairs of `specs`, with the cells in `samples_path`."""
    arrays = load_arrays(samples_path)
    pairs_by_split: dict[str, list[TrainingPair]] = {TRAIN_SPLIT: [], VALIDATION_SPLIT: []}
    for spec in specs:
        state = loader.load_observed_state(spec.state)
        end_land_use = loader.load_land_use(spec.end_year)
        for split, pairs in pairs_by_split.items():
            prefix = f"{spec.state.year}.{split}"
            if f"{prefix}.0" in arrays:
                samples = {
                    transition: _read_sample(arrays, f"{prefix}.{index}")
                    for index, transition in enumerate(period_transitions.transitions)
                }
                block_mask = BlockMask(int(arrays["block"]), arrays[split])
                pairs.append(TrainingPair(state, end_land_use, block_mask, samples))
    train_pairs = pairs_by_split[TRAIN_SPLIT]
    validation_pairs = pairs_by_split[VALIDATION_SPLIT]
    if specs[-1].end_year > period.end:  # the test period is never trained on
        return DatasetSplits(train_pairs, validation_pairs[-1], train_pairs)
    merged_pairs = [
        train | validation for train, validation in zip(train_pairs, validation_pairs, strict=True)
    ]
    return DatasetSplits(train_pairs, validation_pairs[-1], merged_pairs)


def load_test_pair(
    loader: StateLoader,
    period_transitions: PeriodTransitions,
    spec: TrainingPairSpec,
    reference_pair: TrainingPair,
) -> TrainingPair:
    """Return the test period's pair, sampled over the whole map in `reference_pair`'s blocks."""
    full_mask = reference_pair.block_mask | ~reference_pair.block_mask
    state = loader.load_observed_state(spec.state)
    end_land_use = loader.load_land_use(spec.end_year)
    samples = draw_samples(
        state.land_use, end_land_use, full_mask, period_transitions.transitions, seed=0
    )
    return TrainingPair(state, end_land_use, full_mask, samples)
