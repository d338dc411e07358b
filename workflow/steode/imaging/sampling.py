"""Interpolating a volume at many points, several times faster than SciPy does."""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from scipy import ndimage

from steode.compiled import kernel
from steode.imaging.grids import along_axes


@njit(inline="always")
def _place(mapping: Any, points: Any, at: int, axis: int, size: int) -> tuple[int, float]:
    """A mapped point's voxel along an axis, held within the volume, and how far past it lies."""
    row = mapping[axis]
    where = row[0] * points[at, 0] + row[1] * points[at, 1] + row[2] * points[at, 2] + row[3]
    where = min(max(where, 0.0), size - 1.0)
    return int(where), where - int(where)


@njit(inline="always")
def _spline(t: float) -> tuple[float, float, float, float]:
    u = 1 - t
    return u**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t**3 / 6


@kernel
def _sample(data: Any, mapping: Any, points: Any, cubic: bool, out: Any) -> None:
    """`data` has a margin of one voxel before each axis, and two after it."""
    for at in range(len(points)):
        i, x = _place(mapping, points, at, 0, data.shape[0] - 3)
        j, y = _place(mapping, points, at, 1, data.shape[1] - 3)
        k, z = _place(mapping, points, at, 2, data.shape[2] - 3)
        total = 0.0
        if cubic:
            across, down, deep = _spline(x), _spline(y), _spline(z)
            for a in range(4):
                for b in range(4):
                    line = data[np.uint64(i + a), np.uint64(j + b)]
                    value = 0.0
                    for c in range(4):
                        value += deep[c] * line[np.uint64(k + c)]
                    total += across[a] * down[b] * value
        else:
            for a in range(2):
                for b in range(2):
                    line = data[i + 1 + a, j + 1 + b]
                    weight = (x if a else 1 - x) * (y if b else 1 - y)
                    total += weight * ((1 - z) * line[k + 1] + z * line[k + 2])
        out[at] = total


@lru_cache(32)
def _prefilter(size: int) -> np.ndarray:
    """Values to spline coefficients, without the tails that would be slow subnormal numbers."""
    matrix = ndimage.spline_filter1d(np.eye(size), axis=0, mode="mirror")
    return np.where(np.abs(matrix) > 1e-9, matrix, 0).astype(np.float32)


class Interpolator:
    """Linear (order 1) or cubic-spline (order 3) values; outside, those of the nearest face."""

    def __init__(self, data: np.ndarray, order: int) -> None:
        self.cubic = order == 3
        data = along_axes(data, map(_prefilter, data.shape)) if self.cubic else data
        self.data = np.pad(np.ascontiguousarray(data, np.float32), (1, 2), "reflect")

    def __call__(self, points: np.ndarray, mapping: np.ndarray) -> np.ndarray:
        """The values at `points` (..., 3), which the 4 x 4 `mapping` takes to voxels."""
        out = np.empty(points.shape[:-1], np.float32)
        flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        _sample(self.data, np.ascontiguousarray(mapping, float), flat, self.cubic, out.reshape(-1))
        return out
