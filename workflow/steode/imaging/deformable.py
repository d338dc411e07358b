"""Deformable registration, with greedy (Yushkevich et al. 2016)."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from picsl_greedy import Greedy3D

from steode.imaging.grids import clip_outliers, pull
from steode.imaging.itk import convert_to_image
from steode.imaging.nifti import Volume

MIN_UPDATE_SIGMA_VOXELS = 2


class Options(NamedTuple):
    """Greedy's arguments. `iterations` are per level, the coarsest first."""

    metric: str
    iterations: str
    step_voxels: float
    update_sigma_mm: float


SAME_CONTRAST = Options("NCC 2x2x2", "60x30x15", 0.5, 4)
OTHER_CONTRAST = Options("MI", "30x30", 0.25, 6)


def register_deformable(
    fixed: Volume, moving: Volume, linear: np.ndarray, options: Options
) -> sitk.Image:
    """Return the displacement of `fixed`'s points that is to precede the 4 x 4 mapping `linear`.

    The field is in LPS millimetres on `fixed`'s grid. Greedy runs seeded and on one thread, so the
    result is reproducible.
    """
    sigma_mm = max(options.update_sigma_mm, MIN_UPDATE_SIGMA_VOXELS * fixed.zooms.min())
    greedy = Greedy3D()  # in single precision, its NCC matches the anatomy far worse
    greedy.execute(
        f"-i fixed moving -o field -m {options.metric} -n {options.iterations} "
        f"-e {options.step_voxels} -s {sigma_mm:.2f}mm 1mm -wp 0 -threads 1 -seed 1 -V 0",
        fixed=convert_to_image(clip_outliers(fixed)),
        moving=convert_to_image(clip_outliers(pull(moving, fixed, linear))),
        field=None,
    )
    return greedy["field"]
