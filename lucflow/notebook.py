"""Python access to a study's results: its maps as xarray objects, and prediction on any map."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import xarray as xr

from lucflow.config.experiment import load_experiment
from lucflow.config.load import load_study
from lucflow.core.errors import FormatError, StudyError
from lucflow.core.files import PathLike
from lucflow.core.tables import read_table
from lucflow.core.tiles import NODATA, Array, Cells, iter_tiles
from lucflow.datasets.neighbourhood import compute_enrichment
from lucflow.datasets.state import LandscapeState
from lucflow.models.inference import ProbabilityMaps
from lucflow.models.predictors import HorizonScaledPredictor
from lucflow.models.registry import MODELS
from lucflow.results.formats import get_stored_layout
from lucflow.results.layout import ALL_TRANSITIONS, BEST, Layout
from lucflow.results.loaders import StateLoader
from lucflow.results.metadata import PeriodTransitions, RasterMetadata, load_map
from lucflow.results.specs import get_layer_paths
from lucflow.results.trained_models import TrainedModels
from lucflow.scenarios.forecast_spec import Period
from lucflow.trainers.config import DEVICE_ENV_VAR
from lucflow.workflow.inputs import StudyInputs


class StudyResults:
    """The existing results of a study. Its methods raise `LucflowError` for a missing result.

    Args:
        study_file: Path of the study file, or with `run` of the experiment file.
        working_folder: The working directory, which contains `results/`.
        run: A run's directory under the experiment's `runs/`.

    Attributes:
        study: The study's settings, as `load_study` returns them.
        grid: The grid of all maps, with its `shape`, `transform` and `crs`.
        legend: The land-use classes in index order, with their `names`, `codes` and `colors`.

    Raises:
        LucflowError: The study is invalid, or its results are missing or damaged.

    Examples:
        >>> results = lucflow.StudyResults("valley/study.yaml")
        >>> results.predict("best").dims
        ('band', 'y', 'x')
    """

    def __init__(
        self, study_file: PathLike, working_folder: PathLike = ".", *, run: str | None = None
    ) -> None:
        overrides, layout = None, None
        if run is not None:
            experiment, specs = load_experiment(study_file)
            if not (spec := next((spec for spec in specs if spec.name == run), None)):
                raise StudyError(f"{study_file} has no run '{run}'. One is '{specs[0].name}'.")
            study_file, overrides = spec.study_file, spec.overrides
            layout = Layout.from_name(experiment.name).get_run_layout(run)
        self.study = load_study(study_file, overrides)
        self._inputs = StudyInputs(self.study, Path(study_file).parent, layout)
        self._timeline = self._inputs.timeline
        self._layout = get_stored_layout(Layout(f"{working_folder}/{self._inputs.layout.root}"))
        metadata_path = self._layout.get_metadata_path(self._timeline.projection_spec.origin)
        if not Path(metadata_path).exists():
            # No job reads the last map until the hindcast is scored.
            metadata_path = self._layout.get_metadata_path(self._timeline.hindcast_spec.origin)
        with self._wrap_read_errors():
            self.grid, legend = RasterMetadata.from_file(metadata_path)
        self.legend = legend.with_colors(self.study.land_use.colors)

    @contextmanager
    def _wrap_read_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, ValueError, BadZipFile) as error:
            raise FormatError(
                f"A file in {self._layout.root} is missing or damaged ({error}). "
                "Run the study to recompute it."
            ) from error

    def _to_data_array(
        self, values: Array, band_names: Sequence[str] | None = None
    ) -> xr.DataArray:
        """Attach the grid's cell-centre coordinates and CRS to (y, x) or (band, y, x) `values`."""
        height, width = self.grid.shape
        transform = self.grid.transform
        coordinates = {
            **({} if band_names is None else {"band": list(band_names)}),
            "y": transform.f + transform.e * (np.arange(height) + 0.5),
            "x": transform.c + transform.a * (np.arange(width) + 0.5),
        }
        return xr.DataArray(
            values, coords=coordinates, dims=tuple(coordinates), attrs={"crs": self.grid.crs}
        )

    def table(self, name: str) -> pd.DataFrame:
        """Read one of the tables in `tables/`.

        Args:
            name: The file name without `.csv`, such as "simulation".

        Returns:
            The table.
        """
        with self._wrap_read_errors():
            return read_table(self._layout.get_table_path(name))

    def land_use(self, year: int) -> xr.DataArray:
        """Read an observed land-use map.

        Args:
            year: The year of one of the study's maps.

        Returns:
            Class indices into `legend`, with dimensions (y, x). Nodata is 255.
        """
        with self._wrap_read_errors():
            return self._to_data_array(load_map([self._layout.get_index_map_path(year)], year))

    def _load_state(self, year: int) -> LandscapeState:
        spec = self._inputs.get_state_spec(year)
        metadata = RasterMetadata.from_file(self._layout.get_metadata_path(year))
        loader = StateLoader(metadata, **get_layer_paths(self._layout, [spec]))
        return loader.load_observed_state(spec)

    def _load_trained_models(self, period: Period) -> TrainedModels:
        period_transitions = PeriodTransitions.from_files(
            self._layout.get_metadata_path(period.end), self._layout.get_transitions_path(period)
        )
        transition_keys = [
            ALL_TRANSITIONS,
            *map(period_transitions.legend.get_transition_key, period_transitions.transitions),
        ]
        directories = [
            self._layout.get_model_directory(period, model, transition_key)
            for model in MODELS
            for transition_key in transition_keys
        ]
        return TrainedModels(period_transitions, directories)

    def features(self) -> xr.DataArray:
        """Compute the features at t1: the hindcast's origin or, with two maps, the last map.

        Returns:
            Each class's enrichment factor and then each driver, in their original units, with
                dimensions (band, y, x). Nodata is NaN.
        """
        with self._wrap_read_errors():
            state = self._load_state(self._timeline.hindcast_spec.origin)
        window = self.grid.full_window
        cells = Cells.from_mask(np.ones(window.shape, bool), window)
        enrichment = compute_enrichment(
            state.land_use, state.class_cell_counts, cells, self.study.enrichment_window
        )
        drivers = [window.read_padded(driver.values, np.nan) for driver in state.drivers.values()]
        stack = np.stack([*enrichment.reshape(-1, *window.shape), *drivers])
        names = [f"enrichment of {name}" for name in self.legend.names[: state.class_count]]
        masked_stack = np.where(state.land_use == NODATA, np.nan, stack)
        return self._to_data_array(masked_stack, [*names, *state.drivers])

    def predict(
        self,
        model: str = BEST,
        land_use: Array | xr.DataArray | None = None,
        period: str | None = None,
    ) -> xr.DataArray:
        """Predict the transition probabilities, as in `probability/`, with the trained models.

        Args:
            model: One of the study's models, or "best".
            land_use: Class indices of shape (y, x), as the method `land_use` returns them.
                Defaults to the map at the end of `period`.
            period: The models' training period, like "2005-2010". Defaults to the hindcast's.
                The probabilities cover the time from its end to the next map or, from the last
                map, another period of the same length.

        Returns:
            Probabilities from 0 to 1, with dimensions (band, y, x) and one band per transition.

        Raises:
            ValueError: `land_use` does not have the grid's shape.
        """
        training_period = (
            Period.from_string(period) if period else self._timeline.hindcast_spec.period
        )
        if land_use is not None and np.shape(land_use) != self.grid.shape:
            raise ValueError(
                f"land_use must have the grid's shape, {self.grid.shape}, "
                f"but has shape {np.shape(land_use)}"
            )
        os.environ[DEVICE_ENV_VAR] = self.study.device
        with self._wrap_read_errors():
            state = self._load_state(training_period.end)
            predictor = self._load_trained_models(training_period).build_forecaster(
                model, self.study.momentum, self._layout.get_choice_path(training_period)
            )
        if land_use is not None:
            state = replace(state, land_use=np.array(land_use, np.uint8))
        horizon_ratio = self._timeline.get_forecast_spec(training_period.end).horizon_ratio
        tiles = list(iter_tiles(self.grid.shape, self.study.tile_size))
        probabilities = ProbabilityMaps(
            HorizonScaledPredictor(predictor, horizon_ratio), state, tiles
        )
        band_names = [self.legend.format_transition(transition) for transition in probabilities]
        return self._to_data_array(np.stack(list(probabilities.values())), band_names)
