"""Each model learns what it should, and equals its independent form where there is one."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from nilearn.connectome import ConnectivityMeasure
from scipy import linalg
from scipy.stats import zscore
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import cross_val_score

from benchmarks.cohorts import networks, simulate
from benchmarks.oracles import direct_steode
from benchmarks.training import judged
from steode_model import relevance, static
from steode_model.data import Networks
from steode_model.devices import DeviceError
from steode_model.edges import rank_edges
from steode_model.festgnn import compute_transfer_entropy
from steode_model.paper import LAMBDAS
from steode_model.registry import make_model
from tests.helpers import ROOT, autoregression
from tests.planted import held_out, planted, quick


def test_steode_finds_a_planted_edge_and_its_direction():
    y = np.array(["a", "b"] * 20)
    result = held_out(make_model("steode"), planted(0.5 * (y == "b")), y)
    assert roc_auc_score(y == "b", result.outputs[0, :, 1]) > 0.95
    edges = rank_edges(result.maps)
    assert (edges["source"][0], edges["target"][0], edges["stability"][0]) == (1, 3, 1)
    assert edges["importance"][0] > 3 * edges["importance"][1]


def test_steode_regresses_and_tells_three_classes_apart():
    y = np.linspace(0, 100, 60)
    model = make_model("steode", task="regression")
    assert r2_score(y, held_out(model, planted(y / 100 - 0.5), y).outputs[0]) > 0.6
    y = np.arange(60) % 3
    outputs = held_out(make_model("steode"), planted(0.6 * (y - 1)), y).outputs[0]
    assert roc_auc_score(y, outputs, multi_class="ovr") > 0.85


@pytest.mark.parametrize(
    ("effect", "ablation"),
    [
        ("direction", "steode_nodynamics"),
        ("change", "steode_nodynamics"),
        ("structure", "steode_nosc"),
    ],
)
def test_steode_finds_each_kind_of_effect_and_its_ablation_does_worse(effect, ablation):
    found = judged(simulate(effect, seed=11), ["steode", ablation])
    assert found["finding"]
    assert found["steode"] > max(0.8, found[ablation] + 0.1)


@pytest.mark.parametrize("effect", ["tr", "length", "gain"])
def test_a_difference_in_acquisition_is_no_finding(effect):
    found = judged(simulate(effect, people=60, regions=12, seed=11), ["steode"])
    assert not found["finding"]
    assert effect == "gain" or found["nuisance"] == 1


def test_a_rare_class_is_still_predicted():
    y = (np.arange(150) % 10 == 0) * 1
    X = planted(0.2 * y)
    balanced, plain = (
        balanced_accuracy_score(
            y, held_out(make_model("steode", balance=b), X, y).outputs[0].argmax(1)
        )
        for b in (True, False)
    )
    assert balanced > max(0.65, plain)


def test_the_static_start_is_the_matrix_logarithm():
    random = np.random.default_rng(0)
    series, other = random.standard_normal((2, 50, 5)) @ random.standard_normal((5, 5))
    own, reference = ((np.corrcoef(one.T) + np.eye(5)) / 2 for one in (series, other))
    whiten = linalg.inv(linalg.sqrtm(reference))
    found = static.tangent_space([series], torch.tensor(np.corrcoef(other.T)).float())[0]
    np.testing.assert_allclose(found, linalg.logm(whiten @ own @ whiten), atol=1e-5)


def test_the_read_out_is_a_ridge_regression():
    random = np.random.default_rng(0)
    states, targets = zscore(random.standard_normal((30, 50))), zscore(random.random((30, 2)))
    arguments = torch.tensor(states).float(), torch.tensor(targets), np.arange(30), (3.0, 4.0)
    expected = Ridge(3 + 4).fit(states, targets).coef_.T
    np.testing.assert_allclose(relevance.solve(*arguments)[0], expected, atol=1e-4)


def test_the_published_model_learns_what_ratio_measures():
    random, y = np.random.default_rng(0), np.arange(40) % 2
    brightness = 100 + 30 * y[:, None, None] * (np.arange(6) < 2)
    X = networks(brightness + random.standard_normal((40, 50, 6)), 2, "ratio")
    assert (
        cross_val_score(make_model("steode_paper", epochs=60), X, y, cv=2, scoring="roc_auc").mean()
        > 0.95
    )


def test_tangent_is_nilearns():
    random, y = np.random.default_rng(0), np.arange(30) % 2
    series = [zscore(one) for one in random.standard_normal((30, 60, 5))]
    measure, upper = ConnectivityMeasure(kind="tangent"), np.triu_indices(5, k=1)
    linear = LogisticRegression().fit(measure.fit_transform(series[:20])[:, *upper], y[:20])
    X = Networks(series=series)
    found = make_model("tangent").fit(X[:20], y[:20]).predict_proba(X[20:])
    np.testing.assert_allclose(
        found, linear.predict_proba(measure.transform(series[20:])[:, *upper]), atol=1e-6
    )


def test_the_lambdas_train_together_to_the_losses_of_the_direct_form():
    y = np.arange(170) % 2
    X = planted(0.5 * y)
    X = Networks(effective=X.effective, structural=np.float32(np.nan_to_num(X.structural, nan=1)))
    model = make_model("steode_paper", epochs=30, patience=3).fit(X, y)
    arrays = X.effective, X.structural, y
    direct = [direct_steode(*arrays, balance, epochs=30, patience=3) for balance in LAMBDAS]
    np.testing.assert_allclose(model.losses_, direct, atol=1e-5)
    assert model.lambda_ == LAMBDAS[np.argmin(direct)]


@pytest.mark.parametrize("name", ["svm", "gcn", "diffpool", "lstm", "stgcn", "festgnn"])
def test_a_baseline_learns_a_shared_signal(name):
    random, y = np.random.default_rng(0), np.arange(100) % 2
    series = random.standard_normal((100, 60, 6))
    series[1::2, :, :4] += 3 * random.standard_normal((50, 60, 1))
    X = Networks(series=series)
    options = {"batch_size": 8} if name != "svm" else {}
    model = quick(name, epochs=8 if name == "stgcn" else 40, **options).fit(X[:70], y[:70])
    assert roc_auc_score(y[70:], model.predict_proba(X[70:])[:, 1]) > 0.9


def test_transfer_entropy_is_half_the_log_ratio_of_residuals():
    coupling = 0.4 * np.eye(3) + 0.5 * np.eye(3, k=1)
    series = autoregression(np.random.default_rng(0), coupling, 200)

    def residual(target, sources):
        past = np.c_[np.ones(199), series[:-1, sources]]
        return np.linalg.lstsq(past, series[1:, target])[1][0]

    for source, target in [(0, 1), (1, 0), (0, 2)]:
        expected = np.log(residual(target, [target]) / residual(target, [target, source])) / 2
        entropy = compute_transfer_entropy([series], torch.device("cpu"))[0]
        assert entropy[source, target].item() == pytest.approx(expected, abs=1e-5)


def test_the_documented_example_runs():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)[1]
    y = np.arange(30) % 2
    X = planted(0.6 * y)
    names = {"edges": X.effective, "matrices": X.structural, "series": X.series, "y": y}
    names["people"] = np.arange(30) // 2
    exec(code, names)
    assert names["scores"].mean() > 0.9


def test_cuda_without_a_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DeviceError, match="finds no GPU"):
        quick("steode", device="cuda").fit(planted(np.zeros(12)), np.arange(12) % 2)


def test_the_models_import_without_the_workflow():
    code = (
        "import sys, steode_model.steode, steode_model.paper, steode_model.evaluation;"
        "print({'steode', 'snakemake', 'bids', 'nibabel'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
