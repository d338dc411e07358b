"""Numba kernels that release the GIL, and the threads that run them."""

import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from threadpoolctl import threadpool_limits


def _cache_folder() -> str:
    """One folder for each kind of CPU, so that a cluster's nodes never share an index file."""
    cpu = llvmlite.binding.get_host_cpu_name() + llvmlite.binding.get_host_cpu_features().flatten()
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    base = os.environ.get("NUMBA_CACHE_DIR") or Path(home, "steode")
    return str(Path(base, hashlib.sha256(cpu.encode()).hexdigest()[:12]))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk or, where nothing is writable, in each process.

    Call a kernel with one set of argument types only: numba replaces cache files atomically,
    but concurrent jobs could number the files of two signatures differently.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    config: Any = numba.config
    before, config.CACHE_DIR = config.CACHE_DIR, _cache_folder()
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)
    finally:
        config.CACHE_DIR = before


def in_chunks[Result](
    work: Callable[[slice], Result], total: int, size: int, threads: int
) -> Iterator[Result]:
    """Yield `work` on consecutive slices, in order. The slices don't depend on `threads`."""
    chunks = [slice(first, min(first + size, total)) for first in range(0, total, size)]
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, chunks)
