"""Per-scan tensors that are computed once for all folds of a cohort."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steode_model.data import Networks

ScanFunction = Callable[..., Tensor]
"""Maps `(X, device, *arguments)` to one row a scan. A row must depend on that scan alone, so that
no test scan can affect a fit."""


def _select_field(name: str) -> Any:
    def select(self: "CachedNetworks") -> Any:
        values = getattr(self.source, name)
        if isinstance(values, list):
            return [values[row] for row in self.rows]
        return None if values is None else values[self.rows]

    return cached_property(select)


class CachedNetworks(Networks):
    """The scans `rows` of `source`. Subsets share `tensors`, and copy a field only when read."""

    source: Networks
    rows: np.ndarray
    tensors: dict[Hashable, Tensor]

    effective = _select_field("effective")
    structural = _select_field("structural")
    series = _select_field("series")
    nuisance = _select_field("nuisance")
    covariates = _select_field("covariates")
    sites = _select_field("sites")

    def __init__(self, source: Networks) -> None:
        self.source, self.rows, self.tensors = source, np.arange(len(source)), {}

    @property
    def regions(self) -> int:
        return self.source.regions

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> "CachedNetworks":
        subset = CachedNetworks(self.source)
        subset.rows, subset.tensors = self.rows[key], self.tensors
        return subset


def map_scans(
    function: ScanFunction, X: Networks, device: torch.device, *arguments: Hashable
) -> Tensor:
    """Return `function(X, device, *arguments)`, from the cache if `X` has one."""
    if not isinstance(X, CachedNetworks):
        return function(X, device, *arguments)
    key = function, device, arguments
    if key not in X.tensors:
        X.tensors[key] = function(X.source, device, *arguments)
    return X.tensors[key][torch.as_tensor(X.rows, device=device)]
