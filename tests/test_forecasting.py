"""The forecasters against their equations, statsmodels, white noise and planted coupling."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from statsmodels.tsa.api import VAR

from benchmarks.forecasting import coupled_network, influence_of, recording
from benchmarks.oracles import direct_dcrnn
from steode_model import training
from steode_model.forecasting import analysis
from steode_model.forecasting.cells import Lstm
from steode_model.forecasting.data import PARTS, Recording, Span
from steode_model.forecasting.graphs import polynomials, spread
from steode_model.forecasting.protocols import looks_filtered, prepare
from steode_model.forecasting.recurrent import Recurrent
from steode_model.registry import FORECASTERS, make_forecaster
from tests.helpers import autoregression

SPAN = Span(6, 3)
RING = np.roll(np.eye(6), 1, axis=1)


def quick(name, **options):
    given = {"epochs": 2, "windows": 128, "units": 8} | options
    return make_forecaster(name, **{k: v for k, v in given.items() if k in FORECASTERS[name].takes})


def scans(coupling, people=6, seed=0):
    """One lacks a region and a frame, and one a structural matrix."""
    random = np.random.default_rng(seed)
    series = [autoregression(random, coupling, 400 - 10 * n) for n in range(people)]
    series[0][:, 2], series[0][50] = np.nan, np.nan
    return [recording(one, RING + RING.T if n != 1 else None, SPAN) for n, one in enumerate(series)]


def by_person(model, recordings, horizons=slice(None), own=True):
    return np.array(
        [analysis.errors(model, one, own=own).by_horizon[horizons].mean() for one in recordings]
    )


@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_the_dcrnn_and_its_gradients_are_the_published_equations(steps):
    torch.manual_seed(0)
    net, (past, truth) = Recurrent(5, steps, decoder=True), torch.randn(2, 3, 7, 4)
    adjacency = torch.rand(7, 7).fill_diagonal_(0)
    graphs = torch.tensor(polynomials(adjacency.numpy(), steps)).float().repeat(3, 1, 1)
    results = []
    for forward in (
        lambda: net(past, graphs, 4, truth, torch.rand(4) < 0.5),
        lambda: direct_dcrnn(dict(net.named_parameters()), past, adjacency, 4, truth, 0.5, steps),
    ):
        torch.manual_seed(1)
        forecast = forward()
        results.append([forecast, *torch.autograd.grad((forecast * truth).sum(), net.parameters())])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_the_lstm_is_that_of_the_supplement():
    cell, P = Lstm(1, 3, 1), torch.tensor(polynomials(RING + RING.T, 1)).float()
    x, H, C = torch.randn(6, 1), torch.randn(6, 3), torch.randn(6, 3)
    f, i, o, c = (torch.cat([x, P @ x, H, P @ H], dim=1) @ cell.weight + cell.bias).chunk(4, dim=1)
    memory = f.sigmoid() * C + i.sigmoid() * c.tanh()
    found = cell(P[None], (x, spread(P[None], x)), (H, spread(P[None], H), C))
    torch.testing.assert_close((found[0], found[2]), (o.sigmoid() * memory.tanh(), memory))


def test_scheduled_sampling_follows_its_formula():
    model = quick("dcrnn_paper", epochs=1, tau=3.0).fit(scans(0.5 * RING))
    assert model.net_.steps_taken in (0, 4)  # of the initial or the trained weights
    assert model._compute_teacher_forcing_ratio(torch.tensor(5)).item() == pytest.approx(
        3 / (3 + np.exp(5 / 3))
    )


@pytest.mark.parametrize("order", [1, 5])
def test_ols_is_statsmodels(order):
    one = scans(0.5 * RING)[2]
    past, end = one.past(one.origins("test")[:1]), SPAN.bounds(len(one.series))[1]
    found = make_forecaster("var_ols", var_order=order).fit([one]).predictor(one, own=True)(past)
    expected = VAR(one.series[:end]).fit(order).forecast(past[0].T, SPAN.horizon)
    np.testing.assert_allclose(found[0].T, expected, atol=1e-10)


@given(st.integers(27, 300), st.sets(st.integers(0, 299), max_size=12))
def test_windows_stay_in_their_part_and_cross_no_censored_frame(frames, censored):
    series = np.arange(frames, dtype=float)[:, None].repeat(2, axis=1)
    series[[frame for frame in censored if frame < frames]] = np.nan
    one, seen = Recording(series, SPAN), []
    for part in PARTS:
        origins = one.origins(part)
        windows = np.concatenate([one.past(origins), one.future(origins)], axis=2)[:, 0]
        np.testing.assert_array_equal(windows, origins[:, None] + np.arange(-6, 3))
        assert not censored & set(windows.ravel())
        seen += sorted(set(windows.ravel()))
    assert seen == sorted(set(seen))


@given(st.integers(0, 2**16), st.integers(160, 199))
def test_no_later_frame_changes_an_earlier_one_under_causal(seed, origin):
    before = np.random.default_rng(seed).standard_normal((200, 7))
    after = np.r_[before[:origin], 9 + 5 * before[origin:]]
    first, second = (prepare(one[:, :4], one[:, 4:], SPAN, tr=1) for one in (before, after))
    np.testing.assert_array_equal(first[:origin], second[:origin])


def test_a_gap_in_one_region_after_training_censors_its_frame():
    series = np.random.default_rng(0).standard_normal((200, 4))
    series[190, 1] = np.nan
    assert list(recording(series, span=SPAN).origins("test")) == [186, 187, 197]


def test_real_band_passed_series_are_told_from_raw_ones(data):
    for cohort, filtered in (("abide", True), ("hcp21", False), ("btc", False)):
        for path in sorted(data.glob(f"cohorts/{cohort}/series/*.npy"))[::3]:
            assert looks_filtered(np.load(path).astype(float), SPAN) == filtered, path


@pytest.mark.parametrize("name", [name for name in FORECASTERS if name != "zero"])
def test_each_learns_a_coupling_and_nothing_from_white_noise(name):
    zero = make_forecaster("zero")
    coupled, noise = scans(0.45 * (np.eye(6) + RING)), scans(0 * RING, people=12)
    model = quick(name, epochs=4, windows=1024 if name != "dcrnn" else 64).fit(coupled)
    for own in (True, False):
        assert by_person(model, coupled, 0, own).mean() < 0.85 * by_person(zero, coupled, 0).mean()
    assert (
        not analysis.paired(by_person(quick(name).fit(noise), noise), by_person(zero, noise))[1] > 0
    )


def test_the_band_pass_makes_white_noise_predictable():
    noise, span = np.random.default_rng(0).standard_normal((4, 1200, 5)), Span()
    filtered = [
        Recording(prepare(n, n[:, :0], span, tr=0.72, band=(0.04, 0.07)), span) for n in noise
    ]
    assert by_person(make_forecaster("linear").fit(filtered), filtered).mean() < 0.25


def test_the_network_corrects_what_no_linear_map_can():
    random, series = np.random.default_rng(0), np.zeros((4, 500, 6))
    for frame in range(1, 500):
        series[:, frame] = 1 - 1.5 * np.abs(series[:, frame - 1]) + random.normal(0, 0.05, (4, 6))
        series[:, frame] = series[:, frame].clip(-1.5, 1.5)
    own = [recording(one, RING, SPAN) for one in series]
    path, whole = (quick("dcrnn", epochs=n, windows=1024, units=16).fit(own) for n in (0, 10))
    assert by_person(whole, own).mean() < 0.9 * by_person(path, own).mean()


def test_influence_finds_directed_edges_among_connected_pairs():
    series, graph, true = coupled_network(seed=7)
    influence = influence_of(series, graph, SPAN, epochs=1, windows=128)
    for pairs in (~np.eye(len(true), dtype=bool), graph > 0):
        assert roc_auc_score(true[pairs], influence[pairs]) > 0.9


def test_a_second_fit_goes_on_from_the_first():
    large, small = scans(0.8 * RING, people=12), scans(0.8 * RING, people=3, seed=1)[2:]
    tuned, fresh = quick("var_sgd", epochs=6, windows=2048).fit(large), quick("var_sgd")
    tuned.epochs, tuned.windows = fresh.epochs, fresh.windows
    assert tuned.fit(small).loss_ < 0.9 * fresh.fit(small).loss_


def test_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    own = scans(0.5 * RING)

    def fitted(**options):
        return make_forecaster("dcrnn_paper", epochs=3, windows=64, units=4, **options).fit(own)

    with monkeypatch.context() as patch:
        patch.setattr(training, "REPORT_SECONDS", 0)
        patch.setattr(training.log, "info", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fitted(checkpoint=tmp_path / "a.pt")
    resumed = fitted(checkpoint=tmp_path / "a.pt").net_.state_dict()
    torch.testing.assert_close(resumed, fitted().net_.state_dict())


def test_individual_graphs_are_each_scans_own():
    own = scans(0.5 * RING)
    other = Recording(own[3].series, SPAN, np.ones((6, 6)))
    for graph, same in (("group", True), ("individual", False)):
        first, second = by_person(quick("dcrnn", graph=graph).fit(own), [own[3], other], own=False)
        assert (first == second) == same
