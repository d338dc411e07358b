"""Confounds of realigned BOLD, mostly from Nipype, under fMRIPrep's column names."""

from collections.abc import Iterable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from nipype.algorithms.confounds import ACompCor, FramewiseDisplacement, is_outlier

from steode.errors import InputError
from steode.imaging import nifti
from steode.imaging.grids import depth
from steode.imaging.nifti import Volume
from steode.networks.regressors import COMPONENTS, MOTION

SAMPLE_VOXELS = 10_000
_FEWEST_VOXELS = 10


def dummy_frames(global_signal: np.ndarray) -> int:
    """How many frames at the start have not reached the steady state."""
    with np.errstate(invalid="ignore", divide="ignore"):
        outliers = int(is_outlier(global_signal[:50]))
    return outliers if outliers < min(len(global_signal), 50) // 2 else 0


def noise_masks(white: Volume, csf: Volume, brain: np.ndarray) -> dict[str, np.ndarray]:
    """Deep white matter and the ventricles: their purest voxels, away from the cortex."""
    deep = depth(white.like(np.pad(brain, 1)))[1:-1, 1:-1, 1:-1]
    masks = {}
    for name, tissue, mm in (("white_matter", white, 12), ("csf", csf, 25)):
        purity = np.where(deep > min(mm, 0.6 * deep.max()), tissue.data, 0)
        floor = min(0.95, np.partition(purity.ravel(), -_FEWEST_VOXELS)[-_FEWEST_VOXELS])
        masks[name] = (purity >= floor) & (purity > 0.5)
        if not masks[name].any():
            raise InputError(
                f"no voxel of pure {name} was found for the confounds. "
                "Check that the scan covers the ventricles and matches the T1w."
            )
    return masks


def compute_dvars(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return DVARS and standardised DVARS (Nichols 2013) of frames x voxels; frame 0 has NaN.

    As in fMRIPrep, the median intensity is scaled to 1000 and constant voxels are left out.
    Nipype's own interface needs nitime, for the lag-1 autocorrelation alone.
    """
    values = 1000 * values.astype(float) / np.median(values)
    lower, upper = np.percentile(values, [25, 75], axis=0, method="lower")
    robust_sd = (upper - lower) / 1.349
    varies = robust_sd > 1e-7
    if not varies.any():
        raise InputError("the brain's signal does not vary over time. Check the conversion.")
    centred = values[:, varies] - values[:, varies].mean(axis=0)
    autocorrelation = (centred[1:] * centred[:-1]).sum(axis=0) / (centred**2).sum(axis=0)
    expected_dvars = np.mean(np.sqrt(2 * (1 - autocorrelation)) * robust_sd[varies])
    dvars = np.r_[np.nan, np.sqrt(np.mean(np.diff(centred, axis=0) ** 2, axis=1))]
    return dvars, dvars / expected_dvars


def _packed(name: str, values: np.ndarray) -> tuple[str, str]:
    """Frames x voxels as an image and its mask, so that Nipype never loads the whole grid."""
    data = values.T[:, None, None, :]
    nib.Nifti2Image(data, np.eye(4)).to_filename(f"{name}.nii")
    nib.Nifti2Image(np.ones(data.shape[:3], np.uint8), np.eye(4)).to_filename(f"{name}_mask.nii")
    return f"{name}.nii", f"{name}_mask.nii"


def signals(
    frames: Iterable[np.ndarray], masks: dict[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """From frames of the brain's voxels: the mean signals, and samples of frames x voxels from
    the whole brain and from the `masks`."""
    noise = np.flatnonzero(np.any(list(masks.values()), axis=0))
    regions = {"global_signal": np.ones_like(masks["csf"])} | masks
    means, samples = [], []
    for frame in map(nifti.finite, frames):
        means.append([frame[mask].mean(dtype=float) for mask in regions.values()])
        samples.append([v[:: -(-len(v) // SAMPLE_VOXELS)].copy() for v in (frame, frame[noise])])
    brain, within = map(np.array, zip(*samples, strict=True))
    return dict(zip(regions, np.transpose(means), strict=True)), brain, within


def confounds(
    means: dict[str, np.ndarray],
    brain: np.ndarray,
    noise: np.ndarray,
    motion: np.ndarray,
    tr: float,
) -> dict[str, np.ndarray]:
    """Columns from what `signals` gives, and from the motion (frames x 6, mm and rad)."""
    table = dict(means)
    table |= dict(zip(MOTION, motion.T, strict=True))
    dummies = dummy_frames(table["global_signal"])
    with TemporaryDirectory(prefix="steode-") as folder, chdir(folder):
        np.savetxt("motion.txt", motion)
        result = FramewiseDisplacement(in_file="motion.txt", parameter_source="SPM").run()
        table["framewise_displacement"] = np.r_[
            np.nan, np.loadtxt(result.outputs.out_file, skiprows=1)
        ]

        table["dvars"], table["std_dvars"] = compute_dvars(brain)

        image, mask = _packed("noise", noise)
        result = ACompCor(
            realigned_file=image,
            mask_files=[mask],
            num_components=COMPONENTS,
            pre_filter="cosine",
            repetition_time=tr,
            ignore_initial_volumes=dummies,
        ).run()
        components = np.loadtxt(Path(result.outputs.components_file), skiprows=1, ndmin=2)
    table |= {f"a_comp_cor_{at:02d}": column for at, column in enumerate(components.T)}
    for frame in range(dummies):
        table[f"non_steady_state_outlier{frame:02d}"] = 1.0 * (np.arange(len(brain)) == frame)
    return table
