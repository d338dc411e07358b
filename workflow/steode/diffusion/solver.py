"""Least squares with a penalty on negative amplitudes, for many voxels: DIPY's CSD, compiled."""

from dataclasses import dataclass

import numpy as np

from steode.compiled import kernel

MAX_ITERATIONS = 50


@kernel
def _solve(matrix: np.ndarray, right: np.ndarray, factor: np.ndarray, out: np.ndarray) -> None:
    """Cholesky's method; `matrix` is the packed lower triangle, row by row."""
    size = len(right)
    for row in range(size):
        for column in range(row + 1):
            total = matrix[row * (row + 1) // 2 + column]
            for inner in range(column):
                total -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = total * factor[column, column]
            else:
                factor[row, row] = 1 / np.sqrt(max(total, 1e-300))
        total = right[row]
        for inner in range(row):
            total -= factor[row, inner] * out[inner]
        out[row] = total * factor[row, row]
    for row in range(size - 1, -1, -1):
        out[row] *= factor[row, row]
        for inner in range(row):
            out[inner] -= factor[row, inner] * out[row]


@kernel
def _evaluate(amplitudes: np.ndarray, fit: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for term in range(len(fit)):
        for at in range(len(out)):
            out[at] += amplitudes[term, at] * fit[term]


@kernel
def _best_share(
    normal: np.ndarray,
    right: np.ndarray,
    weight: float,
    fit: np.ndarray,
    step: np.ndarray,
    values: np.ndarray,
    change: np.ndarray,
) -> float:
    """The share of `step` at which the cost is least, by bisection of its slope."""
    start, curvature = 0.0, 0.0
    for row in range(len(fit)):
        start -= step[row] * right[row]
        for column in range(row + 1):
            entry = normal[row * (row + 1) // 2 + column] * (0.5 if column == row else 1.0)
            start += entry * (step[row] * fit[column] + step[column] * fit[row])
            curvature += 2 * entry * step[row] * step[column]
    low, high, share = 0.0, 1.0, 1.0
    for _ in range(16):
        slope = start + curvature * share
        for at in range(len(values)):
            slope += weight * min(values[at] + share * change[at], 0.0) * change[at]
        low, high = (low, share) if slope > 1e-9 * curvature else (share, high)
        if low == 1:
            break
        share = (low + high) / 2
    return high


@kernel
def _iterate(
    fits: np.ndarray,
    rights: np.ndarray,
    floors: np.ndarray,
    normal: np.ndarray,
    amplitudes: np.ndarray,
    outers: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Improve `fits` in place, until the set of amplitudes below the floor stops changing.

    Under the later, heavier weights whole steps would cycle, so each is cut to its best length.
    """
    size, count = amplitudes.shape
    factor, step = np.zeros((size, size)), np.empty(size)
    values, change = np.empty(count), np.empty(count)
    penalty, matrix = np.empty(len(normal)), np.empty(len(normal))
    low = np.empty(count, np.bool_)
    for voxel in range(len(fits)):
        fit, right = fits[voxel], rights[voxel]
        low[:] = False
        penalty[:] = 0
        _evaluate(amplitudes, fit, values)
        for weight in weights:
            for iteration in range(MAX_ITERATIONS):
                changed = iteration == 0
                for at in range(count):
                    if (values[at] < floors[voxel]) != low[at]:
                        low[at], changed = not low[at], True
                        sign = 1.0 if low[at] else -1.0
                        for entry in range(len(penalty)):
                            penalty[entry] += sign * outers[at, entry]
                if not changed:
                    break
                for entry in range(len(penalty)):
                    matrix[entry] = normal[entry] + weight * penalty[entry]
                _solve(matrix, right, factor, step)
                step -= fit
                _evaluate(amplitudes, step, change)
                share = 1.0
                if weight > weights[0]:
                    share = _best_share(normal, right, weight, fit, step, values, change)
                for term in range(size):
                    fit[term] += share * step[term]
                for at in range(count):
                    values[at] += share * change[at]


@dataclass
class Solver:
    """Minimises `|design c - signal|^2 + weight |amplitudes c|^2`, the latter over low ones."""

    design: np.ndarray
    amplitudes: np.ndarray
    weights: tuple[float, ...]
    """Taken in turn; rising weights approach a hard constraint."""
    floor: float
    """An amplitude is low below this share of the mean amplitude."""
    smooth_terms: int
    """How many coefficients the first guess keeps."""
    ridge: float

    def __post_init__(self) -> None:
        normal = self.design.T @ self.design
        normal += self.ridge * normal.diagonal().max() * np.eye(len(normal))
        rows, columns = np.tril_indices(len(normal))
        outers = np.ascontiguousarray(self.amplitudes[:, rows] * self.amplitudes[:, columns])
        self._arrays = normal[rows, columns], np.ascontiguousarray(self.amplitudes.T), outers
        self._inverse = np.linalg.inv(normal)

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        """Voxels x volumes to voxels x coefficients."""
        rights = signal.astype(float) @ self.design
        fits = rights @ self._inverse
        fits[:, self.smooth_terms :] = 0
        floors = self.floor * self.amplitudes[0, 0] * fits[:, 0]
        _iterate(fits, rights, floors, *self._arrays, np.array(self.weights, float))
        return fits
