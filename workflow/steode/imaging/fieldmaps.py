"""The distortion of a BOLD run, from its field maps or else from the anatomy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.metrics import normalized_mutual_information
from skimage.restoration import unwrap_phase

from steode.errors import InputError
from steode.imaging import nifti
from steode.imaging.distortion import against_anatomy, estimate_distortion
from steode.imaging.grids import centre, pull, resample, smooth
from steode.imaging.linear import RIGID, register_linear
from steode.imaging.masks import epi_mask
from steode.imaging.nifti import Volume
from steode.imaging.scanfiles import Anatomy
from steode.imaging.unwarping import Unwarping, encoding_axis, field_on, mm_per_hertz
from steode.scans import Encoding

SMOOTHING_MM = 2.5
HERTZ = {"Hz": 1.0, "rad/s": 1 / (2 * np.pi), "T": 42.577e6}


def _mean(path: Path) -> Volume:
    image = nifti.load(path, 4)
    return image.like(image.data.mean(axis=-1))


def _radians(path: Path, grid: Volume) -> np.ndarray:
    """Phase from a file in radians, or in the scanner's whole numbers over one turn."""
    phase = resample(nifti.load(path), grid, order=0).data.astype(float)
    return phase if np.ptp(phase) < 7 else 2 * np.pi * (phase - phase.min()) / np.ptp(phase)


def measured_hertz(files: Mapping[str, Path], about: Encoding) -> tuple[Volume, Volume]:
    """A field map's smooth field around its median, and its brain-only magnitude."""
    magnitude = _mean(files["magnitude"])
    mask = epi_mask(magnitude)
    inner = ndimage.binary_erosion(mask, border_value=1)
    if "hertz" in files:
        hertz = resample(nifti.load(files["hertz"]), magnitude).data * HERTZ[about["units"]]
    else:
        phase = _radians(files["phase"], magnitude)
        phase -= _radians(files["early_phase"], magnitude) if "early_phase" in files else 0
        wrapped = np.ma.array((phase + np.pi) % (2 * np.pi) - np.pi, mask=~inner)
        hertz = unwrap_phase(wrapped, rng=0).filled(0) / (2 * np.pi * about["echo_gap"])
    nearest = ndimage.distance_transform_edt(~inner, return_distances=False, return_indices=True)
    filled = magnitude.like(hertz[tuple(nearest)] - np.median(hertz[inner]))
    return smooth(filled, SMOOTHING_MM), magnitude.like(magnitude.data * mask)


def _placed(run: Volume, field: Volume, guide: Volume, shifts: Sequence[np.ndarray]) -> Unwarping:
    """Move a field from `guide`, an undistorted image, to where the head lies in `run`.

    Of several `shifts`, it takes the one that makes the two most alike.
    """
    scored = []
    for shift in shifts:
        unwarping, mapping = Unwarping.none(run), np.eye(4)
        for _ in range(2):
            mapping = register_linear(run.like(unwarping(run).clip(0)), guide, mapping, RIGID)
            moved = Volume(field.data, np.linalg.solve(mapping, field.affine))
            unwarping = Unwarping.of(run, field_on(run, moved), shift, np.eye(4))
        images = unwarping(run).clip(0), pull(guide, run, mapping).data
        scored.append((normalized_mutual_information(*images, bins=32), unwarping))
    return max(scored, key=lambda pair: pair[0])[1]


def _opposed(first: Encoding, second: Encoding) -> bool:
    """Whether two images are encoded in opposite directions; without signs, by their `dir`."""
    if not first["direction"] or first["direction"][:1] != second["direction"][:1]:
        return False
    if first["signed"] and second["signed"]:
        return bool(first["direction"] != second["direction"])
    return bool(first["label"] != second["label"])


def _from_pair(images: Sequence[Volume], axis: np.ndarray, ratio: float) -> Volume:
    """The field in mm along `axis` for the first image; the second's is `-ratio` times that."""
    masks = [epi_mask(image) for image in images]
    flat = [i.like(i.data / i.data[m].mean()) for i, m in zip(images, masks, strict=True)]
    centres = np.array([centre(i.like(m)) for i, m in zip(images, masks, strict=True)])
    encodings = np.array([axis, -ratio * axis])
    return estimate_distortion(flat, encodings, centres - centres[0], masks[0]).field


def bold_unwarping(
    reference: Volume,
    files: Mapping[str, Path],
    encodings: Mapping[str, Encoding],
    anatomy: Anatomy | None,
) -> tuple[Unwarping, str]:
    """The correction of a run whose phase-encoding axis is known, and the name of its method."""
    own, mask = encodings["image"], epi_mask(reference)
    axis, brain = encoding_axis(own, reference), reference.like(reference.data * mask)
    assert axis is not None
    roles = [role for role in encodings if role.startswith("fieldmap")]
    images = {"image": reference} | {role: _mean(files[role]) for role in roles}
    scales = {role: mm_per_hertz(encodings[role], image) for role, image in images.items()}

    def ratio(role: str, base: str) -> float:
        return (scales[role] or 1) / (scales[base] or 1) if scales[role] and scales[base] else 1.0

    for first, second in ((a, b) for a in (*roles, "image") for b in roles):
        if _opposed(encodings[first], encodings[second]):
            image, along = images[first], encoding_axis(encodings[first], images[first])
            assert along is not None
            field = _from_pair([image, images[second]], along, ratio(second, first))
            unwarping = Unwarping.of(image, field_on(image, field), along, np.eye(4))
            if first != "image":
                guide = image.like(unwarping(image.like(image.data * epi_mask(image))).clip(0))
                signs = [1] if own["signed"] and encodings[first]["signed"] else [1, -1]
                shifts = [sign * ratio("image", first) * axis for sign in signs]
                unwarping = _placed(brain, field, guide, shifts)
            return unwarping, "opposite directions"
    if "magnitude" in files:
        if not scales["image"]:
            raise InputError(
                f"its field map {files['magnitude'].name} needs the run's TotalReadoutTime. "
                "Add it to the sidecar, or set `denoise.unwarp: false`."
            )
        field, guide = measured_hertz(files, encodings["magnitude"])
        shifts = [sign * scales["image"] * axis for sign in ([1] if own["signed"] else [1, -1])]
        return _placed(brain, field, guide, shifts), "field map"
    if not anatomy:
        return Unwarping.none(reference), "none"
    found = against_anatomy([reference], [mask], axis[None], np.zeros((1, 3)), anatomy)
    return Unwarping.of(reference, field_on(reference, found.field), axis, found.poses[0]), "T1w"
