"""These tests need CUDA. They import only NumPy, SciPy, scikit-learn, numba, torch and pytest."""

import gc

import pytest
import torch


@pytest.fixture(autouse=True)
def require_cuda(monkeypatch):
    monkeypatch.setenv("STEODE_GPU_FAST", "1")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def limit_memory():
    """Return a function that lets this process reserve only `extra_bytes` more GPU memory."""

    def set_limit(extra_bytes):
        gc.collect()
        torch.cuda.empty_cache()
        limit = torch.cuda.memory_reserved() + extra_bytes
        torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])

    yield set_limit
    torch.cuda.set_per_process_memory_fraction(1.0)
