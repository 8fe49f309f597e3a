"""Training data: a pair of maps for each period, with a block mask and sampled cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lucflow.core.tiles import NODATA, Array, Cells, Window, iter_tiles
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition

MAX_CHANGED_CELLS = 40_000
MAX_UNCHANGED_CELLS = 120_000


@dataclass(frozen=True, eq=False)
class BlockMask:
    """A mask over the map, stored as one boolean for each square block of cells."""

    block_size: int  # cells per side
    is_selected: Array  # (block row, block column)

    def __invert__(self) -> BlockMask:
        return BlockMask(self.block_size, ~self.is_selected)

    def __or__(self, other: BlockMask) -> BlockMask:
        return BlockMask(self.block_size, self.is_selected | other.is_selected)

    def read_window(self, window: Window) -> Array:
        """Return the (y, x) mask of `window`. Cells beyond the edge take the nearest block's."""
        block_rows, block_cols = (
            np.clip(np.arange(span.start, span.stop) // self.block_size, 0, block_count - 1)
            for span, block_count in zip(window.slices, self.is_selected.shape, strict=True)
        )
        return np.asarray(self.is_selected[block_rows][:, block_cols])

    def get_block_indices(self, cells: Cells) -> Array:
        """Return the flat index of the block that contains each cell."""
        block_rows, block_cols = cells.rows // self.block_size, cells.cols // self.block_size
        return np.asarray(block_rows * self.is_selected.shape[1] + block_cols)


@dataclass(frozen=True, eq=False)
class CellSample:
    """A weighted sample of the cells of a transition's source class."""

    cells: Cells
    is_changed: Array
    weights: Array  # the number of map cells that each sampled cell represents

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: Array) -> CellSample:
        return CellSample(self.cells[index], self.is_changed[index], self.weights[index])

    def __add__(self, other: CellSample) -> CellSample:
        cells = Cells(
            np.r_[self.cells.rows, other.cells.rows], np.r_[self.cells.cols, other.cells.cols]
        )
        return CellSample(
            cells, np.r_[self.is_changed, other.is_changed], np.r_[self.weights, other.weights]
        )

    @property
    def log_odds(self) -> float:
        """The log-odds of change in the population that the sample represents."""
        changed_weight = self.weights[self.is_changed].sum()
        unchanged_weight = self.weights[~self.is_changed].sum()
        return float(np.log(changed_weight / unchanged_weight))

    def subsample(
        self, max_changed: int, max_unchanged: int, rng: np.random.Generator
    ) -> CellSample:
        """Limit the changed and unchanged cells, and preserve the total weight of each."""
        selected_indices = []
        weights = self.weights.copy()
        for is_changed, max_count in ((True, max_changed), (False, max_unchanged)):
            indices = np.flatnonzero(self.is_changed == is_changed)
            if len(indices) > max_count:
                total_weight = weights[indices].sum()
                indices = rng.choice(indices, max_count, replace=False)
                weights[indices] *= total_weight / weights[indices].sum()
            selected_indices.append(indices)
        return replace(self, weights=weights)[np.sort(np.concatenate(selected_indices))]


@dataclass(frozen=True, eq=False)
class TrainingPair:
    """The state at the start of a period and the map at its end, restricted to `block_mask`."""

    state: LandscapeState
    end_land_use: Array
    block_mask: BlockMask
    samples: Mapping[Transition, CellSample]

    def __or__(self, other: TrainingPair) -> TrainingPair:
        samples = {
            transition: sample + other.samples[transition]
            for transition, sample in self.samples.items()
        }
        return replace(self, block_mask=self.block_mask | other.block_mask, samples=samples)


@dataclass(frozen=True, eq=False)
class DatasetSplits:
    train: Sequence[TrainingPair]  # the longest period first
    validation: TrainingPair
    train_and_validation: Sequence[TrainingPair]  # `train`, with the validation blocks included


def draw_samples(
    start_map: Array,
    end_map: Array,
    block_mask: BlockMask,
    transitions: Sequence[Transition],
    seed: int,
    limit_fraction: float = 1,
) -> dict[Transition, CellSample]:
    """Sample each transition's changed and unchanged cells in `block_mask`, uniformly.

    All cells are taken up to MAX_CHANGED_CELLS and MAX_UNCHANGED_CELLS, which are both
    multiplied by `limit_fraction`.
    """
    samples = {}
    for source in sorted({transition.source for transition in transitions}):
        tile_cells = []  # (flat indices, end classes) of each tile's eligible cells
        for tile in iter_tiles(start_map.shape):
            is_eligible = (start_map[tile.slices] == source) & (end_map[tile.slices] != NODATA)
            cells = Cells.from_mask(is_eligible & block_mask.read_window(tile), tile)
            flat_indices = (cells.rows * start_map.shape[1] + cells.cols).astype(np.int32)
            tile_cells.append((flat_indices, end_map[cells.rows, cells.cols]))
        for transition in transitions:
            if transition.source != source:
                continue
            rng = np.random.default_rng([seed, transition.source, transition.target])
            strata = []
            for is_changed, max_count in ((True, MAX_CHANGED_CELLS), (False, MAX_UNCHANGED_CELLS)):
                chunks = (
                    indices[(end_classes == transition.target) == is_changed]
                    for indices, end_classes in tile_cells
                )
                sampled_indices, total_count = _sample_reservoir(
                    chunks, round(max_count * limit_fraction), rng
                )
                sample_size = len(sampled_indices)
                strata.append(
                    CellSample(
                        cells=Cells.from_flat_indices(sampled_indices, start_map.shape),
                        is_changed=np.full(sample_size, is_changed),
                        weights=np.full(sample_size, total_count / max(sample_size, 1)),
                    )
                )
            samples[transition] = strata[0] + strata[1]
    return {transition: samples[transition] for transition in transitions}


def _sample_reservoir(
    chunks: Iterable[Array], max_count: int, rng: np.random.Generator
) -> tuple[Array, int]:
    """Return a uniform sample of at most `max_count` values of `chunks`, and their total count."""
    reservoir = np.empty(0, np.int64)
    random_keys = np.empty(0)
    total_count = 0
    for chunk in chunks:
        total_count += len(chunk)
        reservoir = np.r_[reservoir, chunk]
        random_keys = np.r_[random_keys, rng.random(len(chunk))]
        if len(reservoir) > max_count:
            is_selected = random_keys <= np.partition(random_keys, max_count - 1)[max_count - 1]
            reservoir, random_keys = reservoir[is_selected], random_keys[is_selected]
    return reservoir, total_count
