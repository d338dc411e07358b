"""Marchenko-Pastur PCA denoising (Veraart et al. 2016), on overlapping patches in batches."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from steode.compiled import in_chunks

MIN_VOLUMES = 10
STRIDE = 2


def _signal_only(patches: np.ndarray) -> np.ndarray:
    """Patches x voxels x volumes, without the components that random-matrix theory calls noise."""
    voxels, volumes = patches.shape[1:]
    means = patches.mean(axis=1, keepdims=True)
    centred = patches - means
    covariances = torch.from_numpy(centred.mT @ centred / voxels)
    values, vectors = (one.numpy() for one in torch.linalg.eigh(covariances))  # NumPy's is slower
    counts = np.arange(1, volumes + 1)
    # The lowest c eigenvalues are noise if they spread no wider than their mean allows.
    fits = (
        values - values[:, :1] <= 4 * np.sqrt(counts / voxels) * np.cumsum(values, axis=1) / counts
    )
    noise = volumes - fits[:, ::-1].argmax(axis=1)
    kept = (vectors * (counts > noise[:, None])[:, None, :])[..., noise.min() :]
    return np.asarray(centred @ kept @ kept.mT + means)


def mppca(data: np.ndarray, mask: np.ndarray, threads: int = 1) -> np.ndarray:
    """Denoise the patches that touch `mask`. Too few volumes or slices are left as they are."""
    side = next(side for side in range(5, 99, 2) if side**3 > data.shape[3])
    if data.shape[3] < MIN_VOLUMES or min(data.shape[:3]) < side:
        return data
    stride = max(STRIDE, side // 2)
    starts = [np.unique(np.r_[0 : size - side : stride, size - side]) for size in data.shape[:3]]
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).reshape(-1, 3)
    corners = corners[sliding_window_view(mask, (side,) * 3)[tuple(corners.T)].any(axis=(1, 2, 3))]
    data = np.ascontiguousarray(data)
    windows = sliding_window_view(data, (side,) * 3, axis=(0, 1, 2))

    def clean(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        patches = windows[tuple(corners[rows].T)].reshape(-1, data.shape[3], side**3).mT
        return corners[rows], _signal_only(patches).reshape(-1, side, side, side, data.shape[3])

    total, visits = np.zeros_like(data), np.zeros((*data.shape[:3], 1), np.float32)
    for places, patches in in_chunks(clean, len(corners), 100, threads):
        for (x, y, z), patch in zip(places, patches, strict=True):
            total[x : x + side, y : y + side, z : z + side] += patch
            visits[x : x + side, y : y + side, z : z + side] += 1
    np.divide(total, visits, out=total, where=visits > 0)
    np.copyto(total, data, where=visits == 0)
    return total
