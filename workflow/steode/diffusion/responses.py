"""The signal of one fibre population, and of grey matter and fluid, measured in the scan."""

import numpy as np
from scipy.special import eval_legendre

from steode.diffusion.gradients import Gradients
from steode.diffusion.tensor import Tensors

VOXELS = 300
Y00 = 0.5 / np.sqrt(np.pi)


def _highest(score: np.ndarray, most: int = VOXELS) -> np.ndarray:
    most = min(most, max(1, len(score) // 50))
    return np.sort(np.argpartition(score, -most)[-most:])


def single_fibre_voxels(tensors: Tensors, deep: np.ndarray) -> np.ndarray:
    """The most anisotropic voxels away from the brain's edge, whatever their FA.

    Noise also raises FA, but then with a diffusivity that is unlike the others'.
    """
    typical = np.median(tensors.md[_highest(tensors.fa * deep, 10 * VOXELS)])
    return _highest(
        tensors.fa * (deep & (tensors.fa < 0.98) & (np.abs(tensors.md / typical - 1) < 0.3))
    )


def fibre_response(
    signal: np.ndarray, axes: np.ndarray, directions: np.ndarray, order: int
) -> np.ndarray:
    """Zonal harmonic coefficients of one shell's signal around each voxel's fibre axis."""
    degrees = np.arange(0, order + 1, 2)
    cosines = (axes @ directions.T).reshape(-1, 1)
    basis = Y00 * np.sqrt(2 * degrees + 1) * eval_legendre(degrees, cosines)
    return np.asarray(np.linalg.lstsq(basis, signal.ravel().astype(float))[0])


def tissue_responses(
    signal: np.ndarray, gradients: Gradients, tensors: Tensors, deep: np.ndarray, order: int
) -> np.ndarray:
    """Shells x (fluid, grey matter, the fibre's harmonics), baseline first, as DIPY takes them."""
    fibre = single_fibre_voxels(tensors, deep)
    isotropic = deep & (tensors.fa < 0.2)
    baseline = signal[:, gradients.baselines].mean(axis=1)
    fluid = _highest(tensors.md * baseline * isotropic)
    # Grey matter diffuses about as white matter does; anything faster holds fluid.
    grey = _highest(
        -np.abs(tensors.md / np.median(tensors.md[fibre]) - 1.05) - 10.0 * ~isotropic, 3 * VOXELS
    )
    rows = []
    for shell in (np.flatnonzero(gradients.baselines), *gradients.shells):
        own = 0 if gradients.baselines[shell[0]] else order
        white = fibre_response(
            signal[fibre][:, shell], tensors.axes(fibre), gradients.directions[shell], own
        )
        means = [signal[voxels][:, shell].mean() / Y00 for voxels in (fluid, grey)]
        rows.append([*means, *white, *[0] * ((order - own) // 2)])
    return np.array(rows)
