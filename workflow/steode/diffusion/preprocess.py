"""Raw DWI runs to one corrected scan, with each volume interpolated once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from steode.compiled import in_chunks
from steode.diffusion.dwi import Dwi, Voxels
from steode.diffusion.gradients import Gradients, check_directions, determines_tensor
from steode.diffusion.mppca import mppca
from steode.diffusion.realign import estimate_motion, head_rotation
from steode.imaging import itk
from steode.imaging.distortion import Distortion, against_anatomy, estimate_distortion
from steode.imaging.grids import centre
from steode.imaging.motion import undo
from steode.imaging.nifti import Volume
from steode.imaging.scanfiles import Anatomy
from steode.imaging.unwarping import Unwarping, encoding_axis, field_on, mm_per_hertz
from steode.scans import Encoding


@dataclass
class Run:
    """A run, denoised and with each volume's mapping from its own mean baseline."""

    dwi: Dwi
    encoding: Encoding
    mask: np.ndarray
    mappings: np.ndarray

    @classmethod
    def prepare(cls, dwi: Dwi, encoding: Encoding, threads: int) -> Run:
        mask = dwi.brain_mask()
        if determines_tensor(dwi.gradients):
            Voxels(dwi, mask, threads)  # one flipped table among several would hide in the merge
        dwi = Dwi(dwi.image.like(mppca(dwi.image.data, mask, threads)), dwi.gradients, dwi.bvec)
        run = cls(dwi, encoding, mask, np.empty(0))
        run.mappings = estimate_motion(dwi.image, dwi.gradients, mask, run.axis)
        return run

    @property
    def axes(self) -> np.ndarray:
        return self.dwi.image.affine[:3, :3] / self.dwi.image.zooms

    @property
    def axis(self) -> np.ndarray | None:
        return encoding_axis(self.encoding, self.dwi.image)

    @property
    def shift(self) -> np.ndarray:
        """How far a field moves this run's signal: mm for each Hz, or a unit vector."""
        if self.axis is None:
            return np.zeros(3)
        return self.axis * (mm_per_hertz(self.encoding, self.dwi.image) or 1)

    def baseline(self) -> Volume:
        image = self.dwi.image
        first = np.flatnonzero(self.dwi.gradients.baselines)
        return image.like(
            np.mean(
                [undo(image.like(image.data[..., at]), self.mappings[at]) for at in first], axis=0
            )
        )


def _shifts(runs: Sequence[Run]) -> np.ndarray:
    """Each run's `shift`, the longest being 1; readout times count only if all are known."""
    shifts = np.array([run.shift for run in runs])
    lengths = np.maximum(np.linalg.norm(shifts, axis=1, keepdims=True), 1e-12)
    return shifts / (lengths.max() if all(run.encoding["readout"] for run in runs) else lengths)


def _distortion(
    runs: Sequence[Run], baselines: list[Volume], anatomy: Anatomy | None
) -> tuple[Distortion, np.ndarray, str]:
    """The field, the vectors along which it acts, and the name of the method."""
    shifts, mask = _shifts(runs), runs[0].mask
    centres = np.array([centre(run.dwi.image.like(run.mask)) for run in runs])
    starts = centres - centres[0]
    known = all(run.axis is not None for run in runs)
    if known and all(run.encoding["signed"] for run in runs) and (shifts @ shifts.T < -0.25).any():
        return estimate_distortion(baselines, shifts, starts, mask), shifts, "opposite directions"
    if known and anatomy:
        masks = [run.mask for run in runs]
        return against_anatomy(baselines, masks, shifts, starts, anatomy), shifts, "T1w"
    if len(runs) > 1:
        return estimate_distortion(baselines, 0 * shifts, starts, mask), 0 * shifts, "none"
    return Distortion(baselines[0].like(0 * baselines[0].data), np.eye(4)[None]), 0 * shifts, "none"


def _resample(
    run: Run, grid: Volume, field: np.ndarray, shift: np.ndarray, pose: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The run's volumes on `grid`, and the voxels of the grid that it covers."""
    image, unwarping = run.dwi.image, Unwarping.of(grid, field, shift, pose)
    data = np.empty((*grid.shape, len(run.mappings)), np.float32, order="F")

    def one(volumes: slice) -> None:
        mapping = run.mappings[volumes.start]
        values = unwarping(image.like(image.data[..., volumes.start]), mapping)
        data[..., volumes.start] = np.maximum(values, 0) * np.linalg.det(mapping)

    list(in_chunks(one, len(run.mappings), 1, threads))
    voxels = apply_affine(np.linalg.inv(image.affine), unwarping.points)
    return data, ((voxels > -1) & (voxels < image.shape)).all(axis=-1)


def preprocess(
    runs: Sequence[Run], fieldmaps: Sequence[Run], anatomy: Anatomy | None, threads: int = 1
) -> tuple[Dwi, np.ndarray, str]:
    """The merged scan on the first run's grid, its mask, and how distortion was corrected.

    `fieldmaps` are baselines that only serve to estimate the field.
    """
    every = [*runs, *fieldmaps]
    baselines = [run.baseline() for run in every]
    levels = [np.mean(b.data[run.mask]) for b, run in zip(baselines, every, strict=True)]
    gains = levels[0] / np.array(levels)
    baselines = [
        b.like(b.data * np.float32(gain)) for b, gain in zip(baselines, gains, strict=True)
    ]
    distortion, shifts, method = _distortion(every, baselines, anatomy)

    grid = baselines[0]
    field = field_on(grid, distortion.field)
    parts, directions, covered = [], [], np.ones(grid.shape, bool)
    for run, shift, pose, gain in zip(runs, shifts, distortion.poses, gains, strict=False):
        data, inside = _resample(run, grid, field, shift, pose, threads)
        parts.append(data * np.float32(gain))
        covered &= inside
        # The gradient is fixed in the scanner, so the head felt it turned the other way.
        turns = np.array(
            [head_rotation(mapping, run.axis) @ pose[:3, :3] for mapping in run.mappings]
        )
        felt = np.einsum("nji,nj->ni", turns, run.dwi.gradients.directions @ run.axes.T)
        directions.append(felt @ runs[0].axes)
    gradients = Gradients(
        np.concatenate([run.dwi.gradients.b for run in runs]), np.vstack(directions)
    )
    check_directions(gradients, runs[0].dwi.bvec)
    merged = Dwi(grid.like(np.concatenate(parts, axis=-1)), gradients, runs[0].dwi.bvec)
    mask = merged.brain_mask() & covered
    merged.image.data[...] /= itk.estimate_bias_field(merged.mean(gradients.baselines), mask).data[
        ..., None
    ]
    return merged, merged.brain_mask() & covered, method
