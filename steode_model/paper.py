"""STE-ODE as published by Tang et al. (2024); docs/models.md lists what the paper leaves open."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from steode_model import layer
from steode_model.data import Networks
from steode_model.fused import Pooled
from steode_model.neural import HIDDEN, Neural
from steode_model.tensors import load_field
from steode_model.training import Inputs, Net

LAMBDAS = (0.1, 0.3, 0.5, 0.7, 0.9)
FEATURES = 16


class PaperNet(Net):
    """One member a lambda, all from the same starting values."""

    allow_tf32 = True
    features: Tensor
    balance: Tensor

    def __init__(self, regions: int, outputs: int, lambdas: tuple[float, ...]) -> None:
        super().__init__()
        self.members = len(lambdas)

        def uniform(fan_in: int, *shape: int) -> nn.Parameter:
            values = (2 * torch.rand(shape) - 1) / fan_in**0.5
            return nn.Parameter(values.repeat(self.members, 1, 1))

        self.register_buffer("features", torch.randn(regions, FEATURES).repeat(self.members, 1, 1))
        self.register_buffer("balance", torch.tensor(lambdas))
        self.gamma = nn.Parameter(torch.ones(self.members, regions, regions))
        self.weight = uniform(FEATURES, FEATURES, FEATURES)
        self.hidden = uniform(FEATURES, FEATURES, HIDDEN)
        self.hidden_bias = uniform(FEATURES, 1, HIDDEN)
        self.out, self.out_bias = uniform(HIDDEN, HIDDEN, outputs), uniform(HIDDEN, 1, outputs)

    def forward(self, inputs: Inputs, rows: Tensor) -> Tensor:
        flow, features = inputs["flow"], self.features @ self.weight
        if flow.is_cpu and flow.dtype == torch.float32 and not flow.requires_grad:
            members = torch.arange(self.members) if self.running is None else self.running
            weights = self.gamma[..., None] * features[:, None]
            pooled = Pooled.apply(weights, flow, rows, members, self.balance)
        else:
            steps = layer.embed(flow[rows], self.gamma, self.balance, features)
            pooled = layer.integrate(0.0, steps).mean(dim=2)
        return (pooled @ self.hidden + self.hidden_bias).relu() @ self.out + self.out_bias


@dataclass(repr=False, eq=False)
class PaperSteOde(Neural):
    structure: bool = True
    """Whether the structural matrices gate the edges, where there are any."""

    def _arrays(self, X: Networks, *, fit: bool) -> dict[str, Tensor]:
        edges = self._map_scans(load_field, X, "effective")
        edges = self._adjust_tensor("effective", edges, X, fit=fit)
        edges = layer.normalise_effective(edges.nan_to_num())
        gate = self._structure(X, fit=fit) if self.structure else None
        tensors = {
            "effective": edges,
            "gate": torch.ones_like(edges[:, 0]) if gate is None else gate,
        }
        if fit:
            self.means_ = {name: part.mean(dim=0).cpu().numpy() for name, part in tensors.items()}
        return tensors

    def _tensors(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        return {name: self._tensor(values) for name, values in arrays.items()}

    def _inputs(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"flow": layer.flows(tensors["effective"], tensors["gate"])}

    def _network(self, regions: int, outputs: int) -> Net:
        return PaperNet(regions, outputs, LAMBDAS)

    @torch.no_grad()
    def _variants(self, X: Networks, masks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        means, raw = self._tensors(self.means_), defaultdict(list)
        for _, batch in self._batches(X):
            for balance, own in zip(LAMBDAS, self._members(batch), strict=True):
                raw[f"lambda {balance}"].append(own)
            for name, mask in self._tensors(masks).items():
                held = {key: torch.lerp(part, means[key], mask) for key, part in batch.items()}
                raw[name].append(self._forward(held))
        return {name: self._linked(batches) for name, batches in raw.items()}

    def attribute(self, X: Networks, y: np.ndarray) -> dict[str, np.ndarray]:
        """An edge's share of the output is its gradient times its distance from the mean."""
        means = self._tensors(self.means_ | {"truth": self._centred_truth(y) / len(y)})
        shares = dict.fromkeys(self.means_, np.zeros((X.regions, X.regions)))
        with self.guard_computation():
            for rows, batch in self._batches(X):
                leaves = [part.requires_grad_() for part in batch.values()]
                slopes = torch.autograd.grad(
                    (self._forward(batch) * means["truth"][rows]).sum(), leaves
                )
                for (name, part), slope in zip(batch.items(), slopes, strict=True):
                    share = (slope * (part.detach() - means[name])).flatten(0, -3).sum(dim=0)
                    shares[name] = shares[name] + share.cpu().numpy()
        return {
            "directed": shares["effective"],
            "structural": (shares["gate"] + shares["gate"].T) / 2,
        }

    @property
    def lambda_(self) -> float:
        return LAMBDAS[self.losses_.argmin()]

    @property
    def gamma_(self) -> np.ndarray:
        """The layer's edge weights, source x target."""
        return np.asarray(self.net_.state_dict()["gamma"][self.losses_.argmin()].cpu().numpy())
