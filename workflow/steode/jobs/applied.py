"""An earlier run's models on this cohort, scored where there are labels."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from steode.cohort import read_index
from steode.errors import InputError
from steode.job import Job
from steode.matrices import read_written
from steode.records import State, read_state
from steode.regions import require_same
from steode.samples import MEASURED, Sample, column, describe, load_networks, prediction
from steode.tables import write_records, write_table
from steode_model import novelty, storage
from steode_model.folds import units
from steode_model.registry import MODELS
from steode_model.scoring import beats, evaluate

MARGIN = 1.25
"""A scan's TR, length or motion is unusual beyond this factor of the training range."""
FEWEST_PEOPLE = 4
SCORES = ("model", "count", "metric", "value", "low", "high", "beats_dummy")


def _screened(
    sample: Sample, training: State, usual: np.ndarray, *, ids_reused: bool
) -> dict[str, str]:
    about, series = training.metadata, read_written(Path(sample["series"]))
    far = novelty.distance(novelty.edges(series), usual) > about["DistanceLimit"]
    unlike = ["connectivity"] * far
    for key, (low, high) in about["Ranges"].items():
        least = 0 if key == "mean_fd" else low / MARGIN
        if sample.get(key) is not None and not least <= sample[key] <= high * MARGIN:
            unlike.append(MEASURED[key])
    seen = "same ID" if sample["participant_id"] in about["People"] and not ids_reused else "no"
    return {
        "in_training": "same scan" if novelty.digest(series) in about["Digests"] else seen,
        "unlike_training": ", ".join(unlike) or "no",
    }


def _scores(
    samples: Sequence[Sample], outputs: Mapping[str, np.ndarray], classes: list[str] | None
) -> Iterator[list[Any]]:
    """Whoever may have been in training is not scored: a model can know them by any scan."""
    known = {sample["participant_id"] for sample in samples if sample["in_training"] != "no"}
    used = [s["label"] is not None and s["participant_id"] not in known for s in samples]
    own = [sample for sample, use in zip(samples, used, strict=True) if use]
    y, people = column(own, "label"), len(set(column(own, "participant_id")))
    if people < FEWEST_PEOPLE or len(set(y)) < 2:
        return
    design = column(own, "group"), np.zeros(len(y)), np.array(classes) if classes else None
    scores = {name: evaluate(y, values[used][None], *design) for name, values in outputs.items()}
    for model, metrics in scores.items():
        for metric, score in metrics.items():
            better = "yes" if beats(metric, score, scores["dummy"][metric]) else "no"
            yield [model, people, metric, *score.interval(), better]


def run(job: Job) -> None:
    training, samples = (
        read_state([job.input["training"]]),
        read_index(job, "cohort")["Samples"],
    )
    about, usual = training.metadata, np.load(training.files["usual"])
    require_same(about["Regions"], job.names, job.input["training"])
    if not samples:
        raise InputError("no BOLD scan is left to apply the models to. See group/scans.tsv.")
    families = job.params["design"].get("group")
    people = column(samples, "participant_id").tolist()
    groups = units(people, families and [families[sample["stem"]] for sample in samples])
    for sample, group in zip(samples, groups, strict=True):
        sample |= describe(sample["stem"], job.params) | {"group": group}
        sample |= _screened(sample, training, usual, **job.settings)

    outputs, rows = {}, []
    for name, path in zip(about["Models"], job.input["models"], strict=True):
        try:
            model, own = storage.load(path, "cpu")
        except storage.StorageError as error:
            raise InputError(str(error)) from None
        X = load_networks(samples, MODELS[name].needs, job.params["networks"][name], own["Layout"])
        outputs[name] = model.outputs(X)
        for sample, output in zip(samples, outputs[name], strict=True):
            flags = {key: sample[key] for key in ("in_training", "unlike_training")}
            rows.append(prediction(name, sample, output, about["Classes"]) | flags)
    write_records(job.new("predictions"), rows)
    write_table(job.new("scores"), SCORES, _scores(samples, outputs, about["Classes"]))
    job.metadata |= {
        "Phenotype": about["Phenotype"],
        "Classes": about["Classes"],
        "Scans": len(samples),
        "TrainingPeople": len(about["People"]),
        "InTraining": {s["scan"]: s["in_training"] for s in samples if s["in_training"] != "no"},
        "Unlike": {
            s["scan"]: s["unlike_training"] for s in samples if s["unlike_training"] != "no"
        },
    }
