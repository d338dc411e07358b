"""The interface that every model shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steode_model.adjustment import Adjustment
from steode_model.data import Networks
from steode_model.folds import is_classification


@dataclass(repr=False, eq=False)
class Model(BaseEstimator, ABC):
    """A scikit-learn estimator on `Networks`."""

    task: str = "classification"
    """Or "regression"."""
    balance: bool = True
    """Whether probabilities take all classes to be equally common, so that rare ones count."""

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @abstractmethod
    def _fit(self, X: Networks, y: np.ndarray, groups: np.ndarray) -> None:
        """`y` holds class numbers from 0, or measurements."""

    @abstractmethod
    def _outputs(self, X: Networks) -> np.ndarray:
        """As `outputs`, with classes as common as they were in training."""

    def cache_inputs(self, X: Networks) -> Networks:
        """Return `X`, or an equivalent whose subsets share the model's per-scan computations."""
        return X

    def guard_computation(self) -> AbstractContextManager[None]:
        """Return the context in which the model computes, such as a device's numeric settings."""
        return nullcontext()

    def count_concurrent_fits(self) -> int:
        """Return how many generators of `iterate_fit` are worth advancing in turn."""
        return 1

    def iterate_fit(self, X: Networks, y: Any, groups: Any = None) -> Iterator[None]:
        """Fit as a generator, which yields whenever another fit may use the host.

        The caller enters `guard_computation`.
        """
        self.fit(X, y, groups)
        yield

    def fit(self, X: Networks, y: Any, groups: Any = None) -> Self:
        """`groups` names each scan's person or family, for any split made while fitting."""
        self.adjustments_: dict[str, Adjustment] = {}
        with self.guard_computation():
            self._fit(X, *self._encode_labels(X, y, groups))
        return self

    def _encode_labels(self, X: Networks, y: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
        """Validate the arguments, fit the classes, and return `y` and `groups` for `_fit`."""
        if self.task not in ("classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression', not {self.task!r}")
        if not isinstance(X, Networks):
            raise TypeError("X must be Networks(series=..., effective=...), not a bare array")
        groups, y = np.arange(len(X)) if groups is None else np.asarray(groups), np.asarray(y)
        if not len(y) == len(groups) == len(X):
            raise ValueError(f"{len(y)} labels and {len(groups)} groups for {len(X)} scans")
        if not is_classification(y) and not np.isfinite(y).all():
            raise ValueError("y has missing values. Leave those scans out.")
        if self.classifies:
            if not is_classification(y) and (y % 1).any():
                raise ValueError("y holds measurements. Use task='regression'.")
            self.classes_, y = np.unique(y, return_inverse=True)
            if len(self.classes_) < 2:
                raise ValueError("y has one class, and two are needed")
            self.prior_ = np.bincount(y) / len(y)
        return y if self.classifies else y.astype(float), groups

    def outputs(self, X: Networks) -> np.ndarray:
        """Scans x classes probabilities, or one predicted value a scan."""
        check_is_fitted(self)
        with self.guard_computation():
            return self._balanced(self._outputs(X))

    def _balanced(self, outputs: np.ndarray) -> np.ndarray:
        if self.classifies and self.balance:
            outputs = outputs / self.prior_
            outputs /= outputs.sum(axis=1, keepdims=True)
        return outputs

    @available_if(lambda self: self.classifies)
    def predict_proba(self, X: Networks) -> np.ndarray:
        return self.outputs(X)

    def predict(self, X: Networks) -> np.ndarray:
        outputs = self.outputs(X)
        return self.classes_[outputs.argmax(axis=1)] if self.classifies else outputs

    def score(self, X: Networks, y: Any) -> float:
        """Accuracy or R squared, as in scikit-learn."""
        return float((accuracy_score if self.classifies else r2_score)(y, self.predict(X)))

    def attribute(self, X: Networks, y: np.ndarray) -> dict[str, np.ndarray]:
        """Source x target maps of how much each edge helped on these scans, one an input path.

        Each is the covariance over scans of the edge's share of the output with the truth, so on
        held-out scans it is near zero for an edge that the model uses to no purpose.
        """
        return {}

    def variants(self, X: Networks, masks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For a model that can `attribute`: its `outputs` with each symmetric mask of edges held
        at the training mean, and under any alternatives that it trained."""
        with self.guard_computation():
            variants = self._variants(X, masks)
        return {name: self._balanced(outputs) for name, outputs in variants.items()}

    def _variants(self, X: Networks, masks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {}

    def _adjusted(self, name: str, values: np.ndarray, X: Networks, *, fit: bool) -> np.ndarray:
        """`values` without the covariates and sites, if the training scans came with any."""
        if fit and X.adjusts:
            self.adjustments_[name] = Adjustment(values, X)
        return self.adjustments_[name](values, X) if name in self.adjustments_ else values

    def _centred_truth(self, y: np.ndarray) -> np.ndarray:
        """Scans x outputs; two classes have a single output, the log-odds of the second."""
        truth = (y[:, None] == self.classes_) * 1.0 if self.classifies else y[:, None] * 1.0
        truth = truth[:, 1:] if truth.shape[1] == 2 else truth
        return np.asarray(truth - truth.mean(axis=0))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.classifies else "regressor"
        return tags
