"""Times whichever `steode_model` is first on the path, through names that every release has.

Usage: `python -m benchmarks.gpu.timings DEVICE OUTPUT_DIRECTORY CASE...`
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu.simulation import simulate_cohort, simulate_recordings
from steode_model.evaluation import cross_validate
from steode_model.registry import FORECASTERS, make_forecaster, make_model

FOLD_COUNT, BATCH_SIZE = 5, 32
SHORT_STEPS, LONG_STEPS = 8, 104


@dataclass(frozen=True)
class Case:
    model: str
    region_count: int
    scan_count: int
    epochs: int | None = None

    @property
    def name(self):
        return f"{self.model}-{self.region_count}"


CASES = {
    case.name: case
    for case in (
        Case("steode", 132, 1060),
        Case("steode_paper", 132, 1060, epochs=100),
        Case("gcn", 132, 1060, epochs=100),
        Case("diffpool", 132, 1060, epochs=100),
        Case("lstm", 132, 1060, epochs=100),
        Case("festgnn", 132, 1060, epochs=100),
        Case("stgcn", 132, 1060, epochs=10),
        Case("steode", 400, 800),
        Case("dcrnn_paper", 68, 8),
        Case("dcrnn_paper", 360, 8),
    )
}
get_cohort = lru_cache(maxsize=1)(simulate_cohort)


def measure_seconds(function):
    """Return the wall-clock seconds of `function()`, including queued GPU work, and its result."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = function()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def assign_folds(scan_count):
    return np.arange(scan_count) // 2 % FOLD_COUNT


def time_folds(case):
    """Time five folds from host arrays to predictions, after a small run that loads the kernels."""
    X, y = get_cohort(case.scan_count, case.region_count)

    def predict(scan_count, epochs):
        model = make_model(case.model, device="cuda", **{"epochs": epochs} if case.epochs else {})
        arguments = y[:scan_count], np.arange(scan_count), assign_folds(scan_count)
        return cross_validate(model, X[:scan_count], *arguments, explain=False).outputs[0]

    warm_up = make_model(case.model, device="cuda", **{"epochs": 3} if case.epochs else {})
    warm_up.fit(X[:40], y[:40]).outputs(X[:4])
    seconds, outputs = measure_seconds(lambda: predict(len(y), case.epochs))
    return {"seconds": seconds, "outputs": outputs}


def time_step(case):
    """Time a training step as the difference between a long and a short fit of one epoch."""
    recordings = simulate_recordings(case.scan_count, case.region_count, 1200)

    def fit(step_count):
        options = {"epochs": 1, "windows": step_count * BATCH_SIZE, "batch_size": BATCH_SIZE}
        return make_forecaster(case.model, device="cuda", **options).fit(recordings).loss_

    fit(2)
    short_seconds, _ = measure_seconds(lambda: fit(SHORT_STEPS))
    long_seconds, loss = measure_seconds(lambda: fit(LONG_STEPS))
    return {"seconds": (long_seconds - short_seconds) / (LONG_STEPS - SHORT_STEPS), "outputs": loss}


def predict_on_cpu(case):
    """Return the CPU's predictions for the folds of `time_folds`, one thread group a fold."""
    X, y = get_cohort(case.scan_count, case.region_count)
    folds, outputs = assign_folds(len(y)), np.empty((len(y), 2))

    def predict_fold(fold):
        test = folds == fold
        outputs[test] = (
            make_model(case.model, device="cpu").fit(X[~test], y[~test]).outputs(X[test])
        )

    with ThreadPoolExecutor(FOLD_COUNT) as pool:
        list(pool.map(predict_fold, range(FOLD_COUNT)))
    return {"outputs": outputs}


def main(device, output_directory, *names):
    for case in map(CASES.get, names):
        if device == "cpu":
            result = predict_on_cpu(case)
        else:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            result = (time_step if case.model in FORECASTERS else time_folds)(case)
            result["bytes"] = torch.cuda.max_memory_reserved()
            print(f"{case.name}: {result['seconds']:.4g} s", flush=True)
        np.savez(Path(output_directory, case.name), **result)


if __name__ == "__main__":
    main(*sys.argv[1:])
