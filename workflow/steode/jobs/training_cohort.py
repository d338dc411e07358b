"""What `apply` must know of the cohort on which a phenotype's models were fitted."""

from pathlib import Path

import numpy as np

from steode.cohort import read_index
from steode.job import Job
from steode.matrices import read_written
from steode.samples import MEASURED, column
from steode_model import novelty
from steode_model.data import mean_of_present
from steode_model.folds import is_classification


def run(job: Job) -> None:
    study = read_index(job, "samples")
    samples, digests, edges = study["Samples"], [], []
    for series in (read_written(Path(sample["series"])) for sample in samples):
        digests.append(novelty.digest(series))
        edges.append(novelty.edges(series).astype(np.float32))
    usual, y = mean_of_present(np.array(edges)), column(samples, "label")
    np.save(job.new("usual"), usual)
    known = {key: [s[key] for s in samples if s.get(key) is not None] for key in MEASURED}
    job.metadata |= job.params["conditions"] | {
        "Phenotype": study["Phenotype"],
        "Classes": np.unique(y).tolist() if is_classification(y) else None,
        "Regions": job.names,
        "Covariates": {
            name: any(isinstance(sample["covariates"][name], str) for sample in samples)
            for name in samples[0]["covariates"]
        },
        "People": sorted(set(column(samples, "participant_id").tolist())),
        "Digests": sorted(digests),
        "Ranges": {key: [min(values), max(values)] for key, values in known.items() if values},
        "DistanceLimit": novelty.limit([novelty.distance(own, usual) for own in edges]),
    }
