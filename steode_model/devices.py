"""Device selection, seeding, numeric settings and out-of-memory errors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

CHUNK_VALUES = {"cpu": 2_000_000, "cuda": 64_000_000}
"""Elements processed at once: few enough for a CPU's cache, or enough to occupy a GPU."""


class DeviceError(RuntimeError):
    pass


class DeviceMemoryError(DeviceError, MemoryError):
    """The GPU has too little free memory for a computation."""


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceError(
            f"`device` is cuda, but torch {torch.__version__} finds no GPU. "
            "Set it to auto or cpu, or install a CUDA build of torch on a machine with a GPU."
        )
    return torch.device(
        ("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name
    )


def use_fast_paths(device: torch.device) -> bool:
    """Return whether `device` is a GPU for which `STEODE_GPU_FAST=1` enables the paths that
    `python -m benchmarks.gpu` checks."""
    return device.type == "cuda" and os.environ.get("STEODE_GPU_FAST") == "1"


def split_rows(row_count: int, values_per_row: int, device: torch.device) -> list[slice]:
    """Return slices that cover `range(row_count)` in chunks of about `CHUNK_VALUES` elements."""
    size = max(1, CHUNK_VALUES[device.type] // values_per_row)
    return [slice(first, first + size) for first in range(0, row_count, size)]


def get_cuda_generator(device: torch.device) -> torch.Generator:
    """Return the default random number generator of a CUDA device."""
    current_index = torch.cuda.current_device()  # initialises `default_generators`
    return torch.cuda.default_generators[current_index if device.index is None else device.index]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and `device` within the block, and restore them after it."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(get_cuda_generator(device))
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


@contextmanager
def configure_numerics(*, allow_tf32: bool = False) -> Iterator[None]:
    """Select deterministic cuDNN algorithms and the precision of float32 products on CUDA.

    The caller's settings are restored after the block. CPU arithmetic is unaffected.
    """
    cudnn: Any = torch.backends.cudnn  # the module gets these attributes at run time
    precision = "tf32" if allow_tf32 else "ieee"
    settings = [
        (torch.backends.cuda.matmul, "fp32_precision", precision),
        (cudnn.conv, "fp32_precision", precision),
        (cudnn.rnn, "fp32_precision", precision),
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    previous = [(backend, name, getattr(backend, name)) for backend, name, _ in settings]
    try:
        for setting in settings:
            setattr(*setting)
        yield
    finally:
        for setting in previous:
            setattr(*setting)


@contextmanager
def report_out_of_memory() -> Iterator[None]:
    """Convert torch's out-of-memory error to a `DeviceMemoryError` that names the memory needed."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        request = re.search(r"Tried to allocate ([\d.]+) ([KMG])iB", str(error))
        requested = float(request[1]) * 1024 ** " KMG".index(request[2]) if request else 0
        allocated, (_, total) = torch.cuda.memory_allocated(), torch.cuda.mem_get_info()
        raise DeviceMemoryError(
            f"out of GPU memory: this computation needs at least "
            f"{(allocated + requested) / 2**30:.2f} GiB, and the GPU has {total / 2**30:.2f} GiB "
            "for all processes. Use a GPU with more free memory, or set `device: cpu`."
        ) from None


@contextmanager
def guard_computation(device: torch.device) -> Iterator[None]:
    """On CUDA, apply `report_out_of_memory` and, with the fast paths, `configure_numerics`."""
    if device.type == "cuda":
        numerics = configure_numerics() if use_fast_paths(device) else nullcontext()
        with torch.cuda.device(device), numerics, report_out_of_memory():
            yield
    else:
        yield
