"""A scan's static connectivity."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from steode_model.cache import map_scans
from steode_model.data import Networks, kept_frames
from steode_model.devices import split_rows, use_fast_paths
from steode_model.matrix_functions import compute_logarithm, compute_square_roots
from steode_model.tensors import correlate_series

SHRINKAGE = 0.5
MIN_EIGENVALUE = 1e-3
MAX_RELIABILITY_SCANS = 1000


def upper(matrices: Tensor) -> Tensor:
    size = matrices.shape[-1]
    rows, columns = torch.triu_indices(size, size, offset=1, device=matrices.device)
    return matrices[..., rows, columns]


def compute_amplitudes(X: Networks, device: torch.device) -> Tensor:
    """Scans x N: each region's log standard deviation less the scan's median, so free of gain."""
    deviations = [
        np.where(np.ptp(frames, axis=0) > 0, frames.std(axis=0), np.nan)
        for frames in map(kept_frames, X.need("series"))
    ]
    logs = np.log(deviations)
    return torch.as_tensor(logs - np.nanmedian(logs, axis=1, keepdims=True), device=device).float()


def _apply_to_eigenvalues(matrices: Tensor, power: float | None = None) -> Tensor:
    """Return the matrix power or, without `power`, the matrix logarithm."""
    values, vectors = torch.linalg.eigh(matrices)
    values = values.clamp_min(MIN_EIGENVALUE)
    return (vectors * (values**power if power else values.log())[..., None, :]) @ vectors.mT


def project_to_tangent(
    correlations: Tensor, reference: Tensor, *, use_products: bool | None = None
) -> Tensor:
    """Return `logm(R^-1/2 C R^-1/2)` for each C of `correlations` and R `reference`.

    Both are shrunk towards the identity. NaN is missing: a scan that lacks regions is compared with
    the reference on the regions that it has. `use_products` selects matrix products in place of
    eigendecompositions, and is the default on a GPU.
    """
    eye, known = torch.eye(len(reference), device=reference.device), correlations.isfinite()
    shrunk, reference = (
        torch.lerp(matrices.nan_to_num(), eye, SHRINKAGE) for matrices in (correlations, reference)
    )
    present, pattern = known.diagonal(dim1=1, dim2=2).unique(dim=0, return_inverse=True)
    references = torch.where(present[:, :, None] & present[:, None], reference, eye)
    use_products = use_fast_paths(reference.device) if use_products is None else use_products
    if use_products:
        # These bounds also hold for every principal submatrix (Cauchy's interlacing theorem).
        eigenvalues = torch.linalg.eigvalsh(reference).tolist()
        lowest, highest = min(eigenvalues[0], 1), max(eigenvalues[-1], 1)
        use_products = lowest > MIN_EIGENVALUE  # a mean over incomplete scans can be indefinite
    if use_products:
        whitening = compute_square_roots(references, (lowest, highest))[1][pattern]
    else:
        whitening = _apply_to_eigenvalues(references, -0.5)[pattern]
    whitened = torch.where(known, whitening @ shrunk @ whitening, eye)
    if use_products:
        largest_shrunk = SHRINKAGE + (1 - SHRINKAGE) * len(eye)
        logarithm = compute_logarithm(whitened, (SHRINKAGE / highest, largest_shrunk / lowest))
    else:
        logarithm = _apply_to_eigenvalues(whitened)
    return torch.where(known, logarithm, torch.nan)


def tangent_space(series: Sequence[np.ndarray], reference: Tensor) -> Tensor:
    """Return `project_to_tangent` for the correlations of each scan's frames x regions."""
    return project_to_tangent(correlate_series(series, reference.device), reference)


def _correlate_half(X: Networks, device: torch.device, half: int) -> Tensor:
    halves = [np.array_split(kept_frames(scan), 2)[half] for scan in X.need("series")]
    return correlate_series(halves, device)


def compute_reliability(X: Networks, reference: Tensor) -> Tensor:
    """For each edge in tangent space, its correlation over scans between their two halves.

    Two standard errors are added, so that a small cohort's weights stay nearly even.
    """
    X, device = X[:: -(-len(X) // MAX_RELIABILITY_SCANS)], reference.device
    halves = []
    for half in range(2):
        chunks = (
            map_scans(_correlate_half, X[rows], device, half)
            for rows in split_rows(len(X), 2 * reference.numel(), device)
        )
        features = torch.cat([upper(project_to_tangent(chunk, reference)) for chunk in chunks])
        features = features.sub_(features.nanmean(dim=0)).nan_to_num_()
        halves.append(features.div_(features.square().sum(dim=0).sqrt().clamp_min(1e-20)))
    return halves[0].mul_(halves[1]).sum(dim=0).clamp_min(0) + 2 / len(X) ** 0.5
