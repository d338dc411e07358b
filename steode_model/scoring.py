"""Scores of held-out predictions, and how sure we can be of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn import metrics

from steode_model.folds import is_classification

JACKKNIFE_BLOCKS = 50
ERRORS = ("mae", "rmse")
"""The metrics for which lower is better."""


def scores(y: np.ndarray, outputs: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    """One fold's metrics, the leading one first. AUC and F1 are means over the classes."""
    if not is_classification(y):
        return {
            "mae": metrics.mean_absolute_error(y, outputs),
            "rmse": metrics.root_mean_squared_error(y, outputs),
            "r2": metrics.r2_score(y, outputs) if np.ptp(y) else np.nan,
        }
    truth, predicted = np.searchsorted(classes, y), outputs.argmax(axis=1)
    present = np.unique(truth)
    ranked = present[1:] if len(classes) == 2 or len(present) == 1 else present
    aucs = [metrics.roc_auc_score(truth == at, outputs[:, at]) for at in ranked]
    _, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, labels=present, average="macro", zero_division=0
    )
    return {
        "auc": float(np.mean(aucs)) if aucs else np.nan,
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": recall,
        "f1": f1,
    }


@dataclass(frozen=True)
class Score:
    """One metric of one model. Subtracting another's gives their paired difference."""

    by_fold: np.ndarray
    """Repeats x folds; NaN where a fold cannot have it, as AUC with one class."""
    without: np.ndarray
    """The mean over folds again, with each block of people left out in turn."""

    def __sub__(self, other: "Score") -> "Score":
        return Score(self.by_fold - other.by_fold, self.without - other.without)

    def interval(self, level: float = 0.95) -> tuple[float, float, float]:
        """The mean over folds, and its confidence interval.

        The variance is the jackknife's over people. With several folds it is doubled, because each
        person also trained the models that scored the others, and is never less than their spread
        implies.
        """
        values, blocks = self.by_fold[np.isfinite(self.by_fold)], len(self.without)
        variance = (blocks - 1) * self.without.var()
        if len(values) < min(2, self.by_fold.size):
            return (values[0] if len(values) else np.nan), np.nan, np.nan
        if len(values) > 1:
            variance = max(2 * variance, values.var(ddof=1) * len(self.by_fold) / len(values))
        half = stats.t.ppf((1 + level) / 2, blocks - 1) * variance**0.5
        return values.mean(), values.mean() - half, values.mean() + half


def fold_scores(
    y: np.ndarray, outputs: np.ndarray, folds: np.ndarray, classes: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Repeats x folds for each metric, from `outputs` and `folds` with one row a repeat."""
    classes = np.unique(y) if classes is None else classes
    found = [
        [scores(y[own == fold], output[own == fold], classes) for fold in np.unique(own)]
        for own, output in zip(folds, outputs, strict=True)
    ]
    return {key: np.array([[one[key] for one in row] for row in found]) for key in found[0][0]}


def mean_score(y: np.ndarray, outputs: np.ndarray, folds: np.ndarray) -> float:
    """The leading metric, averaged over folds."""
    return float(np.nanmean(next(iter(fold_scores(y, outputs, folds).values()))))


def evaluate(
    y: np.ndarray,
    outputs: np.ndarray,
    groups: np.ndarray,
    folds: np.ndarray,
    classes: np.ndarray | None = None,
) -> dict[str, Score]:
    """Every metric of a `cross_validate`'s outputs. `groups` are left out whole.

    `classes` names the outputs' columns, if `y` may lack some.
    """
    folds, classes = np.atleast_2d(folds), np.unique(y) if classes is None else classes
    full = fold_scores(y, outputs, folds, classes)
    names, unit = np.unique(groups, return_inverse=True)
    block = np.random.default_rng(0).permutation(len(names))[unit] % JACKKNIFE_BLOCKS
    without = {key: np.tile(values, (int(block.max()) + 1, 1, 1)) for key, values in full.items()}
    for repeat, own in enumerate(folds):
        for at, inside in enumerate(np.unique(own)[:, None] == own):
            for gone in np.unique(block[inside]) if np.ptp(block[inside]) else ():
                rest = inside & (block != gone)
                for key, value in scores(y[rest], outputs[repeat, rest], classes).items():
                    if np.isfinite(value):
                        without[key][gone, repeat, at] = value
    counts = {key: max(np.isfinite(values).sum(), 1) for key, values in full.items()}
    return {
        key: Score(full[key], np.nansum(without[key], axis=(1, 2)) / counts[key]) for key in full
    }


def gain(metric: str, score: Score, baseline: Score) -> Score:
    """How much better `score` is; positive is better for every metric."""
    return baseline - score if metric in ERRORS else score - baseline


def beats(metric: str, score: Score, baseline: Score) -> bool:
    return bool(gain(metric, score, baseline).interval()[1] > 0)


def p_value(metric: str, observed: float, null: Sequence[float]) -> float:
    """The share of permutations, the true labels among them, that score as well or better."""
    worse = np.greater(null, observed) if metric in ERRORS else np.less(null, observed)
    return float(1 - worse.sum() / (len(null) + 1))
