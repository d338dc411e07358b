"""Recurrent cells whose gates are diffusion convolutions.

A signal travels with its diffusion terms, as a pair. A state is thus spread once, and serves both
the next layer and the next step.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from steode_model.capture import run_branches
from steode_model.devices import use_fast_paths
from steode_model.forecasting.graphs import spread

Signal = tuple[Tensor, ...]
"""Values, their diffusion terms, and anything else that a cell keeps."""
_aten = torch.ops.aten


def _blocks(weight: Tensor, parts: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(weight.split([part.shape[1] for part in parts]))


def _pack(*parts: Tensor) -> tuple[Tensor, ...]:
    """Concatenate the operands of `_mix` on a GPU, where a copy costs less than more products."""
    return (torch.cat(parts, dim=1),) if use_fast_paths(parts[0].device) else parts


def _compute_weight_gradient(parts: Sequence[Tensor], slope: Tensor) -> Tensor:
    blocks = [part.T @ slope for part in parts]
    return torch.cat(blocks) if len(blocks) > 1 else blocks[0]


def _mix(parts: Sequence[Tensor], weight: Tensor, bias: Tensor) -> Tensor:
    """`cat(parts) @ weight + bias`, without the copy."""
    first, *blocks = _blocks(weight, parts)
    total = torch.addmm(bias, parts[0], first)
    for part, block in zip(parts[1:], blocks, strict=True):
        total.addmm_(part, block)
    return total


def _gathered(graphs: Tensor, terms: Tensor, direct: Tensor) -> Tensor:
    """`direct`, in place, plus the gradient that comes back through `spread`."""
    own = direct.view(len(graphs), graphs.shape[2], -1)
    own.baddbmm_(graphs.mT, terms.view(*graphs.shape[:2], own.shape[2]))
    return direct


class _GruStep(torch.autograd.Function):
    """With the gradient written out, which halves the passes over memory."""

    @staticmethod
    def forward(ctx: Any, graphs: Tensor, *given: Tensor) -> Signal:
        x, sx, h, sh, gate_weight, gate_bias, weight, bias = given
        gate_parts = _pack(x, sx, h, sh)
        gates = _mix(gate_parts, gate_weight, gate_bias).sigmoid_()
        reset, update = gates.chunk(2, dim=1)
        kept = reset * h
        parts = _pack(x, sx, kept, spread(graphs, kept))
        candidate = _mix(parts, weight, bias).tanh_()
        new = torch.lerp(candidate, h, update)
        ctx.widths = [part.shape[1] for part in (x, sx, h, sh)]
        ctx.save_for_backward(graphs, h, gates, candidate, gate_weight, weight, *gate_parts, *parts)
        return new, spread(graphs, new)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        graphs, h, gates, candidate, gate_weight, weight, *operands = ctx.saved_tensors
        gate_parts, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
        g, w = gate_weight.split(ctx.widths), weight.split(ctx.widths)
        reset, update = gates.chunk(2, dim=1)
        new = _gathered(graphs, slopes[1].contiguous(), slopes[0].contiguous().clone())
        dgates = torch.empty_like(gates)
        dreset, dupdate = dgates.chunk(2, dim=1)
        torch.sub(h, candidate, out=dupdate).mul_(new)
        dh = new * update
        inner = _aten.tanh_backward(new.sub_(dh), candidate, grad_input=new)
        dkept = _gathered(graphs, inner @ w[3].T, inner @ w[2].T)
        torch.mul(dkept, h, out=dreset)
        _aten.sigmoid_backward(dgates, gates, grad_input=dgates)

        def compute_input_gradient(index: int) -> Tensor | None:
            if not ctx.needs_input_grad[1 + index]:
                return None
            return (dgates @ g[index].T).addmm_(inner, w[index].T)

        return None, *run_branches(
            h.device,
            partial(compute_input_gradient, 0),
            partial(compute_input_gradient, 1),
            lambda: dh.addcmul_(dkept, reset).addmm_(dgates, g[2].T),
            lambda: dgates @ g[3].T,
            lambda: _compute_weight_gradient(gate_parts, dgates),
            lambda: dgates.sum(dim=0),
            lambda: _compute_weight_gradient(parts, inner),
            lambda: inner.sum(dim=0),
        )


def _weight(inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_normal_(torch.empty(inputs, outputs)))


class Gru(nn.Module):
    """A weight's rows are the input, its diffusion terms, the state, and its terms."""

    def __init__(self, inputs: int, units: int, steps: int) -> None:
        super().__init__()
        self.widths, width = (units, units * steps), (inputs + units) * (steps + 1)
        self.gate_weight, self.weight = _weight(width, 2 * units), _weight(width, units)
        self.gate_bias = nn.Parameter(torch.ones(2 * units))
        self.bias = nn.Parameter(torch.zeros(units))

    def forward(self, graphs: Tensor, signal: Signal, state: Signal) -> Signal:
        weights = self.gate_weight, self.gate_bias, self.weight, self.bias
        return tuple(_GruStep.apply(graphs, *signal, *state, *weights))


class Lstm(nn.Module):
    """Eq. 1 to 6 of the paper's Supplement II."""

    def __init__(self, inputs: int, units: int, steps: int) -> None:
        super().__init__()
        self.widths = units, units * steps, units
        self.weight = _weight((inputs + units) * (steps + 1), 4 * units)
        self.bias = nn.Parameter((torch.arange(4 * units) < units).float())

    def forward(self, graphs: Tensor, signal: Signal, state: Signal) -> Signal:
        gates = _mix(_pack(*signal, *state[:2]), self.weight, self.bias)
        forget, admit, show, candidate = gates.chunk(4, dim=1)
        memory = forget.sigmoid() * state[2] + admit.sigmoid() * candidate.tanh()
        new = show.sigmoid() * memory.tanh()
        return new, spread(graphs, new), memory
