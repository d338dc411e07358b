"""Simulated inputs, and what the peers that are no longer installed made of them.

`generate.py` wrote the stored files with release 955e3ed: antspyx 0.6.3, deepbet 1.0.2 on
torch 2.13, and Nipype 1.11 with nitime. The inputs here must not change.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage

from steode.imaging.grids import coarsen, depth, pad, world_points
from steode.imaging.nifti import Volume
from steode.imaging.template import template

DIRECTORY = Path(__file__).parent
OUTPUTS = DIRECTORY / "outputs.npz"
COMPOSITE = DIRECTORY / "ants_composite.h5"
"""An affine and a SyN field, which register `simulate_deformed_brain` to `simulate_brain`."""
AFFINES = {suffix: DIRECTORY / f"ants_affine.{suffix}" for suffix in ("txt", "mat")}
SAMPLE = np.s_[::3, ::3, ::3]
"""The voxels of an output that are stored."""


def simulate_brain(mm=3, noise=0.03):
    brain = coarsen(template(), mm)
    mask = brain.data > 20
    gain = np.random.default_rng(0).normal(1, noise, brain.shape)
    return brain.like(np.float32(brain.data * gain * mask))


def simulate_bias_field(grid):
    return np.exp(world_points(grid) @ [0.002, -0.001, 0.003]).astype(np.float32)


def simulate_displacement(points):
    """A smooth displacement in mm, of up to 3 mm along each axis."""
    return 3 * np.sin(np.roll(points, 1, axis=-1) / 20)


def simulate_deformed_brain(mm=3):
    """The image whose point x shows `simulate_brain` at x + `simulate_displacement`."""
    brain = simulate_brain(mm, noise=0)
    points = world_points(brain)
    voxels = (points + simulate_displacement(points) - brain.affine[:3, 3]) / mm
    return brain.like(ndimage.map_coordinates(brain.data, np.moveaxis(voxels, -1, 0), order=1))


def simulate_head():
    """The brain with a scalp, stored with a flipped first axis."""
    brain, _ = pad(simulate_brain(), 18)
    distance = depth(brain.like(~ndimage.binary_fill_holes(brain.data > 0)))
    data = brain.data + np.float32(90) * ((distance > 7) & (distance < 14))
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = len(data) - 1
    return Volume(data[::-1].copy(), brain.affine @ flip)


def simulate_voxel_series():
    """Frames x voxels, autocorrelated, with a spike and ten constant voxels."""
    noise = np.random.default_rng(0).normal(0, 20, (60, 200))
    values = 800 + ndimage.gaussian_filter1d(noise, 1, axis=0)
    values[25] += 40
    values[:, :10] = 500
    return values.astype(np.float32)
