"""Fit one forecaster under one condition, and measure it on the test frames."""

from itertools import compress
from typing import Any

import numpy as np

from steode import recordings
from steode.cohort import read_index
from steode.errors import InputError
from steode.gpus import resolve_model_options
from steode.job import Job
from steode.progress import progress_folder, show_progress
from steode.regions import require_same
from steode.samples import column
from steode_model import storage
from steode_model.forecasting import analysis
from steode_model.forecasting.data import ForecastError
from steode_model.registry import make_forecaster

_ALIKE = ("inputs", "horizon", "band")
_SCHEDULE = ("epochs", "patience", "windows", "batch_size", "seed")
TR_TOLERANCE = 0.1


def _pretrained(
    job: Job, path: str, about: dict[str, Any], options: dict[str, Any]
) -> tuple[Any, list[str]]:
    """The stored model, set to this run's schedule, and the people whom it has seen."""
    try:
        model, stored = storage.load(path, options["device"])
    except storage.StorageError as error:
        raise InputError(str(error)) from None
    require_same(stored["Regions"], about["Regions"], path)
    for name in (name for name in _ALIKE if stored[name] != about[name]):
        raise InputError(
            f"{path}: was trained with `forecast.{name}` {stored[name]}, not {about[name]} "
            "(the `causal` protocol has no band). Set it alike."
        )
    if not job.settings["fine_tune"] and abs(about["TR"] / stored["TR"] - 1) > TR_TOLERANCE:
        raise InputError(
            f"{path}: was trained at a TR of {stored['TR']:g} s, not {about['TR']:g} s. "
            "Set `forecast.fine_tune: true`."
        )
    vars(model).update({name: options[name] for name in _SCHEDULE})
    return model, stored["People"]


def _run(job: Job) -> None:
    settings = job.settings
    cohort = recordings.load(read_index(job, "cohort")["Scans"], settings)
    people = column(cohort.scans, "participant_id")
    about = {name: settings[name] for name in _ALIKE}
    about |= {"Regions": job.names, "TR": float(np.median(column(cohort.scans, "tr")))}
    options = resolve_model_options(job)
    model, seen = make_forecaster(settings["model"], **options), list[str]()
    for path in job.input["pretrained"]:
        model, seen = _pretrained(job, path, about, options)
    trained, unseen = recordings.split(people.tolist(), job.params["groups"], settings, seen)
    training, fitted = list(compress(cohort.recordings, trained)), settings.get("fine_tune", True)
    if fitted:
        model.checkpoint = progress_folder(job) / "training.pt"
        show_progress(job, f"{settings['model']}, {settings['analysis']}{settings['value']}")
        model.fit(training)
        if "epochs" in options:
            job.metadata["Budget"] = model.get_budget()
        seen = sorted({*seen, *people[trained].tolist()})
    if "model" in job.output:
        storage.save(job.new("model"), model, settings["model"], about | {"People": seen})

    scored = np.flatnonzero((trained | unseen) * ("half" not in settings))
    found = [
        analysis.errors(model, cohort.recordings[n], own=fitted and trained[n]) for n in scored
    ]
    arrays = {
        key: np.array([vars(one)[key] for one in found]) for key in ("by_horizon", "by_region")
    }
    if found and np.isnan(arrays["by_horizon"]).all():
        raise ForecastError("no scan has a whole window of uncensored frames in its test part")
    if settings["analysis"] == "main":
        arrays["first"] = np.array([one.first for one in found], np.float32)
        tests = [(cohort.recordings[n], cohort.recordings[n].origins("test")[:1]) for n in scored]
        arrays["origin"] = np.array([at[0] if len(at) else -1 for _, at in tests])
        one, at = next(pair for pair in tests if len(pair[1]))
        arrays["example"] = one.series[at[0] - one.span.inputs : at[0] + one.span.horizon]
    if windows := settings["influence_windows"]:
        arrays["influence"] = analysis.influence(model, training, windows)
    np.savez(job.new("results"), allow_pickle=False, **arrays)
    job.metadata |= {
        "Scans": [cohort.scans[n]["scan"] for n in scored],
        "People": people[scored].tolist(),
        "Splits": ["unseen" if unseen[n] else "within" for n in scored],
        "Skipped": cohort.skipped,
        "TR": about["TR"],
        "Structural": any(scan["structural"] for scan in cohort.scans),
        "Chosen": {
            key: getattr(model, f"{key}_")
            for key in ("order", "ridge")
            if hasattr(model, f"{key}_")
        },
    }


def run(job: Job) -> None:
    try:
        _run(job)
    except ForecastError as error:
        raise InputError(
            f"{error}. Lower `forecast.inputs` and `horizon`, or any `band`."
        ) from None
