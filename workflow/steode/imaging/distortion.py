"""Susceptibility distortion: one smooth field, which shifts signal along phase encoding.

The point x of the corrected image was recorded in a run at `pose(x) + field(x) * encoding`,
with its brightness divided by the local stretch. The field and the poses are those that make
the runs' baselines agree with each other or, given tissue maps, with the anatomy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.interpolate import BSpline
from torch import Tensor
from torch.nn import functional

from steode.imaging import itk
from steode.imaging.grids import centre, coarsen, depth, gaussian, resample, smooth, world_points
from steode.imaging.motion import rigid
from steode.imaging.nifti import Volume
from steode.imaging.registration import align
from steode.imaging.scanfiles import Anatomy

MM = 2.5
PAIR_LEVELS = ((40.0, 6.0), (20.0, 3.0), (10.0, 1.5), (6.0, 0.5))
"""Knot spacing and smoothing, in mm."""
ANATOMY_LEVELS = ((40.0, 4.0), (24.0, 2.0), (14.0, 1.5))
PAIR_STIFFNESS, ANATOMY_STIFFNESS = 0.02, 0.03
PAIR_ITERATIONS, ANATOMY_ITERATIONS = 30, 15
DETAIL_MM = 8.0
RIMS_MM = (2.5, 5.0)
_RADIUS_MM = 50.0


@dataclass(frozen=True)
class Distortion:
    field: Volume
    """In mm, for an `encoding` of unit length."""
    poses: np.ndarray
    """For each run, the rigid mapping from the corrected image."""


def _tensor(array: np.ndarray) -> Tensor:
    return torch.as_tensor(np.ascontiguousarray(array), dtype=torch.float32)


def _splines(size: int, spacing: float) -> Tensor:
    knots = spacing * np.arange(-3, np.ceil(size / spacing) + 4)
    return _tensor(BSpline.design_matrix(np.arange(size), knots, 3).toarray())


def _sample(image: Volume, points: Tensor) -> tuple[Tensor, Tensor]:
    """Values at world points, and whether each lies in the field of view."""
    scale = np.diag([*(2 / np.maximum(np.array(image.shape) - 1, 1)), 1])
    matrix = _tensor(scale @ np.linalg.inv(image.affine))
    places = (points @ matrix[:3, :3].T + matrix[:3, 3] - 1).flip(-1)
    values = functional.grid_sample(
        _tensor(image.data)[None, None], places[None], "bilinear", "border", True
    )
    return values[0, 0], (places.abs() <= 1.001).all(dim=-1)


class _Problem:
    def __init__(self, grid: Volume, region: np.ndarray, encodings: np.ndarray) -> None:
        self.grid, self.pivot = grid, centre(grid.like(region))
        self.arms, self.region = _tensor(world_points(grid) - self.pivot), _tensor(region)
        self.encodings = _tensor(encodings)
        self.along_axes = _tensor(encodings @ (grid.affine[:3, :3] / grid.zooms))

    def corrected(
        self, images: Sequence[Volume], field: Tensor, poses: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each run's corrected image, the voxels that count, and the field's roughness."""
        slopes = torch.stack(torch.gradient(field, spacing=self.grid.zooms.tolist()), dim=-1)
        results, weight = [], self.region
        for image, pose, encoding, along in zip(
            images, poses, self.encodings, self.along_axes, strict=True
        ):
            turn = torch.linalg.matrix_exp(
                torch.linalg.cross(torch.eye(3), pose[None, 3:] / _RADIUS_MM)
            )
            points = (
                self.arms @ turn.T + pose[:3] + _tensor(self.pivot) + field[..., None] * encoding
            )
            values, inside = _sample(image, points)
            stretch = 1 + slopes @ along
            results.append((values * stretch.clamp_min(0.05) + 0.05).sqrt())
            weight = weight * inside
        folding = (slopes @ self.along_axes.T + 0.8).clamp_max(0).square().sum()
        return (
            torch.stack(results),
            weight,
            (slopes.square().sum() + 100 * folding) / self.region.sum(),
        )


def _detail(images: Tensor, weight: Tensor, zooms: np.ndarray) -> Tensor:
    """Images x voxels, less their local means within `weight`."""
    sums = torch.cat([images * weight, weight[None]])
    for zoom in zooms:
        blur = _tensor(gaussian(sums.shape[1], DETAIL_MM / zoom, "constant"))
        sums = torch.tensordot(sums, blur, dims=([1], [0]))
    return (images - sums[:-1] / sums[-1].clamp_min(1e-6)).flatten(1)


def _mismatch(images: Tensor, weight: Tensor, maps: Tensor | None, zooms: np.ndarray) -> Tensor:
    """Mean squared difference from the runs' mean, or from the best mix of the anatomy's maps.

    Only detail is compared with the anatomy, or the field would bend to explain coil bias.
    """
    if maps is None:
        residual = (images - images.mean(dim=0)).flatten(1)
    else:
        values, terms = _detail(images, weight, zooms), _detail(maps, weight, zooms)
        weighted = terms * weight.flatten()
        normal = weighted @ terms.T + 1e-3 * torch.eye(len(terms))
        residual = values - torch.linalg.solve(normal, weighted @ values.T).T @ terms
    return (residual.square() * weight.flatten()).sum() / (weight.sum() * len(images))


def _anatomy_maps(tissues: Sequence[Volume], grid: Volume) -> list[Volume]:
    """The tissue maps, each split by depth: the rim of a brain mask holds dura, which a T1w
    shows as grey matter or fluid and a baseline as dark."""
    inside = depth(tissues[0].like(np.sum([t.data for t in tissues], axis=0) > 0.5))
    layer = np.digitize(inside, RIMS_MM, right=True)
    layers = [t.like(t.data * (layer == at)) for t in tissues for at in range(len(RIMS_MM) + 1)]
    return [resample(coarsen(one, MM), grid) for one in layers]


def estimate_distortion(
    baselines: Sequence[Volume],
    encodings: np.ndarray,
    starts: np.ndarray,
    mask: np.ndarray,
    tissues: Sequence[Volume] | None = None,
) -> Distortion:
    """Fit the field and poses on the first baseline's grid, within about 9 mm of `mask`.

    `encodings` holds each run's phase-encoding vector in world space, with its sign and scaled
    by its readout time; with all zeros, only the poses are fitted. `starts` are first guesses at
    the poses' shifts. `tissues` must be rigidly aligned to the first baseline.
    """
    level = np.median(baselines[0].data[mask])
    images = [coarsen(image.like(np.maximum(image.data, 0) / level), MM) for image in baselines]
    grid = images[0]
    inside = resample(baselines[0].like(mask), grid, order=0).data
    margin = round((4.0 if tissues else 9.0) / grid.zooms.mean())
    problem = _Problem(grid, ndimage.binary_dilation(inside, iterations=max(margin, 1)), encodings)
    field = torch.zeros(grid.shape)
    poses = _tensor(np.column_stack([starts, np.zeros_like(starts)]))
    anatomy = _anatomy_maps(tissues, grid) if tissues else []
    for spacing, sigma in ANATOMY_LEVELS if tissues else PAIR_LEVELS:
        maps = _tensor(np.array([smooth(one, sigma).data for one in anatomy])) if tissues else None
        field, poses = _refine(
            problem, [smooth(i, sigma) for i in images], maps, field, poses, spacing
        )
    matrices = [
        rigid(pose / np.repeat([1, _RADIUS_MM], 3), problem.pivot) for pose in poses.numpy()
    ]
    return Distortion(grid.like(field.numpy()), np.array(matrices))


def against_anatomy(
    baselines: Sequence[Volume],
    masks: Sequence[np.ndarray],
    encodings: np.ndarray,
    starts: np.ndarray,
    anatomy: Anatomy,
) -> Distortion:
    """As `estimate_distortion`, with a T1w that has yet to be aligned."""
    flat = [
        b.like(b.data / itk.estimate_bias_field(b, m).data)
        for b, m in zip(baselines, masks, strict=True)
    ]
    mapping, _ = align(flat[0].like(flat[0].data * masks[0]), anatomy[0], same_head=True)
    tissues = [Volume(t.data, np.linalg.solve(mapping, t.affine)) for t in anatomy[1]]
    return estimate_distortion(flat, encodings, starts, masks[0], tissues)


def _refine(
    problem: _Problem,
    images: Sequence[Volume],
    maps: Tensor | None,
    field: Tensor,
    poses: Tensor,
    spacing: float,
) -> tuple[Tensor, Tensor]:
    """Add a spline with knots `spacing` mm apart to the field, and adjust the poses."""
    grid = problem.grid
    bases = [
        _splines(size, spacing / zoom) for size, zoom in zip(grid.shape, grid.zooms, strict=True)
    ]
    knots = torch.zeros([basis.shape[1] for basis in bases], requires_grad=True)
    moves = torch.zeros_like(poses, requires_grad=True)
    free = torch.ones(len(poses), 1)
    free[0] = float(maps is not None)  # without an anatomy, the first run fixes the frame
    gain = 0.3 * knots.numel() ** 0.5  # a knot then moves about as much of the image as a pose does

    def current() -> tuple[Tensor, Tensor]:
        added = knots
        for basis in bases:
            added = torch.tensordot(added, basis, dims=([0], [1]))
        return field + gain * added, poses + free * moves

    def loss() -> Tensor:
        optimiser.zero_grad()
        corrected, weight, roughness = problem.corrected(images, *current())
        stiffness = PAIR_STIFFNESS if maps is None else ANATOMY_STIFFNESS
        total = 1e3 * (_mismatch(corrected, weight, maps, grid.zooms) + stiffness * roughness)
        total.backward()
        return total

    optimiser = torch.optim.LBFGS(
        [knots, moves],
        max_iter=PAIR_ITERATIONS if maps is None else ANATOMY_ITERATIONS,
        history_size=10,
        line_search_fn="strong_wolfe",
    )
    optimiser.step(loss)
    with torch.no_grad():
        return current()
