"""The T1w's tissue classes in a DWI's space."""

from steode.diffusion.constraints import classify, fine_grid
from steode.imaging import scanfiles
from steode.imaging.template import nuclei
from steode.job import Job


def run(job: Job) -> None:
    assert job.anatomy
    fractions = scanfiles.tissues(job.anatomy.files)
    grid = fine_grid(scanfiles.grid(job.state.files["image"], 4), fractions["white"])
    carried = {
        tissue: scanfiles.carry(fractions[tissue], grid, job.own_transforms)
        for tissue in ("grey", "white")
    }
    classify(carried, scanfiles.carry(nuclei(), grid, job.transforms, order=0)).save(
        job.new("tissue")
    )
