"""Cross-validate one model on one phenotype, then fit it on everyone."""

import numpy as np

from steode.experiment import Experiment
from steode.job import Job
from steode_model import storage
from steode_model.evaluation import cross_validate


def run(job: Job) -> None:
    experiment = Experiment(job)
    model, data = experiment.model, (experiment.X, experiment.y, experiment.groups)
    result = cross_validate(
        model, *data, experiment.folds, progress=experiment.progress / "observed"
    )
    variants = {f"variant {name}": outputs for name, outputs in result.variants.items()}
    np.savez(
        job.new("results"), outputs=result.outputs, allow_pickle=False, **result.maps | variants
    )
    if "checkpoint" in model.get_params():
        model.set_params(checkpoint=experiment.progress / "everyone.pt")
    model.fit(*data)
    about = {"Regions": job.names, "Layout": experiment.layout}
    storage.save(job.new("model"), model, job.settings["model"], about)
