"""Register the T1w to a BOLD run or DWI or, without a T1w, the template."""

from steode.imaging import itk, scanfiles
from steode.imaging.registration import register
from steode.imaging.template import template
from steode.job import Job


def run(job: Job) -> None:
    datatype = job.scan.datatype
    scan = scanfiles.brain(job.state.files, datatype)
    scan = scan.like(scan.data / itk.estimate_bias_field(scan, scan.data > 0).data)
    brain = scanfiles.brain(job.anatomy.files, "anat") if job.anatomy else template()
    register(scan, brain, job.new("transform"), datatype=datatype, same_head=bool(job.anatomy))
