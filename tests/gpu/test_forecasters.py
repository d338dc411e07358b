"""The forecasters on CUDA, against the CPU, eager execution and full float32 precision."""

import numpy as np
import pytest
import torch

from benchmarks.gpu.simulation import simulate_recordings
from steode_model import storage
from steode_model.forecasting.data import Span
from steode_model.registry import FORECASTERS, make_forecaster
from tests.gpu.support import disable_graphs, disable_tf32, measure_peak_bytes

LEARNERS = [name for name, spec in FORECASTERS.items() if "device" in spec.takes]


def fit_forecaster(name, device, recordings, **options):
    options = {"epochs": 3, "windows": 112, "units": 16} | options
    options = {key: value for key, value in options.items() if key in FORECASTERS[name].takes}
    return make_forecaster(name, device=device, **options).fit(recordings)


def predict(model, recording):
    return model.predictor(recording, own=True)(recording.past(recording.origins("test", 8)))


@pytest.mark.parametrize("graph", ["group", "individual"])
@pytest.mark.parametrize("name", LEARNERS)
def test_training_matches_cpu(name, graph):
    recordings = simulate_recordings(4, 12, 300, Span(6, 3))
    expected, actual = (
        fit_forecaster(name, device, recordings, graph=graph) for device in ("cpu", "cuda")
    )
    assert actual.loss_ == pytest.approx(expected.loss_, abs=1e-3)
    forecasts = (predict(model, recordings[0]) for model in (actual, expected))
    np.testing.assert_allclose(*forecasts, atol=0.02)


@pytest.mark.parametrize("name", LEARNERS)
def test_graphs_match_eager_steps_bitwise(name, monkeypatch):
    recordings = simulate_recordings(4, 68, 300, Span(6, 6))
    actual = fit_forecaster(name, "cuda", recordings)
    disable_graphs(monkeypatch)
    expected = fit_forecaster(name, "cuda", recordings)
    torch.testing.assert_close(actual.net_.state_dict(), expected.net_.state_dict(), atol=0, rtol=0)


def test_tf32_training_stays_near_float32(monkeypatch):
    recordings = simulate_recordings(4, 68, 1200)
    actual = fit_forecaster("dcrnn_paper", "cuda", recordings, units=64, windows=512)
    disable_tf32(monkeypatch)
    expected = fit_forecaster("dcrnn_paper", "cuda", recordings, units=64, windows=512)
    assert actual.loss_ == pytest.approx(expected.loss_, abs=2e-3)


@pytest.mark.parametrize("name", LEARNERS)
def test_stored_model_predicts_the_same_on_cpu(name, tmp_path):
    recordings = simulate_recordings(4, 12, 300, Span(6, 3))
    storage.save(tmp_path / "model.npz", model := fit_forecaster(name, "cuda", recordings), name)
    loaded, _ = storage.load(tmp_path / "model.npz", "cpu")
    np.testing.assert_allclose(*(predict(m, recordings[0]) for m in (model, loaded)), atol=1e-4)


def test_batch_is_split_when_memory_is_short(limit_memory, monkeypatch, caplog):
    disable_tf32(monkeypatch)
    recordings = simulate_recordings(2, 200, 400, Span(10, 10))

    def fit():
        return fit_forecaster("dcrnn_paper", "cuda", recordings, units=64, epochs=1, windows=128)

    fit()  # allocates the libraries' workspaces
    peak_bytes, expected = measure_peak_bytes(fit)
    limit_memory(0.7 * peak_bytes)
    with caplog.at_level("INFO"):
        actual = fit()
    assert "splitting each batch" in caplog.text
    assert actual.net_.steps_taken == 4
    assert actual.loss_ == pytest.approx(expected.loss_, abs=1e-4)
