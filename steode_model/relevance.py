"""Learns gamma, the scale of each of the layer's outputs, and solves the read-out on them.

The read-out has a standard normal prior, so gamma squared is the prior variance of an output's
effect. Scans of one person share a random effect, and so don't count as independent evidence.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from steode_model.folds import INNER_FOLDS, draw_folds
from steode_model.link import Link, choose

MAX_TUNING_SCANS = 1000
EVIDENCE_STEPS = 15
MIN_WEIGHT = 0.01
DAMPINGS = (1.0, 0.3, 0.1)
"""Factors tried on the most evident variances, which are too high if effects aren't Gaussian."""
BOOSTS = (0.0, 0.003, 0.03, 0.3)
"""Prior variances tried for the effect of an output that stands out, on a target of variance 1."""
EXPECTED_STANDOUTS, MAX_STANDOUTS, STANDOUT_VARIANCE = 3.0, 256, 9.0
SOLVER_STEPS, SOLVER_TOLERANCE = 300, 1e-4


def _climb(kernels: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, float]:
    """Kernel weights that raise the log marginal likelihood, by MacKay's rule, and its value.

    The last kernel is the identity. A constant kernel stands for the intercept.
    """
    for step in range(EVIDENCE_STEPS + 1):
        root = torch.linalg.cholesky(torch.tensordot(weights, kernels, 1) + 1)
        dual = torch.cholesky_solve(targets, root)
        if step < EVIDENCE_STEPS:
            explained = kernels.flatten(1) @ (dual @ dual.T).flatten()
            expected = kernels.flatten(1) @ torch.cholesky_inverse(root).flatten() * dual.shape[1]
            weights = weights * (explained / expected.clamp_min(1e-12)).clamp(0.1, 10)
            weights[-1].clamp_(min=MIN_WEIGHT)
    return weights, float(-(dual * targets).sum() / 2 - root.diagonal().log().sum() * dual.shape[1])


def _most_evident(kernels: Tensor, targets: Tensor, shares: Sequence[float]) -> Tensor:
    """A weight for each span and the two errors. The spans keep the proportions of `shares`
    unless freeing them gains more than one nat each (Akaike's criterion)."""
    usual, noise = targets.new_tensor(shares), targets.new_tensor([0.25, 0.25])
    merged = torch.cat([torch.tensordot(usual, kernels[:-2], 1)[None], kernels[-2:]])
    tied, tied_evidence = _climb(merged, targets, torch.cat([0.5 / usual.sum()[None], noise]))
    tied = torch.cat([tied[0] * usual, tied[1:]])
    free, evidence = _climb(kernels, targets, tied.clamp_min(MIN_WEIGHT))
    return free if evidence > tied_evidence + len(shares) - 1 else tied


def _standouts(
    features: Tensor, variance: Tensor, targets: Tensor, used: Tensor, groups: int
) -> tuple[Tensor, Tensor]:
    """The features most likely to carry an effect in the `used` scans, and for each that
    probability over its variance. The prior odds follow the variance, and so the gate."""
    centred = (targets - targets[used].mean(dim=0)) * used[:, None]
    centred = centred / (centred.square().sum(dim=0) * used.sum()).sqrt().clamp_min(1e-12)
    shared = (centred.T.float() @ features).square() / variance.clamp_min(1e-20)
    chi_square = max(groups - 2, 1) * -torch.log1p(-shared.clamp_max(0.99)).sum(dim=0)
    freedom = max(targets.shape[1] - 1, 1)
    odds = chi_square * STANDOUT_VARIANCE / (1 + STANDOUT_VARIANCE) / 2
    odds += (EXPECTED_STANDOUTS * variance).log() - freedom * np.log(1 + STANDOUT_VARIANCE) / 2
    odds, top = odds.topk(min(MAX_STANDOUTS, len(odds)))
    return top, odds.sigmoid() / variance[top].clamp_min(1e-20)


def learn(
    features: Tensor,
    spans: Sequence[slice],
    shares: Sequence[float],
    link: Link,
    y: np.ndarray,
    unit: np.ndarray,
    seed: int,
) -> tuple[Tensor, tuple[float, float]]:
    """Gamma, and the variances of a scan's own error and of the error that its group shares.

    `features` is scans x outputs of the layer, centred, with a total variance of 1 in each span;
    `unit` numbers each scan's group. A span's common scale comes from the evidence and its usual
    share. Inner folds then choose how far to damp it, and how far to raise single outputs above
    it, and calibrate `link`. These choices use about 1,000 scans at most, so that the cost grows
    in step with the cohort.
    """
    targets = torch.as_tensor(link.targets, device=features.device)
    variance = torch.stack([part.square().sum(0) for part in features.split(64)]).sum(0) / len(y)
    parts = -(-len(y) // MAX_TUNING_SCANS)
    rows, sample = np.arange(len(y)), features
    if parts > 1:
        rows = np.flatnonzero(draw_folds(y, unit, parts, seed) == 0)
        sample = features[rows]
    own, truth = torch.as_tensor(unit[rows], device=features.device), targets[rows]
    noises = [own[:, None] == own, torch.eye(len(own), device=own.device)]
    kernels = torch.stack(
        [*(sample[:, span] @ sample[:, span].T for span in spans), *noises]
    ).double()
    weights = _most_evident(kernels, truth, shares)
    signal = torch.tensordot(weights[:-2], kernels[:-2], 1)
    rest = torch.tensordot(weights[-2:], kernels[-2:], 1) + 1

    options = list(product(DAMPINGS, BOOSTS))
    held_out = truth.new_zeros(len(options), *truth.shape)
    folds = torch.as_tensor(draw_folds(y[rows], unit[rows], INNER_FOLDS, seed), device=own.device)
    for fold in folds.unique():
        used = folds != fold
        top, scale = _standouts(sample, variance, truth, used, len(own[used].unique()))
        chosen = sample[:, top].double() * scale.sqrt()
        common, single, fixed = signal[:, used], chosen @ chosen[used].T, rest[:, used]
        for number, (damping, boost) in enumerate(options):
            total = damping * (common + boost * single) + fixed
            dual = torch.cholesky_solve(truth[used], torch.linalg.cholesky(total[used]))
            held_out[number, ~used] = total[~used] @ dual
    damping, boost = options[choose(link, rows, held_out.cpu().numpy())]

    prior = torch.zeros_like(variance)
    for span, weight in zip(spans, weights, strict=False):
        prior[span] = weight
    everyone = torch.ones(len(y), dtype=torch.bool, device=own.device)
    top, scale = _standouts(features, variance, targets, everyone, unit.max() + 1)
    prior[top] += boost * scale
    return (damping * prior).sqrt(), (float(weights[-1]), float(weights[-2]))


def solve(
    states: Tensor, targets: Tensor, unit: np.ndarray, noise: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    """The posterior mean of the read-out's weights and bias, by conjugate gradients."""
    group = torch.as_tensor(unit, device=states.device)

    def covariance(dual: Tensor) -> Tensor:
        # Unlike `index_add_`, this sum has a fixed order on CUDA.
        shared = torch.zeros_like(dual).index_put_((group,), dual, accumulate=True)[group]
        signal = states @ (dual.T.float() @ states).T
        return signal + dual.sum(dim=0) + noise[0] * dual + noise[1] * shared

    dual, residual, direction = torch.zeros_like(targets), targets, targets
    size = residual.square().sum(dim=0)
    enough = SOLVER_TOLERANCE**2 * size
    for _ in range(SOLVER_STEPS):
        if (size <= enough).all():
            break
        image = covariance(direction)
        step = size / (direction * image).sum(dim=0).clamp_min(1e-300)
        dual, residual = dual + step * direction, residual - step * image
        before, size = size, residual.square().sum(dim=0)
        direction = residual + size / before.clamp_min(1e-300) * direction
    return (dual.T.float() @ states).T, dual.sum(dim=0)
