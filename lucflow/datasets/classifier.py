"""Supervised classification of imagery, with spatial cross-validation."""

import numpy as np
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold

from lucflow.core.tiles import Array, Cells

_MAX_FOLDS = 5
_BLOCKS_PER_SIDE = 8


def compute_spectral_features(bands: Array) -> Array:
    """Compute each band's value and its 3×3 mean, with NaN for nodata.

    Args:
        bands: Shape (band, height + 2, width + 2), which includes a margin of one cell.

    Returns:
        Features of shape (height, width, 2 × band).
    """
    is_valid = ~np.isnan(bands)
    kernel = np.ones((1, 3, 3))
    sums = ndimage.correlate(np.nan_to_num(bands), kernel)
    counts = ndimage.correlate(is_valid.astype(np.float32), kernel)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
    return np.moveaxis(np.concatenate([bands, means])[:, 1:-1, 1:-1], 0, 2)


def fit_classifier(features: Array, class_codes: Array, seed: int) -> RandomForestClassifier:
    """Fit a random forest to `features` of shape (sample, feature)."""
    classifier = RandomForestClassifier(n_estimators=60, min_samples_leaf=2, random_state=seed)
    return classifier.fit(features, class_codes)


def predict_out_of_fold(features: Array, class_codes: Array, cells: Cells, seed: int) -> Array:
    """Predict each sample's class code with a classifier trained without its block of the map.

    `cells` locates the samples. If they are all in one block, every prediction is -1.
    """
    block_size = max(cells.bounds.shape) // _BLOCKS_PER_SIDE + 1
    block_ids = (cells.rows // block_size << 32) + cells.cols // block_size
    predictions = np.full(len(class_codes), -1)
    fold_count = min(_MAX_FOLDS, len(set(block_ids)))
    if fold_count < 2:
        return predictions
    for train_indices, test_indices in GroupKFold(fold_count).split(class_codes, groups=block_ids):
        classifier = fit_classifier(features[train_indices], class_codes[train_indices], seed)
        predictions[test_indices] = classifier.predict(features[test_indices])
    return predictions
