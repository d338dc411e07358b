"""One model on one phenotype, as the jobs that train it see it."""

from steode.cohort import read_index
from steode.gpus import resolve_model_options
from steode.job import Job
from steode.progress import progress_folder, show_progress
from steode.samples import column, layout, load_networks
from steode_model.folds import is_classification
from steode_model.registry import MODELS, make_model


class Experiment:
    def __init__(self, job: Job) -> None:
        study, settings = read_index(job, "samples"), job.settings
        self.samples, name = study["Samples"], settings["model"]
        self.y, self.groups = column(self.samples, "label"), column(self.samples, "group")
        self.folds = column(self.samples, "folds").T
        task = "classification" if is_classification(self.y) else "regression"
        self.model = make_model(name, task=task, **resolve_model_options(job))
        self.layout = layout(self.samples, settings["remove"], harmonise=settings["harmonise"])
        networks = job.params["networks"][name]
        self.X = load_networks(self.samples, MODELS[name].needs, networks, self.layout)
        self.progress = progress_folder(job)
        self.log = show_progress(job, f"{study['Phenotype']}, {name}")
