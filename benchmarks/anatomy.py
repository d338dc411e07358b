"""The parcellation against manual labels, and the scores behind the registration check."""

import os
import time
from pathlib import Path

import numpy as np

from benchmarks.peers import DATA, SCANS, read_dwi
from steode.imaging import itk, masks, nifti, registration, scanfiles, t1w, template
from steode.imaging.grids import centre, resample
from steode.imaging.motion import rigid
from steode.imaging.nifti import Volume

MANUAL_NUCLEI = {
    "thalamusproper": (60, 59),
    "caudate": (37, 36),
    "putamen": (58, 57),
    "pallidum": (56, 55),
    "accumbensarea": (30, 23),
    "hippocampus": (48, 47),
    "amygdala": (32, 31),
}
"""The left and right label values of Neuromorphometrics."""
FIRST_MANUAL_CORTEX_LABEL = 100


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def load_brain(path):
    head = nifti.load(path)
    return t1w.corrected_brain(head, masks.t1w_mask(head))


def score_head(participant):
    """Return the mean Dice of the 14 nuclei, the Dice of the cortex, and the T1w stage's time."""
    start = time.process_time()
    brain = load_brain(DATA / f"scans/labelled/{participant}/anat/{participant}_T1w.nii.gz")
    t1w.tissue_fractions(brain)
    transform = Path(f"{participant}.h5")
    registration.register(brain, template.template(), transform, datatype="anat", same_head=False)
    seconds = time.process_time() - start

    atlas, regions = template.dk82()
    labels = itk.warp(atlas, brain, [transform], order=0).data
    manual = nifti.load_labels(DATA / f"reference/manual_labels/{participant}_dseg.nii.gz")
    expected = resample(manual, brain, order=0).data
    nuclei, cortex_indices = [], []
    for region in regions:
        side, name = region["name"].split("_")
        if name in MANUAL_NUCLEI:
            label = MANUAL_NUCLEI[name][side == "R"]
            nuclei.append(compute_dice(labels == region["index"], expected == label))
        else:
            cortex_indices.append(region["index"])
    cortex = compute_dice(np.isin(labels, cortex_indices), expected >= FIRST_MANUAL_CORTEX_LABEL)
    return {"nuclei": np.mean(nuclei), "cortex": cortex, "seconds": seconds}


def score_parcellation():
    os.environ |= {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1", "OMP_NUM_THREADS": "1"}
    heads = {path.name: score_head(path.name) for path in sorted(DATA.glob("scans/labelled/sub-*"))}
    heads["mean"] = {
        measure: np.mean([scores[measure] for scores in heads.values()])
        for measure in ("nuclei", "cortex", "seconds")
    }
    return {
        name: {measure: round(float(value), 3) for measure, value in scores.items()}
        for name, scores in heads.items()
    }


def load_scan(path):
    """Return a scan's brain-only, bias-corrected reference volume."""
    if path.name.endswith("_dwi.nii.gz"):
        dwi = read_dwi(path)
        baseline = dwi.mean(dwi.gradients.baselines)
        scan = baseline.like(baseline.data * dwi.brain_mask())
    else:
        scan = scanfiles.brain({"image": path}, "func")
    return scan.like(scan.data / itk.estimate_bias_field(scan, scan.data > 0).data)


def score_orientations(scan, brain, *, same_head):
    """Return the agreement as acquired, and after 90 and 180 degrees about each axis."""
    pivot, scores = centre(scan.like(scan.data > 0)), []
    for rotation in (np.zeros(3), *np.eye(3) * np.pi / 2, *np.eye(3) * np.pi):
        rotated = Volume(scan.data, rigid(np.r_[0, 0, 0, rotation], pivot) @ scan.affine)
        scores.append(round(registration.align(rotated, brain, same_head=same_head)[1], 3))
    return {"correct": scores[0], "rotated": scores[1:]}


def calibrate_check():
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
    paths = [DATA / f"scans/{SCANS[name]}.nii.gz" for name in ("philips", "ortho")]
    paths += [
        *DATA.glob("scans/*/*/func/*_bold.nii.gz"),
        *DATA.glob("scans/*/*/dwi/*AP_dwi.nii.gz"),
    ]
    results = {}
    for path in paths:
        scan, name = load_scan(path), str(path.relative_to(DATA))
        results[name] = {"template": score_orientations(scan, template.template(), same_head=False)}
        for t1w_path in path.parents[1].glob("anat/*_T1w.nii.gz"):
            results[name]["t1w"] = score_orientations(scan, load_brain(t1w_path), same_head=True)
    return results
