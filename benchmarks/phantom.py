"""A simulated DWI with a crossing and a kissing pair of bundles, and a region at each end."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from steode.demo.phantom import Bundle
from steode.demo.scanner import scheme
from steode.diffusion.dwi import Dwi
from steode.diffusion.gradients import Gradients
from steode.imaging.nifti import Volume

SHAPE, MM = (48, 48, 28), 2.0
TRUE_PAIRS = ((0, 1), (2, 3), (4, 5), (6, 7))


@dataclass(frozen=True)
class Phantom:
    dwi: Dwi
    mask: np.ndarray
    labels: np.ndarray
    white: np.ndarray

    def save(self, folder: Path, axes: str = "RAS") -> tuple[Path, Path]:
        """Write the DWI, its BIDS tables and the labels, stored with the given voxel axes."""
        change = nib.orientations.ornt_transform(
            nib.orientations.axcodes2ornt("RAS"), nib.orientations.axcodes2ornt(axes)
        )
        paths = folder / f"{axes}_dwi.nii.gz", folder / f"{axes}_labels.nii.gz"
        for path, data in zip(paths, (self.dwi.image.data, self.labels), strict=True):
            image = nib.Nifti1Image(data, self.dwi.image.affine).as_reoriented(change)
            image.to_filename(path)
        vectors = self.dwi.gradients.directions @ image.affine[:3, :3] / MM
        vectors[:, 0] *= -np.sign(np.linalg.det(image.affine))
        np.savetxt(folder / f"{axes}_dwi.bval", self.dwi.gradients.b[None], fmt="%g")
        np.savetxt(folder / f"{axes}_dwi.bvec", vectors.T)
        return paths


def _curves(degrees: float) -> list[np.ndarray]:
    """Two straight bundles that cross at `degrees`; above them, two arcs that touch."""
    t = np.linspace(-1, 1, 200)[:, None]
    half = np.radians(degrees / 2)
    ways = [[np.cos(0.4 + side * half), np.sin(0.4 + side * half), 0.12] for side in (-1, 1)]
    arcs = [np.hstack([36 * t, side * (3 + 24 * t**2), 3 * t]) for side in (-1, 1)]
    return [[47, 47, 15] + 38 * t * way for way in ways] + [
        np.add([47, 47, 39], arc) for arc in arcs
    ]


def make_phantom(
    *, seed: int = 0, snr: float = 25, degrees: float = 70, shells: tuple[int, ...] = (2000,)
) -> Phantom:
    """Tensors of 1.7 and 0.3 um^2/ms in the bundles, in isotropic tissue, with Rician noise."""
    tables = [scheme(45 + at, b) for at, b in enumerate(shells)]
    b = np.concatenate([table.b for table in tables])
    directions = np.vstack([table.directions for table in tables])
    points = np.argwhere(np.ones(SHAPE)) * MM
    mask = (np.abs(points - [47, 47, 27]) < [44, 44, 25]).all(axis=1)
    signal, crossing = np.zeros((len(points), len(b))), np.zeros(len(points))
    labels = np.zeros(len(points), np.int16)
    for number, curve in enumerate(_curves(degrees)):
        inside, tangents = Bundle(curve).fibres(points)
        signal[inside] += np.exp(-b * (0.3e-3 + 1.4e-3 * (tangents @ directions.T) ** 2))
        crossing[inside] += 1
        for end, label in ((curve[0], 2 * number + 1), (curve[-1], 2 * number + 2)):
            labels[np.linalg.norm(points - end, axis=1) < 7] = label
    fluid = np.abs(points - [47, 47, 27]).max(axis=1) < 6
    isotropic = np.exp(-b * np.where(fluid, 3e-3, 1.1e-3)[:, None]) * (1 + fluid[:, None])
    signal = np.where(crossing[:, None], signal / np.maximum(crossing, 1)[:, None], isotropic)
    real, imaginary = np.random.default_rng(seed).normal(0, 1 / snr, (2, *signal.shape))
    data = 1000 * np.hypot(signal * mask[:, None] + real, imaginary).astype(np.float32)
    image = Volume(data.reshape(*SHAPE, -1), np.diag([MM, MM, MM, 1]))
    maps = (values.reshape(SHAPE) for values in (mask, labels, crossing > 0))
    return Phantom(Dwi(image, Gradients(b, directions), Path("phantom.bvec")), *maps)


def true_and_false(counts: np.ndarray) -> tuple[float, float]:
    """The number of streamlines on the four true connections, and on all others."""
    true = sum(counts[pair] for pair in TRUE_PAIRS)
    return true, counts.sum() / 2 - true
