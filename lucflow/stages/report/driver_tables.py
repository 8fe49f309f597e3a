"""The drivers' association with each other and with change, and the models' response curves."""

from collections.abc import Iterator
from itertools import combinations
from math import ceil

import numpy as np
import pandas as pd

from lucflow.core.files import Paths
from lucflow.core.rows import Row
from lucflow.core.tables import write_table
from lucflow.core.tiles import NODATA, Array, Layer, iter_tiles
from lucflow.datasets.state import LandscapeState
from lucflow.metrics.association import bin_values, compute_cramers_v, compute_spearman_correlation
from lucflow.models.response_curves import compute_response_curves
from lucflow.results.loaders import StateLoader
from lucflow.results.metadata import PeriodTransitions
from lucflow.results.trained_models import TrainedModels
from lucflow.stages.settings.report import DescribeDriversSettings

_MAX_CELLS = 1_000_000
_MAX_CELLS_FOR_DRIVER_PAIRS = 20_000
_ASSOCIATION_COLUMNS = ["driver", "other", "from", "to", "measure", "value"]
_RESPONSE_COLUMNS = ["from", "to", "driver", "value", "odds_factor"]


def _iter_association_rows(
    state: LandscapeState, end_map: Array, period_transitions: PeriodTransitions
) -> Iterator[Row]:
    """Yield a row for each pair of drivers, and then for each driver and transition."""
    is_mapped = np.maximum(state.land_use, end_map) != NODATA
    stride = ceil(np.count_nonzero(is_mapped) / _MAX_CELLS)

    def sample_layer(layer: Layer) -> Array:
        windows = iter_tiles(is_mapped.shape)
        return np.concatenate(
            [layer[window.slices][is_mapped[window.slices]][::stride] for window in windows]
        )

    samples = {name: sample_layer(driver.values) for name, driver in sorted(state.drivers.items())}
    is_categorical = {name: state.drivers[name].is_categorical for name in samples}
    pair_samples = {
        name: values[:: ceil(len(values) / _MAX_CELLS_FOR_DRIVER_PAIRS)]
        for name, values in samples.items()
    }
    for first, second in combinations(samples, 2):
        if is_categorical[first] or is_categorical[second]:
            measure = "cramers_v"
            value = compute_cramers_v(
                bin_values(pair_samples[first], is_categorical[first]),
                bin_values(pair_samples[second], is_categorical[second]),
            )
        else:
            measure = "spearman"
            value = compute_spearman_correlation(pair_samples[first], pair_samples[second])
        yield {"driver": first, "other": second, "measure": measure, "value": value}

    start_classes = sample_layer(state.land_use)
    end_classes = sample_layer(end_map)
    transitions = period_transitions.transitions
    for source in sorted({transition.source for transition in transitions}):
        indices = np.flatnonzero(start_classes == source)
        bins_by_driver = {
            name: bin_values(values[indices], is_categorical[name])
            for name, values in samples.items()
        }
        for transition in transitions:
            if transition.source != source:
                continue
            labels = (end_classes[indices] == transition.target).astype(int)
            for name, bins in bins_by_driver.items():
                yield {
                    "driver": name,
                    **period_transitions.legend.get_transition_columns(transition),
                    "measure": "cramers_v",
                    "value": compute_cramers_v(bins, labels),
                }


def describe_drivers(
    settings: DescribeDriversSettings,
    *,
    raster_metadata: str,
    transitions: str,
    trained_models: Paths,
    maps: Paths,
    drivers: Paths = (),
    imagery: Paths = (),
    association: str,
    response: str,
) -> None:
    """Write the associations at the period's start, and the response curves at its end."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    loader = StateLoader(period_transitions, maps, drivers, imagery)
    association_rows = _iter_association_rows(
        loader.load_observed_state(settings.start_state),
        loader.load_land_use(settings.period.end),
        period_transitions,
    )
    association_table = pd.DataFrame(association_rows, columns=_ASSOCIATION_COLUMNS)
    write_table(association, association_table.assign(note=settings.note))

    models = TrainedModels(period_transitions, trained_models)
    predictor = models.build_projection_predictor(settings.models, settings.model_weights)
    curves = compute_response_curves(predictor, loader.load_observed_state(settings.end_state))
    response_rows = [
        {
            **period_transitions.legend.get_transition_columns(transition),
            "driver": name,
            "value": value,
            "odds_factor": odds_factor,
        }
        for name, transition, values, odds_factors in curves
        for value, odds_factor in zip(values, odds_factors, strict=True)
    ]
    response_table = pd.DataFrame(response_rows, columns=_RESPONSE_COLUMNS)
    write_table(response, response_table.assign(note=settings.note))
