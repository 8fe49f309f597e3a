"""The paper's Figures 3 to 6, and the learned spatial weights."""

from pathlib import Path
from typing import Any

import matplotlib

from lucflow.core.files import Paths, select_path
from lucflow.legend import Transition
from lucflow.models.calibrated_model import load_model
from lucflow.report.data import ReportData, ReportInputs
from lucflow.report.feature_maps import (
    ConvolutionalBackbone,
    plot_activations,
    plot_embeddings,
    plot_spatial_weights,
)
from lucflow.report.map_layers import (
    build_land_use_layer,
    build_observed_layer,
    select_observed_years,
)
from lucflow.report.plotting import STYLE, plot_maps, save_figure
from lucflow.results.layout import ALL_TRANSITIONS, BEST
from lucflow.results.loaders import StateLoader, load_dataset_splits, load_test_pair
from lucflow.stages.settings.experiments import DrawFiguresSettings

_MAX_TRANSITIONS = 6
_PANEL_LETTERS = "ABCDEFGHIJK"


def _load_extractors(data: ReportData) -> dict[str, tuple[Transition, ConvolutionalBackbone]]:
    """Return the networks' convolutional layers for each plotted transition, by panel title."""

    def load_network(model: str, transition_key: str) -> Any:
        directory = select_path(data.inputs.trained_models, f"{model}/{transition_key}")
        trained_model: Any = load_model(directory).model
        return trained_model.network

    extractors = {}
    for transition in data.plotted_transitions[:_MAX_TRANSITIONS]:
        label = data.format_transition(transition)
        if "conv-net" in data.models:
            network = load_network("conv-net", data.legend.get_transition_key(transition))
            extractor = (network.convolutions, network.window_size)
            extractors[f"conv-net, {label}"] = (transition, extractor)
        if "cdae-net" in data.models:
            network = load_network("cdae", ALL_TRANSITIONS)
            extractor = (network.encoder, network.window_size)
            extractors[f"autoencoder, {label}"] = (transition, extractor)
    return extractors


def draw_figures(
    settings: DrawFiguresSettings,
    *,
    samples: str,
    drivers: Paths = (),
    imagery: Paths = (),
    figure_directory: str,
    **inputs: Any,
) -> None:
    """Write the figures as SVG files. `inputs` are the fields of `ReportInputs`."""
    data = ReportData.from_settings(ReportInputs(**inputs), settings.report_settings)
    period_transitions = data.period_transitions
    loader = StateLoader(period_transitions, data.inputs.maps, drivers, imagery)
    splits = load_dataset_splits(
        samples, loader, data.period, period_transitions, settings.training_pairs
    )
    test_pair = load_test_pair(loader, period_transitions, settings.test_pair, splits.validation)
    extractors = _load_extractors(data)
    observed_layers = [build_observed_layer(data, year) for year in select_observed_years(data)]
    simulated_layers = [
        build_land_use_layer(data, f"{letter}: {model}", data.read_simulated_map("dinamica", model))
        for letter, model in zip(_PANEL_LETTERS, [*data.models, BEST], strict=False)
    ]
    conv_extractors: dict[str, ConvolutionalBackbone] = {}
    encoder_extractors: dict[str, ConvolutionalBackbone] = {}  # all transitions share one
    for title, (_, extractor) in extractors.items():
        if title.startswith("conv-net"):
            conv_extractors[title] = extractor
        else:
            encoder_extractors.setdefault("autoencoder", extractor)
    network_type_count = sum(1 for group in (conv_extractors, encoder_extractors) if group)
    sample = splits.train_and_validation[-1].samples[data.plotted_transitions[0]]
    changed_cells = sample.cells[sample.is_changed]
    example_cell = changed_cells[[len(changed_cells) // 2]]
    with matplotlib.rc_context(STYLE):
        figures = {
            "3-observed": plot_maps(observed_layers, data.extent_km),
            "4-simulated": plot_maps([observed_layers[-1], *simulated_layers], data.extent_km),
            "5-activations": plot_activations(
                conv_extractors | encoder_extractors, test_pair.state, example_cell
            ),
            "6-tsne": plot_embeddings(extractors, test_pair, network_type_count, settings.seed),
            "spatial-weights": plot_spatial_weights(conv_extractors),
        }
        for name, figure in figures.items():
            if figure:
                save_figure(figure, Path(figure_directory, f"{name}.svg"), data.note)
