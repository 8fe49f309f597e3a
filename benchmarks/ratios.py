"""Each fast path against its baseline, on one core. Writes results/benchmarks.csv.

Each `benchmark_*` function yields (case, seconds, baseline seconds) rows.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from scipy.special import expit

from lucflow.allocation.dinamica import PatchRules, PatchShape, allocate_dinamica
from lucflow.allocation.patches import measure_patches
from lucflow.config.schema import Study
from lucflow.core.tiles import TILE_SIZE, Cells, Window, iter_batches
from lucflow.datasets.holdout import select_validation_blocks
from lucflow.datasets.imagery import normalize_imagery
from lucflow.datasets.state import DriverLayer, Imagery, LandscapeState
from lucflow.datasets.training_pairs import DatasetSplits, TrainingPair, draw_samples
from lucflow.demo.landscape import LandscapeGenerator
from lucflow.legend import Transition
from lucflow.metrics.scores import map_scores
from lucflow.models import cdae
from lucflow.models.base import ModelSpec
from lucflow.models.plugins import import_model_class
from lucflow.trainers import loop
from lucflow.trainers.device import to_image_batch
from lucflow.trainers.windows import read_image_windows

SIDE_LENGTH = 3600
CHANGED_CELL_COUNT = 500_000
CLASS_COUNT = 4
FEATURE_COUNT = 12
BASELINE_BATCH_SIZE = 64  # conv-net's batch size in training
SMALL_BATCH_SIZE = 8  # fits the processor's cache better
TRANSITIONS = (Transition(1, 2), Transition(2, 1), Transition(2, 3))


def measure_seconds(function, repeat_count=3):
    """Return the shortest time of several calls, which excludes compilation and warm-up."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def generate_splits():
    """Generate one tile with the paper's four classes, seven bands and twelve features."""
    generator = LandscapeGenerator(TILE_SIZE, seed=0)
    codes = generator.generate_initial_map()
    start, end = codes - 1, generator.generate_next_map(codes) - 1
    image = np.moveaxis(generator.generate_imagery(codes), 0, 2).astype(np.float32, order="C")
    imagery = Imagery(image, start, normalize_imagery(image, start, CLASS_COUNT, image))
    layers = [
        generator.elevation,
        generator.road_distance,
        generator.town_distance,
        generator.compute_population_density(codes),
        generator.generate_noise(9),
        generator.generate_noise(30),
    ]
    drivers = {str(index): DriverLayer(layer) for index, layer in enumerate(layers)}
    state = LandscapeState(start, CLASS_COUNT, np.full((TILE_SIZE, 2), 30.0), drivers, imagery)
    validation_blocks = select_validation_blocks(start, end, TRANSITIONS, seed=0)
    train, validation = (
        TrainingPair(state, end, blocks, draw_samples(start, end, blocks, TRANSITIONS, seed=0))
        for blocks in (~validation_blocks, validation_blocks)
    )
    return DatasetSplits([train], validation, train_and_validation=[train | validation])


def build_model(model_name, preset="paper", dependencies=None, **overrides):
    """Build an untrained model, with `overrides` of the preset's settings."""
    study = Study(land_use={"maps": {0: "-", 1: "-"}}, preset=preset)
    transitions = TRANSITIONS if model_name == "field-net" else TRANSITIONS[:1]
    settings = study.get_model_settings(model_name).model_copy(update=overrides)
    spec = ModelSpec(tuple("abcd"), transitions, settings)
    return import_model_class(model_name)(spec, dependencies or {})


def train_briefly(model_name, splits, **options):
    """Return a model that is trained for two steps."""
    model = build_model(model_name, steps=2, rounds=1, **options)
    model.validation_batch_count = 1
    model.fit(splits, checkpoint_directory=None)
    return model


def make_square_cells(side_length):
    shape = (side_length, side_length)
    return Cells.from_mask(np.ones(shape, bool), Window(0, 0, *shape))


@torch.inference_mode()
def measure_baseline_seconds_per_cell(state, window_size, network, batch_size):
    """Time one forward pass per cell, on windows that are cropped beforehand."""
    cells = make_square_cells(16)
    windows = to_image_batch(read_image_windows(state, cells, window_size))
    features = torch.zeros(batch_size, FEATURE_COUNT)

    def predict_batches():
        return [network(windows[batch], features) for batch in iter_batches(len(cells), batch_size)]

    return measure_seconds(predict_batches) / len(cells)


def benchmark_predictions():
    splits = generate_splits()
    state = splits.validation.state
    conv_net = train_briefly("conv-net", splits)
    autoencoder = train_briefly("cdae", splits)
    cdae_net = train_briefly("cdae-net", splits, dependencies={"cdae": autoencoder})

    def run_cdae_net(windows, features):
        encodings = autoencoder.network.encoder(windows).flatten(1)
        return cdae_net.network(torch.cat([encodings, features], dim=1))

    conv_baselines, cdae_baselines = (
        [
            measure_baseline_seconds_per_cell(state, window_size, network, batch_size)
            for batch_size in (BASELINE_BATCH_SIZE, SMALL_BATCH_SIZE)
        ]
        for window_size, network in (
            (conv_net.network.window_size, conv_net.network),
            (cdae.WINDOW_SIZE, run_cdae_net),
        )
    )
    for name, model, side_length, (baseline, small_batch_baseline) in (
        ("conv-net", conv_net, 96, conv_baselines),
        ("cdae-net", cdae_net, 384, cdae_baselines),
        ("field-net", train_briefly("field-net", splits), TILE_SIZE, conv_baselines),
    ):
        cells = make_square_cells(side_length)
        seconds = measure_seconds(partial(model.predict_logits, state, cells))
        yield name, seconds, baseline * len(cells)
        small_batch_name = f"{name}, against batches of {SMALL_BATCH_SIZE}"
        yield small_batch_name, seconds, small_batch_baseline * len(cells)


def benchmark_training():
    """Time a whole fit: sampling, features, windows, jitter, validation and checkpoints."""
    splits = generate_splits()
    model = build_model("conv-net", steps=200, rounds=1)
    with (
        mock.patch.object(loop, "fit_task", wraps=loop.fit_task) as spy,
        TemporaryDirectory() as directory,
    ):
        fit_seconds = measure_seconds(lambda: model.fit(splits, Path(directory)), repeat_count=1)
    task, config, sample_batch, *_ = spy.call_args.args
    batch = sample_batch(np.random.default_rng(0))
    task.train()
    optimizer = torch.optim.SGD(model.network.parameters(), lr=1e-3, momentum=0.9, fused=True)

    def run_quarter_of_steps():
        for _ in range(config.steps // 4):
            optimizer.zero_grad()
            task.compute_loss(batch).backward()
            optimizer.step()

    yield "training", fit_seconds, 4 * measure_seconds(run_quarter_of_steps, repeat_count=1)


def benchmark_maps():
    """Time allocation and map comparison, against one sort of the map's cells."""
    rng = np.random.default_rng(0)
    transition = TRANSITIONS[0]

    def make_smooth_field(scale):
        noise = rng.standard_normal((SIDE_LENGTH, SIDE_LENGTH), np.float32)
        field = ndimage.gaussian_filter(noise, scale)
        return field / field.std()

    class_field = make_smooth_field(12)
    is_target = class_field > np.quantile(class_field, 0.75)
    land_use = np.where(is_target, transition.target, transition.source).astype(np.uint8)
    probability = (land_use == transition.source) * expit(make_smooth_field(10) - 3.3)
    scale = CHANGED_CELL_COUNT / probability.sum(dtype=float)
    probability = (probability * scale).astype(np.float32)
    sort_seconds = measure_seconds(lambda: np.argsort(probability.ravel(), kind="stable"))
    shape = PatchShape(mean=10, variance=100)
    allocate_single = partial(
        allocate_dinamica,
        land_use,
        probability={transition: probability},
        demand={transition: CHANGED_CELL_COUNT},
        rules={transition: PatchRules(new_patches=shape)},
        seed=0,
    )
    for name, prune_factor in (("allocation", 10), ("allocation, no pruning", None)):
        seconds = measure_seconds(partial(allocate_single, prune_factor=prune_factor))
        yield name, seconds, sort_seconds

    result = allocate_single(prune_factor=None)
    changed = result != land_use
    unbiased_mean = np.sum(probability.astype(float) ** 2) / CHANGED_CELL_COUNT
    bias = probability[changed].mean() / unbiased_mean
    mean_size = measure_patches(land_use, result, transition).new_patches.mean
    print(f"No pruning: {changed.sum():,} cells, in patches of mean {mean_size:.2f}", end="; ")
    print(f"their mean probability is {bias:.3f} of unbiased")

    class_edges = [-0.7, 0, 0.7]
    initial = np.digitize(class_field, class_edges).astype(np.uint8)
    base_probability = expit(make_smooth_field(10) - 3.3)
    probabilities = {
        transition: (initial == transition.source) * np.roll(base_probability, 400 * i, axis=0)
        for i, transition in enumerate(TRANSITIONS)
    }
    demand = dict.fromkeys(TRANSITIONS, CHANGED_CELL_COUNT // len(TRANSITIONS))
    rule = PatchRules(expander_share=0.5, expansions=shape, new_patches=shape)
    rules = dict.fromkeys(TRANSITIONS, rule)
    seconds = measure_seconds(
        lambda: allocate_dinamica(initial, probabilities, demand, rules, seed=0, prune_factor=10)
    )
    yield "allocation, expander and three transitions", seconds, sort_seconds

    def make_changed_map():
        is_changed = make_smooth_field(2) > 1.2
        new_classes = np.digitize(make_smooth_field(6), class_edges)
        return np.where(is_changed, new_classes, initial).astype(np.uint8)

    actual, simulated = make_changed_map(), make_changed_map()
    seconds = measure_seconds(lambda: map_scores(initial, actual, simulated, classes=CLASS_COUNT))
    yield "compare", seconds, sort_seconds


if __name__ == "__main__":
    torch.set_num_threads(1)
    benchmarks = {
        "predictions": benchmark_predictions,
        "maps": benchmark_maps,
        "training": benchmark_training,
    }
    rows = [row for name in sys.argv[1:] or benchmarks for row in benchmarks[name]()]
    table = pd.DataFrame(rows, columns=["case", "seconds", "baseline_seconds"])
    table["ratio"] = table["baseline_seconds"] / table["seconds"]
    Path("results").mkdir(exist_ok=True)
    table.to_csv("results/benchmarks.csv", index=False)
    print(table.round(3).to_string(index=False))
