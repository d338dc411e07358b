"""The tissue classes that constrain tracking, on a grid finer than the DWI's."""

from collections.abc import Mapping

import numpy as np

from steode.imaging.nifti import Volume

OUTSIDE, WHITE, CORTEX, DEEP = 0, 1, 2, 3


def fine_grid(dwi: Volume, anatomy: Volume) -> Volume:
    """The DWI's grid with each voxel divided evenly, to about the detail of `anatomy`."""
    parts = np.maximum(1, np.rint(dwi.zooms / max(1.0, 0.75 * anatomy.zooms.min()))).astype(int)
    scale = np.diag([*(1 / parts), 1])
    scale[:3, 3] = (1 / parts - 1) / 2
    return Volume(np.empty(parts * dwi.shape, np.uint8), dwi.affine @ scale)


def classify(fractions: Mapping[str, Volume], nuclei: Volume) -> Volume:
    """Each voxel's largest tissue. A T1w shows some nuclei as white, so `nuclei` overrules it."""
    grey, white = fractions["grey"].data, fractions["white"].data
    classes = np.where(grey >= white, CORTEX, WHITE).astype(np.uint8)
    classes[nuclei.data > 0] = DEEP
    classes[1 - grey - white > np.maximum(grey, white)] = OUTSIDE
    return nuclei.like(classes)
