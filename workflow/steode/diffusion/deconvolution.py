"""DIPY's deconvolution models, set up for a scan and solved for many voxels at once."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from dipy.core.gradients import gradient_table
from dipy.data import default_sphere, small_sphere
from dipy.reconst.csdeconv import AxSymShResponse, ConstrainedSphericalDeconvModel
from dipy.reconst.shm import real_sh_descoteaux

from steode.diffusion.gradients import BASELINE_B, Gradients
from steode.diffusion.responses import fibre_response, single_fibre_voxels, tissue_responses
from steode.diffusion.solver import Solver
from steode.diffusion.tensor import Tensors

SPHERE = default_sphere
MIN_SHELL_DIRECTIONS = 6
_ISOTROPIC = 2


def harmonic_order(directions: np.ndarray) -> int:
    """The order that a shell supports. The constraint resolves a third more terms than it has."""
    alike = np.abs(directions @ directions.T) > np.cos(np.radians(5))
    distinct = len(directions) - np.triu(alike, k=1).any(axis=0).sum()
    return 8 if distinct >= 45 else 6 if distinct >= 20 else 4


def is_multi_shell(gradients: Gradients) -> bool:
    return sum(len(shell) >= MIN_SHELL_DIRECTIONS for shell in gradients.shells) > 1


@dataclass(frozen=True)
class Deconvolution:
    model: Any
    """The DIPY model, whose own `fit` gives the same result one voxel at a time."""
    volumes: np.ndarray
    """The volumes that the solver reads."""
    solver: Solver
    order: int
    tissues: int

    def harmonics(self, signal: np.ndarray) -> np.ndarray:
        """Voxels x all volumes to the fibre distributions, in DIPY's legacy Descoteaux basis."""
        return self.solver(signal[:, self.volumes])[:, self.tissues - 1 :]


def basis(order: int) -> np.ndarray:
    """Harmonics x the directions of `SPHERE`."""
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        return np.asarray(real_sh_descoteaux(order, SPHERE.theta, SPHERE.phi)[0].T)


def _table(gradients: Gradients) -> Any:
    return gradient_table(gradients.b, bvecs=gradients.directions, b0_threshold=BASELINE_B)


def _single_shell(
    signal: np.ndarray, gradients: Gradients, tensors: Tensors, deep: np.ndarray
) -> Deconvolution:
    shell = max(gradients.shells, key=len)
    directions = gradients.directions[shell]
    order, fibre = harmonic_order(directions), single_fibre_voxels(tensors, deep)
    response = fibre_response(signal[fibre][:, shell], tensors.axes(fibre), directions, order)
    model = ConstrainedSphericalDeconvModel(
        _table(gradients[shell]), AxSymShResponse(1, response), sh_order_max=order
    )
    design = model.R.diagonal() * model.B_dwi
    # Directions that leave some harmonics undetermined need a ridge, or those follow the noise.
    determined = np.linalg.matrix_rank(model.B_dwi, rtol=0.02) == design.shape[1]
    ridge = 1e-12 if determined else 2e-4
    return Deconvolution(
        model, shell, Solver(design, model.B_reg, (1.0,), model.tau, 15, ridge), order, 1
    )


def _multi_tissue(
    signal: np.ndarray, gradients: Gradients, tensors: Tensors, deep: np.ndarray
) -> Deconvolution:
    from dipy.reconst.mcsd import MultiShellDeconvModel, MultiShellResponse  # slow to import

    order = harmonic_order(gradients.directions[~gradients.baselines])
    levels = np.array([0, *(gradients.b[shell].mean() for shell in gradients.shells)])
    response = MultiShellResponse(
        tissue_responses(signal, gradients, tensors, deep, order), order, levels
    )
    model = MultiShellDeconvModel(_table(gradients), response, small_sphere, sh_order_max=order)
    terms = _ISOTROPIC + (order + 1) * (order + 2) // 2
    design = model.predict(np.eye(terms)).T
    amplitudes = np.zeros((_ISOTROPIC + len(small_sphere.theta), terms))
    amplitudes[:_ISOTROPIC, :_ISOTROPIC] = 4 * np.eye(_ISOTROPIC)
    amplitudes[_ISOTROPIC:, _ISOTROPIC:] = real_sh_descoteaux(
        order, small_sphere.theta, small_sphere.phi
    )[0]
    # DIPY's hard constraint is the limit of an ever heavier penalty.
    scale = np.sum(design[:, _ISOTROPIC:] ** 2) / np.sum(amplitudes**2)
    weights = tuple(scale * weight for weight in (0.1, 3, 100, 3000))
    solver = Solver(design, amplitudes, weights, 0.0, _ISOTROPIC + 15, 1e-10)
    return Deconvolution(model, np.arange(len(design)), solver, order, _ISOTROPIC + 1)


def deconvolution(
    signal: np.ndarray, gradients: Gradients, tensors: Tensors, deep: np.ndarray
) -> Deconvolution:
    """Multi-tissue for two or more shells, else single-shell. Responses come from `deep` voxels."""
    with warnings.catch_warnings(action="ignore"):  # of super-resolution and of the legacy basis
        return (_multi_tissue if is_multi_shell(gradients) else _single_shell)(
            signal, gradients, tensors, deep
        )
