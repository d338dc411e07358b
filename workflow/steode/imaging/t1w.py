"""A T1w's brain and tissues."""

import numpy as np

from steode.imaging import itk
from steode.imaging.grids import coarsen, crop, resample
from steode.imaging.nifti import Volume
from steode.imaging.segmentation import segment_tissues

SEGMENTATION_MM = 1.0


def corrected_brain(head: Volume, mask: np.ndarray) -> Volume:
    """The brain without its bias field, in a box around it."""
    box, inside = crop(head, mask, 10), crop(head.like(mask), mask, 10).data
    return box.like(np.maximum(box.data, 0) * inside / itk.estimate_bias_field(box, inside).data)


def tissue_fractions(brain: Volume) -> dict[str, Volume]:
    coarse = coarsen(brain, SEGMENTATION_MM)
    inside = resample(brain.like(brain.data > 0), coarse, order=0).data
    return segment_tissues(coarse.like(coarse.data * inside))
