"""A DWI's structural matrices, and a sample of its streamlines."""

from collections.abc import Iterable

import numpy as np

from steode.diffusion import connectome
from steode.diffusion.dwi import Dwi, Voxels
from steode.imaging import nifti, scanfiles
from steode.imaging.parcellation import positions, sizes
from steode.job import Job
from steode.matrices import density, write_matrix


def _write_sample(job: Job, streamlines: Iterable[np.ndarray], role: str) -> None:
    from dipy.io.stateful_tractogram import Space, StatefulTractogram  # slow to import
    from dipy.io.streamline import save_tractogram

    lines = [line.astype(np.float32) for line in streamlines]
    tractogram = StatefulTractogram(lines, str(job.state.files["labels"]), Space.RASMM)
    save_tractogram(tractogram, str(job.new(role)), bbox_valid_check=False)


def run(job: Job) -> None:
    files, options = job.state.files, job.settings
    convention = "image" if job.scan.origin == "qsiprep" else "bids"
    dwi = Dwi.read(files["image"], files["bval"], files["bvec"], convention)
    mask = scanfiles.brain_mask(files, dwi.mean(dwi.gradients.baselines))
    labels, indices = nifti.load(files["labels"]).data, [region["index"] for region in job.regions]
    tissue = nifti.load(files["tissue"]) if "tissue" in files else None

    connect = connectome.connect
    if options["engine"] == "mrtrix":
        from steode.diffusion.mrtrix import connect  # slow to import
    found = connect(
        Voxels(dwi, mask, job.threads),
        positions(labels, indices),
        tissue,
        regions=len(indices),
        threads=job.threads,
        **{name: options[name] for name in ("seeds", "seed", "sample")},
    )

    volumes = sizes(labels, indices) * dwi.image.zooms.prod()
    covered = np.array(job.state.metadata["Coverage"]) >= options["min_coverage"]
    known = np.where(np.outer(covered, covered), 1, np.nan)
    matrices = {name: getattr(found, name) for name in ("count", "meanlength", "meanfa", "sift2")}
    matrices["volumescaled"] = connectome.volume_scaled(found.count, volumes)
    for name, matrix in matrices.items():
        write_matrix(job.new(name), matrix * known, job.names)
    if options["sample"]:
        _write_sample(job, found.sample, options["sample_format"])
    job.qc["density"] = density(found.count * known)
    job.qc["connected_share"] = round(found.count.sum() / 2 / options["seeds"], 4)
    job.qc["regions_missing"] = int((~covered).sum())
    job.metadata["AnatomicalConstraints"] = tissue is not None
    job.metadata["Coverage"] = dict(zip(job.names, job.state.metadata["Coverage"], strict=True))
