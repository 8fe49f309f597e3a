"""The workflow's checkpoint: which transitions an origin's models are trained on."""

from collections.abc import Callable

from lucflow.core.files import Paths
from lucflow.core.tiles import Array
from lucflow.demand.selection import find_trainable_transitions, require_trainable_transitions
from lucflow.demand.transitions import cross_tabulate
from lucflow.results.metadata import PeriodTransitions, RasterMetadata, load_map
from lucflow.stages.settings.train import SelectTransitionsSettings


def compute_period_transitions(
    settings: SelectTransitionsSettings,
    metadata: RasterMetadata,
    load_land_use: Callable[[int], Array],
) -> PeriodTransitions:
    """Cross-tabulate the training periods, and select the transitions to model.

    Args:
        load_land_use: Returns the class indices of a year.
    """
    grid, legend = metadata
    cross_tables = [
        cross_tabulate(load_land_use(period.start), load_land_use(period.end), len(legend))
        for period in settings.training_periods
    ]
    if settings.is_required:
        period_name = str(settings.training_periods[-1])
        transitions = require_trainable_transitions(
            cross_tables, legend, settings.transitions, period_name, settings.coverage
        )
    else:
        transitions = find_trainable_transitions(
            cross_tables, legend, settings.transitions, settings.coverage
        )
    return PeriodTransitions(grid, legend, cross_tables[-1], transitions)


def select_transitions(
    settings: SelectTransitionsSettings, *, raster_metadata: str, maps: Paths, transitions: str
) -> None:
    """Write the period's cross-tabulation and its selected transitions."""
    metadata = RasterMetadata.from_file(raster_metadata)
    selection = compute_period_transitions(settings, metadata, lambda year: load_map(maps, year))
    selection.save(transitions)
