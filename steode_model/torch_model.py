"""What the predictors that compute with torch share."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from steode_model.base import Model
from steode_model.cache import CachedNetworks, ScanFunction, map_scans
from steode_model.data import Networks
from steode_model.devices import guard_computation, pick_device, use_fast_paths


class TorchModel(Model):
    """A subclass declares the option `device`: "auto", "cpu" or "cuda"."""

    device: str

    def cache_inputs(self, X: Networks) -> Networks:
        is_cuda = use_fast_paths(pick_device(self.device))
        return CachedNetworks(X) if is_cuda and not isinstance(X, CachedNetworks) else X

    def guard_computation(self) -> AbstractContextManager[None]:
        return guard_computation(pick_device(self.device))

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=pick_device(self.device))

    def _map_scans(self, function: ScanFunction, X: Networks, *arguments: Hashable) -> Tensor:
        return map_scans(function, X, pick_device(self.device), *arguments)

    def _adjust_tensor(self, name: str, values: Tensor, X: Networks, *, fit: bool) -> Tensor:
        """Apply `_adjusted`, which runs on the host, if there are covariates or sites."""
        if name not in self.adjustments_ and not (fit and X.adjusts):
            return values
        return self._tensor(self._adjusted(name, values.cpu().numpy(), X, fit=fit))
