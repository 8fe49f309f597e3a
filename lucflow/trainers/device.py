"""Selection of the device that networks run on, and transfer of arrays to it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from lucflow.core.errors import StudyError
from lucflow.core.progress import log
from lucflow.core.tiles import Array
from lucflow.trainers.config import DEVICE_ENV_VAR, GPU_SLOT_ENV_VAR

# Without huge pages, a fifth of a network's run time on Linux is spent on page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def _find_gpu_error(gpu: torch.device) -> str | None:
    """Run a test operation on `gpu`, and return the first line of its error, if any.

    A PyTorch build may lack the kernels for a GPU that it detects, and only using it shows that.
    """
    try:
        ones = torch.ones(1, 1, 1, 1, device=gpu)
        torch.nn.functional.conv2d(ones, ones @ ones).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


@cache
def _select_device(requested: str, gpu_slot: int) -> torch.device:
    gpu_count = 0 if requested == "cpu" else torch.cuda.device_count()
    error: str | None = f"PyTorch {torch.__version__} detects no GPU"
    for offset in range(gpu_count):
        gpu = torch.device("cuda", (gpu_slot + offset) % gpu_count)
        if not (error := _find_gpu_error(gpu)):
            # With TensorFloat-32, probabilities would depend on the tile size.
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cudnn.deterministic = True
            return gpu
        log.info("%s cannot be used: %s", gpu, error)
    if requested == "cuda":
        raise StudyError(
            f"device: `cuda` cannot be used here: {error}. Install a build of PyTorch for your "
            "GPU, or set `device: auto` and leave out `--config gpus`."
        )
    return torch.device("cpu")


def get_device() -> torch.device:
    """Return the first working GPU from this job's slot onwards, or else the CPU.

    Raises:
        StudyError: The job requires a GPU, but none works.
    """
    requested = os.environ.get(DEVICE_ENV_VAR, "auto")
    gpu_slot = int(os.environ.get(GPU_SLOT_ENV_VAR, 0))
    return _select_device(requested, gpu_slot)


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` is an Ampere GPU or later. Emulation is slower than float32."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def to_tensor(values: Array) -> torch.Tensor:
    """Convert `values` to a tensor on the selected device."""
    return torch.from_numpy(np.require(values, requirements="W")).to(get_device())


def to_image_batch(values: Array) -> torch.Tensor:
    """Convert an array (..., y, x, channel) to a tensor (batch, channel, y, x) on the device.

    The memory format is channels-last, which CPUs convolve fastest.
    """
    batch = np.ascontiguousarray(values).reshape(-1, *values.shape[-3:])
    return to_tensor(batch).permute(0, 3, 1, 2)


@contextmanager
def use_torch_seed(seed: int) -> Iterator[None]:
    """Seed torch for weight initialisation, and restore the caller's CPU random state on exit."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
