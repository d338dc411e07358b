"""Forecasting through the workflow, on a simulated ring of regions."""

import numpy as np
import pytest
from scipy import signal

from tests.browser import opened
from tests.helpers import autoregression, planned, snakemake, table, write_manifest

RING = np.roll(np.eye(8), 1, axis=1)
QUICK = {"inputs": 6, "horizon": 3, "epochs": 1, "windows": 64, "units": 4}


def cohort(folder, seed, first=0, **forecast):
    random = np.random.default_rng(seed)
    series = [100 + autoregression(random, 0.4 * np.eye(8) + 0.45 * RING, 300) for _ in range(6)]
    np.savetxt(folder / "sc.txt", RING + RING.T)
    config = write_manifest(folder, series, 1, first, structural="sc.txt")
    return config | {"forecasters": ["dcrnn", "var"], "forecast": QUICK | forecast}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    config = cohort(folder, 0, sweep_var_order=[2])
    regions = [f"{n},r{n},{8 * n - 30},{n * n - 40},{3 * n}" for n in range(8)]
    (folder / "regions.csv").write_text("\n".join(["index,name,x,y,z", *regions]))
    snakemake(folder, config := config | {"regions": "regions.csv"})
    return folder, config


def test_scores_influence_and_report(study):
    results = study[0] / "results"
    scores = table(results / "group/forecast/scores.tsv")
    assert list(scores) == ["model", "split", "data", "horizon", "mae"]
    first = scores.query("horizon == 1").set_index(["split", "model"]).mae
    for split in ("within", "unseen"):
        assert first[split, "dcrnn"] < first[split, "linear"] < first[split, "zero"]
    people = table(results / "group/forecast/people.tsv").groupby("split").participant_id.nunique()
    assert people.to_dict() == {"unseen": 1, "within": 5}
    influence = table(results / "group/forecast/influence.tsv", index_col="Node").to_numpy()
    np.testing.assert_array_equal((influence * (1 - np.eye(8))).argmax(axis=1), RING.argmax(axis=1))
    with opened(results / "report.html") as page:
        assert "paired over 5 people" in page.locator("li").nth(1).text_content()


def test_a_deleted_table_is_made_again_without_training(study):
    (study[0] / "results/group/forecast/influence.tsv").unlink()
    assert planned(*study) == {"forecast_score": 1, "report": 1}


def test_transfer_applies_the_stored_model_and_refuses_another_span(study, tmp_path):
    config = cohort(tmp_path, 1, first=100, fine_tune=False, influence_windows=0, unseen=0)
    config |= {
        "trained": study[0] / "results",
        "regions": study[0] / "regions.csv",
        "forecasters": "dcrnn",
    }
    snakemake(tmp_path, config, "forecast")
    summary = table(tmp_path / "results/group/forecast/summary.tsv").set_index(
        ["model", "horizons"]
    )
    assert summary.lead_low["linear", "1"] > 0
    stored = [np.load(f / "results/models/forecast/dcrnn.npz") for f in (study[0], tmp_path)]
    assert all(
        np.array_equal(*(one[key] for one in stored)) for key in stored[0] if key != "layout"
    )
    config["forecast"] |= {"horizon": 4}
    printed = snakemake(
        tmp_path, config, "results/work/forecast/dcrnn/main_observed.json", check=False
    )
    assert "was trained with `forecast.horizon` 3, not 4" in printed


def test_frames_after_an_origin_change_no_causal_forecast(study):
    folder, config = study
    results = folder / "results/group/forecast"
    before, scores = dict(np.load(results / "forecasts.npz")), table(results / "scores.tsv")
    for scan, origin in zip(before["scans"], before["origins"], strict=True):
        series = np.load(path := folder / f"{scan.removeprefix('sub-')}.npy")
        np.save(path, np.r_[series[:origin], 50 + 3 * series[origin:, ::-1]])
    snakemake(folder, config | {"forecast": QUICK | {"influence_windows": 0}}, "forecast")
    for model in ("dcrnn", "var", "linear", "zero"):
        np.testing.assert_array_equal(np.load(results / "forecasts.npz")[model], before[model])
    assert (table(results / "scores.tsv").mae > scores.mae).all()


def test_band_passed_series_need_the_paper_protocol_which_shows_its_null(tmp_path):
    noise = np.random.default_rng(0).standard_normal((3, 400, 4))
    series = signal.filtfilt(*signal.butter(4, 0.3), noise, axis=1)
    config = write_manifest(tmp_path, series, 1) | {"forecasters": "linear"}
    assert "arrives band-passed" in snakemake(tmp_path, config, "forecast", check=False)
    snakemake(tmp_path, config | {"forecast": {"protocol": "paper", "influence_windows": 0}})
    scores = (
        table(tmp_path / "results/group/forecast/scores.tsv").groupby(["data", "model"]).mae.mean()
    )
    assert scores["noise", "linear"] < 0.5 * scores["noise", "zero"]
    assert "on filtered white noise" in (tmp_path / "results/report.html").read_text()


@pytest.mark.accept
def test_every_sweep_and_the_test_of_anatomy(tmp_path):
    sweeps = {
        "sweep_people": [1, 3],
        "sweep_inputs": [2, 8],
        "sweep_regions": 4,
        "sweep_bands": [[0.02, 0.09]],
    }
    snakemake(tmp_path, cohort(tmp_path, 0, test_anatomy=True, graph="individual", **sweeps))
    found = table(tmp_path / "results/group/forecast/sweeps.tsv")
    anatomy = found.query(
        "analysis == 'anatomy' and split == 'within' and horizons == '1'"
    ).set_index("value")
    assert anatomy.mae["K2"] < min(anatomy.mae["shuffled"], anatomy.mae["K0"])
    assert len(list(tmp_path.glob("results/group/forecast/sweeps-*.svg"))) == 5
