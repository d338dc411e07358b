"""The default engine: from a DWI to its structural matrices."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from steode.diffusion.deconvolution import SPHERE, basis, deconvolution
from steode.diffusion.density import calibrate
from steode.diffusion.dwi import Voxels
from steode.diffusion.fibres import tabulate
from steode.diffusion.tracking import CUTOFFS, Tracker
from steode.errors import InputError
from steode.imaging.nifti import Volume


@dataclass(frozen=True)
class Connections:
    """What an engine returns. The means are zero where there is no streamline."""

    count: np.ndarray
    meanlength: np.ndarray
    meanfa: np.ndarray
    sift2: np.ndarray
    sample: Iterable[np.ndarray]
    """Streamlines in world mm."""


def make_tracker(
    voxels: Voxels, places: np.ndarray, tissue: Volume | None, threads: int
) -> Tracker:
    """Fit the fibre distributions. `places` numbers the regions from 1, on the DWI's grid."""
    model = deconvolution(voxels.signal, voxels.dwi.gradients, voxels.tensors, voxels.deep)
    sampling = basis(model.order).astype(np.float32)

    def amplitudes(rows: slice) -> np.ndarray:
        return model.harmonics(voxels.signal[rows]).astype(np.float32) @ sampling

    cutoff = CUTOFFS[tissue is not None]
    fibres = tabulate(
        amplitudes, len(voxels.signal), SPHERE.vertices, cutoff=cutoff, threads=threads
    )
    return Tracker(fibres, voxels.tensors.fa, voxels.mask, places, tissue.data if tissue else None)


def connect(
    voxels: Voxels,
    places: np.ndarray,
    tissue: Volume | None,
    *,
    regions: int,
    seeds: int,
    seed: int,
    sample: int,
    threads: int,
) -> Connections:
    tracker = make_tracker(voxels, places, tissue, threads)
    calibrate(tracker, seeds, seed, threads)
    count, length, fa, weight = tracker.totals(regions, seeds, seed, threads)
    check_connected(count)
    some = np.maximum(count, 1)
    return Connections(
        count, length / some, fa / some, weight, tracker.streamlines(sample, seed, threads)
    )


def check_connected(count: np.ndarray) -> None:
    if not count.any():
        raise InputError(
            "no streamline joined two regions. Check that the labels lie on this scan, "
            "or use more seeds."
        )


def volume_scaled(count: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Streamlines for each mm^3 of the mean volume of the two regions."""
    return np.asarray(2 * count / np.maximum(volumes[:, None] + volumes, 1e-9))
