"""Cross-validated predictions, and a permutation test of their score."""

import gc
import logging
import os
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from sklearn.base import clone

from steode_model import deletion
from steode_model.base import Model
from steode_model.data import Networks
from steode_model.folds import EvaluationError

RANKING_SCANS = 500
_OUTPUTS = "outputs "
Task = Generator[None, None, None]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOut:
    outputs: np.ndarray
    """Repeats x scans, from the model that never saw the scan: class probabilities, or a value."""
    maps: dict[str, np.ndarray]
    """Fits x source x target, for each path of `Model.attribute`, and a model's `gamma` and
    `gate` (the group structural matrix of its training fold)."""
    variants: dict[str, np.ndarray]
    """Like `outputs`, for each of `Model.variants`. Training scans rank the edges to delete."""


@runtime_checkable
class Refittable(Protocol):
    """A model that can reuse the part of a fit that does not depend on the labels."""

    def iterate_refits(
        self, X: Networks, labels: Sequence[np.ndarray], groups: np.ndarray, X_test: Networks
    ) -> Iterator[np.ndarray]:
        """For each y of `labels`, yield `self.fit(X, y, groups).outputs(X_test)`."""


def _label_outputs(
    model: Model, y: np.ndarray, outputs: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Key `outputs` for a fit's result, with a column also for a class that training lacked."""
    columns = model.classes_[:, None] == np.unique(y) if model.classifies else None
    return {
        _OUTPUTS + name: values if columns is None else values @ columns
        for name, values in outputs.items()
    }


def _evaluate_fold(
    model: Model, X: Networks, y: np.ndarray, test: np.ndarray, explain: bool
) -> dict[str, np.ndarray]:
    """Return the outputs and maps of `model`, which was fitted outside the mask `test`."""
    found: dict[str, np.ndarray] = {}
    outputs = {"": model.outputs(X[test])}
    if explain:
        found = model.attribute(X[test], y[test])
        if found:
            rows = np.random.default_rng(0).permutation(np.flatnonzero(~test))[:RANKING_SCANS]
            importance = np.sum(list(model.attribute(X[rows], y[rows]).values()), axis=0)
            outputs |= model.variants(X[test], deletion.masks(importance))
        learnt = {name: getattr(model, f"{name}_", None) for name in ("gamma", "gate")}
        found |= {name: values for name, values in learnt.items() if values is not None}
    return found | _label_outputs(model, y, outputs)


@dataclass
class _Fit:
    """One fold of one repeat."""

    label: str
    y: np.ndarray
    repeat: int
    test: np.ndarray
    path: Path | None
    """Where its result is saved."""
    result: dict[str, np.ndarray] | None = None

    def create_model(self, template: Model) -> Model:
        model = clone(template)
        if "seed" in model.get_params():
            model.seed += self.repeat
        if self.path and "checkpoint" in model.get_params():
            model.set_params(checkpoint=self.path.with_suffix(".pt"))
        return model

    def finish(self, result: dict[str, np.ndarray]) -> None:
        self.result = result
        if self.path:
            np.savez(self.path.with_suffix(".part.npz"), allow_pickle=False, **result)
            os.replace(self.path.with_suffix(".part.npz"), self.path)
        log.info("%s done", self.label)


def _plan_fits(
    y: np.ndarray, groups: np.ndarray, folds: np.ndarray, progress: Path | None, prefix: str = ""
) -> list[_Fit]:
    """Return a fit for each fold of each repeat, with the result that `progress` holds for it."""
    folds = np.atleast_2d(folds)
    keys = [(repeat, name) for repeat, row in enumerate(folds) for name in np.unique(row)]
    if progress:
        progress.mkdir(parents=True, exist_ok=True)
    fits = []
    for number, (repeat, name) in enumerate(keys, 1):
        test, path = folds[repeat] == name, progress and progress / f"{number}.npz"
        if shared := set(groups[test]) & set(groups[~test]):
            raise EvaluationError(f"{min(shared)} is on both sides of fold {name}")
        fits.append(fit := _Fit(f"{prefix}fold {number} of {len(keys)}", y, repeat, test, path))
        if path and path.exists():
            fit.result = dict(np.load(path))
            log.info("%s was done before", fit.label)
    return fits


def _interleave(tasks: Sequence[Task], limit: int) -> None:
    """Advance at most `limit` of `tasks` in turn, until all are exhausted."""
    pending, active = deque(tasks[limit:]), deque(tasks[:limit])
    try:
        while active:
            try:
                next(active[0])
                active.rotate(-1)
            except StopIteration:
                active.popleft()
                active.extend([pending.popleft()] if pending else [])
    finally:
        for task in active:
            task.close()


def _run_tasks(model: Model, X: Networks, create_tasks: Callable[[Networks], list[Task]]) -> None:
    """Run the unfinished fits that `create_tasks` returns, together if memory allows."""
    limit = model.count_concurrent_fits()
    if (cached := model.cache_inputs(X)) is not X or limit > 1:
        try:
            with model.guard_computation():
                _interleave(create_tasks(cached), limit)
            return
        except MemoryError:
            log.info("out of memory: fitting one fold at a time, without cached inputs")
        del cached
        gc.collect()  # the traceback can keep the failed fits' tensors in a reference cycle
    with model.guard_computation():
        _interleave(create_tasks(X), 1)


def _run_fits(
    model: Model, X: Networks, groups: np.ndarray, fits: Sequence[_Fit], *, explain: bool
) -> None:
    def run_fit(fit: _Fit, inputs: Networks) -> Task:
        fitted, training = fit.create_model(model), ~fit.test
        yield from fitted.iterate_fit(inputs[training], fit.y[training], groups[training])
        fit.finish(_evaluate_fold(fitted, inputs, fit.y, fit.test, explain))

    _run_tasks(model, X, lambda inputs: [run_fit(fit, inputs) for fit in fits if not fit.result])


def _collect_results(fits: Sequence[_Fit]) -> HeldOut:
    outputs: dict[str, np.ndarray] = {}
    maps, shape = defaultdict(list), (fits[-1].repeat + 1, len(fits[0].y))
    for fit in fits:
        for key, values in (fit.result or {}).items():
            if key.startswith(_OUTPUTS):
                array = outputs.setdefault(
                    key.removeprefix(_OUTPUTS), np.zeros(shape + values.shape[1:])
                )
                array[fit.repeat, fit.test] = values
            else:
                maps[key].append(values)
    stacked = {path: np.array(edges) for path, edges in maps.items()}
    return HeldOut(outputs.pop(""), stacked, outputs)


def cross_validate(
    model: Model,
    X: Networks,
    y: np.ndarray,
    groups: np.ndarray,
    folds: np.ndarray,
    *,
    progress: Path | None = None,
    explain: bool = True,
) -> HeldOut:
    """Fit a fresh copy of `model` outside each fold, and predict inside it.

    `folds` gives each scan's fold, with one row a repeat if there are several; each repeat takes
    the next seed. Finished work is kept in the folder `progress`, from which the same call resumes;
    no other call may use it.
    """
    fits = _plan_fits(y, groups, folds, progress)
    _run_fits(model, X, groups, fits, explain=explain)
    return _collect_results(fits)


def cross_validate_labels(
    model: Model,
    X: Networks,
    labels: Mapping[str, np.ndarray],
    groups: np.ndarray,
    folds: np.ndarray,
    *,
    progress: Path | None = None,
) -> dict[str, np.ndarray]:
    """Return the outputs of `cross_validate` for each named y of `labels`, such as permutations.

    Their fits run together on a GPU, and a `Refittable` model computes each fold's features once.
    """
    plans = {
        name: _plan_fits(y, groups, folds, progress and progress / name, f"{name}, ")
        for name, y in labels.items()
    }

    def refit_fold(same_fold: Sequence[_Fit], inputs: Networks) -> Task:
        if fits := [fit for fit in same_fold if not fit.result]:
            fitted, test = fits[0].create_model(model), fits[0].test
            assert isinstance(fitted, Refittable)
            refits = fitted.iterate_refits(
                inputs[~test], [fit.y[~test] for fit in fits], groups[~test], inputs[test]
            )
            for fit, outputs in zip(fits, refits, strict=True):
                fit.finish(_label_outputs(fitted, fit.y, {"": outputs}))
                yield

    if isinstance(model, Refittable):
        by_fold = list(zip(*plans.values(), strict=True))
        _run_tasks(model, X, lambda inputs: [refit_fold(fits, inputs) for fits in by_fold])
    else:
        _run_fits(model, X, groups, [fit for fits in plans.values() for fit in fits], explain=False)
    return {name: _collect_results(fits).outputs for name, fits in plans.items()}


def permuted(y: np.ndarray, groups: np.ndarray, sites: np.ndarray, seed: list[int]) -> np.ndarray:
    """`y` after whole groups swap labels with others that have as many scans at the same sites."""
    scans = defaultdict(list)
    for row in np.argsort(sites, kind="stable"):
        scans[groups[row]].append(row)
    alike = defaultdict(list)
    for rows in scans.values():
        alike[tuple(sites[rows])].append(rows)
    random, shuffled = np.random.default_rng(seed), y.copy()
    for block in alike.values():
        shuffled[np.array(block)] = y[random.permutation(block)]
    return shuffled
