"""The models that release 955e3ed stored give, through the workflow, what they gave then."""

import numpy as np
import pandas as pd
import pytest

from tests import references
from tests.helpers import snakemake, table


@pytest.fixture(scope="module")
def release(data):
    return data.parent / "released/955e3ed"


def list_models(directory):
    return sorted(path.stem for path in directory.glob("*.npz"))


def assert_predictions_equal(results, expected_path, trained):
    predictions = table(results / f"group/applied/{expected_path.stem}/predictions.tsv")
    stored_models = list_models(trained / "models/prediction" / expected_path.stem)
    assert sorted(set(predictions.model)) == stored_models
    expected = table(expected_path)
    actual, expected = (
        t.set_index(["model", "scan"]).sort_index() for t in (predictions, expected)
    )
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-4, rtol=1e-4)


def apply_models(directory, release, trained, **forecast):
    config = {
        "manifest": release / "new/manifest.tsv",
        "trained": trained,
        "forecasters": list_models(trained / "models/forecast"),
        "forecast": {"fine_tune": False, "influence_windows": 0, **forecast},
    }
    snakemake(directory, config, "apply", "forecast")
    return directory / "results"


def test_default_models_and_dcrnn(release, tmp_path):
    trained = release / "trained"
    results = apply_models(tmp_path, release, trained)
    for phenotype in ("age", "diagnosis"):
        assert_predictions_equal(results, release / f"expected/{phenotype}.tsv", trained)
    forecast = np.load(results / "group/forecast/forecasts.npz")["dcrnn"][0]
    expected = np.loadtxt(references.DIRECTORY / "released_dcrnn.txt")
    np.testing.assert_allclose(forecast, expected, atol=1e-4)


def test_baselines_and_other_forecasters(release, tmp_path):
    trained, expected_directory = release / "trained_baselines", release / "expected_baselines"
    results = apply_models(tmp_path, release, trained, inputs=6, horizon=3)
    assert_predictions_equal(results, expected_directory / "diagnosis.tsv", trained)
    forecasts, expected = (
        np.load(directory / "forecasts.npz")
        for directory in (results / "group/forecast", expected_directory)
    )
    for key in ("scans", "origins"):
        np.testing.assert_array_equal(forecasts[key], expected[key])
    for name in list_models(trained / "models/forecast"):
        np.testing.assert_allclose(forecasts[name], expected[name], atol=1e-4, err_msg=name)
    scores, expected_scores = (
        table(directory / "scores.tsv", index_col=["model", "split", "data", "horizon"])
        for directory in (results / "group/forecast", expected_directory)
    )
    pd.testing.assert_frame_equal(scores, expected_scores, check_like=True, atol=1e-4)
