"""The `mrtrix` engine: iFOD2 through Nipype's interfaces, with the default engine's limits."""

import os
from contextlib import chdir
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from nipype.interfaces import mrtrix3
from nipype.interfaces.base import CommandLine

from steode.diffusion import constraints
from steode.diffusion.connectome import Connections, check_connected
from steode.diffusion.deconvolution import harmonic_order, is_multi_shell
from steode.diffusion.dwi import Voxels
from steode.diffusion.tracking import LENGTH_MM, MAX_ANGLE, SEARCH_MM, SEED_FA
from steode.imaging.nifti import Volume

CommandLine.set_default_terminal_output("allatonce")  # MRtrix3's progress would flood the log


def write_inputs(voxels: Voxels, places: np.ndarray, tissue: Volume | None) -> None:
    """The files that the steps below read, in the current folder."""
    mask, gradients = voxels.mask, voxels.dwi.gradients
    voxels.dwi.image.save(Path("dwi.nii"))
    scanner = gradients.directions @ (mask.affine[:3, :3] / mask.zooms).T
    np.savetxt("grad.b", np.column_stack([scanner, gradients.b * ~gradients.baselines]))
    fa = np.zeros(mask.shape, np.float32)
    fa[mask.data] = voxels.tensors.fa
    images = {"mask": mask, "fa": mask.like(fa), "labels": mask.like(places.astype(np.uint16))}
    images["seeds"] = mask.like(fa > SEED_FA)
    if tissue:
        order = [constraints.CORTEX, constraints.DEEP, constraints.WHITE, constraints.OUTSIDE, -1]
        images["5tt"] = tissue.like((tissue.data[..., None] == order).astype(np.float32))
        inside = np.kron(mask.data, np.ones(np.array(tissue.shape) // mask.shape, bool))
        images["seeds"] = tissue.like((tissue.data == constraints.WHITE) & inside)
    for name, image in images.items():
        image.save(Path(f"{name}.nii"))


def fit(voxels: Voxels, threads: int) -> None:
    """Write `fod.mif`."""
    gradients = voxels.dwi.gradients
    order = harmonic_order(gradients.directions[~gradients.baselines])
    shared = {"in_file": "dwi.nii", "grad_file": "grad.b", "nthreads": threads}
    responses = {"wm_file": "wm.txt"}
    odfs = {"wm_txt": "wm.txt", "wm_odf": "fod.mif", "algorithm": "csd", "max_sh": [order]}
    if multi := is_multi_shell(gradients):
        responses |= {"gm_file": "gm.txt", "csf_file": "csf.txt"}
        odfs |= {"gm_txt": "gm.txt", "csf_txt": "csf.txt", "gm_odf": "gm.mif", "csf_odf": "csf.mif"}
        odfs |= {"algorithm": "msmt_csd", "max_sh": [order, 0, 0]}
    algorithm = "dhollander" if multi else "tournier"
    mrtrix3.ResponseSD(algorithm=algorithm, in_mask="mask.nii", **responses, **shared).run()
    mrtrix3.ConstrainedSphericalDeconvolution(mask_file="mask.nii", **odfs, **shared).run()


def track(seeds: int, seed: int, threads: int) -> None:
    """Write `tracks.tck`. Only one thread gives the same streamlines twice."""
    limits = {"act_file": "5tt.nii"} if os.path.exists("5tt.nii") else {"roi_mask": "mask.nii"}
    mrtrix3.Tractography(
        in_file="fod.mif",
        out_file="tracks.tck",
        algorithm="iFOD2",
        seed_image="seeds.nii",
        select=0,
        angle=MAX_ANGLE,
        min_length=LENGTH_MM[0],
        max_length=LENGTH_MM[1],
        nthreads=threads if threads > 1 else 0,
        args=f"-seeds {seeds} -force",
        environ={"MRTRIX_RNG_SEED": str(seed + 1)},
        **limits,
    ).run()


def matrix(regions: int, threads: int, options: str = "") -> np.ndarray:
    mrtrix3.BuildConnectome(
        in_file="tracks.tck",
        in_parc="labels.nii",
        out_file="matrix.csv",
        search_radius=SEARCH_MM,
        nthreads=threads,
        args=f"-symmetric -zero_diagonal -force {options}",
    ).run()
    found = np.nan_to_num(np.loadtxt("matrix.csv", delimiter=",", ndmin=2))
    return np.pad(found, (0, regions - len(found)))  # the last regions may have no voxel


def sift2(threads: int) -> str:
    """Run SIFT2, and return the option that applies its weights."""
    act = "-act 5tt.nii" if os.path.exists("5tt.nii") else ""
    CommandLine(f"tcksift2 tracks.tck fod.mif weights.txt -force -nthreads {threads} {act}").run()
    return "-tck_weights_in weights.txt"


def connect(
    voxels: Voxels,
    places: np.ndarray,
    tissue: Volume | None,
    *,
    regions: int,
    seeds: int,
    seed: int,
    sample: int,
    threads: int,
) -> Connections:
    with TemporaryDirectory(prefix="steode-") as folder, chdir(folder):
        write_inputs(voxels, places, tissue)
        fit(voxels, threads)
        track(seeds, seed, threads)
        count = matrix(regions, threads)
        check_connected(count)
        CommandLine("tcksample tracks.tck fa.nii fa.txt -stat_tck mean").run()
        lines = nib.streamlines.load("tracks.tck", lazy_load=True).streamlines
        return Connections(
            count,
            matrix(regions, threads, "-scale_length -stat_edge mean"),
            matrix(regions, threads, "-scale_file fa.txt -stat_edge mean"),
            matrix(regions, threads, sift2(threads)),
            list(islice(lines, sample)),
        )
