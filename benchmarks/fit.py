"""Fits the projections' coefficients to the benchmark's regions, once skill.py has run them.

Each fold's experiment file gets those of the other folds. Those of all regions are printed: they
are the defaults in lucflow/demand/coefficients.py and lucflow/scenarios/suitability_weights.py.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import yaml
from cases import FOLD_FILES, iter_cases
from ranges import measure_coverage
from scipy.interpolate import make_interp_spline
from scipy.optimize import minimize
from scipy.special import expit

from lucflow.allocation.cell_index import ClassCellIndex
from lucflow.core.tiles import NODATA, Cells
from lucflow.datasets.state import LandscapeState
from lucflow.demand.coefficients import DemandCoefficients
from lucflow.demand.flows import compute_net_gains
from lucflow.demand.rate_forecast import RecordSummary
from lucflow.demand.trend import Trend, cross_tabulate_year_pairs
from lucflow.scenarios.suitability_terms import SuitabilityTerms
from lucflow.scenarios.suitability_weights import SuitabilityWeights
from lucflow.stages.preprocess.land_use_maps import read_maps

LOG_FACTORS = np.linspace(-2, 2, 9)  # at which net flows are tabulated
FLOW_LOSS_WEIGHT = 6
DEMAND_PENALTY = 0.005
SAMPLE_SIZES = {False: 60_000, True: 10_000}  # of a case's unchanged and changed cells
MIN_SAMPLED_CHANGE = 20  # cells of a transition
SPREADS = (0.7, 0.8, 0.9, 1.0)
RATE_NAMES = [name for name in DemandCoefficients.model_fields if name != "spread"]
TERM_NAMES = list(SuitabilityWeights.model_fields)


class DemandExample:
    """A forecast from the maps of `years` to that of `target_year`."""

    def __init__(self, cross_tables, years, target_year):
        table = cross_tables[years[-1], target_year]
        class_counts, trend = table.sum(axis=1), Trend.fit(cross_tables, years)
        self.horizon = target_year - years[-1]
        self.record = RecordSummary.from_tables(cross_tables, years)
        self.actual = table * (1 - np.eye(len(table)))
        self.swap = trend.project_flows(class_counts, self.horizon).swap
        # A factor on all rates is a factor on time.
        nets = [
            trend.project_flows(class_counts, self.horizon * np.exp(x)).net for x in LOG_FACTORS
        ]
        self.interpolate_net = make_interp_spline(LOG_FACTORS, nets, k=1)

    def compute_loss(self, coefficients):
        """Sum the log relative error of the net gains, and a bounded distance between the flows."""
        log_factor = self.record.compute_log_rate_factor(coefficients)
        net = self.interpolate_net(min(max(log_factor, LOG_FACTORS[0]), LOG_FACTORS[-1]))
        flows = net + self.swap * self.record.compute_swap_factors(coefficients)
        gains = compute_net_gains(self.actual)
        errors = compute_net_gains(net) - gains
        scale = gains @ gains + 0.02 * np.sum(self.actual**2) + 1
        overlap = 2 * np.sqrt(flows * self.actual).sum() / (flows.sum() + self.actual.sum() + 1)
        return np.log1p(errors @ errors / scale) / 2 + FLOW_LOSS_WEIGHT * (1 - overlap)


def list_demand_examples(case):
    """List the forecasts between up to ten dates, from every map given and from the outer two."""
    years = case.plan.timeline.years
    maps = list(read_maps(case.plan.inputs.get_map_settings(years), None))
    *_, last_metadata = maps[-1]
    land_uses = {year: land_use for year, land_use, _ in maps}
    tables = cross_tabulate_year_pairs(land_uses, len(last_metadata.legend))
    return [
        DemandExample(tables, given_years, target_year)
        for first, origin, target_year in combinations(years[:: 1 + len(years) // 10], 3)
        for given_years in {(first, origin), tuple(y for y in years if first <= y <= origin)}
    ]


def fit_demand(examples_by_case):
    """Weigh every region equally, and its forecasts by their horizons."""

    def build_coefficients(values):
        return DemandCoefficients.model_construct(**dict(zip(RATE_NAMES, values, strict=True)))

    def compute_loss(values):
        coefficients = build_coefficients(values)
        losses = [
            np.average(
                [example.compute_loss(coefficients) for example in examples],
                weights=[example.horizon for example in examples],
            )
            for examples in examples_by_case
        ]
        return np.mean(losses) + DEMAND_PENALTY * values[1:] @ values[1:]

    start = np.zeros(len(RATE_NAMES))
    return dict(build_coefficients(minimize(compute_loss, start, tol=1e-3).x))


class TransitionSample(NamedTuple):
    terms: np.ndarray  # (term, cell), in the order of TERM_NAMES
    is_changed: np.ndarray
    weights: np.ndarray  # the map's cells that each stands for, over its changed cells


def sample_transitions(case):
    """Sample each transition's cells that took it, and those that persisted."""
    origin = case.spec.origin
    initial, actual = case.load_land_use(origin), case.load_actual_map()
    class_count = len(case.initial_state.metadata.legend)
    is_changed = initial != actual
    counts = {False: np.sum(~is_changed & (initial != NODATA)), True: is_changed.sum()}
    rates = [min(SAMPLE_SIZES[key] / count, 1) for key, count in counts.items()]
    inclusion = np.where(is_changed, rates[1], rates[0]) * (initial != NODATA)
    cells = Cells(*np.nonzero(np.random.default_rng(0).random(initial.shape) < inclusion))
    state = LandscapeState(initial, class_count, np.ones((len(initial), 2)))
    earlier_maps = {origin - y: case.load_land_use(y) for y in case.spec.observed_years[:-1]}
    scores, used_weights = case.load_suitability(), case.plan.study.coefficients.suitability
    modelled = case.load_modelled_transitions()
    member_index = ClassCellIndex(initial, class_count).member_index
    for transition, rows, terms in SuitabilityTerms(state, earlier_maps).iter_terms(cells, scores):
        end_classes = cells[rows].read_values(actual)
        if np.sum(end_classes == transition.target) < MIN_SAMPLED_CHANGE:
            continue
        terms["model"] = np.zeros(len(rows))
        if transition in modelled:
            # Suitability is linear, so the models' term is what the others leave of it.
            terms["neighbourhood"] = np.zeros(len(rows))
            others = sum(getattr(used_weights, name) * term for name, term in terms.items())
            suitability = scores[transition][cells[rows].read_values(member_index)]
            terms["model"] = (suitability - others) / used_weights.model
        is_kept = np.isin(end_classes, transition)
        yield TransitionSample(
            np.array([terms[name][is_kept] for name in TERM_NAMES], np.float32),
            end_classes[is_kept] == transition.target,
            1 / cells[rows[is_kept]].read_values(inclusion) / counts[True],
        )


def fit_suitability(samples):
    """Minimise the log loss by Newton's method, with an intercept for each of `samples`."""
    weights = np.zeros(len(TERM_NAMES))
    intercepts = np.zeros(len(samples))
    for iteration in range(8):
        gradient, hessian = np.zeros(len(weights)), 1e-3 * np.eye(len(weights))
        for index, (terms, is_changed, cell_weights) in enumerate(samples):
            logits = weights @ terms
            for _ in range(6):
                probabilities = expit(logits + intercepts[index])
                variances = cell_weights * probabilities * (1 - probabilities)
                expected = cell_weights @ probabilities
                step_scale = min(expected / variances.sum(), 2)
                intercepts[index] += step_scale * np.log(cell_weights @ is_changed / expected)
            centred = terms - (terms @ variances / variances.sum())[:, None]
            gradient += centred @ (cell_weights * (probabilities - is_changed))
            hessian += centred * variances @ centred.T
        weights -= np.linalg.solve(hessian, gradient) * (0.5 if iteration < 2 else 1)
    return dict(zip(TERM_NAMES, weights, strict=True))


def format_coefficients(data):
    """Fit to `data`, a (fold file, demand examples, transition samples, coverage) for each case."""
    _, examples, samples, coverages = zip(*data, strict=True)
    coverage_errors = (sum(coverages) / len(coverages)).mean(axis=1) - 0.8
    fitted = {
        "demand": fit_demand(examples) | {"spread": coverage_errors.abs().idxmin()},
        "suitability": fit_suitability([sample for listed in samples for sample in listed]),
    }
    rounded = {
        part: {name: round(float(value), 2) for name, value in values.items()}
        for part, values in fitted.items()
    }
    return yaml.safe_dump(
        {"coefficients": rounded}, default_flow_style=None, sort_keys=False, width=200
    )


if __name__ == "__main__":
    data = [
        (
            case.fold_file,
            list_demand_examples(case),
            list(sample_transitions(case)),
            measure_coverage(case, SPREADS),
        )
        for case in iter_cases()
    ]
    for fold_file in FOLD_FILES:
        fitted = format_coefficients([entry for entry in data if entry[0] != fold_file])
        fold_file.write_text(fold_file.read_text().partition("coefficients:\n")[0] + fitted)
    print(format_coefficients(data))
