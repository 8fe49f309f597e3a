"""Scoring one model's hindcast, or another program's, against the test date."""

from lucflow.allocation.patches import measure_patches
from lucflow.allocation.ranked import allocate_randomly
from lucflow.core.files import Paths, select_path, write_json
from lucflow.core.rows import Row
from lucflow.core.tiles import NODATA, Array
from lucflow.demand.transitions import cross_tabulate
from lucflow.geo.raster_writer import write_map
from lucflow.legend import Transition
from lucflow.metrics.bootstrap import BlockBootstrap
from lucflow.metrics.ranking import ThresholdCurve, compute_brier_score, compute_reliability_table
from lucflow.metrics.scores import map_scores
from lucflow.results.layout import ALLOCATORS, BEST, EXTERNAL
from lucflow.results.metadata import PeriodTransitions, RasterMetadata, load_map
from lucflow.results.raster_readers import ProbabilityRasters, read_map
from lucflow.stages.evaluate.external_maps import read_other_map
from lucflow.stages.settings.hindcast import ScoreModelSettings, ScoreOtherMapSettings

_CURVE_POINT_COUNT = 200


class _HindcastScorer:
    """Scores against the change from `initial_map` to `actual_map`, with bootstrap replicates."""

    def __init__(self, initial_map: Array, actual_map: Array, class_count: int, seed: int) -> None:
        self._initial_map = initial_map
        self._actual_map = actual_map
        self._class_count = class_count
        self._bootstrap = BlockBootstrap(initial_map, actual_map, seed)

    def score_map(self, model: str, allocator: str, simulated_map: Array) -> Row:
        """Return the map's `row` of simulation.csv, and the `replicates` of its scores."""
        replicates = self._bootstrap.resample_map_scores(simulated_map, self._class_count)
        scores = map_scores(self._initial_map, self._actual_map, simulated_map, self._class_count)
        return {
            "row": {"model": model, "allocator": allocator} | scores,
            "replicates": {name: values.tolist() for name, values in replicates.items()},
        }

    def score_probability(self, labels: Row, transition: Transition, probability_map: Array) -> Row:
        """Return the `row` of probability.csv, and its `replicates`, `reliability` and `curve`.

        Args:
            labels: The leading columns of each row, which name the model and the transition.
        """
        is_eligible = (self._initial_map == transition.source) & (self._actual_map != NODATA)
        probabilities = probability_map[is_eligible]
        is_changed = self._actual_map[is_eligible] == transition.target
        curve = ThresholdCurve.from_scores(probabilities, is_changed)
        scores = {
            "auc_roc": curve.auc_roc,
            "auc_pr": curve.auc_pr,
            "brier": compute_brier_score(probabilities, is_changed),
            "prevalence": curve.prevalence,
        }
        downsampled_curve = curve.downsample(_CURVE_POINT_COUNT)
        replicates = self._bootstrap.resample_auc_scores(
            probability_map, transition.source, transition.target, curve
        )
        reliability_rows = compute_reliability_table(probabilities, is_changed)
        return {
            "row": labels | scores,
            "replicates": {name: values.tolist() for name, values in replicates.items()},
            "reliability": [labels | row for row in reliability_rows],
            "curve": {
                "hits": downsampled_curve.true_positives.tolist(),
                "false_alarms": downsampled_curve.false_positives.tolist(),
            },
        }


def score_other_map(
    settings: ScoreOtherMapSettings,
    *,
    test_raster_metadata: str,
    maps: Paths,
    scores: str,
    raster: str,
) -> None:
    """Write another program's map on the study's grid, and its scores."""
    metadata = RasterMetadata.from_file(test_raster_metadata)
    initial_map = load_map(maps, settings.forecast_spec.origin)
    actual_map = load_map(maps, settings.forecast_spec.target_year)
    simulated_map = read_other_map(settings.path, settings.reader, metadata, initial_map)
    write_map(raster, simulated_map, metadata.grid, metadata.legend.with_colors(settings.colors))
    scorer = _HindcastScorer(initial_map, actual_map, len(metadata.legend), settings.seed)
    write_json(scores, scorer.score_map(settings.name, EXTERNAL, simulated_map))


def score_model(
    settings: ScoreModelSettings,
    *,
    raster_metadata: str,
    transitions: str,
    test_raster_metadata: str,
    maps: Paths,
    probability: str,
    simulations: Paths,
    scores: str,
) -> None:
    """Write the scores of a model's simulated maps, probabilities and patches.

    `best` also gets the two references: no change, and its own demand allocated at random.
    """
    model = settings.model
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    legend = period_transitions.legend
    class_count = len(RasterMetadata.from_file(test_raster_metadata).legend)
    initial_map = load_map(maps, settings.forecast_spec.origin)
    actual_map = load_map(maps, settings.forecast_spec.target_year)
    scorer = _HindcastScorer(initial_map, actual_map, class_count, settings.seed)

    simulated_maps = {
        allocator: read_map(select_path(simulations, f"{allocator}.tif"), legend)
        for allocator in ALLOCATORS
    }
    map_entries = [
        scorer.score_map(model, allocator, simulated_map)
        for allocator, simulated_map in simulated_maps.items()
    ]
    if model == BEST:
        allocated_counts = cross_tabulate(initial_map, simulated_maps["ranked"], class_count)
        demand = {
            transition: int(allocated_counts[transition])
            for transition in period_transitions.transitions
        }
        map_entries.append(scorer.score_map("no-change", "none", initial_map))
        map_entries.append(
            scorer.score_map(
                "random", "none", allocate_randomly(initial_map, demand, settings.seed)
            )
        )

    probability_entries = []
    patch_rows = []
    for transition, probability_map in ProbabilityRasters(probability, period_transitions).items():
        labels = {"model": model, **legend.get_transition_columns(transition)}
        probability_entries.append(scorer.score_probability(labels, transition, probability_map))
        patches = measure_patches(initial_map, simulated_maps["dinamica"], transition)
        patch_rows += [labels | row for row in patches.to_rows()]
    write_json(
        scores,
        {"simulation": map_entries, "probability": probability_entries, "patches": patch_rows},
    )
