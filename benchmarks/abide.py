"""Every model on ABIDE, on the given folds and with the workflow's defaults."""

import time
from functools import cache

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.cohorts import networks
from benchmarks.peers import DATA, seconds
from steode.networks.denoising import denoise
from steode_model.evaluation import cross_validate
from steode_model.registry import MODELS, make_model
from steode_model.scoring import evaluate, gain, scores

RESERVED = ["UM_1", "UM_2", "USM", "YALE"]
"""Sites that played no part in designing `steode`."""
TASKS = {"diagnosis": ("classification", "auc"), "age": ("regression", "mae")}
CPU_EPOCHS = {"gcn": 60, "diffpool": 60, "lstm": 60, "festgnn": 20, "stgcn": 2}


@cache
def cohort(estimator=None):
    folder = DATA / "cohorts/abide"
    people = pd.read_csv(folder / "manifest.tsv", sep="\t")
    series = []
    for path, tr in zip(people.timeseries, people.tr, strict=True):
        raw = np.load(folder / path).astype(float)
        nothing = np.empty((len(raw), 0))
        keep = np.ones(len(raw), bool)
        series.append(denoise(raw, keep, nothing, tr=tr, high_pass=None, low_pass=None))
    length = people.tr * list(map(len, series))
    nuisance = np.c_[people.mean_fd, people.tr, length, pd.get_dummies(people.site)].astype(float)
    return people, networks(series, people.tr, estimator, nuisance=nuisance)


def _rounded(score):
    return np.round(score.interval(), 3).tolist()


def compare(names, column="fold", phenotypes=TASKS, epochs=None):
    """Scores as mean, low and high, with the first model's gain over each."""
    found = {}
    for phenotype in phenotypes:
        (task, metric), first = TASKS[phenotype], None
        for name in names:
            people, X = cohort(MODELS[name].estimator)
            y, folds = np.array(people[phenotype].tolist()), np.array(people[column].tolist())
            groups = np.arange(len(y))
            model = make_model(name, task=task, **{"epochs": epochs[name]} if epochs else {})
            start = time.perf_counter()
            outputs = cross_validate(model, X, y, groups, folds, explain=False).outputs
            row = {"seconds": round(time.perf_counter() - start, 1)}
            score = evaluate(y, outputs, groups, folds)
            first = first or score[metric]
            row |= {
                metric: _rounded(score[metric]),
                "gain": _rounded(gain(metric, first, score[metric])),
            }
            row |= {"accuracy": _rounded(score["accuracy"])[0]} if "accuracy" in score else {}
            found[f"{phenotype} {name}"] = row
            print(phenotype, name, row, flush=True)
    return found


def given_folds():
    """On one thread, where nilearn is fastest."""
    make_model("steode")  # the limit holds only for libraries that are loaded
    with threadpool_limits(1):
        ablations = ["steode_nodynamics", "steode_nostatic"]
        found = compare(["steode", "tangent", *ablations, "svm", "nuisance", "dummy"])
        people, X = cohort()
        found["seconds for the networks"] = round(seconds(lambda: networks(X.series, people.tr)), 1)
    return found


def reserved_sites():
    """Trained on the other sites, and tested on the reserved ones."""
    people, X = cohort()
    test, found = people.site.isin(RESERVED).to_numpy(), {}
    for phenotype, (task, metric) in TASKS.items():
        y = np.array(people[phenotype].tolist())
        for name in ("steode", "steode_nodynamics", "tangent", "nuisance", "dummy"):
            outputs = make_model(name, task=task).fit(X[~test], y[~test]).outputs(X[test])
            found[f"{phenotype} {name}"] = round(scores(y[test], outputs, np.unique(y))[metric], 3)
    return found


def leave_site_out():
    return compare(["steode", "tangent", "nuisance", "dummy"], "site")


def published():
    return compare(["steode_paper"])


def deep():
    """The deep baselines, with the full 500 epochs on a GPU and `CPU_EPOCHS` without one."""
    epochs = dict.fromkeys(CPU_EPOCHS, 500) if torch.cuda.is_available() else CPU_EPOCHS
    return compare(epochs, epochs=epochs) | {"epochs": epochs}
