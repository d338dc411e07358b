"""A DWI with its gradients, and the voxels of it that are tracked."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from steode.diffusion.flips import check_orientation
from steode.diffusion.gradients import Gradients, check_directions, read_gradients
from steode.diffusion.tensor import Tensors, fit_tensors
from steode.imaging import nifti
from steode.imaging.masks import epi_mask
from steode.imaging.nifti import Volume

EDGE_MM = 6.0


@dataclass(frozen=True)
class Dwi:
    image: Volume
    gradients: Gradients
    bvec: Path
    """Where the gradients came from, for messages."""

    @classmethod
    def read(cls, image: Path, bval: Path, bvec: Path, convention: str = "bids") -> Dwi:
        volumes, affine = nifti.frame_count(image), nifti.open_image(image, 4).affine
        table = read_gradients(bval, bvec, volumes=volumes, affine=affine, convention=convention)
        return cls(nifti.load(image, 4), table, bvec)

    def mean(self, volumes: np.ndarray) -> Volume:
        return self.image.like(self.image.data.mean(axis=-1, where=volumes))

    def brain_mask(self) -> np.ndarray:
        """From the weighted volumes, in which fluid and fat are dim, if there are any."""
        weighted = ~self.gradients.baselines
        return epi_mask(self.mean(weighted if weighted.any() else ~weighted))


class Voxels:
    """The signal and tensors within a mask, once the gradient table has passed its checks."""

    def __init__(self, dwi: Dwi, mask: np.ndarray, threads: int = 1) -> None:
        check_directions(dwi.gradients, dwi.bvec)
        self.dwi, self.mask = dwi, dwi.image.like(mask)
        self.signal = dwi.image.data[mask]
        self.tensors: Tensors = fit_tensors(self.signal, dwi.gradients, threads)
        check_orientation(self.tensors, self.mask, str(dwi.bvec))

    @cached_property
    def deep(self) -> np.ndarray:
        """Which voxels lie away from the mask's edge; all, if too few do."""
        size = 2 * np.rint(EDGE_MM / self.mask.zooms).astype(int) + 1
        inner = ndimage.minimum_filter(self.mask.data, tuple(size))[self.mask.data]
        return np.asarray(inner if inner.mean() > 0.2 else np.ones_like(inner))
