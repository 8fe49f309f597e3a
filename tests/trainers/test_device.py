"""Device selection, with mocked GPUs."""

import re
from types import SimpleNamespace

import pytest
import torch
from support import ROOT

from lucflow.core.errors import StudyError
from lucflow.trainers import device as device_module
from lucflow.trainers.config import DEVICE_ENV_VAR, GPU_SLOT_ENV_VAR
from lucflow.trainers.device import get_device, has_native_bfloat16
from lucflow.workflow.server import WorkerPool


@pytest.fixture
def select_device(monkeypatch):
    def select_with_mock_gpus(requested, has_kernels, gpu_slot=0):
        """Return the device's name. `has_kernels` says for each GPU whether it works."""

        def mock_ones(*shape, device):
            if not has_kernels[device.index]:
                raise RuntimeError("CUDA error: no kernel image is available\nmore")
            return torch.zeros(shape)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(has_kernels))
        monkeypatch.setattr(torch, "ones", mock_ones)
        monkeypatch.setenv(DEVICE_ENV_VAR, requested)
        monkeypatch.setenv(GPU_SLOT_ENV_VAR, str(gpu_slot))
        device_module._select_device.cache_clear()
        return str(get_device())

    yield select_with_mock_gpus
    device_module._select_device.cache_clear()


def test_only_a_working_gpu_is_selected(select_device):
    assert select_device("auto", has_kernels=[]) == "cpu"
    assert select_device("auto", has_kernels=[False]) == "cpu"
    assert select_device("cpu", has_kernels=[True]) == "cpu"
    assert select_device("auto", has_kernels=[False, True]) == "cuda:1"
    with pytest.raises(StudyError, match=r"no kernel image is available\. Install"):
        select_device("cuda", has_kernels=[False])
    with pytest.raises(StudyError, match="detects no GPU"):
        select_device("cuda", has_kernels=[])


def test_concurrent_jobs_are_distributed_over_the_gpus(select_device):
    pool = WorkerPool("spawn", memory_mb=1)
    pool.busy.append(SimpleNamespace(gpu_slot=None))  # a job without a network
    slots = []
    for _ in range(3):
        slots.append(pool.get_free_gpu_slot())
        pool.busy.append(SimpleNamespace(gpu_slot=slots[-1]))
    devices = [select_device("auto", has_kernels=[True, True], gpu_slot=slot) for slot in slots]
    assert devices == ["cuda:0", "cuda:1", "cuda:0"]
    del pool.busy[2]
    assert pool.get_free_gpu_slot() == slots[1]


@pytest.mark.parametrize(("capability", "is_native"), [((7, 5), False), ((8, 0), True)])
def test_bfloat16_is_used_only_where_it_is_native(monkeypatch, capability, is_native):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert has_native_bfloat16(torch.device("cuda", 0)) == is_native
    assert not has_native_bfloat16(torch.device("cpu"))


def test_no_private_torch_operator_is_called():
    source_paths = list((ROOT / "lucflow").rglob("*.py"))
    private_api = re.compile(r"torch\.(ops\b|_[A-Za-z])")
    assert source_paths
    assert not [path for path in source_paths if private_api.search(path.read_text("utf-8"))]
