"""What a model used: its edges, their sums, the deletion check, and the tables behind the paper's
figures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from steode.cohort import read_index
from steode.files import read_json, sidecar
from steode.job import Job
from steode.regions import Region
from steode.samples import Sample, column, layout, load_networks
from steode.tables import write_records, write_table
from steode_model import deletion
from steode_model.edges import FALSE_DISCOVERY_RATE, rank_edges
from steode_model.findings import evidence
from steode_model.folds import is_classification
from steode_model.registry import MODELS
from steode_model.scoring import evaluate

TOP_GAMMA = 20


def _variants(results: Mapping[str, np.ndarray], prefix: str = "") -> dict[str, np.ndarray]:
    start = f"variant {prefix}"
    return {key.removeprefix(start): results[key] for key in results if key.startswith(start)}


def _sums(edges: Mapping[str, np.ndarray], labels: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Each label's summed importance, where an edge gives half to each of its ends."""
    names, place = np.unique(labels, return_inverse=True)
    sent, received = (
        np.bincount(place[edges[end]], edges["importance"], len(names)) / 2
        for end in ("source", "target")
    )
    for at in np.argsort(-(sent + received), kind="stable"):
        touching = (place[edges["source"]] == at) | (place[edges["target"]] == at)
        yield {
            "name": names[at],
            "importance": sent[at] + received[at],
            "as_source": sent[at],
            "as_target": received[at],
            "regions": (place == at).sum(),
            "findings": (edges["finding"][touching] == "yes").sum(),
        }


def _groups(y: np.ndarray) -> np.ndarray:
    """The classes, or the halves of a measurement."""
    middle = 0 if is_classification(y) else np.median(y)
    return (
        y if is_classification(y) else np.where(y > middle, f"over {middle:g}", f"up to {middle:g}")
    )


def _strength(
    samples: Sequence[Sample], effective: np.ndarray, gammas: np.ndarray
) -> Iterator[dict[str, Any]]:
    """Mean |gamma * Af| by group and window. Each scan takes gamma from a fit without it,
    scaled to a mean size of 1 so that fits can be compared."""
    folds = np.unique(column(samples, "folds")[:, 0], return_inverse=True)[1]
    between = ~np.eye(gammas.shape[1], dtype=bool)
    gammas = gammas / np.abs(gammas[:, between]).mean(axis=1).clip(1e-30)[:, None, None]
    own = [
        np.nanmean(np.abs(gammas[k] * A)[:, between], axis=1)
        for k, A in zip(folds, effective, strict=True)
    ]
    groups, people = _groups(column(samples, "label")), column(samples, "participant_id")
    for group in np.unique(groups):
        unit = np.unique(people[groups == group], return_inverse=True)[1]
        for window, values in enumerate(np.array(own)[groups == group].T, 1):
            values = np.bincount(unit, values) / np.bincount(unit)
            half = (
                stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
                if values[1:].size
                else np.nan
            )
            mean = values.mean()
            yield {
                "group": group,
                "window": window,
                "mean": mean,
                "low": mean - half,
                "high": mean + half,
            }


def _weighted(
    effective: np.ndarray, gamma: np.ndarray, regions: Sequence[Region]
) -> Iterator[dict[str, Any]]:
    """The edges of largest |gamma|, with the cohort's mean of gamma * Af in each window."""
    order = np.argsort(-np.abs(gamma * (1 - np.eye(len(gamma)))), axis=None, kind="stable")
    top = order[: min(TOP_GAMMA, gamma.size - len(gamma))]
    for source, target in zip(*np.unravel_index(top, gamma.shape), strict=True):
        row = {"source": regions[source]["name"], "target": regions[target]["name"]}
        own = gamma[source, target] * np.ma.masked_invalid(effective[:, :, source, target]).mean(0)
        windows = {f"window_{n}": value for n, value in enumerate(own.filled(np.nan), 1)}
        yield row | {"gamma": gamma[source, target]} | windows


def run(job: Job) -> None:
    samples, name = read_index(job, "samples")["Samples"], job.settings["model"]
    y, groups, folds = (column(samples, key) for key in ("label", "group", "folds"))
    results = np.load(job.input["results"])
    sound = name in read_json(sidecar(Path(job.input["scores"])))["BeatBaselines"]
    job.metadata |= {"Model": name if MODELS[name].explains else None, "BeatsBaselines": sound}
    for path in job.input["paper"]:
        curve = {
            key: evaluate(y, own, groups, folds.T)
            for key, own in _variants(np.load(path), "lambda ").items()
        }
        rows = [[float(key), *next(iter(own.values())).interval()] for key, own in curve.items()]
        write_table(job.new("lambda"), ["lambda", "mean", "low", "high"], rows)
    if not MODELS[name].explains:
        write_table(job.new("edges"), ["source", "target", "importance", "stability"], [])
        return

    X = load_networks(samples, MODELS[name].needs, job.params["networks"][name], layout(samples))
    maps = {key: results[key] for key in results if not key.startswith(("variant", "outputs"))}
    edges = rank_edges(maps, evidence(X, y, groups))
    edges["finding"] = np.where(sound & (edges["fdr"] <= FALSE_DISCOVERY_RATE), "yes", "no")
    named = edges | {end: np.array(job.names)[edges[end]] for end in ("source", "target")}
    write_table(
        job.new("edges"), named, zip(*(own.tolist() for own in named.values()), strict=True)
    )
    write_records(job.new("by_region"), list(_sums(edges, job.names)))
    if len(set(networks := [region.get("network") or "n/a" for region in job.regions])) > 1:
        write_records(job.new("by_network"), list(_sums(edges, networks)))
    if checks := list(deletion.check(y, groups, folds.T, _variants(results), X.regions)):
        write_records(job.new("deletion"), checks)
    if "gamma" in maps and X.effective is not None:
        gamma = maps["gamma"].mean(axis=0)
        write_records(job.new("gamma"), list(_weighted(X.effective, gamma, job.regions)))
        write_records(job.new("strength"), list(_strength(samples, X.effective, maps["gamma"])))
    job.metadata["Findings"] = int((edges["finding"] == "yes").sum())
