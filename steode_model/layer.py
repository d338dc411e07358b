"""STE-ODE's normalisations, embedding layer and ODE (Tang et al. 2024, Eq. 5, 6 and 8).

Parameters have a leading axis of members: models that read the same edges and train together.
"""

import torch
from torch import Tensor

from steode_model.devices import use_fast_paths


def _inverse_root(degrees: Tensor) -> Tensor:
    return torch.where(degrees > 0, degrees.rsqrt(), 0)


def normalise_effective(edges: Tensor) -> Tensor:
    """Eq. 5: `A[i, j] / sqrt(d_in[i] d_out[j])`, with degrees from absolute weights."""
    into, out = edges.abs().sum(dim=-2), edges.abs().sum(dim=-1)
    return _inverse_root(into)[..., :, None] * edges * _inverse_root(out)[..., None, :]


def normalise_structural(weights: Tensor) -> Tensor:
    """Zero the diagonal, scale to [0, 1], add self-loops and normalise as Kipf and Welling do."""
    eye = torch.eye(weights.shape[-1], dtype=weights.dtype, device=weights.device)
    weights = weights * (1 - eye)
    weights = weights / weights.amax(dim=(-2, -1), keepdim=True).clamp_min(1e-30) + eye
    scale = weights.sum(dim=-1).rsqrt()
    return scale[..., :, None] * weights * scale[..., None, :]


def flows(effective: Tensor, gate: Tensor) -> Tensor:
    """Scans x windows x N x 2N: each node's gated outgoing edges, then its incoming ones."""
    if use_fast_paths(effective.device):  # stored window by window, which saves `embed` a copy
        return torch.cat([effective, effective.mT], dim=-1).mul_(gate.repeat(1, 1, 2)[:, None])
    both = torch.cat([effective.transpose(1, 2), effective.mT.transpose(1, 2)], dim=-1)
    return both.mul_(gate.repeat(1, 1, 2)[:, :, None]).transpose(1, 2)  # stored node by node


def by_node(rows: Tensor, weights: Tensor) -> Tensor:
    """(B, N, J) and (members, N, J, F) to (members, B, N, F): each node has its own weights."""
    members, nodes, width, features = weights.shape
    folded = weights.permute(1, 2, 0, 3).reshape(nodes, width, members * features)
    product = torch.bmm(rows.transpose(0, 1), folded)
    return product.unflatten(-1, (members, features)).permute(2, 1, 0, 3)


def embed(flow: Tensor, gamma: Tensor, balance: Tensor, features: Tensor) -> Tensor:
    """Eq. 6 for every window: members x scans x windows x N x F.

    `balance` is lambda and `features` is X W. Gamma is folded into the features, so that its
    product with the edges is never stored.
    """
    weights = gamma[..., None] * features[:, None]
    share = balance[:, None, None, None]
    weights = torch.cat([share * weights, (1 - share) * weights], dim=2)
    return by_node(flow.flatten(0, 1), weights).relu().unflatten(1, flow.shape[:2])


def embed_edges(effective: Tensor, gate: Tensor, balance: float) -> tuple[Tensor, Tensor]:
    """Eq. 6 for gamma 1, `X = I` and `W = [I, -I]`: its two halves, scans x windows x N x N.

    Each edge then has two features of its own, its rise and its fall.
    """
    flow = gate.unsqueeze(-3) * torch.lerp(effective.mT, effective, balance)
    return flow.relu(), flow.neg().relu()


def integrate(start: Tensor | float, steps: Tensor) -> Tensor:
    """Eq. 8, `Z(t + 1) = Z(t) + step(t + 1)`, up to the last window."""
    return start + steps.sum(dim=-3)
