"""Repeated steps as CUDA graphs, which replace a step's kernel launches with one launch."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from steode_model.devices import configure_numerics, get_cuda_generator, seeded, use_fast_paths

Step = Callable[..., None]
"""Takes tensors and updates other tensors in place, without synchronising with the host."""
_idle_streams: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)
"""Graphs captured on one stream share its cuBLAS workspace, so two runners never share a stream."""


class StepRunner:
    """Runs steps eagerly, in order."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @contextmanager
    def activate(self, seed: int) -> Iterator[None]:
        """Enter the context in which `run` may be called, with generators seeded by `seed`."""
        with seeded(seed, self.device):
            yield

    def run(self, step: Step, *arguments: Tensor) -> None:
        step(*arguments)

    def release(self) -> None:
        """Wait for all steps to finish, and free the memory that is kept for repeating them."""

    def close(self) -> None:
        """End the use of this runner, after `release`."""


class GraphRunner(StepRunner):
    """Runs a step eagerly once for each shape of its arguments, then replays a graph of it.

    Each runner has its own stream, generator state and memory pool, so that the steps of several
    runners overlap on the GPU and each gives the result that it gives alone.
    """

    def __init__(self, device: torch.device, *, allow_tf32: bool) -> None:
        super().__init__(device)
        self.allow_tf32 = allow_tf32
        idle = _idle_streams[device]
        self.stream = idle.pop() if idle else torch.cuda.Stream(device)
        self.stream.wait_stream(torch.cuda.current_stream(device))
        self.generator_state = get_cuda_generator(device).clone_state()
        self.static_arguments: dict[Any, list[Tensor]] = {}
        self.graphs: dict[Any, torch.cuda.CUDAGraph] = {}

    @contextmanager
    def activate(self, seed: int) -> Iterator[None]:
        generator = get_cuda_generator(self.device)
        previous_state = generator.graphsafe_get_state()
        generator.graphsafe_set_state(self.generator_state)
        try:
            with (
                torch.cuda.stream(self.stream),
                configure_numerics(allow_tf32=self.allow_tf32),
                super().activate(seed),
            ):
                yield
        finally:
            generator.graphsafe_set_state(previous_state)

    def _capture(self, step: Step, arguments: list[Tensor]) -> torch.cuda.CUDAGraph:
        # Sharing a pool is safe: no graph reads a tensor that another graph allocated.
        pool = next((graph.pool() for graph in self.graphs.values()), None)
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        if free_bytes < torch.cuda.memory_reserved(self.device):
            torch.cuda.empty_cache()  # the allocator cannot release its cache during a capture
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=pool)
        try:
            step(*arguments)
        finally:
            graph.capture_end()
        return graph

    def run(self, step: Step, *arguments: Tensor) -> None:
        key = step, *(argument.shape for argument in arguments)
        if key not in self.static_arguments:
            self.static_arguments[key] = [argument.clone() for argument in arguments]
            step(*self.static_arguments[key])  # also initialises libraries and optimiser state
            return
        for static, argument in zip(self.static_arguments[key], arguments, strict=True):
            static.copy_(argument)
        if key not in self.graphs:
            self.graphs[key] = self._capture(step, self.static_arguments[key])
        self.graphs[key].replay()

    def release(self) -> None:
        self.stream.synchronize()
        self.graphs.clear()
        self.static_arguments.clear()

    def close(self) -> None:
        _idle_streams[self.device].append(self.stream)


def create_runner(device: torch.device, *, allow_tf32: bool) -> StepRunner:
    if use_fast_paths(device):
        return GraphRunner(device, allow_tf32=allow_tf32)
    return StepRunner(device)


def is_capturing(tensor: Tensor) -> bool:
    """Return whether operations on `tensor` are being captured, so that it cannot be read."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


@cache
def _get_branch_stream(device: torch.device, index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)  # from another pool than a runner's stream


def run_branches(device: torch.device, *branches: Callable[[], Any]) -> list[Any]:
    """Return the results of independent functions, which overlap on a GPU."""
    if not use_fast_paths(device):
        return [branch() for branch in branches]
    main_stream = torch.cuda.current_stream(device)
    streams = [_get_branch_stream(device, index) for index in range(len(branches))]
    results = []
    try:
        for stream in streams:
            stream.wait_stream(main_stream)
        for stream, branch in zip(streams, branches, strict=True):
            with torch.cuda.stream(stream):
                results.append(branch())
    finally:
        for stream in streams:
            main_stream.wait_stream(stream)
    return results
