"""The description that makes the output folder a BIDS derivative dataset."""

from steode import __version__
from steode.files import write_json
from steode.job import Job
from steode.records import FORMAT_VERSION


def run(job: Job) -> None:
    description = {
        "Name": f"steode outputs{' of a simulated cohort' if job.params['simulated'] else ''}",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "steode", "Version": __version__}],
        "FormatVersion": FORMAT_VERSION,
    }
    write_json(job.new("description"), description)
