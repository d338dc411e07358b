"""Small simulated inputs, and measurements that the CUDA tests share."""

import gc

import numpy as np
import torch

from benchmarks.gpu.simulation import simulate_cohort
from steode_model import capture, training
from steode_model.evaluation import cross_validate
from steode_model.registry import MODELS, make_model


def simulate_incomplete_cohort(scan_count=60, region_count=12):
    """Lengths differ; one scan lacks a region, one a frame, and one its structural matrix."""
    X, y = simulate_cohort(scan_count, region_count, frame_count=120)
    for scan in X.series[1::2]:
        scan[:, :4] += scan[:, 4:5]
    X.series[3], X.series[4] = X.series[3][:70], X.series[4].astype(float) + 1e4
    X.series[0][:, 5] = X.series[1][7] = X.structural[2] = np.nan
    X.effective[0, :, 5] = X.effective[0, :, :, 5] = np.nan
    return X, y


def create_model(name, device, epochs=4, batch_size=16, **options):
    if "epochs" in MODELS[name].takes:
        options |= {"epochs": epochs, "batch_size": batch_size}
    return make_model(name, device=device, **options)


def run_folds(model, X, y, **options):
    indices = np.arange(len(y))
    return cross_validate(model, X, y, indices, indices // 2 % 3, **options)


def disable_graphs(monkeypatch):
    monkeypatch.setattr(capture.GraphRunner, "run", capture.StepRunner.run)


def disable_tf32(monkeypatch):
    monkeypatch.setattr(
        training,
        "create_runner",
        lambda device, **_: capture.create_runner(device, allow_tf32=False),
    )


def measure_peak_bytes(function):
    """Return the most GPU memory that `function()` allocates, and its result."""
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    result = function()
    return torch.cuda.max_memory_allocated() - initial_bytes, result
