"""The functional-effective fusion baseline, FE-STGNN (Chen and Zhang 2023)."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from steode_model.data import Networks
from steode_model.devices import split_rows, use_fast_paths
from steode_model.gcn import Convolutions, sparse_graphs
from steode_model.neural import Neural, perceptron
from steode_model.tensors import average_scans, correlate_series, fill_missing
from steode_model.training import Inputs, Net

WINDOWS = 5
WIDTHS = 32, 16
MIN_FRAME_PAIRS = 4


def _windows(series: np.ndarray) -> list[np.ndarray]:
    """Windows that overlap by half and cover the scan, each with its censored frames."""
    kept = np.flatnonzero(np.isfinite(series).any(axis=1))
    ends = np.linspace(0, len(kept) - 1, WINDOWS + 2).round().astype(int)
    return [series[kept[a] : kept[b] + 1] for a, b in zip(ends, ends[2:], strict=False)]


def _pair_frames(series: np.ndarray) -> np.ndarray:
    """Return each uncensored frame beside the next; a constant if there are too few pairs."""
    kept = np.isfinite(series).any(axis=1)
    pairs = np.hstack([series[:-1], series[1:]])[kept[:-1] & kept[1:]]
    return pairs if len(pairs) >= MIN_FRAME_PAIRS else np.zeros((1, pairs.shape[1]))


def compute_transfer_entropy(series: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Series x source x target in nats, for Gaussian signals and one frame of history."""
    size = series[0].shape[1]
    joint = correlate_series([_pair_frames(frames) for frames in series], device)
    same, lagged = joint[:, :size, :size], joint[:, :size, size:]
    auto = lagged.diagonal(dim1=1, dim2=2)[:, None]
    partial = (lagged - same * auto) ** 2 / ((1 - same**2) * (1 - auto**2)).clamp_min(1e-6)
    return -torch.log1p(-partial.clamp(0, 0.999)) / 2


def _compute_window_graphs(X: Networks, device: torch.device, name: str) -> Tensor:
    """Scans x windows x target x source: "functional" correlations or "effective" entropies."""
    graphs = torch.empty(len(X), WINDOWS, X.regions, X.regions, device=device)
    for rows in split_rows(len(X), 4 * graphs[0].numel(), device):
        windows = [window for scan in X.need("series")[rows] for window in _windows(scan)]
        if name == "functional":
            matrices = correlate_series(windows, device)
        else:
            matrices = compute_transfer_entropy(windows, device).mT
        graphs[rows] = matrices.unflatten(0, (-1, WINDOWS))
    return graphs


class FeStgnnNet(Net):
    allow_tf32 = True

    def __init__(self, regions: int, outputs: int) -> None:
        super().__init__()
        self.layers = Convolutions(regions, *WIDTHS)
        self.query, self.key, self.value = (nn.Linear(WIDTHS[-1], WIDTHS[-1]) for _ in range(3))
        self.head = perceptron(regions * WIDTHS[-1], outputs)

    def forward(self, inputs: Inputs, rows: Tensor) -> Tensor:
        nodes = inputs["nodes"][rows]
        first, second = (
            self.layers(inputs[name][rows], nodes).relu().transpose(1, 2)
            for name in ("functional", "effective")
        )
        # CUDA's fused kernels pad the five windows to a whole tile, and are not deterministic.
        with sdpa_kernel(SDPBackend.MATH) if use_fast_paths(nodes.device) else nullcontext():
            fused = functional.scaled_dot_product_attention(
                self.query(first), self.key(second), self.value(first)
            )
        return self.head(fused.mean(dim=2).flatten(1))[None]


class FeStgnn(Neural):
    def _arrays(self, X: Networks, *, fit: bool) -> dict[str, Tensor]:
        self.means_: dict[str, np.ndarray] = {} if fit else self.means_
        tensors = {}
        for name in ("functional", "effective"):
            values = self._map_scans(_compute_window_graphs, X, name)
            values = self._adjust_tensor(name, values, X, fit=fit)
            if fit:
                self.means_[name] = average_scans(values)
            values = fill_missing(values, self.means_[name])
            tensors[name] = sparse_graphs(values)
            if name == "functional":
                tensors["nodes"] = values.sub_(self._tensor(self.means_[name]))
        return tensors

    def _network(self, regions: int, outputs: int) -> Net:
        return FeStgnnNet(regions, outputs)
