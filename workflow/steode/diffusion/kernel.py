"""The compiled tracker: seeds in, the regions at each streamline's ends out.

Positions are voxel coordinates plus a half on a padded grid, so that truncating gives the voxel.
Every seed has its own random stream, which makes the result independent of threads.
"""

from typing import NamedTuple

import numpy as np

from steode.compiled import kernel
from steode.diffusion.constraints import CORTEX, DEEP, WHITE

SLOTS, LOBES, LOBE_SHIFT = 64, 3, 12
EMPTY = 2**LOBE_SHIFT - 1
CUTOFF = 20
"""The least amplitude that carries a streamline, in the units of `Field.amplitudes`."""
TRIALS = 48
"""A streamline ends when this many directions in a row are refused."""
U = np.uint64


class Field(NamedTuple):
    """All that the tracker reads. Volumes share one padded grid, but `tissue` is `fine` x finer."""

    rows: np.ndarray
    """Each voxel's row in `slots`, `amplitudes` and `fa`, or -1."""
    slots: np.ndarray
    amplitudes: np.ndarray
    directions: np.ndarray
    fa: np.ndarray
    log_weights: np.ndarray
    """For each lobe of each row."""
    seeds: np.ndarray
    """Voxels of `tissue` to start in."""
    tissue: np.ndarray
    fine: np.ndarray
    labels: np.ndarray
    search: np.ndarray
    """Offsets within reach of an end, and the least distance to each, the nearest first."""
    zooms: np.ndarray
    step: float
    substeps: int
    cosine: float
    min_steps: int
    max_steps: int
    radius: float
    anatomical: bool


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    state = (state ^ state >> U(30)) * U(0xBF58476D1CE4E5B9)
    state = (state ^ state >> U(27)) * U(0x94D049BB133111EB)
    return state ^ state >> U(31)


@kernel
def _uniform(bits: np.uint64, third: int) -> np.float32:
    """One of three numbers in [0, 1) from the same bits."""
    return np.float32(np.int32(bits >> U(16 * third + 16) & U(0xFFFF))) * np.float32(2**-16)


@kernel
def _amplitude(
    rows: np.ndarray, amplitudes: np.ndarray, x: float, y: float, z: float, way: int
) -> float:
    """The fibre distribution along one direction, interpolated between eight voxels."""
    i, j, k = int(x - 0.5), int(y - 0.5), int(z - 0.5)
    x, y, z, total = x - 0.5 - i, y - 0.5 - j, z - 0.5 - k, 0.0
    for a in range(2):
        for b in range(2):
            for c in range(2):
                share = (x if a else 1 - x) * (y if b else 1 - y) * (z if c else 1 - z)
                total += share * amplitudes[rows[U(i + a), U(j + b), U(k + c)], way]
    return total


@kernel
def _streamline(
    field: Field, key: np.uint64, origin: np.ndarray, points: np.ndarray, lobes: np.ndarray
) -> int:
    """Track both ways from a seed voxel; fill in the points and each step's lobe.

    Returns the number of steps, or 0 for a streamline that is rejected.
    """
    rows, slots, amplitudes = field.rows, field.slots, field.amplitudes
    directions, tissue = field.directions, field.tissue
    fx, fy, fz = field.fine[0], field.fine[1], field.fine[2]
    stride = field.step / field.substeps
    sx, sy, sz = stride / field.zooms[0], stride / field.zooms[1], stride / field.zooms[2]
    bits = _mix(key)
    x = (origin[0] + _uniform(bits, 0)) / fx
    y = (origin[1] + _uniform(bits, 1)) / fy
    z = (origin[2] + _uniform(bits, 2)) / fz
    points[0, 0], points[0, 1], points[0, 2] = x, y, z
    steps, dx, dy, dz = 0, 0.0, 0.0, 0.0
    firstx = firsty = firstz = 0.0
    for half in range(2):
        if half:  # turn what there is around, and go on from the seed
            if not steps:
                return 0
            x, y, z = points[0, 0], points[0, 1], points[0, 2]
            dx, dy, dz = -firstx, -firsty, -firstz
            for at in range((steps + 1) // 2):
                for axis in range(3):
                    points[at, axis], points[steps - at, axis] = (
                        points[steps - at, axis],
                        points[at, axis],
                    )
        here, moving = WHITE, True
        while moving and steps < field.max_steps:
            # A neighbour drawn at random is trilinear interpolation, on average.
            for _ in range(TRIALS):
                key += U(0x9E3779B97F4A7C15)
                bits = _mix(key)
                row = rows[
                    U(x + _uniform(bits, 0) - 0.5),
                    U(y + _uniform(bits, 1) - 0.5),
                    U(z + _uniform(bits, 2) - 0.5),
                ]
                if row < 0:
                    continue
                slot = slots[U(row), bits & U(SLOTS - 1)]
                if slot == EMPTY:
                    continue
                way = U(slot & EMPTY)
                along = dx * directions[way, 0] + dy * directions[way, 1] + dz * directions[way, 2]
                # The chance of a turn falls from 1, straight ahead, to 0 at the angle limit.
                chance = np.sqrt(np.float32(np.int32(bits >> U(6) & U(1023))) / 1024)
                if steps and abs(along) < field.cosine + chance * (1 - field.cosine):
                    continue
                sign = 1.0 if along >= 0 else -1.0
                ax, ay, az = (
                    sign * directions[way, 0],
                    sign * directions[way, 1],
                    sign * directions[way, 2],
                )
                # The fainter the fibres where it leads, the less likely it is taken.
                reach = field.substeps
                ahead = _amplitude(
                    rows,
                    amplitudes,
                    x + reach * ax * sx,
                    y + reach * ay * sy,
                    z + reach * az * sz,
                    way,
                )
                if ahead >= max(CUTOFF, _uniform(_mix(bits), 0) * amplitudes[row, way]):
                    break
            else:
                break
            dx, dy, dz = ax, ay, az
            if not steps:
                firstx, firsty, firstz = dx, dy, dz
            for _ in range(field.substeps):
                nx, ny, nz = x + dx * sx, y + dy * sy, z + dz * sz
                there = tissue[U(nx * fx), U(ny * fy), U(nz * fz)]
                if here == DEEP and there != DEEP:  # a nucleus may be entered, but not left
                    moving = False
                    break
                x, y, z, here = nx, ny, nz, there
                if here != WHITE and here != DEEP:
                    moving = False
                    break
            lobes[steps] = row * LOBES + (slot >> LOBE_SHIFT)
            steps += 1
            points[steps, 0], points[steps, 1], points[steps, 2] = x, y, z
        if field.anatomical and here != CORTEX and here != DEEP:
            return 0
    return steps if steps >= field.min_steps else 0


@kernel
def _region(field: Field, point: np.ndarray) -> int:
    """The label of the nearest labelled voxel's centre within the radius, or 0."""
    best, label = field.radius**2, 0
    i, j, k = int(point[0]), int(point[1]), int(point[2])
    for at in range(len(field.search)):
        if field.search[at, 3] ** 2 > best:
            break
        x, y, z = (
            i + int(field.search[at, 0]),
            j + int(field.search[at, 1]),
            k + int(field.search[at, 2]),
        )
        if field.labels[x, y, z]:
            distance = (
                ((x + 0.5 - point[0]) * field.zooms[0]) ** 2
                + ((y + 0.5 - point[1]) * field.zooms[1]) ** 2
                + ((z + 0.5 - point[2]) * field.zooms[2]) ** 2
            )
            if distance < best:
                best, label = distance, field.labels[x, y, z]
    return label


@kernel
def track(
    field: Field,
    stream: int,
    first: int,
    total: int,
    results: np.ndarray,
    points: np.ndarray,
    lobes: np.ndarray,
) -> None:
    """Track seeds `first` onwards of `total`, which are spread evenly over the seed voxels.

    A row of `results` gets the steps, both regions, the length in mm, the mean FA and the weight.
    `points` and `lobes` have a row for each seed, or one row that is used again and again.
    """
    base = _mix(U(stream) + U(1))
    for at in range(len(results)):
        key = _mix(base + U(first + at))
        origin = field.seeds[int((first + at + _uniform(key, 0)) / total * len(field.seeds))]
        path, visited = points[at % len(points)], lobes[at % len(lobes)]
        steps = _streamline(field, key, origin, path, visited)
        results[at, 0] = steps
        if not steps:
            continue
        results[at, 1], results[at, 2] = _region(field, path[0]), _region(field, path[steps])
        length, fa, log_weight = (steps - 2) * field.step, 0.0, 0.0
        for end, inner in ((0, 1), (steps, steps - 1)):  # the last steps may be cut short
            squared = 0.0
            for axis in range(3):
                squared += ((path[end, axis] - path[inner, axis]) * field.zooms[axis]) ** 2
            length += np.sqrt(squared)
        for lobe in visited[:steps]:
            fa += field.fa[lobe // LOBES]
            log_weight += field.log_weights[lobe]
        results[at, 3], results[at, 4], results[at, 5] = (
            length,
            fa / steps,
            np.exp(log_weight / steps),
        )
