"""Tissue probabilities of a T1w, from a Gaussian mixture with a Markov random field."""

import numpy as np
from scipy import ndimage, special

from steode.errors import InputError
from steode.imaging.nifti import Volume

TISSUES = ("csf", "grey", "white")
"""In order of increasing T1w intensity."""
MRF_WEIGHT = 0.1
ITERATION_COUNT = 3
_MAX_KMEANS_ITERATIONS = 100


def _cluster_intensities(intensities: np.ndarray) -> np.ndarray:
    """Return each intensity's k-means cluster, numbered from the darkest."""
    ordered = np.sort(intensities)
    cumulative = np.r_[0, np.cumsum(ordered, dtype=float)]
    low, high = np.quantile(ordered, [0.001, 0.999])
    thresholds = np.linspace(low, high, len(TISSUES) + 1)[1:-1]
    for _ in range(_MAX_KMEANS_ITERATIONS):
        bounds = np.r_[0, np.searchsorted(ordered, thresholds.astype(ordered.dtype)), len(ordered)]
        if not np.diff(bounds).all():
            raise InputError(
                "the brain's intensities do not form three tissue classes. "
                "Check that this is a T1w image and not a mask."
            )
        means = np.diff(cumulative[bounds]) / np.diff(bounds)
        thresholds = (means[:-1] + means[1:]) / 2
    return np.digitize(intensities, thresholds)


def _compute_neighbour_weights(zooms: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 x 3 inverse distances in mm from a voxel to its neighbours."""
    offsets = np.moveaxis(np.indices((3, 3, 3)) - 1, 0, -1)
    distances = np.linalg.norm(offsets * zooms, axis=-1)
    distances[1, 1, 1] = np.inf
    return np.asarray(1 / distances)


def segment_tissues(brain: Volume) -> dict[str, Volume]:
    """Return the `csf`, `grey` and `white` probabilities of a bias-corrected, brain-only T1w.

    Expectation maximisation starts from k-means. A tissue's prior at a voxel grows with the
    neighbours assigned to that tissue. The probabilities sum to 1 where `brain` is positive.
    """
    mask = brain.data > 0
    intensities = brain.data[mask].astype(np.float32)
    tissue_indices = np.arange(len(TISSUES))[:, None]
    probabilities = (_cluster_intensities(intensities) == tissue_indices).astype(np.float32)
    neighbour_weights = _compute_neighbour_weights(brain.zooms)
    min_variance = 1e-4 * intensities.var()

    def build_map(values: np.ndarray) -> np.ndarray:
        data = np.zeros(mask.shape, np.float32)
        data[mask] = values
        return data

    for _ in range(ITERATION_COUNT):
        labels = probabilities.argmax(axis=0)
        log_posteriors = np.empty_like(probabilities)
        for index, weights in enumerate(probabilities):
            squared_errors = (intensities - np.average(intensities, weights=weights)) ** 2
            variance = max(np.average(squared_errors, weights=weights), min_variance)
            support = ndimage.correlate(build_map(labels == index), neighbour_weights)[mask]
            log_likelihood = -0.5 * (squared_errors / variance + np.log(variance))
            log_posteriors[index] = log_likelihood + MRF_WEIGHT * support
        probabilities = special.softmax(log_posteriors, axis=0)
    maps = (brain.like(build_map(values)) for values in probabilities)
    return dict(zip(TISSUES, maps, strict=True))
