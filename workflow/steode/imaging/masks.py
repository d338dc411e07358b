"""Brain masks."""

import nibabel as nib
import numpy as np
import scipy  # which loads ndimage on first use, so region means start sooner

from steode.errors import InputError
from steode.imaging.grids import depth
from steode.imaging.nifti import Volume

BRAIN_LITRES = (0.3, 2.6)


def t1w_mask(head: Volume) -> np.ndarray:
    """deepbet's mask, refused unless it has the size of a human brain."""
    from steode.imaging.extraction import BrainExtractor  # loads torch, which no other mask needs

    try:
        _, image, _ = BrainExtractor().run(nib.Nifti1Image(head.data, head.affine))
        mask = np.asarray(image.dataobj) > 0
    except AssertionError, ValueError:  # how deepbet says that it found nothing
        mask = np.zeros(head.shape, bool)
    litres = mask.sum() * head.zooms.prod() / 1e6
    if not BRAIN_LITRES[0] <= litres <= BRAIN_LITRES[1]:
        raise InputError(
            f"brain extraction found {litres:.2f} litres of brain. "
            "Check that this is a whole-head T1w with the right voxel size."
        )
    return mask


def epi_mask(mean: Volume) -> np.ndarray:
    """The brain in a mean BOLD or diffusion-weighted image, where the scalp is dim or thin."""
    data = scipy.ndimage.median_filter(mean.data, size=3)
    foreground = data[data > data.mean()]
    if not foreground.size:
        raise InputError("the image is blank. Check the conversion.")
    floor = np.median(data[data <= data.mean()])
    bright = data > floor + 0.35 * (np.median(foreground) - floor)
    pieces, found = scipy.ndimage.label(depth(mean.like(bright)) > 6)
    if not found:
        raise InputError("no brain was found in the image. Check the conversion.")
    core = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    near = depth(mean.like(~core)) <= 8
    return np.asarray(
        scipy.ndimage.binary_fill_holes(scipy.ndimage.binary_fill_holes(bright) & near)
    )
