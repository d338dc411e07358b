"""Detects a gradient table whose axes are flipped or swapped.

Fibres continue along their own direction, so the right table is the one under which a voxel's
principal axis best matches those of the voxels that it points at (Schilling et al. 2019).
"""

from itertools import permutations

import numpy as np

from steode.diffusion.tensor import Tensors
from steode.errors import InputError
from steode.imaging.nifti import Volume

MIN_FA = 0.25
SAMPLE = 6_000
MIN_Z = 4.0
"""Standard errors by which another table must win."""


def check_orientation(tensors: Tensors, mask: Volume, bvec: str) -> None:
    """Raise `InputError` if one of the 23 other tables fits the voxels of `mask` clearly better."""
    fibrous = np.flatnonzero((tensors.fa > MIN_FA) & (tensors.fa < 0.98))
    if len(fibrous) < 100:
        raise InputError(
            f"{bvec}: only {len(fibrous)} voxels are anisotropic with this table. "
            "Check that it belongs to this scan, and that the mask holds the brain."
        )
    voxels = np.argwhere(mask.data)[fibrous]
    chosen = np.arange(0, len(fibrous), max(1, len(fibrous) // SAMPLE))
    axes = tensors.axes(fibrous[chosen])
    shapes = tensors.matrices[fibrous] / tensors.md[fibrous, None, None] - np.eye(
        3, dtype=np.float32
    )
    shapes = np.vstack([shapes.reshape(-1, 9), np.zeros(9, np.float32)])
    rows = np.full(mask.shape, len(fibrous))
    rows[tuple(voxels.T)] = np.arange(len(fibrous))
    reach = 2 * mask.zooms.max() / mask.zooms

    scores = {}
    for order in permutations(range(3)):
        for flip in (None, 0, 1, 2):
            steps = axes[:, order] * np.where(np.arange(3) == flip, -1, 1) * reach
            ends = np.rint(voxels[chosen] + [steps, -steps]).astype(int).reshape(-1, 3)
            met = shapes[rows.ravel()[np.ravel_multi_index(ends.T, mask.shape, mode="clip")]]
            scores[order, flip] = np.einsum("snk,nk->n", met.reshape(2, -1, 9), shapes[chosen])
    order, flip = max(scores, key=lambda table: scores[table].mean())
    gain = scores[order, flip] - scores[(0, 1, 2), None]
    if gain.mean() > MIN_Z * gain.std() / np.sqrt(len(gain)) + 0.02 * scores[order, flip].mean():
        rows_text = ", ".join("-" * (at == flip) + "xyz"[axis] for at, axis in enumerate(order))
        raise InputError(
            f"{bvec}: the gradient table is flipped or its axes are swapped: fibres continue "
            f"better with the directions ({rows_text}) along the image's axes. Correct the "
            "table, and check which convention it follows."
        )
