"""Moving volumes between voxel grids that share a world space."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import scipy  # which loads ndimage on first use, so region means start sooner

from steode.imaging.nifti import Volume


def resample(volume: Volume, grid: Volume, *, order: int = 1) -> Volume:
    """`volume` on the grid of `grid`, zero outside its field of view. Order 0 suits labels."""
    if volume.shape == grid.shape and np.allclose(volume.affine, grid.affine, atol=1e-3):
        return volume
    mapping = np.linalg.solve(volume.affine, grid.affine)
    data = scipy.ndimage.affine_transform(
        volume.data, mapping, output_shape=grid.shape, order=order, mode="grid-constant"
    )
    return grid.like(data)


def pull(volume: Volume, grid: Volume, mapping: np.ndarray, *, order: int = 1) -> Volume:
    """`volume` on `grid`, whose world points `mapping` takes to those of `volume`."""
    return resample(Volume(volume.data, np.linalg.solve(mapping, volume.affine)), grid, order=order)


def along_axes(data: np.ndarray, filters: Iterable[np.ndarray]) -> np.ndarray:
    """A separable filter as one matrix product an axis, which is faster than SciPy's loops."""
    data = data.astype(np.float32, copy=False)
    for matrix in filters:
        data = np.tensordot(data, matrix, axes=(0, 1))
    return data


@lru_cache(32)
def gaussian(size: int, sigma: float, mode: str = "nearest") -> np.ndarray:
    """The matrix that smooths a line of `size` voxels."""
    return np.asarray(
        scipy.ndimage.gaussian_filter(np.eye(size, dtype=np.float32), (sigma, 0), mode=mode)
    )


def smooth(volume: Volume, sigma_mm: float | np.ndarray) -> Volume:
    return volume.like(
        along_axes(volume.data, map(gaussian, volume.shape, sigma_mm / volume.zooms, strict=True))
    )


def clip_outliers(volume: Volume) -> Volume:
    """Return `volume` with its lowest and highest 0.5% of intensities clipped."""
    return volume.like(np.clip(volume.data, *np.quantile(volume.data, [0.005, 0.995])))


def coarsen(volume: Volume, mm: float) -> Volume:
    """`volume` with no voxel edge shorter than `mm`, smoothed against aliasing."""
    factor = np.maximum(mm / volume.zooms, 1)
    if np.allclose(factor, 1, atol=0.02):
        return volume
    shape = np.floor((np.array(volume.shape) - 1) / factor).astype(int) + 1
    grid = Volume(np.empty(shape, np.uint8), volume.affine @ np.diag([*factor, 1]))
    return resample(smooth(volume, 0.42 * volume.zooms * np.sqrt(factor**2 - 1)), grid)


def _shifted(data: np.ndarray, affine: np.ndarray, first: np.ndarray) -> Volume:
    affine = affine.copy()
    affine[:3, 3] += affine[:3, :3] @ first
    return Volume(data, affine)


def pad(volume: Volume, mm: float) -> tuple[Volume, tuple[slice, ...]]:
    """`volume` with a margin of zeros, and the slices that take the margin off again."""
    margin = np.ceil(mm / volume.zooms).astype(int)
    padded = _shifted(np.pad(volume.data, [(m, m) for m in margin]), volume.affine, -margin)
    return padded, tuple(slice(m, m + n) for m, n in zip(margin, volume.shape, strict=True))


def crop(volume: Volume, mask: np.ndarray, mm: float) -> Volume:
    """The part of `volume` within `mm` of the bounding box of `mask`."""
    box = scipy.ndimage.find_objects(mask.astype(np.uint8))[0]
    margin = np.ceil(mm / volume.zooms).astype(int)
    first = np.maximum([side.start for side in box] - margin, 0)
    last = [side.stop for side in box] + margin
    return _shifted(volume.data[tuple(map(slice, first, last, strict=True))], volume.affine, first)


def depth(mask: Volume) -> np.ndarray:
    """Each voxel's distance in mm from the outside of `mask`."""
    return np.asarray(scipy.ndimage.distance_transform_edt(mask.data, sampling=mask.zooms))


def centre(mask: Volume) -> np.ndarray:
    """The centre of mass, in world mm."""
    return mask.affine[:3] @ [*scipy.ndimage.center_of_mass(mask.data), 1]


def world_points(grid: Volume) -> np.ndarray:
    """The centre of every voxel, in world mm."""
    voxels = np.moveaxis(np.indices(grid.shape), 0, -1)
    return np.asarray(voxels @ grid.affine[:3, :3].T + grid.affine[:3, 3])
