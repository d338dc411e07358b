"""Registration of a brain-only T1w, or of the template, to a scan."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from steode.imaging import itk
from steode.imaging.alignment import MIN_AGREEMENT, agreement
from steode.imaging.deformable import OTHER_CONTRAST, SAME_CONTRAST, register_deformable
from steode.imaging.grids import centre, coarsen, crop, pull
from steode.imaging.linear import AFFINE, RIGID, register_linear
from steode.imaging.motion import rigid
from steode.imaging.nifti import Volume

MM = 2.0


def _prepared(brain: Volume) -> Volume:
    return coarsen(crop(brain, brain.data > 0, 12), MM)


def _starts(fixed: Volume, moving: Volume, *, same_head: bool) -> Iterator[np.ndarray]:
    """First guesses, the likeliest first: the headers, the brains' centres, then tilts."""
    here, there = (centre(brain.like(brain.data > 0)) for brain in (fixed, moving))
    if same_head and np.linalg.norm(there - here) < 25:
        yield np.eye(4)
    for lift, pitch in ((0, 0), (20, 0), (0, 0.5), (0, -0.5)):
        yield rigid(np.array([*(there - here + [0, 0, lift]), pitch, 0, 0]), here)


def align(scan: Volume, brain: Volume, *, same_head: bool) -> tuple[np.ndarray, float]:
    """The mapping of a brain-only scan's points to `brain`, and their agreement under it.

    It is rigid within one head, and affine otherwise.
    """
    fixed, moving = _prepared(scan), _prepared(brain)
    best, linear = -1.0, np.eye(4)
    for start in _starts(fixed, moving, same_head=same_head):
        mapping = register_linear(fixed, moving, start, RIGID if same_head else AFFINE)
        if (score := agreement(fixed, pull(moving, fixed, mapping))) > best:
            best, linear = score, mapping
        if best > 1.5 * MIN_AGREEMENT:
            break
    return linear, best


def register(scan: Volume, brain: Volume, out: Path, *, datatype: str, same_head: bool) -> None:
    """Write the transform that brings `brain` onto `scan`: linear, then deformable between heads.

    A deformation would hide a failed linear stage from the parcellation's check, so it is skipped
    after one.
    """
    linear, score = align(scan, brain, same_head=same_head)
    print(f"agreement after the linear stage: {score:.2f}")
    displacement = None
    if not same_head and score >= MIN_AGREEMENT:
        options = SAME_CONTRAST if datatype == "anat" else OTHER_CONTRAST
        displacement = register_deformable(_prepared(scan), _prepared(brain), linear, options)
    itk.write_transform(out, linear, displacement)
