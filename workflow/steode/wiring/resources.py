"""Memory, minutes, threads and GPUs. Memory and minutes grow with each attempt."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from steode.discovery.plan import Plan
from steode.wiring.gpus import should_request_gpu
from steode.wiring.stages import Wildcards
from steode_model.registry import FORECASTERS, MODELS

Need = Callable[..., int]


@cache
def _megabytes(path: str) -> float:
    return os.path.getsize(path) / 1e6 if os.path.exists(path) else 0


def _growing(size: Callable[[Wildcards], float], **needs: tuple[float, float]) -> dict[str, Need]:
    def need(base: float, slope: float) -> Need:
        return lambda wildcards, attempt: attempt * round(base + slope * size(wildcards))

    return {name: need(*line) for name, line in needs.items()}


class Resources:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        named = int(re.sub(r"\D", "", plan.atlas.name) or 0)
        self._pairs = (len(plan.regions) or named) ** 2

    def fixed(self, mb: int, minutes: int) -> dict[str, Need]:
        return _growing(lambda wildcards: 0, mem_mb=(mb, 0), runtime=(minutes, 0))

    def scan(self, mb: int, minutes: int, times_size: float = 0) -> dict[str, Need]:
        """With a multiple of the scan's size on disk, and `minutes` again for each gigabyte."""

        def size(wildcards: Wildcards) -> float:
            return sum(map(_megabytes, self.plan.scans[wildcards.scan].files.values()))

        return _growing(size, mem_mb=(mb, times_size), runtime=(minutes, minutes / 1000))

    def cohort(self, minutes: int, *, arrays: bool = False) -> dict[str, Need]:
        """With `minutes` again for each 1,000 scans; with `arrays`, all their networks fit."""
        memory = 2000, 2 + self._pairs * 3e-4 if arrays else 0.05
        return _growing(
            lambda wildcards: len(self.plan.scans), mem_mb=memory, runtime=(minutes, minutes / 1000)
        )

    def tracking_threads(self, wildcards: Wildcards) -> int:
        """Scans side by side use cores better, so a large cohort gets one each."""
        return max(1, 8 // max(self.plan.diffusion, 1))

    @staticmethod
    def _on_device(wildcards: Wildcards) -> bool:
        return "device" in (MODELS | FORECASTERS)[wildcards.model].takes

    def training_threads(self, wildcards: Wildcards) -> int:
        """Only large matrix products are worth dividing."""
        large = len(self.plan.scans) > 2000
        if wildcards.model in FORECASTERS:
            large = wildcards.model != "dcrnn" or self._pairs > 150**2
        return 4 if self._on_device(wildcards) and large else 1

    def training(self, workflow: Any) -> dict[str, Any]:
        def count_gpus(wildcards: Wildcards) -> int:
            device = self.plan.settings.device
            return int(self._on_device(wildcards) and should_request_gpu(device, workflow))

        return self.cohort(240, arrays=True) | {"gpu": count_gpus}

    @staticmethod
    def has_gpu(wildcards: Wildcards, resources: Any) -> bool:
        """Whether the job was granted a GPU. A parameter that reads `resources` causes no rerun."""
        return bool(resources.get("gpu")) or "gpu" in str(resources.get("gres", ""))
