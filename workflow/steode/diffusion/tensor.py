"""The diffusion tensor of many voxels at once."""

from dataclasses import dataclass

import numpy as np

from steode.compiled import in_chunks
from steode.diffusion.gradients import Gradients

MAX_B = 1500.0
_PAIRS = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])


@dataclass(frozen=True)
class Tensors:
    matrices: np.ndarray
    """Voxels x 3 x 3, in mm^2/s along the voxel axes."""
    fa: np.ndarray
    md: np.ndarray

    def axes(self, voxels: np.ndarray) -> np.ndarray:
        """The principal direction in the chosen voxels."""
        return np.linalg.eigh(self.matrices[voxels])[1][..., -1]


def fit_tensors(signal: np.ndarray, gradients: Gradients, threads: int = 1) -> Tensors:
    """Least squares on the log of voxels x volumes, from the low shells if they suffice."""
    low = gradients.b <= MAX_B
    used = np.flatnonzero(low if (low & ~gradients.baselines).sum() >= 12 else np.ones_like(low))
    x, y, z = gradients.directions[used].T
    terms = np.column_stack([x * x, 2 * x * y, y * y, 2 * x * z, 2 * y * z, z * z])
    solver = np.linalg.pinv(np.column_stack([-gradients.b[used, None] * terms, np.ones(len(used))]))
    floor = 1e-3 * float(signal[::97, used].mean())

    def fit(rows: slice) -> tuple[np.ndarray, ...]:
        matrices = (np.log(np.maximum(signal[rows][:, used], floor)) @ solver[:6].T)[:, _PAIRS]
        md = np.trace(matrices, axis1=1, axis2=2) / 3
        power = np.maximum(np.einsum("vij,vij->v", matrices, matrices), 1e-30)
        fa = np.sqrt(np.clip(1.5 * (1 - 3 * md**2 / power), 0, 1)) * (md > 1e-6)
        return matrices.astype(np.float32), fa.astype(np.float32), md.astype(np.float32)

    return Tensors(
        *map(np.concatenate, zip(*in_chunks(fit, len(signal), 20_000, threads), strict=True))
    )
