"""The default model: the paper's layer and ODE with one feature an edge, from a static start."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from steode_model import layer, relevance, static
from steode_model.data import Networks
from steode_model.devices import pick_device, split_rows
from steode_model.link import Classes, Measure
from steode_model.tensors import average_chunks, correlate_scans, load_field
from steode_model.torch_model import TorchModel

LAMBDA = 0.9
MAX_TRENDS = 3
USUAL_SHARE, USUAL_SHARES = 0.01, {"static": 1.0, "mean": 0.3}
"""How the spans share the effect, unless the training scans show otherwise."""
_OF_REGIONS = ("diagonal", "amplitude")
_PATHS = {
    **dict.fromkeys(("static", *_OF_REGIONS, "gated static"), "undirected"),
    "structure": "structural",
}


def _trends(windows: int) -> np.ndarray:
    """Orthonormal contrasts x windows: linear, quadratic and so on."""
    powers = np.vander(np.linspace(-1, 1, windows), min(windows, MAX_TRENDS + 1), increasing=True)
    return np.linalg.qr(powers)[0].T[1:]


def _compute_gates(X: Networks, device: torch.device) -> Tensor:
    """Streamline weights span orders of magnitude: `w / (w + mean w)`, from 0 to 1."""
    if X.structural is None:
        return torch.full((len(X), X.regions, X.regions), torch.nan, device=device)
    weights = load_field(X, device, "structural")
    known = weights.isfinite()
    weights = weights.where(known, 0) * (1 - torch.eye(weights.shape[-1], device=device))
    gates = weights / (weights + weights.mean(dim=(1, 2), keepdim=True)).clamp_min(1e-30)
    return gates.where(known, torch.nan)


@dataclass(repr=False, eq=False)
class SteOde(TorchModel):
    """docs/models.md gives the equations. The three switches are the ablations."""

    structure: bool = True
    """Whether structural matrices are read, where there are any."""
    dynamics: bool = True
    """Whether the ODE runs over the effective networks."""
    static: bool = True
    """Whether it starts from the scan's static connectivity, or from zero."""
    device: str = "auto"
    seed: int = 0

    def _chunks(self, X: Networks) -> list[slice]:
        return split_rows(len(X), 4 * self.regions_**2, pick_device(self.device))

    def _start(self, X: Networks, own: Tensor | None) -> dict[str, Tensor]:
        """Z(0), as triangles: the scan's functional and structural connectivity."""
        tangent = static.project_to_tangent(self._map_scans(correlate_scans, X), self.reference_)
        parts = {
            "static": static.upper(tangent),
            "diagonal": tangent.diagonal(dim1=1, dim2=2),
            "amplitude": self._map_scans(static.compute_amplitudes, X),
        }
        if own is not None:
            parts["gated static"] = parts["static"] * static.upper(self._tensor(self.gate_))
            parts["structure"] = static.upper(own)
        return parts

    def _trajectory(self, X: Networks, own: Tensor | None) -> dict[str, Tensor]:
        """What the read-out takes from the ODE's steps, for a gamma of 1.

        The first step is the scan's departure from the training mean, and the rest are each
        window's departure from the scan.
        """
        edges = self._map_scans(load_field, X, "effective")
        known, whole = edges.isfinite().all(dim=1), edges.mean(dim=1, keepdim=True)
        inputs = torch.cat([whole - self._tensor(self.centre_), edges - whole], dim=1).nan_to_num_()
        gate = 1 - torch.eye(self.regions_, device=edges.device)
        if own is not None:
            gate = gate * torch.where(own.isfinite(), own, self._tensor(self.gate_))
        rising, falling = layer.embed_edges(inputs, gate, LAMBDA)
        signed = rising - falling
        parts = {"mean": signed[:, 0]}
        if edges.shape[1] > 1:
            parts["variation"] = layer.integrate(0.0, (rising + falling)[:, 1:])
            trends = self._tensor(_trends(edges.shape[1])) @ signed[:, 1:].flatten(2)
            parts |= {f"trend {n}": part.view_as(known) for n, part in enumerate(trends.unbind(1))}
        return {
            name: torch.where(known, part, torch.nan).flatten(1) for name, part in parts.items()
        }

    def _features(self, X: Networks) -> Tensor:
        """Scans x features, NaN where missing. It lays out `spans_`, which names their parts."""
        features = torch.empty(0)
        for rows in self._chunks(X):
            some, own = X[rows], None
            parts: dict[str, Tensor] = {}
            if self.gate_ is not None:
                own = self._map_scans(_compute_gates, some)
            if self.static:
                parts |= self._start(some, own)
            if self.dynamics:
                parts |= self._trajectory(some, own)
            ends = np.cumsum([0, *(part.shape[1] for part in parts.values())]).tolist()
            self.spans_.update(zip(parts, map(slice, ends, ends[1:]), strict=False))
            if not len(features):
                features = next(iter(parts.values())).new_empty(len(X), ends[-1])
            torch.cat(list(parts.values()), dim=1, out=features[rows])
        return features

    def _centred(self, features: Tensor, X: Networks, *, fit: bool) -> Tensor:
        """In place: adjusted, centred, and with a total variance of 1 in each span."""
        for name, span in self.spans_.items() if self.adjustments_ or X.adjusts else ():
            features[:, span] = self._adjust_tensor(name, features[:, span], X, fit=fit)
        chunks = [features[rows] for rows in self._chunks(X)]
        if fit:
            present = reduce(add, (chunk.isfinite().sum(dim=0) for chunk in chunks))
            sums = reduce(add, (chunk.nansum(dim=0).double() for chunk in chunks))
            self.mean_ = (sums / present).float()
        for chunk in chunks:
            chunk.sub_(self.mean_).nan_to_num_()
            if self.static:  # the signed square root keeps a few extreme scans from ruling an edge
                start = chunk[:, self.spans_["static"]]
                start.copy_(start.abs().sqrt_().copysign_(start) * self.reliability_)
        if fit:
            self.scale_ = torch.zeros_like(self.mean_)
            squares = reduce(add, (chunk.square().sum(dim=0) for chunk in chunks))
            for span in self.spans_.values():
                total = float(squares[span].sum()) / len(X)
                rounding = 1e-10 * float(self.mean_[span].nan_to_num().square().sum()) + 1e-20
                self.scale_[span] = total**-0.5 if total > rounding else 0
        return features.mul_(self.scale_)

    def _fit_features(self, X: Networks) -> Tensor:
        """Fit every statistic that does not depend on the labels, and return scans x features."""
        if not self.static and not self.dynamics:
            raise ValueError("without `static` and `dynamics` nothing is left. Keep one.")
        self.regions_ = X.regions
        self.spans_: dict[str, slice] = {}
        self.gate_: np.ndarray | None = None
        chunks = [X[rows] for rows in self._chunks(X)]
        if self.structure and X[:1].structural is not None:
            gates = partial(self._map_scans, _compute_gates)
            if any(gates(chunk).isfinite().any() for chunk in chunks):
                self.gate_ = average_chunks(map(gates, chunks)).cpu().numpy()
        if self.dynamics:
            self.windows_ = X[:1].need("effective").shape[1]
            edges = (self._map_scans(load_field, chunk, "effective") for chunk in chunks)
            self.centre_ = average_chunks(part.mean(dim=1) for part in edges).cpu().numpy()
        if self.static:
            self.reference_ = average_chunks(
                self._map_scans(correlate_scans, chunk) for chunk in chunks
            )
            self.reliability_: Tensor = static.compute_reliability(X, self.reference_)
        return self._centred(self._features(X), X, fit=True)

    def _fit(self, X: Networks, y: np.ndarray, groups: np.ndarray) -> None:
        self._fit_readout(self._fit_features(X), y, groups)

    def _fit_readout(self, features: Tensor, y: np.ndarray, groups: np.ndarray) -> None:
        """Fit the link, gamma and the read-out. `features` is scaled by gamma in place."""
        self.link_ = Classes(y) if self.classifies else Measure(y, unskew=True)
        targets = torch.as_tensor(self.link_.targets, device=features.device)
        unit = np.unique(groups, return_inverse=True)[1]
        shares = [USUAL_SHARES.get(name, USUAL_SHARE) for name in self.spans_]
        spans = list(self.spans_.values())
        self.gammas_, noise = relevance.learn(
            features, spans, shares, self.link_, y, unit, self.seed
        )
        # relu(gamma z) = gamma relu(z) for gamma >= 0, so it can scale the layer's outputs.
        states = features.mul_(self.gammas_)
        self.readout_, self.bias_ = relevance.solve(states, targets, unit, noise)

    def iterate_refits(
        self, X: Networks, labels: Sequence[np.ndarray], groups: np.ndarray, X_test: Networks
    ) -> Iterator[np.ndarray]:
        """See `evaluation.Refittable`. The caller enters `guard_computation`."""
        self.adjustments_ = {}
        features = self._fit_features(X)
        test_features = self._centred(self._features(X_test), X_test, fit=False)
        for y in labels:
            self._fit_readout(features.clone(), *self._encode_labels(X, y, groups))
            yield self._balanced(self._read_out(test_features * self.gammas_))

    def _states(self, X: Networks) -> Tensor:
        if X.regions != self.regions_ or (
            self.dynamics and X[:1].need("effective").shape[1] != self.windows_
        ):
            raise ValueError("these scans have other regions or windows than the training scans")
        return self._centred(self._features(X), X, fit=False).mul_(self.gammas_)

    def _read_out(self, states: Tensor) -> np.ndarray:
        return self.link_((states @ self.readout_ + self.bias_).cpu().numpy())

    def _outputs(self, X: Networks) -> np.ndarray:
        return self._read_out(self._states(X))

    def _variants(self, X: Networks, masks: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        states, found = self._states(X), {}
        for name, mask in masks.items():
            readout = self.readout_.clone()
            for part, span in self.spans_.items():
                gone = mask[np.triu_indices(len(mask), k=1)] if part in _PATHS else mask.ravel()
                gone = mask.diagonal() if part in _OF_REGIONS else gone
                readout[span] *= self._tensor(~gone)[:, None]
            found[name] = self.link_((states @ readout + self.bias_).cpu().numpy())
        return found

    def _matrix(self, name: str, values: Tensor) -> np.ndarray:
        """A span's features as source x target; a region's own ones lie on the diagonal."""
        own = values[self.spans_[name]].cpu().numpy()
        if name not in _PATHS:
            return own.reshape(self.regions_, self.regions_)
        if name in _OF_REGIONS:
            return np.diag(own)
        upper = np.zeros((self.regions_, self.regions_))
        upper[np.triu_indices(self.regions_, k=1)] = own
        return (upper + upper.T) / 2

    def attribute(self, X: Networks, y: np.ndarray) -> dict[str, np.ndarray]:
        truth = self._tensor(self._centred_truth(y) / len(y))
        with self.guard_computation():
            helps = (truth.T @ self._states(X) * self.readout_.T).sum(dim=0)
        maps: dict[str, np.ndarray] = {}
        for name in self.spans_:
            path = _PATHS.get(name, "directed")
            maps[path] = maps.get(path, 0) + self._matrix(name, helps)
        return maps

    @property
    def gamma_(self) -> np.ndarray | None:
        """Source x target: the root sum of squares of the layer's gammas."""
        heads = [self._matrix(name, self.gammas_) for name in self.spans_ if name not in _PATHS]
        return np.linalg.norm(heads, axis=0) if heads else None
