"""One simulated person's T1w, BOLD and DWI."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from steode.demo.design import BUNDLES, DUMMY_FRAMES, FRAMES, Person
from steode.demo.phantom import Phantom, field_of_view
from steode.diffusion.gradients import Gradients
from steode.imaging.grids import world_points
from steode.imaging.motion import rigid, undo
from steode.imaging.nifti import Volume
from steode.networks.regressors import MOTION

CENTRE = np.array([0.0, -17.0, 5.0])
SELF_COUPLING = 0.3
B_VALUE = 1000.0
DIRECTIONS = 30
AXIAL, RADIAL, GREY, EMPTY, FLUID = 1.7e-3, 0.3e-3, 1.3e-3, 2e-3, 3e-3
"""Diffusivities, in mm^2/s. White matter outside the bundles is `EMPTY` of fibres."""


@dataclass(frozen=True)
class Head:
    """A head's place in the scanner and its shape: scanner points to template points."""

    linear: np.ndarray
    bend_mm: float = 0.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        points = apply_affine(self.linear, points)
        return points + self.bend_mm * np.sin(np.roll(points, 1, axis=-1) / 25)

    def moved(self, motion: np.ndarray) -> Head:
        return Head(self.linear @ np.linalg.inv(motion), self.bend_mm)


def random_pose(random: np.random.Generator, mm: float, degrees: float) -> np.ndarray:
    limits = np.repeat([mm, np.radians(degrees)], 3)
    return rigid(random.uniform(-limits, limits), CENTRE)


def random_head(random: np.random.Generator, *, raw: bool) -> Head:
    size = np.diag([*random.uniform(1.02, 1.1, 3), 1])
    return Head(size @ random_pose(random, 3, 5), 2.0 if raw else 0.0)


def _noise(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def t1w(
    phantom: Phantom, head: Head, random: np.random.Generator, *, raw: bool, mm: float = 2
) -> dict[str, Volume]:
    """The image, its brain mask and, for a derivative, tissue maps. A raw one has a bias field."""
    grid = field_of_view(mm, "RAS", (184, 220, 190)) if raw else field_of_view(mm, "LPS")
    points = head(world_points(grid))
    image = 600 * phantom.at(phantom.t1w + phantom.scalp, points)
    if raw:
        image *= 1 + 0.15 * np.sin(points[..., 1] / 60 + points[..., 2] / 80)
    image = np.abs(image + 10 * _noise(random, grid.shape))
    maps = {"t1w": image.astype(np.int16), "t1w_mask": phantom.at(phantom.brain, points) > 0.5}
    maps |= {} if raw else {name: phantom.at(f, points) for name, f in phantom.tissues.items()}
    return {role: grid.like(data) for role, data in maps.items()}


def activity(person: Person, names: list[str], random: np.random.Generator) -> np.ndarray:
    """Frames x regions of a first-order autoregression, coupled along the bundles."""
    coupling = SELF_COUPLING * np.eye(len(names))
    for edge in BUNDLES:
        coupling[names.index(edge[0]), names.index(edge[1])] = person.coupling(edge)
    series = random.standard_normal((20 + FRAMES, len(names)))
    for frame in range(1, len(series)):
        series[frame] += series[frame - 1] @ coupling
    return series[20:]


def bold(
    phantom: Phantom,
    head: Head,
    signal: np.ndarray,
    random: np.random.Generator,
    *,
    raw: bool,
    mm: float = 4,
) -> tuple[Volume, Volume, dict[str, np.ndarray]]:
    """The run, its brain mask and its true confounds. Only a raw one still moves."""
    grid, length = field_of_view(mm, "LAS" if raw else "RAS"), len(signal)
    points = head(world_points(grid))
    mask = phantom.at(phantom.brain, points) > 0.5
    base = phantom.mixed(points, grey=900, white=700, csf=1200)
    labels = phantom.at(phantom.labels, points, order=0)[mask]

    motion = np.cumsum(random.normal(0, [0.015] * 3 + [3e-4] * 3, (length, 6)), axis=0)
    motion[random.integers(30, length - 10) :, 2] += 0.8  # one jolt, to be censored
    physiology = ndimage.gaussian_filter1d(random.standard_normal(length), 1.5) * 2
    gain = 1 + 0.005 * physiology + 0.004 * np.linspace(-1, 1, length)
    gain[:DUMMY_FRAMES] *= 1.15
    percent = np.column_stack([np.zeros(length), 0.01 * signal]).astype(np.float32)
    frames = np.empty((length, *grid.shape), np.int16)
    for at in range(length):
        frame = base * np.float32(gain[at])
        frame[mask] *= 1 + percent[at, labels]
        if raw:
            frame = undo(grid.like(frame), np.linalg.inv(rigid(motion[at], CENTRE)))
            frame = np.abs(frame + 8 * _noise(random, grid.shape))
        else:
            frame[mask] += 8 * _noise(random, labels.shape)
        frames[at] = frame

    steps = np.abs(np.diff(motion, axis=0)) @ np.repeat([1, 50], 3)
    confounds = dict(zip(MOTION, motion.T, strict=True))
    confounds["framewise_displacement"] = np.r_[np.nan, steps]
    for name, level in (("global_signal", 850), ("white_matter", 700), ("csf", 1200)):
        confounds[name] = level * gain + random.normal(0, 0.3, length)
    for at in range(DUMMY_FRAMES):
        confounds[f"non_steady_state_outlier{at:02d}"] = 1.0 * (np.arange(length) == at)
    return grid.like(np.moveaxis(frames, 0, -1)), grid.like(mask), confounds


def scheme(directions: int = DIRECTIONS, b: float = B_VALUE) -> Gradients:
    """Two baselines, then a spiral over one hemisphere."""
    height = (np.arange(directions) + 0.5) / directions
    angle = np.arange(directions) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    vectors = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    return Gradients(np.r_[0, 0, np.full(directions, b)], np.vstack([np.zeros((2, 3)), vectors]))


def dwi(
    phantom: Phantom,
    head: Head,
    random: np.random.Generator,
    *,
    raw: bool,
    mm: float = 3,
    gradients: Gradients | None = None,
) -> tuple[Volume, Volume, Gradients]:
    """The scan, its brain mask and gradients: a tensor in each bundle, isotropic elsewhere."""
    grid, gradients = field_of_view(mm, "RAS" if raw else "LPS"), gradients or scheme()
    points = head(world_points(grid))
    mask = phantom.at(phantom.brain, points) > 0.5
    decay = {
        b: phantom.mixed(points, grey=np.exp(-b * GREY) * 1000, white=np.exp(-b * EMPTY) * 700)
        for b in set(gradients.b)
    }
    fluid = phantom.mixed(points, csf=2000)
    inside = points[mask]
    fibres = [bundle.fibres(inside) for bundle in phantom.bundles]
    crossing = np.bincount(np.concatenate([voxels for voxels, _ in fibres]), minlength=len(inside))
    share = np.zeros(grid.shape, np.float32)
    share[mask] = 0.9 * (crossing > 0)

    volumes = np.empty((len(gradients.b), *grid.shape), np.int16)
    for at, (b, direction) in enumerate(zip(gradients.b, gradients.directions, strict=True)):
        motion = random_pose(random, 0.7, 0.7) if raw and at else np.eye(4)
        felt = head.moved(motion).linear[:3, :3] @ grid.affine[:3, :3] @ direction
        felt /= np.linalg.norm(felt) or 1
        signal = (1 - share) * (decay[b] + fluid * np.exp(-b * FLUID))
        along = np.zeros(len(inside))
        for voxels, tangents in fibres:
            along[voxels] += np.exp(-b * (RADIAL + (AXIAL - RADIAL) * (tangents @ felt) ** 2))
        signal[mask] += (share * (decay[0] + fluid / 2))[mask] * along / np.maximum(crossing, 1)
        if raw:
            signal = undo(grid.like(signal), np.linalg.inv(motion))
        noisy = np.ones(grid.shape, bool) if raw else mask
        real, imaginary = 15 * _noise(random, (2, int(noisy.sum())))
        signal[noisy] = np.hypot(signal[noisy] + real, imaginary)
        volumes[at] = signal
    return grid.like(np.moveaxis(volumes, 0, -1)), grid.like(mask), gradients
