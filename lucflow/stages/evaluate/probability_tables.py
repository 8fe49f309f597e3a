"""The backtest's class probabilities, scored beside those of no change and of the baseline."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from lucflow.core.tiles import Array
from lucflow.demand.groups import CellGroups
from lucflow.geo.geodetic import GeodeticGrid
from lucflow.geo.rasters import read_output_band
from lucflow.metrics.probability_errors import (
    REFERENCE_BLOCK_SIZE,
    ProbabilityErrors,
    ProbabilityReader,
    encode_one_hot,
)
from lucflow.results.metadata import RasterMetadata


def _add_ratios(table: pd.DataFrame, keys: Sequence[str], scores: Sequence[str]) -> pd.DataFrame:
    """Divide `scores` by those of no change and of the baseline, in the rows of the same `keys`."""
    for score in scores:
        for reference in ("no-change", "baseline"):
            values = table[score].where(table["forecast"] == reference)
            divisors = values.groupby([table[key] for key in keys]).transform("max")
            column = f"{score.removesuffix('_ha')}_over_{reference.replace('-', '_')}"
            table[column] = table[score] / divisors.replace(0, np.nan)
    return table


def score_probabilities(
    directories: Mapping[str, str],
    year: int,
    metadata: RasterMetadata,
    initial_map: Array,
    actual_map: Array,
    regions: CellGroups,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of backtest_probability.csv and of backtest_blocks.csv for `year`.

    Args:
        directories: By the name of a forecast, the directory of its probabilities.
        metadata: That of `actual_map`, whose legend may have more classes than the origin's.
    """
    grid, class_count = GeodeticGrid(metadata.grid), len(metadata.legend)
    hectares = grid.compute_cell_hectares()
    readers: dict[str, ProbabilityReader] = {
        name: partial(read_output_band, f"{directory}/{year}-probability.tif", band=None)
        for name, directory in directories.items()
    }
    readers["no-change"] = lambda tile: encode_one_hot(initial_map[tile.slices], class_count)
    rows, block_rows = [], []
    for name, reader in readers.items():
        errors = ProbabilityErrors.from_forecast(
            reader, initial_map, actual_map, class_count, hectares, regions
        )
        labels = {"year": year, "forecast": name}
        scores = {
            "brier": errors.brier_score,
            "block_rmse_ha": errors.compute_block_rmse(REFERENCE_BLOCK_SIZE),
        }
        if regions.index_map is not None:
            scores["region_rmse_ha"] = errors.region_rmse
        rows.append(labels | scores)
        block_rows += [
            labels
            | {
                "side_cells": size,
                "side_km": size * grid.cell_size / 1000,
                "rmse_ha": errors.compute_block_rmse(size),
            }
            for size in errors.block_sizes
        ]
    return (
        _add_ratios(pd.DataFrame(rows), ["year"], list(scores)),
        _add_ratios(pd.DataFrame(block_rows), ["side_cells"], ["rmse_ha"]),
    )
