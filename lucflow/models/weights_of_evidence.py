"""Weights of evidence (Bonham-Carter 1994), the learner of Dinamica EGO.

A cell's log-odds are the prior log-odds plus, for each variable, the weight of the range B that its
value lies in: W+ = ln(P(B | changed) / P(B | unchanged)).
"""

import numpy as np
from scipy.optimize import isotonic_regression

from lucflow.core.rows import Row
from lucflow.core.tiles import Array, Cells
from lucflow.datasets.encoding import CategoricalEncoding, DriverEncoder
from lucflow.datasets.features import FeatureExtractor, compute_class_distances
from lucflow.datasets.state import LandscapeState
from lucflow.legend import Transition
from lucflow.models.settings import WeightsOfEvidenceSettings
from lucflow.models.tabular import EstimatorArrays, TabularModel, TrainingTable

_PSEUDO_COUNT = 0.5  # cells added to each range, which keep its weight finite
# Values within this fraction of the interquartile range share a range. Ground distances of one cell
# differ slightly across a map, and would otherwise divide it by latitude.
_TIE_TOLERANCE = 0.005
_COLUMNS = ("lower", "upper", "changed_cells", "unchanged_cells", "weight", "contrast")


class _VariableExtractor(FeatureExtractor):
    """Each driver in its own units or codes, NaN for nodata, and the distance to each class."""

    @property
    def feature_names(self) -> list[str]:
        distance_names = (f"distance to {name}" for name in self.class_names)
        return [*self.driver_encoder.encodings, *distance_names]

    def compute_columns(self, state: LandscapeState, cells: Cells) -> list[Array]:
        names = self.driver_encoder.encodings
        drivers = [cells.read_values(state.drivers[name].values) for name in names]
        return [*drivers, *compute_class_distances(state, cells)]


def choose_ranges(values: Array, is_changed: Array, range_count: int) -> tuple[Array, Array]:
    """Return the lower and upper bounds of ranges that cover all finite `values`.

    The bounds are quantiles of a mix with as much changed land as unchanged, so that the ranges are
    narrow where change is common.
    """
    is_finite = np.isfinite(values)
    edges = np.empty(0, np.float32)
    if is_finite.any():
        weights = np.where(is_changed, 1 / is_changed.sum(), 1 / (~is_changed).sum())[is_finite]
        fractions = np.arange(1, range_count) / range_count
        lower_quartile, upper_quartile, *quantiles = np.quantile(
            values[is_finite], [0.25, 0.75, *fractions], weights=weights, method="inverted_cdf"
        )
        tolerance = _TIE_TOLERANCE * (upper_quartile - lower_quartile)
        edges = np.array(quantiles)[np.diff(quantiles, prepend=-np.inf) > tolerance] + tolerance
    edges = edges[edges < values.max(initial=-np.inf, where=is_finite)]
    return np.r_[-np.inf, edges], np.r_[edges, np.inf]


def find_range_indices(values: Array, lower: Array, upper: Array) -> Array:
    """Return the index of each value's range, or `len(lower)` if it has none.

    A range has the values above `lower` and up to `upper`, or the one value that equals both. The
    last range is that of NaN.
    """
    indices = np.minimum(np.searchsorted(upper, values), len(upper) - 1)
    is_inside = (values > lower[indices]) | (values == upper[indices]) | np.isnan(values)
    return np.where(is_inside, indices, len(lower))


def compute_weights(changed_cells: Array, unchanged_cells: Array) -> tuple[Array, Array]:
    """Return each range's W+, and its contrast W+ − W−, from its counts of cells."""
    changed_count, unchanged_count = changed_cells.sum(), unchanged_cells.sum()

    def compute_log_ratio(changed: Array, unchanged: Array) -> Array:
        # The pseudo-counts have the prior odds, so an empty range has the weight 0.
        offset = _PSEUDO_COUNT / min(changed_count, unchanged_count)
        return np.log((changed / changed_count + offset) / (unchanged / unchanged_count + offset))

    weights = compute_log_ratio(changed_cells, unchanged_cells)
    outside = compute_log_ratio(changed_count - changed_cells, unchanged_count - unchanged_cells)
    return weights, weights - outside


class WeightsOfEvidence(TabularModel[WeightsOfEvidenceSettings]):
    """A transition's variables are the drivers and the distance to its target class."""

    def build_feature_extractor(self, driver_encoder: DriverEncoder) -> FeatureExtractor:
        return _VariableExtractor(self.spec.class_names, driver_encoder)

    def _fit_variable(self, table: TrainingTable, variable: int) -> EstimatorArrays:
        values, encodings = table.features[:, variable], list(self.encoding.drivers.values())
        if variable < len(encodings) and isinstance(encodings[variable], CategoricalEncoding):
            lower = upper = np.unique(values[np.isfinite(values)])
        else:
            lower, upper = choose_ranges(values, table.is_changed, self.spec.settings.ranges)
        lower, upper = np.r_[lower, np.nan], np.r_[upper, np.nan]
        indices = find_range_indices(values, lower, upper)
        changed_cells, unchanged_cells = (
            np.bincount(indices[mask], table.weights[mask], len(lower))
            for mask in (table.is_changed, ~table.is_changed)
        )
        weights, contrasts = compute_weights(changed_cells, unchanged_cells)
        if table.monotonic_signs is not None and (sign := table.monotonic_signs[variable]):
            row_counts = np.bincount(indices, minlength=len(lower))[:-1] + 1
            fit = isotonic_regression(weights[:-1], weights=row_counts, increasing=sign > 0)
            weights[:-1] = fit.x
        columns = lower, upper, changed_cells, unchanged_cells, weights, contrasts
        return dict(zip(_COLUMNS, columns, strict=True), variable=np.full(len(lower), variable))

    def fit_estimator(self, transition: Transition, table: TrainingTable) -> EstimatorArrays:
        driver_count = len(self.encoding.drivers)
        variables = [*range(driver_count), driver_count + transition.target]
        fits = [self._fit_variable(table, variable) for variable in variables]
        prior_odds = table.weights[table.is_changed].sum() / table.weights[~table.is_changed].sum()
        columns = {name: np.concatenate([fit[name] for fit in fits]) for name in fits[0]}
        return columns | {"bias": np.array(np.log(prior_odds))}

    def predict_estimator(self, estimator: EstimatorArrays, features: Array) -> Array:
        logits = np.full(len(features), estimator["bias"])
        for variable in np.unique(estimator["variable"]):
            lower, upper, weights = (
                estimator[name][estimator["variable"] == variable]
                for name in ("lower", "upper", "weight")
            )
            logits += np.r_[weights, 0][find_range_indices(features[:, variable], lower, upper)]
        return logits

    def list_weights(self) -> list[Row]:
        class_names, variable_names = self.spec.class_names, self.feature_extractor.feature_names
        return [
            {
                "from": class_names[transition.source],
                "to": class_names[transition.target],
                "variable": variable_names[variable],
                **{name: estimator[name][index] for name in _COLUMNS},
            }
            for transition, estimator in zip(self.spec.transitions, self.estimators, strict=True)
            for index, variable in enumerate(estimator["variable"])
            if estimator["changed_cells"][index] + estimator["unchanged_cells"][index]
        ]


MODEL = WeightsOfEvidence
