"""The paths in a results directory. The rules and the readers both take them from here."""

from dataclasses import dataclass

from lucflow.core.files import sanitize_file_name
from lucflow.scenarios.forecast_spec import Period

ALL_TRANSITIONS = "all"  # the transition key of a model that is trained on all transitions
BEST = "best"
FAILURE_FILE = "failed.txt"  # in a scenario's directory, instead of its maps
# Declared to Snakemake instead of its directory, which Snakemake would delete with all its files.
FLAG_FILE = ".done"
ALLOCATORS = ("dinamica", "ranked")
EXTERNAL = "external"  # the allocator name of another program's map

CHANGE_TABLES = ("transitions", "change", "classes", "gains_losses", "intensity")
SCORE_TABLES = (
    "simulation",
    "simulation_intervals",
    "probability",
    "probability_intervals",
    "reliability",
    "validation",
    "patches",
)
BACKTEST_TABLES = (
    "backtest",
    "backtest_areas",
    "backtest_region_areas",
    "backtest_probability",
    "backtest_blocks",
    "resolution",
)
SCENARIO_TABLES = (
    "areas",
    "flows",
    "levers",
    "population",
    "region_areas",
    "impacts",
    "impact_totals",
    "region_impacts",
)
ABLATION_TABLES = ("ablation", "ablation_summary", "noise", "noise_summary")


def get_flag(directory: str) -> str:
    """Return the file that stands for `directory` in a rule's inputs and outputs."""
    return f"{directory}/{FLAG_FILE}"


def strip_flag(path: str) -> str:
    """Return the directory if `path` is a flag, and else `path`."""
    return path.removesuffix(f"/{FLAG_FILE}")


@dataclass(frozen=True)
class Layout:
    """The paths under `root`. An argument may be a Snakemake wildcard, such as "{year}".

    Attributes:
        experiment_root: For a run of an experiment, the experiment's results directory.
    """

    root: str
    experiment_root: str = ""

    @classmethod
    def from_name(cls, name: str) -> Layout:
        """Return the layout of the study or the experiment `name`."""
        return cls(f"results/{sanitize_file_name(name)}")

    def get_run_layout(self, run_name: str) -> Layout:
        """Return the layout of one run of this experiment."""
        return Layout(self / f"runs/{run_name}", experiment_root=self.root)

    @property
    def top_level(self) -> Layout:
        """The layout that has the locks and the downloads: its experiment's, or else its own."""
        return Layout(self.experiment_root or self.root)

    def __truediv__(self, path: str) -> str:
        return f"{self.root}/{path}"

    def get_relative_path(self, path: str) -> str:
        return path.removeprefix(f"{self.root}/")

    def get_manifest_path(self, output: str) -> str:
        """Return the path of the manifest that records how `output` was made."""
        return self / f"records/{self.get_relative_path(output)}.json"

    def get_source_path(self, key: str) -> str:
        return self / f"sources/{key}.tif"

    def get_attribution_path(self, key: str) -> str:
        return self / f"sources/{key}.json"

    def get_download_path(self, key: str) -> str:
        """Return the path of a remote raster's downloaded subset, which counts as a user file."""
        return self.top_level / f"downloads/{key}.tif"

    def get_classified_map_path(self, year: int | str) -> str:
        return self / f"classified/landuse_{year}.tif"

    def get_accuracy_path(self, year: int | str) -> str:
        return self / f"classified/accuracy_{year}.csv"

    def get_prepared_map_path(self, year: int | str) -> str:
        return self / f"prepared/landuse_{year}.tif"

    def get_index_map_path(self, year: int | str) -> str:
        """Return the path of the land-use map of `year` as an array of class indices."""
        return self / f"work/maps/{year}.npy"

    def get_metadata_path(self, year: int | str) -> str:
        """Return the path of the grid, and of the legend of the maps up to `year`."""
        return self / f"work/maps/frame-{year}.json"

    def get_driver_path(self, key: str) -> str:
        return self / f"work/drivers/{key}.npy"

    def get_driver_summary_path(self, key: str) -> str:
        return self / f"work/drivers/{key}.json"

    def get_feature_path(self, key: str) -> str:
        return self / f"features/{key}.tif"

    def get_image_path(self, year: int | str) -> str:
        return self / f"work/imagery/{year}.npy"

    def get_image_summary_path(self, year: int | str) -> str:
        return self / f"work/imagery/{year}.json"

    def get_samples_path(self, period: Period | str) -> str:
        return self / f"work/periods/{period}/samples.npz"

    def get_transitions_path(self, period: Period | str) -> str:
        return self / f"work/periods/{period}/transitions.json"

    def get_patch_rules_path(self, period: Period | str) -> str:
        return self / f"work/periods/{period}/patch-rules.json"

    def get_trend_path(self, period: Period | str) -> str:
        return self / f"work/periods/{period}/trend.npz"

    def get_automaton_path(self, period: Period | str) -> str:
        """Return the path of the realisations' patch rules, measured over a longer period."""
        return self / f"work/periods/{period}/automaton.json"

    def get_rating_path(self, period: Period | str, driver_set_id: str, part: int | str) -> str:
        return self / f"work/periods/{period}/probability/{driver_set_id}/{part}.npz"

    def get_suitability_path(self, period: Period | str, driver_set_id: str) -> str:
        return self / f"work/periods/{period}/suitability-{driver_set_id}.npz"

    def get_backtest_directory(self, name: str) -> str:
        return self / f"backtest/{name}"

    def get_model_directory(self, period: Period | str, model: str, transition_key: str) -> str:
        return self / f"models/{period}/{model}/{transition_key}"

    def get_choice_path(self, period: Period | str) -> str:
        return self / f"models/{period}/{BEST}/choice.json"

    def get_checkpoint_directory(
        self, period: Period | str, model: str, transition_key: str
    ) -> str:
        return self / f"work/checkpoints/{period}/{model}/{transition_key}"

    def get_prediction_path(self, model: str, part: int | str) -> str:
        return self / f"work/probability/{model}/{part}.npz"

    def get_probability_directory(self, model: str) -> str:
        return self / f"probability/{model}"

    def get_simulation_path(self, model: str, allocator: str) -> str:
        return self / f"simulation/{model}/{allocator}.tif"

    def get_scores_path(self, model: str) -> str:
        return self / f"work/scores/{model}.json"

    def get_other_map_path(self, key: str) -> str:
        return self / f"simulation/other/{key}.tif"

    def get_other_scores_path(self, key: str) -> str:
        return self / f"work/scores/other/{key}.json"

    def get_trial_path(self, model: str, transition_key: str, trial: int | str) -> str:
        return self / f"work/trials/{model}/{transition_key}/{trial}.json"

    def get_tuning_path(self, model: str) -> str:
        return self / f"work/tuned/{model}.json"

    def get_experiment_path(self, model: str, variant: str, seed: int | str) -> str:
        return self / f"work/experiments/{model}/{variant}/{seed}.json"

    def get_batch_directory(self, scenario: str, batch: int | str) -> str:
        return self / f"work/projection/{scenario}/{batch}"

    def get_projection_directory(self, scenario: str) -> str:
        return self / f"projection/{scenario}"

    def get_interventions_directory(self, scenario: str) -> str:
        return self / f"work/levers/{scenario}"

    def get_assessment_directory(self, scenario: str) -> str:
        return self / f"work/assessment/{scenario}"

    @property
    def backtest_assessment_directory(self) -> str:
        return self / "work/backtest-assessment"

    def get_table_path(self, name: str) -> str:
        return self / f"tables/{name}.csv"

    def get_figure_directory(self, name: str) -> str:
        return self / f"figures/{name}"

    @property
    def provenance_path(self) -> str:
        return self / "provenance.json"

    @property
    def report_path(self) -> str:
        return self / "report.html"

    @property
    def methods_path(self) -> str:
        return self / "methods.txt"

    @property
    def owner_path(self) -> str:
        """The file that names the study file and the format version."""
        return self / "study.json"

    @property
    def checked_study_path(self) -> str:
        """The file with the fingerprint of the study that last passed its check."""
        return self / "work/checked.json"

    def get_staging_directory(self, key: str) -> str:
        """Return the directory that a job writes to until its outputs are complete."""
        return self / f"work/staging/{key}"

    def get_shared_job_path(self, key: str) -> str:
        """Return the file that says which run of the experiment has a job's outputs."""
        return self.top_level / f"work/shared/{key}.json"

    @property
    def summary_manifest_path(self) -> str:
        """The file that records what an experiment's tables and report were made from."""
        return self / "work/summary.json"

    def get_log_path(self, job: str) -> str:
        return self / f"logs/{job}.log"

    def get_benchmark_path(self, job: str) -> str:
        return self / f"benchmarks/{job}.tsv"
