"""Functions of batches of symmetric positive definite matrices, by matrix products alone.

A GPU decomposes such matrices one at a time, but multiplies a whole batch at once. The number of
products depends only on `bounds`, an interval that contains every eigenvalue.
"""

import math

import torch
from torch import Tensor

Bounds = tuple[float, float]
TOLERANCE = 1e-7
MAX_SERIES_CONDITION = 20.0
"""Square roots are taken until the condition number is at most this."""
UPPER_MARGIN = 1.2
"""The scaled iteration loses precision on eigenvalues at the upper bound."""


def _add_identity(matrices: Tensor, scale: float) -> Tensor:
    matrices.diagonal(dim1=-2, dim2=-1).add_(scale)
    return matrices


def compute_square_roots(matrices: Tensor, bounds: Bounds) -> tuple[Tensor, Tensor]:
    """Return `A^(1/2)` and `A^(-1/2)` for each matrix A of a batch x N x N tensor.

    This is the coupled Newton-Schulz iteration, with each step scaled so that it maps both ends
    of the spectrum to the same value.
    """
    scale = UPPER_MARGIN * bounds[1]
    smallest = math.sqrt(bounds[0] / scale)
    root, inverse_root = matrices / scale, _add_identity(torch.zeros_like(matrices), 1)
    while 1 - smallest > TOLERANCE:
        gain = math.sqrt(3 / (1 + smallest + smallest**2))
        update = torch.baddbmm(root, inverse_root, root, beta=0, alpha=-(gain**3) / 2)
        update = _add_identity(update, 1.5 * gain)
        root, inverse_root = root @ update, update @ inverse_root
        smallest *= gain * (3 - (gain * smallest) ** 2) / 2
    return root.mul_(scale**0.5), inverse_root.mul_(scale**-0.5)


def compute_logarithm(matrices: Tensor, bounds: Bounds) -> Tensor:
    """Return the logarithm of each matrix of a batch x N x N tensor.

    It uses `log A = 2 log A^(1/2)` and then the Chebyshev series of the logarithm.
    """
    lower, upper = bounds
    if upper / lower > MAX_SERIES_CONDITION:
        root, _ = compute_square_roots(matrices, bounds)
        return compute_logarithm(root, (lower**0.5, upper**0.5)).mul_(2)
    upper *= UPPER_MARGIN
    ratio = (upper**0.5 - lower**0.5) / (upper**0.5 + lower**0.5)
    degree = math.ceil(math.log(TOLERANCE) / math.log(ratio))
    argument = _add_identity(matrices * (2 / (upper - lower)), -(upper + lower) / (upper - lower))
    current, previous = torch.zeros_like(matrices), torch.zeros_like(matrices)
    for order in range(degree, 0, -1):  # Clenshaw's recurrence
        previous.baddbmm_(argument, current, beta=-1, alpha=2)
        current, previous = _add_identity(previous, -2 * (-ratio) ** order / order), current
    constant = 2 * math.log((upper**0.5 + lower**0.5) / 2)
    logarithm = _add_identity(previous.baddbmm_(argument, current, beta=-1), constant)
    return (logarithm + logarithm.mT) / 2
