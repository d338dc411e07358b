"""CUDA without `STEODE_GPU_FAST`, against the CPU."""

import numpy as np
import pytest

from benchmarks.gpu.simulation import simulate_recordings
from steode_model.forecasting.data import Span
from tests.gpu.support import create_model, run_folds, simulate_incomplete_cohort
from tests.gpu.test_forecasters import fit_forecaster


@pytest.fixture(autouse=True)
def disable_fast_paths(require_cuda, monkeypatch):
    monkeypatch.delenv("STEODE_GPU_FAST")


@pytest.mark.parametrize("name", ["steode", "steode_paper", "diffpool", "festgnn"])
def test_predictor_matches_cpu(name):
    X, y = simulate_incomplete_cohort()
    expected, actual = (run_folds(create_model(name, device), X, y) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(actual.outputs, expected.outputs, atol=1e-3)


def test_forecaster_matches_cpu():
    recordings = simulate_recordings(4, 12, 300, Span(6, 3))
    expected, actual = (fit_forecaster("dcrnn", device, recordings) for device in ("cpu", "cuda"))
    assert actual.loss_ == pytest.approx(expected.loss_, abs=1e-3)
