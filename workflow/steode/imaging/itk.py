"""SimpleITK, called on volumes: bias correction, and writing and applying transforms.

A transform is an ITK file that resamples the moving image onto the fixed one's grid, as
fMRIPrep's `from-<moving>_to-<fixed>` files do. So it maps fixed points to moving points.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from steode.errors import InputError
from steode.imaging.nifti import Volume
from steode.imaging.transforms import LPS, build_read_error

MIN_AXIS_VOXELS = 4
"""ITK's Gaussian filter needs this many."""
N4_MIN_VOXEL_MM = 4.2
N4_ITERATIONS = (40, 30, 20)


def convert_to_image(volume: Volume) -> sitk.Image:
    """Return `volume` as a float32 image in ITK's LPS coordinates."""
    affine = LPS @ volume.affine
    image = sitk.GetImageFromArray(volume.data.astype(np.float32, copy=False).T)
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetSpacing(volume.zooms.tolist())
    image.SetDirection((affine[:3, :3] / volume.zooms).ravel().tolist())
    return image


def check_extent(volume: Volume) -> None:
    """Raise an `InputError` if an axis of `volume` is too short for ITK's filters."""
    if min(volume.shape) < MIN_AXIS_VOXELS:
        raise InputError(
            f"the image has {min(volume.shape)} voxels along one axis, and registration needs "
            f"{MIN_AXIS_VOXELS}. Use a scan that covers the brain."
        )


def estimate_bias_field(volume: Volume, mask: np.ndarray) -> Volume:
    """Return N4's smooth multiplicative field, fitted within `mask` on voxels of 4 to 8 mm."""
    check_extent(volume)
    image = convert_to_image(volume)
    mask_image = convert_to_image(volume.like(mask & (volume.data > 0))) > 0
    shrink_factor = math.ceil(N4_MIN_VOXEL_MM / volume.zooms.min())
    shrink_factors = [min(shrink_factor, size // 2) for size in volume.shape]
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(N4_ITERATIONS)
    n4.SetConvergenceThreshold(1e-6)
    n4.Execute(sitk.Shrink(image, shrink_factors), sitk.Shrink(mask_image, shrink_factors))
    log_field = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)).T
    return volume.like(np.exp(log_field))


def write_transform(
    path: Path, fixed_to_moving: np.ndarray, displacement: sitk.Image | None = None
) -> None:
    """Write a 4 x 4 mapping of RAS points, which follows the `displacement` field if given."""
    lps = LPS @ fixed_to_moving @ LPS
    transform: sitk.Transform = sitk.AffineTransform(lps[:3, :3].ravel(), lps[:3, 3])
    if displacement is not None:
        field = sitk.DisplacementFieldTransform(sitk.Cast(displacement, sitk.sitkVectorFloat64))
        transform = sitk.CompositeTransform([transform, field])
    sitk.WriteTransform(transform, path)


def _read_transform(path: Path) -> sitk.Transform:
    try:
        transform = sitk.ReadTransform(path)
    except RuntimeError as error:
        raise build_read_error(path, str(error).strip().splitlines()[-1]) from None
    if transform.GetDimension() != 3:
        raise build_read_error(path, f"it has {transform.GetDimension()} dimensions, not 3")
    # ITK reads a text file that ends before its parameters as the identity.
    if path.suffix in (".txt", ".tfm") and b"FixedParameters:" not in path.read_bytes():
        raise build_read_error(path, "it has no FixedParameters line")
    return transform


def warp(volume: Volume, grid: Volume, transforms: Sequence[Path], *, order: int = 1) -> Volume:
    """Resample `volume` onto `grid`, through `transforms` listed from the grid's space outwards.

    `order` is 1 for linear interpolation, or 0 for nearest neighbours, which keeps the dtype.
    """
    # ITK applies the last transform of a composite first.
    composite = sitk.CompositeTransform([_read_transform(path) for path in reversed(transforms)])
    warped = sitk.Resample(
        convert_to_image(volume),
        convert_to_image(grid.like(np.zeros(grid.shape, np.uint8))),
        composite,
        sitk.sitkLinear if order else sitk.sitkNearestNeighbor,
    )
    data = sitk.GetArrayFromImage(warped).T
    return grid.like(data if order else data.astype(volume.data.dtype))
