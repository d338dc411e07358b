"""Rigid and affine registration by Mattes mutual information, with SimpleITK."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from steode.errors import InputError
from steode.imaging.grids import centre, clip_outliers
from steode.imaging.itk import check_extent, convert_to_image
from steode.imaging.nifti import Volume
from steode.imaging.transforms import LPS

HISTOGRAM_BINS = 32
STEP_RELAXATION = 0.85
"""The factor applied to the optimiser's step whenever the gradient changes direction."""
_NO_OVERLAP_MESSAGE = "samples map outside moving image buffer"


class Level(NamedTuple):
    """One level of a registration's resolution pyramid."""

    is_affine: bool
    shrink_factor: int
    sigma_mm: float
    sample_count: int
    first_step_mm: float
    min_step_mm: float
    max_iterations: int


_COARSE = (Level(False, 3, 4, 10_000, 2, 0.1, 200), Level(False, 2, 2, 20_000, 1, 0.05, 100))
RIGID = (*_COARSE, Level(False, 1, 0, 75_000, 0.5, 0.01, 80))
AFFINE = (
    *_COARSE,
    Level(True, 2, 2, 20_000, 1, 0.02, 200),
    Level(True, 1, 0, 75_000, 0.5, 0.02, 80),
)


def _prepare_image(volume: Volume) -> sitk.Image:
    check_extent(volume)
    clipped = clip_outliers(volume)
    if np.ptp(clipped.data) == 0:
        raise InputError("an image to be registered has no contrast. Check the conversion.")
    return convert_to_image(clipped)


def _build_method(level: Level, voxel_count: int) -> sitk.ImageRegistrationMethod:
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # partial sums of several threads are not reproducible
    method.SetShrinkFactorsPerLevel([level.shrink_factor])
    method.SetSmoothingSigmasPerLevel([level.sigma_mm])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetMetricAsMattesMutualInformation(HISTOGRAM_BINS)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetMetricSamplingStrategy(method.REGULAR)
    sampled_share = min(1, level.sample_count * level.shrink_factor**3 / voxel_count)
    method.SetMetricSamplingPercentage(sampled_share, seed=1)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=level.first_step_mm,
        minStep=level.min_step_mm,
        numberOfIterations=level.max_iterations,
        relaxationFactor=STEP_RELAXATION,
        gradientMagnitudeTolerance=1e-12,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    return method


def register_linear(
    fixed: Volume, moving: Volume, start: np.ndarray, levels: Sequence[Level]
) -> np.ndarray:
    """Return the 4 x 4 mapping of `fixed`'s RAS points to `moving`'s, from the rigid `start`.

    Rigid `levels` must precede affine ones.
    """
    fixed_image, moving_image = _prepare_image(fixed), _prepare_image(moving)
    pivot = LPS[:3, :3] @ centre(fixed.like(fixed.data > 0))
    mapping = LPS @ start @ LPS
    for level in levels:
        transform = sitk.AffineTransform(3) if level.is_affine else sitk.Euler3DTransform()
        transform.SetCenter(pivot)
        transform.SetMatrix(mapping[:3, :3].ravel())
        transform.SetTranslation(mapping[:3] @ [*pivot, 1] - pivot)
        method = _build_method(level, fixed.data.size)
        method.SetInitialTransform(transform, inPlace=True)
        try:
            method.Execute(fixed_image, moving_image)
        except RuntimeError as error:
            if _NO_OVERLAP_MESSAGE not in str(error):
                raise
            raise InputError(
                "registration failed: the two images do not overlap. Check the positions in the "
                "headers of the scan and of its field map."
            ) from None
        mapping[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
        mapping[:3, 3] = transform.TransformPoint((0, 0, 0))
    return np.asarray(LPS @ mapping @ LPS)
