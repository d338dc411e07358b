"""One model's scores on labels shuffled within site."""

from collections import defaultdict

import numpy as np

from steode.experiment import Experiment
from steode.job import Job
from steode.samples import column
from steode_model.evaluation import cross_validate_labels, permuted
from steode_model.scoring import fold_scores

BLOCK_SIZE = 50
"""The number of permutations that are fitted together."""


def run(job: Job) -> None:
    experiment, null, total = Experiment(job), defaultdict(list), job.params["permutations"]
    sites, folds = column(experiment.samples, "site"), experiment.folds
    for first in range(1, total + 1, BLOCK_SIZE):
        labels = {}
        for number in range(first, min(first + BLOCK_SIZE, total + 1)):
            y = permuted(experiment.y, experiment.groups, sites, [job.params["seed"], number])
            # Skip it if a rare class fell into one fold, which real labels are refused for.
            if all(len(set(y[row != fold])) > 1 for row in folds for fold in set(row)):
                labels[f"permutation {number} of {total}"] = y
        results = cross_validate_labels(
            experiment.model,
            experiment.X,
            labels,
            experiment.groups,
            folds,
            progress=experiment.progress,
        )
        for name, outputs in results.items():
            for metric, values in fold_scores(labels[name], outputs, folds).items():
                null[metric].append(float(np.nanmean(values)))
    job.metadata["Null"] = null
