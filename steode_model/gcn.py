"""The static graph baselines: a GCN (Kipf and Welling 2017) and DiffPool (Ying et al. 2018)."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from steode_model.data import Networks
from steode_model.devices import split_rows
from steode_model.layer import normalise_structural
from steode_model.neural import HIDDEN, Neural, perceptron
from steode_model.tensors import average_scans, correlate_scans, fill_missing
from steode_model.training import Inputs, Net

DENSITY = 0.1
POOLING, LEVELS = 4, 2


def sparse_graphs(weights: Tensor) -> Tensor:
    """The strongest tenth of each matrix's absolute weights, normalised for a GCN."""
    size, graphs = weights.shape[-1], weights.new_empty(weights.shape)
    off_diagonal = 1 - torch.eye(size, device=weights.device)
    rank = math.ceil((1 - DENSITY) * (size**2 - 1)) + 1
    for rows in split_rows(len(weights), weights[0].numel(), weights.device):
        magnitudes = weights[rows].abs() * off_diagonal
        threshold = magnitudes.flatten(-2).topk(size**2 - rank + 1, sorted=False).values.amin(-1)
        graphs[rows] = normalise_structural(magnitudes * (magnitudes >= threshold[..., None, None]))
    return graphs


class Convolutions(nn.Module):
    """Layers of `A X W + b`, with ReLU between them."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.weights = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:])

    def forward(self, graph: Tensor, nodes: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            nodes = graph @ weight(nodes.relu() if depth else nodes) + bias
        return nodes


class GcnNet(Net):
    allow_tf32 = True

    def __init__(self, regions: int, outputs: int) -> None:
        super().__init__()
        self.layers, self.head = Convolutions(regions, HIDDEN, HIDDEN), perceptron(HIDDEN, outputs)

    def forward(self, inputs: Inputs, rows: Tensor) -> Tensor:
        nodes = self.layers(inputs["graph"][rows], inputs["nodes"][rows]).relu()
        return self.head(nodes.mean(dim=1))[None]


class DiffPoolNet(Net):
    allow_tf32 = True

    def __init__(self, regions: int, outputs: int) -> None:
        super().__init__()
        widths = [regions, *[HIDDEN] * LEVELS]
        self.embed = nn.ModuleList(Convolutions(width, HIDDEN, HIDDEN) for width in widths)
        self.assign = nn.ModuleList(
            Convolutions(widths[level], HIDDEN, -(-regions // POOLING ** (level + 1)))
            for level in range(LEVELS)
        )
        self.head = perceptron(HIDDEN, outputs)

    def forward(self, inputs: Inputs, rows: Tensor) -> Tensor:
        graph, nodes, self.penalty = inputs["graph"][rows], inputs["nodes"][rows], 0.0
        for embed, assign in zip(self.embed, self.assign, strict=False):
            logs = assign(graph, nodes).log_softmax(dim=-1)
            share = logs.exp()
            link = torch.linalg.matrix_norm(graph - share @ share.mT) / graph.shape[-1] ** 2
            self.penalty = self.penalty + link.mean() - (share * logs).sum(dim=-1).mean()
            nodes, graph = share.mT @ embed(graph, nodes).relu(), share.mT @ graph @ share
            nodes = nodes / POOLING
            graph = graph / graph.sum(dim=-1, keepdim=True).clamp_min(1e-6)
        return self.head(self.embed[-1](graph, nodes).relu().mean(dim=1))[None]


class Gcn(Neural):
    """Each node's features are its correlations. The graph is the structural one, or in a cohort
    without any, the scan's strongest correlations."""

    mean_: np.ndarray

    def _arrays(self, X: Networks, *, fit: bool) -> dict[str, Tensor]:
        nodes = self._adjust_tensor("correlation", self._map_scans(correlate_scans, X), X, fit=fit)
        if fit:
            self.mean_ = average_scans(nodes)
        nodes = fill_missing(nodes, self.mean_)
        graph = self._structure(X, fit=fit)
        return {
            "nodes": nodes - self._tensor(self.mean_),
            "graph": sparse_graphs(nodes) if graph is None else graph,
        }

    def _network(self, regions: int, outputs: int) -> Net:
        return GcnNet(regions, outputs)


class DiffPool(Gcn):
    def _network(self, regions: int, outputs: int) -> Net:
        return DiffPoolNet(regions, outputs)
