"""Classifying a land-use map from one date's imagery and labelled samples, and no other data."""

from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np
import pandas as pd

from lucflow.core.errors import StudyError
from lucflow.core.files import Paths
from lucflow.core.progress import track_progress
from lucflow.core.rows import Row
from lucflow.core.tables import read_table, write_table
from lucflow.core.tiles import NODATA, Array, Window, iter_tiles
from lucflow.datasets.classifier import (
    compute_spectral_features,
    fit_classifier,
    predict_out_of_fold,
)
from lucflow.geo.labels import read_labels
from lucflow.geo.raster_writer import write_map
from lucflow.geo.rasters import BLOCK_SIZE, find_finest_grid, open_raster, sieve_patches
from lucflow.legend import Legend, get_class_name
from lucflow.metrics.agreement import divide_or_nan
from lucflow.stages.settings.preprocess import (
    ClassifyImagerySettings,
    TabulateClassificationSettings,
)


def _build_accuracy_rows(
    year: int, names_by_code: Mapping[int, str], true_codes: Array, predicted_codes: Array
) -> list[Row]:
    is_correct = true_codes == predicted_codes
    rows = []
    for code, name in names_by_code.items():
        cell_count = np.sum(true_codes == code)
        correct_count = is_correct[true_codes == code].sum()
        rows.append(
            {
                "year": year,
                "class": name,
                "cells": cell_count,
                "producers_accuracy": divide_or_nan(correct_count, cell_count),
                "users_accuracy": divide_or_nan(correct_count, np.sum(predicted_codes == code)),
                "overall_accuracy": is_correct.mean(),
            }
        )
    return rows


def classify_imagery(settings: ClassifyImagerySettings, *, raster: str, accuracy: str) -> None:
    """Write the classified map on the finest band's grid, and its out-of-fold accuracy."""
    reader = settings.reader
    grid = find_finest_grid(settings.imagery, reader.crs)
    labels = read_labels(
        settings.samples, settings.column, reader.classes, grid, reader.crs, settings.encoding
    )
    with ExitStack() as stack:
        images = [
            stack.enter_context(open_raster(path, reader.crs, grid)) for path in settings.imagery
        ]

        def compute_features(window: Window) -> Array:
            padded_grid = grid.crop(window.pad(1))
            bands = np.concatenate([image.read_aligned(padded_grid) for image in images])
            return compute_spectral_features(bands)

        band_count = sum(len(image.bands) for image in images)
        features = np.empty((len(labels.codes), 2 * band_count), np.float32)
        for indices in labels.cells.group_by_tile(BLOCK_SIZE):
            cells = labels.cells[indices]
            bounds = cells.bounds
            features[indices] = compute_features(bounds)[cells.get_relative_indices(bounds)]
        is_usable = ~np.isnan(features[:, :band_count]).all(axis=1)
        features = features[is_usable]
        codes = labels.codes[is_usable]
        if missing_codes := set(labels.codes.tolist()) - set(codes.tolist()):
            names = [get_class_name(code, reader.classes) for code in sorted(missing_codes)]
            raise StudyError(
                f"{settings.samples}: all samples of {', '.join(names)} lie on nodata cells of "
                f"the imagery of {settings.year}. Add samples where it has data."
            )

        legend = Legend().with_classes(set(codes.tolist()), reader.classes)
        classifier = fit_classifier(features, np.searchsorted(legend.codes, codes), settings.seed)
        land_use = np.full(grid.shape, NODATA, np.uint8)
        for window in track_progress(list(iter_tiles(grid.shape, BLOCK_SIZE)), "tiles"):
            tile_features = compute_features(window)
            has_data = ~np.isnan(tile_features[..., :band_count]).all(axis=2)
            if has_data.any():
                land_use[window.slices][has_data] = classifier.predict(tile_features[has_data])
    if settings.min_patch > 1:
        land_use = sieve_patches(land_use, settings.min_patch)
    write_map(raster, land_use, grid, legend.with_colors(settings.colors), with_styles=False)
    predicted_codes = predict_out_of_fold(features, codes, labels.anchors[is_usable], settings.seed)
    names_by_code = dict(zip(legend.codes, legend.names, strict=True))
    rows = _build_accuracy_rows(settings.year, names_by_code, codes, predicted_codes)
    write_table(accuracy, rows)


def tabulate_classification(
    settings: TabulateClassificationSettings, *, accuracies: Paths, table: str
) -> None:
    """Concatenate the years' accuracy tables."""
    tables = [read_table(path) for path in accuracies]
    write_table(table, pd.concat(tables).assign(note=settings.note))
