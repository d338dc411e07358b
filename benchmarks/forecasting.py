"""The forecasters on 21 people of the HCP, their speed, and the influence that they recover."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from statsmodels.tsa.api import VAR

from benchmarks.oracles import direct_dcrnn
from benchmarks.peers import DATA, seconds, snakemake
from steode_model.forecasting import analysis, var
from steode_model.forecasting.data import Recording, Span, sample
from steode_model.forecasting.graphs import polynomials
from steode_model.forecasting.protocols import prepare
from steode_model.forecasting.recurrent import Recurrent
from steode_model.registry import make_forecaster

HCP = DATA / "cohorts/hcp21"
RACE_STEPS, RACE_CHECKS, BATCH = 200, 5, 32
PRODUCTS = ("mm", "addmm", "addmm_", "bmm", "baddbmm_")


def _workflow(forecasters, **forecast):
    inputs = {"manifest": HCP / "manifest.tsv", "regions": HCP / "regions.tsv"}
    found = {"seconds": snakemake(inputs | {"forecasters": forecasters, "forecast": forecast})}
    for path in map(Path("results/group/forecast").joinpath, ("summary.tsv", "sweeps.tsv")):
        if path.exists():
            found[path.stem] = pd.read_csv(path, sep="\t").to_string(index=False).split("\n")
    about = json.loads(Path("results/group/forecast/scores.json").read_text())
    return found | {key: about.get(key) for key in ("Chosen", "InfluenceAgreement")}


def causal():
    return _workflow(["dcrnn", "var", "var_sgd"], test_anatomy=True)


def paper():
    return _workflow(["dcrnn", "var", "var_ols"], protocol="paper", influence_windows=0)


def recording(series, graph=None, span=None, tr=1.0):
    span = span or Span()
    return Recording(prepare(series.astype(float), series[:, :0], span, tr=tr), span, graph)


def _hcp():
    people = pd.read_csv(HCP / "manifest.tsv", sep="\t")
    files = zip(people.timeseries, people.structural, strict=True)
    return [recording(np.load(HCP / series), np.loadtxt(HCP / graph)) for series, graph in files]


def _windows(chosen):
    parts = zip(*((one.past(at), one.future(at)) for one, at in chosen), strict=True)
    return [torch.tensor(np.concatenate(part)).float() for part in parts]


def race():
    """Processor seconds on one thread, to the best validation error of the published form."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    scans, found = _hcp(), {}
    past, future = _windows(sample(scans, "training", 20_000))
    checked = _windows(sample(scans, "validation", 256))
    graph = torch.tensor(np.mean([one.graph for one in scans], axis=0)).float().fill_diagonal_(0)
    weights = dict(Recurrent(64, 2, decoder=True).named_parameters())
    optimiser, tau, start = torch.optim.Adam(weights.values(), 0.01), 21.0, time.process_time()
    for step in range(1, RACE_STEPS + 1):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - (step - 1) / RACE_STEPS) ** 0.9
        rows, teaching = torch.randint(len(past), [BATCH]), tau / (tau + np.exp(step / tau))
        optimiser.zero_grad()
        forecast = direct_dcrnn(weights, past[rows], graph, 30, future[rows], teaching)
        (forecast - future[rows]).abs().mean().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 5)
        optimiser.step()
        if step % (RACE_STEPS // RACE_CHECKS) == 0:
            with torch.no_grad():
                error = (direct_dcrnn(weights, checked[0], graph, 30) - checked[1]).abs().mean()
            found[f"published, {step} steps"] = [
                round(error.item(), 4),
                round(time.process_time() - start),
            ]
    for epochs in (1, 20):
        start, model = time.process_time(), make_forecaster("dcrnn", epochs=epochs, device="cpu")
        error = model.fit(scans).loss_
        found[f"dcrnn, at most {epochs} epochs"] = [
            round(error, 4),
            round(time.process_time() - start),
        ]
    return found


def _step(regions, units):
    random, net = np.random.default_rng(0), Recurrent(units, 2, decoder=True)
    graph, (past, future) = random.random((regions, regions)), torch.randn(2, BATCH, regions, 30)
    graphs = torch.tensor(polynomials(graph, 2)).float()[None]
    optimiser = torch.optim.Adam(net.parameters(), fused=True)

    def one():
        optimiser.zero_grad()
        (net(past, graphs, 30, future, torch.rand(30) < 0.5) - future).abs().mean().backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 5)
        optimiser.step()

    one()
    with torch.profiler.profile() as profile:
        one()
    own = {event.key.removeprefix("aten::"): event for event in profile.key_averages()}
    products = sum(own[name].self_cpu_time_total for name in PRODUCTS) / 1e6
    whole = min(seconds(one) for _ in range(2))
    return {
        "seconds": round(whole, 2),
        "products": round(products, 2),
        "ratio": round(whole / products, 2),
    }


def step():
    """A training step beside its matrix products, as torch's profiler times them; and OLS."""
    torch.set_num_threads(1)
    found = {f"{n} regions, {u} units": _step(n, u) for u in (64, 16) for n in (68, 360)}
    scan = _hcp()[0]
    for order in (1, 8, 30):
        ours, theirs = (
            lambda order=order: var.ordinary(*var.lagged(scan, order)),
            lambda order=order: VAR(scan.values[:960]).fit(order).params,
        )
        lags = ours()[:-1].reshape(order, 68, 68)[::-1].reshape(-1, 68)
        found[f"OLS of order {order}"] = {
            "seconds": round(min(seconds(ours) for _ in range(3)), 4),
            "statsmodels": round(min(seconds(theirs) for _ in range(3)), 4),
            "largest difference": float(np.abs(lags - theirs()[1:]).max()),
        }
    return found


def coupled_network(seed, regions=32, people=12, frames=600):
    """Simulated series and their structural graph. Half of its pairs are coupled, one way each."""
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((regions, regions)) < 0.2, k=1)
    way = random.integers(4, size=upper.shape)
    true = (upper & (way == 0)) | (upper & (way == 1)).T
    coupling = 0.4 * np.eye(regions) + true * random.uniform(0.1, 0.25, true.shape) * random.choice(
        [-1, 1], true.shape
    )
    series = random.standard_normal((people, frames, regions))
    for frame in range(1, frames):
        series[:, frame] += series[:, frame - 1] @ coupling
    return series + 0.5 * random.standard_normal(series.shape), 1.0 * (upper | upper.T), true


def influence_of(series, graph, span=None, **options):
    scans = [recording(one, graph, span) for one in series]
    return analysis.influence(make_forecaster("dcrnn", **options).fit(scans), scans, 32)


def recovered_influence():
    """Edge AUC over all pairs and over connected ones; then edge AUC and right directions on the
    simulations of Sanchez-Romero et al., which have no structural graph."""
    found, real = {}, []
    for seed in (1, 2, 3):
        series, graph, true = coupled_network(seed)
        influence, pairs = influence_of(series, graph), (~np.eye(len(true), dtype=bool), graph > 0)
        found[f"seed {seed}"] = [
            round(roc_auc_score(true[own], influence[own]), 3) for own in pairs
        ]
    for network in map(np.load, sorted(DATA.glob("simulations/*.npz"))):
        true, A = network["edges"] != 0, influence_of(network["series"], None)
        between = ~np.eye(len(true), dtype=bool)
        real.append([roc_auc_score(true[between], A[between]), (A > A.T)[true & ~true.T].mean()])
    return found | {"simulations": np.mean(real, axis=0).round(3).tolist()}
