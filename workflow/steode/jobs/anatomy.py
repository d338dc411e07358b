"""A T1w's bias correction, brain mask, tissue maps and registration to the template."""

from steode.imaging import nifti, scanfiles
from steode.imaging.grids import resample
from steode.imaging.masks import t1w_mask
from steode.imaging.registration import register
from steode.imaging.t1w import corrected_brain, tissue_fractions
from steode.imaging.template import template
from steode.job import Job


def run(job: Job) -> None:
    files = job.state.files
    head = nifti.load(files["image"])
    mask = scanfiles.brain_mask(files, head) if "mask" in files else t1w_mask(head)
    brain = corrected_brain(head, mask)
    resample(brain, head, order=0).save(job.new("image"))
    head.like(mask).save(job.new("mask"))
    for tissue, fraction in tissue_fractions(brain).items():
        fraction.save(job.new(tissue))
    register(brain, template(), job.new("transform"), datatype="anat", same_head=False)
