"""Simulated inputs that are quick to generate and need only NumPy."""

import numpy as np

from steode_model.data import Networks
from steode_model.forecasting.data import Recording, Span

FACTOR_COUNT, WINDOW_COUNT = 7, 4


def simulate_cohort(scan_count, region_count, frame_count=200):
    """Return `Networks` and two classes, which differ weakly in series and effective networks."""
    rng, y = np.random.default_rng(0), np.arange(scan_count) % 2
    loadings = 0.3 * rng.standard_normal((FACTOR_COUNT, region_count), np.float32)
    loadings[0] += 0.7  # a global signal, which gives correlations a realistic condition number
    effect = 0.01 * rng.standard_normal(loadings.shape, np.float32)
    series = []
    for label in y:
        factors = rng.standard_normal((frame_count, FACTOR_COUNT), np.float32)
        mixing = loadings + 0.1 * rng.standard_normal(loadings.shape, np.float32)
        noise = rng.standard_normal((frame_count, region_count), np.float32)
        series.append(factors @ (mixing + int(label) * effect) + noise)
    effective = rng.random((scan_count, WINDOW_COUNT, region_count, region_count), np.float32)
    effective -= 0.5
    effective[1::2, :, :4, :4] += 0.02
    structural = rng.random((scan_count, region_count, region_count), np.float32)
    return Networks(effective, structural + structural.mT, series), y


def simulate_recordings(scan_count, region_count, frame_count, span=None):
    """Return `Recording`s of a slow autoregression that diffuses along a sparse graph."""
    rng = np.random.default_rng(0)
    graph = np.triu(rng.random((region_count, region_count)) < 6 / region_count, k=1)
    graph = 1.0 * (graph | graph.T)
    coupling = 0.75 * np.eye(region_count) + 0.22 * graph / graph.sum(axis=0).clip(1)
    series = rng.standard_normal((scan_count, frame_count, region_count))
    for frame in range(1, frame_count):
        series[:, frame] += series[:, frame - 1] @ coupling
    return [Recording(scan, span or Span(), graph) for scan in series / series.std()]
