"""How well a scan and an anatomical image agree, for choosing and checking registrations.

docs/methods.md gives the figures of good and failed registrations behind the limits.
"""

import numpy as np
from scipy import ndimage

from steode.imaging.grids import coarsen, depth, smooth
from steode.imaging.nifti import Volume

MM = 2.0
MIN_AGREEMENT = 0.1
MIN_OVERLAP = 0.6
CLOSE_OVERLAP = 0.9


def _brain(volume: Volume) -> np.ndarray:
    """The mask of a brain-only image, which interpolation may have blurred."""
    values = volume.data[volume.data > 0]
    level = 0.25 * np.median(values) if values.size else 0
    return np.asarray(ndimage.binary_fill_holes(volume.data > level))


def agreement(scan: Volume, anatomy: Volume) -> float:
    """How well a T1w explains the fine detail deep in a scan: a multiple correlation, 0 to 1.

    Both are brain-only and on one grid. The outline is left out, because any registration
    matches it, even upside down. Logarithms and the 4 mm limit remove coil bias, and a quadratic
    allows for any order of brightness among fluid, grey and white matter.
    """
    scan, anatomy = coarsen(scan, MM), coarsen(anatomy, MM)
    inner = (depth(scan.like(_brain(scan) & _brain(anatomy))) > 10) & (scan.data > 0)
    if inner.sum() < 200:
        return 0.0
    weights = {mm: smooth(scan.like(inner), mm).data[inner] for mm in (1.0, 4.0)}

    def detail(data: np.ndarray) -> np.ndarray:
        fine, broad = (
            smooth(scan.like(data * inner), mm).data[inner] / w for mm, w in weights.items()
        )
        return np.asarray(fine - broad - (fine - broad).mean())

    target = detail(np.log(np.maximum(scan.data, 0.2 * np.median(scan.data[inner]))))
    t1w = anatomy.data / anatomy.data[inner].mean()
    design = np.column_stack([detail(t1w), detail(t1w**2)])
    explained = design @ np.linalg.lstsq(design, target)[0]
    return float(explained.std() / target.std()) if target.std() > 1e-5 else 0.0


def overlap(scan: Volume, anatomy: Volume) -> float:
    """The Dice coefficient of two brain-only images on one grid."""
    first, second = _brain(scan), _brain(anatomy)
    return float(2 * (first & second).sum() / max(first.sum() + second.sum(), 1))
