"""Fibre distributions in the form that the tracker reads: a short list of directions a voxel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steode.compiled import in_chunks, kernel
from steode.diffusion.kernel import CUTOFF, EMPTY, LOBE_SHIFT, LOBES, SLOTS

_APART = np.cos(np.radians(45))


@dataclass(frozen=True)
class Fibres:
    slots: np.ndarray
    """Voxels x `SLOTS`: equally likely directions, each with its lobe in the high bits."""
    amplitudes: np.ndarray
    """Voxels x directions, as bytes; one more row, of zeros, stands for the outside."""
    density: np.ndarray
    """Voxels x `LOBES`: the integral of the distribution over each lobe."""
    directions: np.ndarray


@kernel
def _quantiles(
    amplitudes: np.ndarray,
    first: int,
    cosines: np.ndarray,
    cutoff: float,
    slots: np.ndarray,
    density: np.ndarray,
) -> None:
    """Fill each voxel's slots at evenly spaced quantiles of the squared amplitudes above `cutoff`.

    Squaring undoes some of the width that a lobe has from the harmonics' limited order alone.
    """
    above, peaks = np.empty(len(cosines), np.int64), np.empty(LOBES, np.int64)
    for voxel in range(len(amplitudes)):
        values, count, total = amplitudes[voxel], 0, 0.0
        for direction in range(len(values)):
            above[count] = direction
            count += values[direction] >= cutoff
        lobes = 0
        for _ in range(LOBES):
            top, height = -1, 0.0
            for direction in above[:count]:
                if values[direction] > height:
                    apart = True
                    for lobe in range(lobes):
                        apart &= cosines[peaks[lobe], direction] < _APART
                    if apart:
                        top, height = direction, values[direction]
            if top >= 0:
                peaks[lobes] = top
                lobes += 1
        for at in range(count):
            total += values[above[at]] ** 2
        slots[voxel] = EMPTY
        offset = (first + voxel) * 0.6180339887 % 1  # so that no direction is always rounded away
        filled, reached = 0, 0.0
        for at in range(count):
            direction, own = above[at], 0
            for lobe in range(1, lobes):
                if cosines[peaks[lobe], direction] > cosines[peaks[own], direction]:
                    own = lobe
            density[voxel, own] += values[direction] * 4 * np.pi / len(values)
            reached += values[direction] ** 2 * SLOTS / total
            while filled < SLOTS and filled + offset < reached:
                slots[voxel, filled] = direction | own << LOBE_SHIFT
                filled += 1


def tabulate(
    amplitudes: Callable[[slice], np.ndarray],
    voxels: int,
    directions: np.ndarray,
    *,
    cutoff: float,
    threads: int,
) -> Fibres:
    """`amplitudes` gives voxels x `directions` for a slice of voxels, in the threads."""
    slots, density = np.empty((voxels, SLOTS), np.uint16), np.zeros((voxels, LOBES), np.float32)
    levels = np.zeros((voxels + 1, len(directions)), np.uint8)
    cosines = np.abs(directions @ directions.T).astype(np.float32)

    def fill(rows: slice) -> None:
        values = np.ascontiguousarray(amplitudes(rows), np.float32)
        _quantiles(values, rows.start, cosines, cutoff, slots[rows], density[rows])
        levels[rows] = np.clip(values * (CUTOFF / cutoff) + 0.5, 0, 255)

    list(in_chunks(fill, voxels, 2_000, threads))
    return Fibres(slots, levels, density, directions)
