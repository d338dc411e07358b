"""The code that a GPU runs by default, run on the CPU against independent references."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import linalg
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.gpu.simulation import simulate_cohort, simulate_recordings
from steode_model import capture, static, tensors, training
from steode_model.cache import CachedNetworks
from steode_model.data import correlations
from steode_model.devices import DeviceMemoryError, configure_numerics, report_out_of_memory
from steode_model.evaluation import cross_validate, cross_validate_labels
from steode_model.forecasting import cells
from steode_model.forecasting.data import Span
from steode_model.gcn import sparse_graphs
from steode_model.matrix_functions import compute_logarithm, compute_square_roots
from steode_model.neural import Neural
from steode_model.registry import make_forecaster
from steode_model.torch_model import TorchModel
from tests.gpu.support import create_model, run_folds, simulate_incomplete_cohort
from tests.helpers import ROOT

CPU = torch.device("cpu")


@pytest.fixture
def schedule_like_gpu(monkeypatch):
    """Return a function after which cross-validation caches inputs and interleaves fits."""

    def patch():
        monkeypatch.setattr(TorchModel, "cache_inputs", lambda self, X: CachedNetworks(X))
        monkeypatch.setattr(Neural, "count_concurrent_fits", lambda self: 2)

    return patch


@pytest.mark.parametrize("bounds", [(1, 1), (0.5, 4), (0.01, 300)])
def test_matrix_functions_match_eigendecomposition(bounds):
    vectors = np.linalg.qr(np.random.default_rng(0).standard_normal((20, 20)))[0]
    values = np.geomspace(*bounds, 20)
    matrices = torch.tensor(vectors * values @ vectors.T)[None]
    actual = compute_logarithm(matrices, bounds), *compute_square_roots(matrices, bounds)
    for result, spectrum in zip(actual, (np.log(values), values**0.5, values**-0.5), strict=True):
        np.testing.assert_allclose(result[0], vectors * spectrum @ vectors.T, atol=5e-6)


def test_tangent_space_by_products_matches_scipy():
    matrices = correlations(simulate_cohort(3, 60)[0].series)
    reference = matrices.mean(axis=0)
    matrices[0, 0] = matrices[0, :, 0] = np.nan
    actual = static.project_to_tangent(*map(torch.tensor, (matrices, reference)), use_products=True)
    whitening = linalg.inv(linalg.sqrtm((reference[1:, 1:] + np.eye(59)) / 2))
    expected = linalg.logm(whitening @ (matrices[0, 1:, 1:] + np.eye(59)) / 2 @ whitening)
    np.testing.assert_allclose(actual[0, 1:, 1:], expected, atol=1e-5)
    assert actual[0, 0].isnan().all()


def test_indefinite_reference_falls_back_to_eigendecomposition():
    reference = torch.full((6, 6), -0.5).fill_diagonal_(1)
    actual, expected = (
        static.project_to_tangent(torch.eye(6)[None], reference, use_products=flag)
        for flag in (True, False)
    )
    torch.testing.assert_close(actual, expected)


def test_padded_correlations_match_numpy():
    series = simulate_incomplete_cohort(8)[0].series
    series[5][:, 2] = 3.1
    np.testing.assert_allclose(
        tensors.correlate_padded(series, CPU), correlations(series), atol=1e-6
    )


@pytest.mark.parametrize("size", [6, 11, 30])
def test_sparse_graphs_keep_the_weights_above_the_quantile(size):
    weights = np.random.default_rng(0).standard_normal((2, size, size)) * (1 - np.eye(size))
    expected = np.abs(weights) >= np.quantile(np.abs(weights), 0.9, axis=(1, 2), keepdims=True)
    actual = sparse_graphs(torch.tensor(weights).float()) > 0
    np.testing.assert_array_equal(actual, expected | np.eye(size, dtype=bool))


@pytest.mark.parametrize("name", ["steode", "steode_paper", "diffpool", "lstm", "stgcn", "festgnn"])
def test_cached_interleaved_folds_match_separate_fits(name, schedule_like_gpu):
    X, y = simulate_incomplete_cohort(18, 6)
    test = np.arange(18) // 2 % 3 == 1
    expected = create_model(name, "cpu", epochs=2).fit(X[~test], y[~test]).outputs(X[test])
    schedule_like_gpu()
    actual = run_folds(create_model(name, "cpu", epochs=2), X, y, explain=False).outputs[0, test]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_cached_correlations_are_computed_once(schedule_like_gpu, monkeypatch):
    X, y = simulate_incomplete_cohort(18, 6)
    scan_counts = []

    def count_scans(series):
        scan_counts.append(len(series))
        return correlations(series)

    monkeypatch.setattr(tensors, "correlations", count_scans)
    schedule_like_gpu()
    run_folds(create_model("steode", "cpu"), X, y)
    assert scan_counts == [18, 18, 18]  # whole scans, first halves, second halves


@pytest.mark.parametrize("name", ["steode", "gcn"])
def test_permutations_together_match_separate_runs(name, tmp_path):
    X, y = simulate_incomplete_cohort(18, 6)
    labels = {"original": y, "shuffled": np.random.default_rng(0).permutation(y)}
    model, design = create_model(name, "cpu"), (np.arange(18), np.arange(18) // 9)
    cross_validate_labels(model, X, {"original": y}, *design, progress=tmp_path)
    actual = cross_validate_labels(model, X, labels, *design, progress=tmp_path)
    for key, values in labels.items():
        expected = cross_validate(model, X, values, *design, explain=False).outputs
        np.testing.assert_array_equal(actual[key], expected)


def test_folds_restart_one_at_a_time_after_a_memory_error(schedule_like_gpu, monkeypatch):
    X, y = simulate_incomplete_cohort(18, 6)
    expected = run_folds(create_model("gcn", "cpu"), X, y).outputs

    def raise_memory_error(*_):
        raise DeviceMemoryError

    schedule_like_gpu()
    monkeypatch.setattr(CachedNetworks, "__len__", raise_memory_error)
    np.testing.assert_array_equal(run_folds(create_model("gcn", "cpu"), X, y).outputs, expected)


def fit_dcrnn():
    recordings = simulate_recordings(2, 6, 200, Span(4, 3))
    return make_forecaster("dcrnn_paper", device="cpu", units=4, epochs=2, windows=50).fit(
        recordings
    )


@pytest.mark.parametrize(
    "fit_model", [fit_dcrnn, lambda: create_model("diffpool", "cpu").fit(*simulate_cohort(30, 6))]
)
def test_split_batches_give_the_same_gradients(fit_model, monkeypatch):
    gradients, update_weights = [], training.Trainer._update_weights

    def record_gradients(trainer, rows):
        update_weights(trainer, rows)
        gradients.append([parameter.grad.clone() for parameter in trainer.net.parameters()])

    def run_with_little_memory(runner, step, *arguments):
        if step.__self__.part_size > 5:
            raise torch.OutOfMemoryError
        step(*arguments)

    monkeypatch.setattr(training.Trainer, "_update_weights", record_gradients)
    fit_model()
    expected, gradients = gradients, []
    monkeypatch.setattr(capture.StepRunner, "run", run_with_little_memory)
    fit_model()
    torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=1e-3)


class OperationRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["gcn", "diffpool", "lstm", "stgcn", "festgnn", "dcrnn_paper"])
def test_steps_never_read_a_tensor_on_the_host(name, monkeypatch):
    """A CUDA graph cannot capture such a read."""
    recorder = OperationRecorder()

    def record_step(runner, step, *arguments):
        with recorder:
            step(*arguments)

    monkeypatch.setattr(capture.StepRunner, "run", record_step)
    if name == "dcrnn_paper":
        fit_dcrnn()
    else:
        create_model(name, "cpu", epochs=1).fit(*simulate_cohort(10, 6, 60))
    assert "_fused_adam_" in recorder.names
    assert not recorder.names & {"_local_scalar_dense", "nonzero", "masked_select", "equal"}


def test_concatenated_operands_train_the_same_dcrnn(monkeypatch):
    expected = fit_dcrnn().net_.state_dict()
    monkeypatch.setattr(cells, "_pack", lambda *parts: (torch.cat(parts, dim=1),))
    torch.testing.assert_close(fit_dcrnn().net_.state_dict(), expected, atol=1e-4, rtol=0)


def test_memory_error_adds_the_request_to_the_allocated_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: 3 * 2**30)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 4 * 2**30))
    with pytest.raises(DeviceMemoryError, match=r"3\.50 GiB.* 4\.00 GiB"), report_out_of_memory():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0")


def test_numeric_settings_are_restored():
    def read_settings():
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.deterministic

    before = read_settings()
    with configure_numerics(allow_tf32=True):
        assert read_settings() == ("tf32", True)
    assert read_settings() == before


def test_gpu_check_fails_without_cuda_and_imports_no_imaging_library():
    code = (
        "import os, sys; os.environ['CUDA_VISIBLE_DEVICES'] = '';"
        "import tests.gpu.test_predictors, tests.gpu.test_forecasters;"
        "import benchmarks.gpu.__main__ as m;"
        "print({'steode', 'snakemake', 'nibabel', 'nilearn', 'dipy'} & set(sys.modules)); m.main()"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (process.returncode, process.stdout.strip()) == (1, "set()")
    assert "needs CUDA" in process.stderr
