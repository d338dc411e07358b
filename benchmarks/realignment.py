"""Motion correction beside ANTs'."""

import os
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.peers import DATA, seconds
from steode.imaging import motion, nifti, scanfiles
from steode.imaging.grids import centre, world_points
from steode.imaging.realignment import Realignment
from steode.imaging.unwarping import Unwarping

SIMULATED_FRAMES = 24


def _ours(path):
    run = Realignment(path)
    np.array(list(run.corrected(Unwarping.none(run.reference))))
    return run.motions


def _run_ants(path, *options):
    """Rigid registration to the mean frame, with the settings of ANTsPy's `BOLDRigid`."""
    for arguments in (
        f"-a {path} -o mean.nii",
        f"-m MI[mean.nii,{path},1,32,Regular,0.2] -t Rigid[0.25] -i 100x20 -s 1x0 -f 2x1 -u 1 -e 1"
        " -o [ants,corrected.nii]",
    ):
        command = ["antsMotionCorr", "-d", "3", *arguments.split(), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _estimate_ants_motion(path):
    """Return each frame's 4 x 4 mapping, fitted to the displacement field that ANTs writes."""
    _run_ants(path, "-w", "1")
    image = nib.load("antsWarp.nii.gz")
    displacements = image.get_fdata()[::4, ::4, ::4, :, :3] * [-1, -1, 1]  # from LPS and time
    points = world_points(scanfiles.grid(path, 4))[::4, ::4, ::4].reshape(-1, 3)
    design = np.c_[points, np.ones(len(points))]
    motions = np.tile(np.eye(4), (image.shape[3], 1, 1))
    for index, mapping in enumerate(motions):
        mapping[:3] += np.linalg.lstsq(design, displacements[..., index, :].reshape(-1, 3))[0].T
    return motions


def motion_correction():
    """Seconds on `studyforrest`, on one thread; the error on one of its frames moved at random."""
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
    path, random = (
        next(DATA.glob("scans/studyforrest/*/func/*bold.nii.gz")),
        np.random.default_rng(0),
    )
    image = nifti.load(path, 4)
    still = image.like(np.ascontiguousarray(image.data[..., 20]))
    brain = still.data > still.data.mean()
    moves = random.normal(0, [0.5] * 3 + [0.01] * 3, (SIMULATED_FRAMES, 6))
    poses = [motion.rigid(move, centre(still.like(brain))) for move in moves]
    frames = np.stack([motion.undo(still, np.linalg.inv(pose)) for pose in poses], axis=-1)
    noise = random.normal(0, 0.02 * still.data[brain].mean(), frames.shape)
    still.like(np.float32(np.abs(frames + noise))).save(Path("moved.nii.gz"))
    points, found = np.c_[world_points(still)[brain], np.ones(brain.sum())][::50].T, {}
    tools = {"steode": (_ours, _ours), "ANTs": (_run_ants, _estimate_ants_motion)}
    for name, (correct, estimate_motion) in tools.items():
        placed = np.linalg.inv(poses) @ estimate_motion(Path("moved.nii.gz")) @ points
        error = np.linalg.norm(
            placed - placed.mean(axis=0), axis=1
        ).mean()  # whatever its reference
        found[name] = {"mm": round(float(error), 3), "seconds": round(seconds(correct, path), 1)}
    return found | {"steode_is": round(found["ANTs"]["seconds"] / found["steode"]["seconds"], 1)}
