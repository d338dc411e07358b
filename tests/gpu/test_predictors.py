"""The predictors on CUDA, against the CPU, eager execution and full float32 precision."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import linalg

from benchmarks.gpu.simulation import simulate_cohort
from steode_model import neural, static, storage, training
from steode_model.data import correlations
from steode_model.devices import DeviceMemoryError, configure_numerics
from steode_model.registry import MODELS
from tests.gpu.support import (
    create_model,
    disable_graphs,
    disable_tf32,
    measure_peak_bytes,
    run_folds,
    simulate_incomplete_cohort,
)

DEVICE_MODELS = [name for name, spec in MODELS.items() if "device" in spec.takes]
NETWORKS = ["steode_paper", "gcn", "diffpool", "lstm", "stgcn", "festgnn"]
DROPOUT_MODELS = ["lstm", "stgcn"]
"""Their random numbers differ between devices."""


@pytest.mark.parametrize("name", [name for name in DEVICE_MODELS if name not in DROPOUT_MODELS])
def test_cross_validation_matches_cpu(name):
    X, y = simulate_incomplete_cohort()
    expected, actual = (run_folds(create_model(name, device), X, y) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=1e-3)
    assert actual.maps.keys() == expected.maps.keys()
    for path, values in expected.maps.items():
        np.testing.assert_allclose(actual.maps[path], values, atol=0.05 * np.abs(values).max())


@pytest.mark.parametrize("name", ["steode", "gcn"])
def test_adjusted_regression_matches_cpu(name):
    X, y = simulate_incomplete_cohort()
    X = replace(X, covariates=np.c_[np.arange(60) % 7], sites=np.arange(60) // 20)
    expected, actual = (
        run_folds(create_model(name, device, task="regression"), X, y + np.linspace(0, 1, 60))
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=1e-3)


def test_tangent_space_matches_scipy_at_400_regions():
    series = simulate_cohort(4, 400)[0].series
    reference = correlations(series).mean(axis=0)
    with configure_numerics():
        actual = static.tangent_space(series, torch.tensor(reference).cuda())[0].cpu()
    whitening = linalg.inv(linalg.sqrtm((reference + np.eye(400)) / 2))
    expected = linalg.logm(whitening @ (np.corrcoef(series[0].T) + np.eye(400)) / 2 @ whitening)
    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("name", ["steode", *NETWORKS])
def test_rerun_is_bitwise_identical(name):
    X, y = simulate_cohort(200, 64)
    first, second = (run_folds(create_model(name, "cuda"), X, y, explain=False) for _ in range(2))
    np.testing.assert_array_equal(first.outputs, second.outputs)


@pytest.mark.parametrize("name", NETWORKS)
def test_concurrent_graphs_match_sequential_eager_steps(name, monkeypatch):
    X, y = simulate_cohort(200, 64)
    actual = run_folds(create_model(name, "cuda"), X, y, explain=False)
    disable_graphs(monkeypatch)
    monkeypatch.setattr(neural, "CONCURRENT_GPU_FITS", 1)
    expected = run_folds(create_model(name, "cuda"), X, y, explain=False)
    np.testing.assert_array_equal(actual.outputs, expected.outputs)


@pytest.mark.parametrize("name", NETWORKS)
def test_tf32_training_stays_near_float32(name, monkeypatch):
    X, y = simulate_cohort(200, 64)
    actual = create_model(name, "cuda", epochs=10, batch_size=32).fit(X, y)
    disable_tf32(monkeypatch)
    expected = create_model(name, "cuda", epochs=10, batch_size=32).fit(X, y)
    np.testing.assert_allclose(actual.losses_, expected.losses_, atol=2e-3)
    np.testing.assert_allclose(actual.outputs(X), expected.outputs(X), atol=1e-2)


@pytest.mark.parametrize("name", ["steode", *NETWORKS])
def test_stored_model_predicts_the_same_on_cpu(name, tmp_path):
    X, y = simulate_incomplete_cohort()
    storage.save(tmp_path / "model.npz", model := create_model(name, "cuda").fit(X, y), name)
    with configure_numerics(allow_tf32=True):  # a caller's setting must not affect the model
        actual = model.outputs(X)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    expected = storage.load(tmp_path / "model.npz", "cpu")[0].outputs(X)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "first_device", "second_device", "tolerance"),
    [("lstm", "cuda", "cuda", 0), ("gcn", "cuda", "cpu", 1e-3), ("gcn", "cpu", "cuda", 1e-3)],
)
def test_checkpoint_resumes(name, first_device, second_device, tolerance, tmp_path, monkeypatch):
    X, y = simulate_incomplete_cohort()
    checkpoint = tmp_path / "fit.pt"
    monkeypatch.setattr(training, "REPORT_SECONDS", 0)
    epochs = create_model(name, first_device, epochs=8, checkpoint=checkpoint).iterate_fit(X, y)
    for _ in range(3):
        next(epochs)
    epochs.close()
    assert torch.load(checkpoint)["epoch"] == 3
    actual = create_model(name, second_device, epochs=8, checkpoint=checkpoint).fit(X, y)
    expected = create_model(name, second_device, epochs=8).fit(X, y)
    np.testing.assert_allclose(actual.outputs(X), expected.outputs(X), atol=tolerance, rtol=0)


def test_folds_run_one_at_a_time_when_memory_is_short(limit_memory, caplog):
    X, y = simulate_cohort(600, 200, frame_count=40)
    model = create_model("steode_paper", "cuda")
    peak_bytes, expected = measure_peak_bytes(lambda: run_folds(model, X, y, explain=False))
    limit_memory(0.8 * peak_bytes)
    with caplog.at_level("INFO"):
        actual = run_folds(model, X, y, explain=False)
    assert "one fold at a time" in caplog.text
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=1e-4)


@pytest.mark.parametrize("name", ["steode", "stgcn"])
def test_out_of_memory_error_names_the_memory_needed(name, limit_memory):
    X, y = simulate_cohort(100, 200)
    limit_memory(100 * 2**20)
    with pytest.raises(DeviceMemoryError, match=r"needs at least \d+\.\d\d GiB"):
        create_model(name, "cuda").fit(X, y)
