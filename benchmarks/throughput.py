"""Each network's throughput: seconds per step and per million cells, on one core or on a GPU.

The values for one core are in workflow/resources.py. Set LUCFLOW_DEVICE=cpu to measure them on a
machine that has a GPU.
"""

import time
from functools import partial

import torch
from ratios import build_model, generate_splits, make_square_cells, measure_seconds, train_briefly

# Fast networks need more steps, or their start-up time would dominate.
STEP_COUNTS = {"geo-net": 500, "cdae-net": 500}
CASES = [
    *((name, None) for name in ("geo-net", "cdae", "field-net")),
    *((name, size) for name in ("conv-net", "cdae-net") for size in ("narrow", "wide")),
]
SIDE_LENGTHS = {"conv-net": 64, "cdae-net": 256}


def time_training(model_name, splits, step_count, **options):
    """Train for `step_count` steps, and return the elapsed seconds and the model."""
    model = build_model(model_name, steps=step_count, rounds=1, **options)
    model.validation_batch_count = 1
    start_time = time.perf_counter()
    model.fit(splits, checkpoint_directory=None)
    return time.perf_counter() - start_time, model


if __name__ == "__main__":
    torch.set_num_threads(1)
    splits = generate_splits()
    for preset in ("compact", "paper"):
        autoencoder = train_briefly("cdae", splits, preset=preset)
        for name, size in CASES:
            options = {"preset": preset, "dependencies": {"cdae": autoencoder}, "size": size}
            step_count = STEP_COUNTS.get(name, 20)
            time_training(name, splits, 2, **options)  # warm-up
            overhead_seconds, _ = time_training(name, splits, 2, **options)
            total_seconds, model = time_training(name, splits, 2 + step_count, **options)
            step_seconds = (total_seconds - overhead_seconds) / step_count
            line = f"{preset:<8}{name:<10}{size or '':<7}{step_seconds:8.4f} s a step"
            if name != "cdae":
                cells = make_square_cells(SIDE_LENGTHS.get(name, 512))
                predict_cells = partial(model.predict_logits, splits.validation.state, cells)
                seconds = measure_seconds(predict_cells, repeat_count=2)
                line += f"{1e6 * seconds / len(cells):9.1f} s a million cells"
            print(line, flush=True)
