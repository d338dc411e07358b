"""What the models that learn by gradient descent share: fitting and prediction."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steode_model.data import Networks
from steode_model.devices import pick_device, seeded, use_fast_paths
from steode_model.folds import INNER_FOLDS, draw_folds
from steode_model.layer import normalise_structural
from steode_model.link import Measure
from steode_model.tensors import average_scans, fill_missing, load_field
from steode_model.torch_model import TorchModel
from steode_model.training import Net, Trainer, logits, supervised

HIDDEN = 32
CONCURRENT_GPU_FITS = 10


def perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


def _normalise_structure(X: Networks, device: torch.device) -> Tensor:
    if X.structural is None:
        return torch.tensor(torch.nan, device=device).expand(len(X), X.regions, X.regions)
    weights = load_field(X, device, "structural")
    return normalise_structural(weights.nan_to_num()).where(weights.isfinite(), torch.nan)


@dataclass(repr=False, eq=False)
class Neural(TorchModel):
    """The stopping epoch, and the best member, are chosen on a fifth of the training people."""

    epochs: int = 500
    patience: int = 100
    batch_size: int = 128
    device: str = "auto"
    seed: int = 0
    checkpoint: Path | None = None
    """A file for the progress of this one fit, so that it can resume."""

    @abstractmethod
    def _arrays(self, X: Networks, *, fit: bool) -> dict[str, Tensor]:
        """What the network reads, with one entry a scan and nothing missing."""

    @abstractmethod
    def _network(self, regions: int, outputs: int) -> Net:
        """A new network."""

    def new_network(self) -> Net:
        return self._network(self.regions_, self.width_)

    def _inputs(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Any last step before the network, through which attribution must pass."""
        return tensors

    @property
    def _batch(self) -> int:
        return self.batch_size

    def _structure(self, X: Networks, *, fit: bool) -> Tensor | None:
        """Normalised structural matrices, if training had any; its mean fills what is missing."""
        if fit:
            self.gate_: np.ndarray | None = None
        if self.gate_ is None and (not fit or X[:1].structural is None):
            return None
        graphs = self._map_scans(_normalise_structure, X)
        if self.gate_ is None:
            if not graphs.isfinite().any():
                return None
            self.gate_ = average_scans(graphs)
        graphs = self._adjust_tensor("structure", graphs, X, fit=fit).clamp_min(0)
        return fill_missing(graphs, self.gate_)

    def count_concurrent_fits(self) -> int:
        """One fit's kernels are too small to occupy a GPU, but saturate a CPU."""
        return CONCURRENT_GPU_FITS if use_fast_paths(pick_device(self.device)) else 1

    def iterate_fit(self, X: Networks, y: Any, groups: Any = None) -> Iterator[None]:
        self.adjustments_ = {}
        return self._iterate_epochs(X, *self._encode_labels(X, y, groups))

    def _fit(self, X: Networks, y: np.ndarray, groups: np.ndarray) -> None:
        for _ in self._iterate_epochs(X, y, groups):
            pass

    def _iterate_epochs(self, X: Networks, y: np.ndarray, groups: np.ndarray) -> Iterator[None]:
        device = pick_device(self.device)
        inputs = self._inputs(self._arrays(X, fit=True))
        if self.classifies:
            target, outputs = torch.as_tensor(y), len(self.classes_)
        else:
            self.link_ = Measure(y, unskew=False)
            target, outputs = torch.as_tensor(self.link_.targets[:, 0]).float(), 1
        validation = torch.as_tensor(draw_folds(y, groups, INNER_FOLDS, self.seed) == 0)
        self.regions_, self.width_ = X.regions, outputs if outputs > 2 else 1
        with seeded(self.seed, device):
            self.net_ = self.new_network().to(device)
        self.losses_ = yield from Trainer(
            self.net_,
            partial(supervised, self.net_, inputs, target.to(device)),
            validation.to(device),
            epochs=self.epochs,
            patience=self.patience,
            batch_size=self._batch,
            seed=self.seed,
            checkpoint=self.checkpoint,
        ).iterate_epochs()

    def _batches(self, X: Networks) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        for first in range(0, len(X), self._batch):
            rows = slice(first, first + self._batch)
            yield rows, self._arrays(X[rows], fit=False)

    def _members(self, tensors: dict[str, Tensor]) -> Tensor:
        some = next(iter(tensors.values()))
        return self.net_(self._inputs(tensors), torch.arange(len(some), device=some.device))

    def _forward(self, tensors: dict[str, Tensor]) -> Tensor:
        return self._members(tensors)[self.losses_.argmin()]

    def _linked(self, batches: list[Tensor]) -> np.ndarray:
        raw = torch.cat(batches).double().cpu()
        return logits(raw).softmax(dim=-1).numpy() if self.classifies else self.link_(raw.numpy())

    def _outputs(self, X: Networks) -> np.ndarray:
        with torch.no_grad():
            return self._linked([self._forward(batch) for _, batch in self._batches(X)])
