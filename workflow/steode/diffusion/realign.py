"""Head motion and eddy currents within one run, where no two volumes have the same contrast."""

import numpy as np
from scipy.spatial.transform import Rotation

from steode.diffusion.gradients import Gradients
from steode.imaging.grids import centre, coarsen, resample
from steode.imaging.linear import Level, register_linear
from steode.imaging.motion import Aligner, shear, undo
from steode.imaging.nifti import Volume

MM = 3.0
PASSES = 4
MIN_EDDY_VOLUMES = 10
_ACROSS_CONTRASTS = (
    Level(False, 2, 2, 20_000, 1, 0.02, 100),
    Level(False, 1, 1, 75_000, 0.25, 0.01, 80),
)


def _predictors(directions: np.ndarray) -> np.ndarray:
    """Row v weighs the other volumes of a shell to predict volume v, by kernel regression."""
    kernel = 4 + np.exp(3 * ((directions @ directions.T) ** 2 - 1))
    precision = np.linalg.inv(kernel + 3 * np.eye(len(kernel)))
    return np.asarray(np.eye(len(kernel)) - precision / np.diag(precision)[:, None])


def head_rotation(mapping: np.ndarray, encoding: np.ndarray | None) -> np.ndarray:
    """The rotation in a mapping that may also be sheared along `encoding`."""
    if encoding is None:
        return mapping[:3, :3]
    across = np.linalg.svd(encoding[None])[2][1:]  # the shear leaves these components alone
    return Rotation.align_vectors(across, across @ mapping[:3, :3])[0].as_matrix()


def _linear_in_gradient(
    mappings: np.ndarray, directions: np.ndarray, encoding: np.ndarray, pivot: np.ndarray
) -> np.ndarray:
    """Replace each volume's noisy shear by a linear function of its gradient, as eddies are."""
    slopes = np.array(
        [head_rotation(m, encoding) @ m[:3, :3].T @ encoding - encoding for m in mappings]
    )
    design = np.column_stack([directions, np.ones(len(directions))])
    fitted = directions @ np.linalg.lstsq(design, slopes)[0][:3]
    for mapping, slope in zip(mappings, fitted, strict=True):
        place = mapping[:3] @ [*pivot, 1]
        mapping[:3, :3] = head_rotation(mapping, encoding)
        mapping[:3, 3] = place - mapping[:3, :3] @ pivot
        mapping[:] = shear(slope, encoding, place) @ mapping
    return mappings


def _within(
    volumes: list[Volume], directions: np.ndarray, mask: Volume, encoding: np.ndarray | None
) -> tuple[np.ndarray, Volume]:
    """Align one shell's volumes to what the others predict; return their mappings and mean."""
    mappings = np.tile(np.eye(4), (len(volumes), 1, 1))
    aligned = np.stack([volume.data for volume in volumes], axis=-1)
    weights = _predictors(directions).astype(np.float32)
    for number in range(PASSES if len(volumes) > 1 else 0):
        eddy = encoding if len(volumes) >= MIN_EDDY_VOLUMES and 0 < number < PASSES - 1 else None
        for at, volume in enumerate(volumes):
            aligner = Aligner(mask.like(aligned @ weights[at]), mask.data, eddy)
            mappings[at] = aligner(volume.data, mappings[at])
            aligned[..., at] = undo(volume, mappings[at], order=1)
        if eddy is not None:
            mappings = _linear_in_gradient(mappings, directions, eddy, centre(mask))
            aligned = np.stack(
                [undo(v, m, order=1) for v, m in zip(volumes, mappings, strict=True)], axis=-1
            )
    return mappings, mask.like(aligned.mean(axis=-1))


def estimate_motion(
    dwi: Volume, gradients: Gradients, mask: np.ndarray, encoding: np.ndarray | None
) -> np.ndarray:
    """Each volume's mapping from the mean baseline. Shells meet it by mutual information.

    `encoding` is the phase-encoding axis as a unit vector in world space; without it, only
    rigid motion is found.
    """
    volumes = [coarsen(dwi.like(dwi.data[..., at]), MM) for at in range(len(gradients.b))]
    brain = resample(dwi.like(mask), volumes[0], order=0)
    mappings = np.empty((len(volumes), 4, 4))
    first = np.flatnonzero(gradients.baselines)
    mappings[first], baseline = _within(
        [volumes[at] for at in first], gradients.directions[first], brain, None
    )
    for shell in filter(len, gradients.shells):
        found, mean = _within(
            [volumes[at] for at in shell], gradients.directions[shell], brain, encoding
        )
        mappings[shell] = found @ register_linear(baseline, mean, np.eye(4), _ACROSS_CONTRASTS)
    return mappings
