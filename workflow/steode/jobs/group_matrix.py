"""The cohort's mean structural matrix. Models build their own, from the training fold."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from steode.cohort import read_index
from steode.job import Job
from steode.matrices import read_written, write_matrix
from steode_model.data import mean_of_present


def run(job: Job) -> None:
    own = defaultdict(list)
    for person, path in read_index(job, "cohort")["Matrices"]:
        own[person].append(path)
    total, people = np.zeros((2, len(job.names), len(job.names)))
    for paths in own.values():
        matrices = np.array([read_written(Path(path)) for path in paths])
        total += mean_of_present(matrices)
        people += np.isfinite(matrices).any(axis=0)
    write_matrix(job.new("matrix"), total / np.where(people, people, np.nan), job.names)
    job.metadata["People"] = len(own)
