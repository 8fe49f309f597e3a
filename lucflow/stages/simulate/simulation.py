"""The hindcast's simulated maps, and the calibration of the patch rules that they use."""

from dataclasses import asdict, replace

from lucflow.allocation.dinamica import PatchRules, allocate_dinamica
from lucflow.allocation.patches import calibrate, correct_threshold, measure_patches
from lucflow.allocation.ranked import allocate_ranked, label_demand_errors
from lucflow.config.schema import PatchSettings
from lucflow.core.files import Paths, write_json
from lucflow.core.tiles import Array
from lucflow.demand.quantity import compute_markov_demand, compute_threshold_demand, round_demand
from lucflow.demand.transitions import compute_transition_matrix, count_class_cells, cross_tabulate
from lucflow.geo.raster_writer import write_map
from lucflow.legend import Legend, Transition
from lucflow.results.metadata import PeriodTransitions, load_map
from lucflow.results.patch_rules import PatchCalibration, load_patch_rules
from lucflow.results.raster_readers import ProbabilityRasters
from lucflow.stages.settings.hindcast import CalibratePatchesSettings, SimulateModelSettings


def _apply_overrides(rules: PatchRules, overrides: PatchSettings) -> PatchRules:
    shape = overrides.model_dump(include={"mean", "variance", "isometry"}, exclude_none=True)
    if overrides.expander_share is not None:
        rules = replace(rules, expander_share=overrides.expander_share)
    return replace(
        rules,
        expansions=replace(rules.expansions, **shape),
        new_patches=replace(rules.new_patches, **shape),
    )


def calibrate_transition(
    settings: CalibratePatchesSettings,
    start_map: Array,
    end_map: Array,
    legend: Legend,
    transition: Transition,
    rate: float,
) -> PatchCalibration:
    """Fit patch rules to one transition's observed patches, and apply the study's overrides.

    Args:
        rate: The fraction of the source class that made the transition between the two maps.
    """
    patches = measure_patches(start_map, end_map, transition)
    threshold = correct_threshold(settings.expander_threshold, rate)
    rules = replace(calibrate(patches), threshold=threshold)
    rules = _apply_overrides(rules, settings.overrides)
    label = legend.format_transition(transition)
    rules = _apply_overrides(rules, settings.transition_overrides.get(label, PatchSettings()))
    return PatchCalibration(rules, patches.to_rows())


def calibrate_patches(
    settings: CalibratePatchesSettings,
    *,
    raster_metadata: str,
    transitions: str,
    maps: Paths,
    patch_rules: str,
) -> None:
    """Write each modelled transition's patch rules, calibrated on `settings.period`."""
    _, legend, cell_counts, modelled = PeriodTransitions.from_files(raster_metadata, transitions)
    start_map = load_map(maps, settings.period.start)
    end_map = load_map(maps, settings.period.end)
    rates = compute_transition_matrix(cell_counts)
    calibrations = {}
    for transition in modelled:
        calibration = calibrate_transition(
            settings, start_map, end_map, legend, transition, rates[transition]
        )
        calibrations[legend.get_transition_key(transition)] = asdict(calibration)
    write_json(patch_rules, calibrations)


def simulate_model(
    settings: SimulateModelSettings,
    *,
    raster_metadata: str,
    transitions: str,
    maps: Paths,
    probability: str,
    patch_rules: str,
    dinamica: str,
    ranked: str,
) -> None:
    """Compute the demand, and write the map that each of the two allocators makes of it."""
    forecast_spec = settings.forecast_spec
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    grid, legend, cell_counts, modelled = period_transitions
    legend = legend.with_colors(settings.colors)
    land_use = load_map(maps, forecast_spec.origin)
    probabilities = ProbabilityRasters(probability, period_transitions)
    if settings.demand.method == "markov":
        class_counts = count_class_cells(land_use, len(legend))
        demand = round_demand(
            compute_markov_demand(cell_counts, forecast_spec.horizon_ratio, class_counts, modelled)
        )
    elif settings.demand.threshold is not None:
        demand = compute_threshold_demand(probabilities, settings.demand.threshold)
    else:
        test_map = load_map(maps, forecast_spec.target_year)
        observed_counts = cross_tabulate(land_use, test_map, len(legend))
        demand = {transition: int(observed_counts[transition]) for transition in modelled}
    with label_demand_errors(legend):
        most_likely = allocate_ranked(land_use, probabilities, demand, settings.seed)
    write_map(ranked, most_likely, grid, legend)
    rules = load_patch_rules(patch_rules, period_transitions)
    realisation = allocate_dinamica(
        land_use, probabilities, demand, rules, settings.seed, settings.prune_factor
    )
    write_map(dinamica, realisation, grid, legend)
