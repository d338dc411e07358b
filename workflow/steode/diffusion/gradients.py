"""Gradient tables: read in either convention, checked, and held along the image's axes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from steode.errors import InputError
from steode.tables import numbers, read_rows

BASELINE_B = 50.0
SHELL_GAP = 150.0
MIN_DIRECTIONS = 6


@dataclass(frozen=True)
class Gradients:
    b: np.ndarray
    """s/mm^2, one a volume."""
    directions: np.ndarray
    """Volumes x 3 unit vectors along the voxel axes; zero for a baseline."""

    @property
    def baselines(self) -> np.ndarray:
        return self.b <= BASELINE_B

    @property
    def shells(self) -> list[np.ndarray]:
        """The volumes of each group of like b-values above the baseline, the lowest first."""
        order = np.argsort(self.b, kind="stable")[self.baselines.sum() :]
        breaks = np.flatnonzero(np.diff(self.b[order]) > SHELL_GAP) + 1
        return [np.sort(shell) for shell in np.split(order, breaks)]

    def __getitem__(self, volumes: np.ndarray) -> Gradients:
        return Gradients(self.b[volumes], self.directions[volumes])


def _between_conventions(directions: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """BIDS and FSL negate x when the voxel axes are right-handed."""
    return directions * [-1 if np.linalg.det(affine) > 0 else 1, 1, 1]


def _read(path: Path) -> np.ndarray:
    rows = [numbers(cells, f"{path}, line {line}") for line, cells in read_rows(path)]
    if len({len(row) for row in rows}) > 1:
        raise InputError(f"{path}: its rows differ in length. Give each one value a volume.")
    return np.array(rows)


def read_gradients(
    bval: Path, bvec: Path, *, volumes: int, affine: np.ndarray, convention: str
) -> Gradients:
    """Read a table in the `bids` convention, or along the `image` axes as QSIPrep writes it."""
    b, directions = _read(bval).ravel(), _read(bvec)
    if len(b) != volumes or not (b >= 0).all():
        raise InputError(
            f"{bval}: {len(b)} values for {volumes} volumes. "
            "Give each volume one b-value, of 0 or more."
        )
    if directions.shape not in ((3, volumes), (volumes, 3)):
        raise InputError(
            f"{bvec}: {' x '.join(map(str, directions.shape))} values, but {volumes} volumes need "
            f"3 x {volumes}. Use the table that came with this scan."
        )
    directions = np.nan_to_num(directions.T if len(directions) == 3 else directions)
    weighted = b > BASELINE_B
    if weighted.all():
        raise InputError(
            f"{bval}: no baseline (b of {BASELINE_B:g} or less). Include the scan's b = 0 volumes."
        )
    lengths = np.linalg.norm(directions, axis=1)
    if (wrong := weighted & (np.abs(lengths - 1) > 0.1)).any():
        raise InputError(
            f"{bvec}: volume {wrong.argmax() + 1} has a direction of length "
            f"{lengths[wrong][0]:.2f}. Give unit vectors, and remove derived (trace, ADC) volumes."
        )
    directions = directions * weighted[:, None] / np.maximum(lengths, 0.5)[:, None]
    if convention == "bids":
        directions = _between_conventions(directions, affine)
    return Gradients(b, directions)


def determines_tensor(gradients: Gradients) -> bool:
    outer = np.einsum("ni,nj->nij", gradients.directions, gradients.directions).reshape(-1, 9)
    return bool(np.linalg.matrix_rank(outer, tol=1e-2) >= MIN_DIRECTIONS)


def check_directions(gradients: Gradients, bvec: Path) -> None:
    if not determines_tensor(gradients):
        raise InputError(
            f"{bvec}: fewer than {MIN_DIRECTIONS} independent diffusion directions. "
            "Tractography needs a full scan; name this one in `exclude`."
        )


def write_gradients(
    bval: Path, bvec: Path, gradients: Gradients, affine: np.ndarray | None
) -> None:
    """Write in the BIDS convention for an image with `affine` or, without one, along its axes."""
    directions = gradients.directions
    np.savetxt(bval, gradients.b[None], fmt="%g")
    np.savetxt(
        bvec,
        (directions if affine is None else _between_conventions(directions, affine)).T,
        fmt="%.6f",
    )
