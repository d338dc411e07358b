"""Streamline weights that match tracking density to fibre density, in the manner of SIFT2.

SIFT2 (Smith et al. 2015) fits one weight a streamline, and so needs them all at once. Here a
streamline's log weight is the mean of a value held by each fibre lobe that it passes through.
Those values are fitted on a pilot of fixed size, and then serve any number of streamlines.
"""

import numpy as np
from scipy import sparse

from steode.diffusion.tracking import Tracker

PILOT_STEPS = 15_000_000
PILOT_SEEDS = 500_000
ITERATIONS = 25
SMOOTHING_VISITS = 2.0
SHRINKAGE = 0.02


def _pilot(tracker: Tracker, seeds: int, stream: int, threads: int) -> sparse.csr_array:
    """Streamlines x lobes: the number of steps taken in each."""
    (probe,) = tracker.batches(1_000, stream, 1)
    seeds = min(seeds, PILOT_SEEDS, int(PILOT_STEPS / max(probe.steps.mean(), 1)))
    lobes, steps = [], []
    for batch in tracker.batches(seeds, stream, threads, keep=True):
        lobes.append(batch.lobes[np.arange(batch.lobes.shape[1]) < batch.steps[:, None]])
        steps.append(batch.steps[batch.steps > 0])
    starts = np.r_[0, np.cumsum(np.concatenate(steps))].astype(np.int32)
    content = np.ones(starts[-1], np.float32), np.concatenate(lobes), starts
    return sparse.csr_array(content, shape=(len(starts) - 1, tracker.density.size))


def fit_log_weights(visits: sparse.csr_array, density: np.ndarray) -> np.ndarray:
    """Each lobe's value, scaled so that the mean weight is 1."""
    values = np.zeros(len(density), np.float32)
    if not visits.nnz:
        return values
    lengths = np.diff(visits.indptr).astype(np.float32)
    reached = visits.sum(axis=0)
    wanted = density * reached.sum() / density[reached > 0].sum()
    for _ in range(ITERATIONS):
        tracked = np.exp(visits @ values / lengths) @ visits
        shortfall = np.log((wanted + SMOOTHING_VISITS) / (tracked + SMOOTHING_VISITS))
        values += (shortfall - SHRINKAGE * values) * (reached > 0)
    return np.asarray(values - np.log(np.exp(visits @ values / lengths).mean()), np.float32)


def calibrate(tracker: Tracker, seeds: int, stream: int, threads: int) -> None:
    """Set the tracker's weights from a pilot."""
    visits = _pilot(tracker, seeds, stream, threads)
    tracker.field.log_weights[:] = fit_log_weights(visits, tracker.density.ravel())
