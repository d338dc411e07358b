"""The evaluation's settings through the workflow, on a simulated cohort of three sites."""

import json

import numpy as np
import pytest

from steode_model.data import Networks
from steode_model.registry import make_model
from tests.helpers import autoregression, mean_scores, planned, snakemake, table, write_manifest

SETTINGS = {
    "manifest": "manifest.tsv",
    "phenotypes": ["stage", "scanner"],
    "categorical": ["stage"],
    "models": ["steode", "svm"],
    "group_column": "family",
    "covariates": ["age"],
    "effective": {"estimator": "rdcm", "density": 0.5},
    "training": {"folds": 3, "repeats": 2, "permutations": 4, "remove_covariates": True},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`stage` sets the coupling from region 2 to 4; `scanner` changes only the TR and the gain."""
    folder, random = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    structural = np.eye(6, k=1) + np.eye(6, k=2)
    np.savetxt(folder / "sc.csv", structural + structural.T, delimiter=",")
    rows = ["participant_id,timeseries,structural,tr,stage,scanner,site,family,age"]
    for n in range(24):
        stage, scanner, coupling = n % 3, n % 2, 0.3 * np.eye(6)
        coupling[1, 3] = 0.7 * (stage - 1)
        series = autoregression(random, coupling, 400)[:: 1 + scanner][:200] * (1 + 4 * scanner)
        np.save(folder / f"{n}.npy", series)
        cells = [n, f"{n}.npy", "sc.csv" if n else "", 1 + scanner, stage if n != 5 else "n/a"]
        rows.append(",".join(map(str, [*cells, "ab"[scanner], n // 8, n // 2, 20 + n % 7])))
    (folder / "manifest.tsv").write_text("\n".join(rows))
    assert "stage, steode: fold 6 of 6 done" in snakemake(folder, SETTINGS)
    return folder


def test_coded_classes_repeats_families_and_permutations(folder):
    stage = folder / "results/group/prediction/stage"
    predictions = table(stage / "predictions.tsv").query("model == 'steode'")
    assert len(predictions) == 2 * 23
    family = predictions.participant_id.str[4:].astype(int) // 2
    assert (predictions.groupby([family, "repeat"]).fold.nunique() == 1).all()
    assert predictions.groupby("participant_id").fold.nunique().max() == 2
    summary = table(stage / "summary.tsv").set_index(["model", "metric"])
    own = summary.loc["steode", "auc"]
    assert (own.beats_dummy, own.p) == ("yes", 1 / 5)
    assert summary.lead["dummy", "auc"] == pytest.approx(own["mean"] - 0.5)
    assert table(stage / "sites.tsv").groupby("site").people.first().tolist() == [7, 8, 8]
    assert table(stage / "edges.tsv").loc[0, ["source", "target"]].tolist() == [2, 4]
    assert not list(folder.glob("results/work/prediction/*/*.progress"))


def test_a_difference_in_acquisition_is_exposed(folder):
    assert mean_scores(folder / "results", "scanner", "auc")["nuisance"] == 1
    about = json.loads((folder / "results/group/prediction/scanner/scores.json").read_text())
    assert not about["BeatBaselines"]
    assert set(table(folder / "results/group/prediction/scanner/edges.tsv").finding) == {"no"}
    page = (folder / "results/report.html").read_text()
    assert "scanner goes with TR, scan length, signal gain" in page
    assert page.count("these edges are not findings") == 1


def test_rdcm_is_restricted_where_there_is_a_matrix(folder):
    without, restricted = (
        np.load(next(folder.glob(f"results/sub-{n}/func/*.npz"))) for n in (0, 1)
    )
    assert without["edges"].all()
    near = np.abs(np.subtract.outer(range(6), range(6))) <= 2
    np.testing.assert_array_equal(restricted["sd"][0] > 0, near)


def test_the_stored_models_give_their_predictions_in_a_new_folder(folder, tmp_path):
    """Of 12 scans, one was in training under another name, and one is of another kind."""
    random, stages, series = np.random.default_rng(1), np.arange(12) % 3, []
    for stage in stages:
        coupling = 0.3 * np.eye(6)
        coupling[1, 3] = 0.7 * (stage - 1)
        series.append(autoregression(random, coupling, 200))
    series[0], series[1] = np.load(folder / "3.npy"), series[1] + 3 * series[1][:, :1]
    columns = {"structural": folder / "sc.csv", "stage": stages, "age": 23}
    config = write_manifest(tmp_path, series, 1, first=100, **columns)
    config |= {"trained": folder / "results", "effective": SETTINGS["effective"]}
    snakemake(tmp_path, config)
    applied = tmp_path / "results/group/applied"
    found = table(applied / "stage/predictions.tsv").query("model == 'steode'")
    assert list(found.in_training[:2]) == ["same scan", "no"]
    assert list(found.unlike_training[:3]) == ["no", "connectivity", "no"]
    scores = table(applied / "stage/scores.tsv").set_index(["model", "metric"])
    assert scores.loc["steode", "auc"].value > 0.85
    assert set(scores["count"]) == {11}
    assert table(applied / "scanner/predictions.tsv").observed.isna().all()
    assert "1 scans are unlike the training data" in (tmp_path / "results/report.html").read_text()

    def arrays(results, people, ages):
        files = (sorted(results.glob(f"sub-{n}/func/*timeseries.tsv")) for n in people)
        return Networks(series=[table(own[0]).to_numpy() for own in files], covariates=np.c_[ages])

    known = np.delete(np.arange(24), 5)
    model = make_model("svm").fit(
        arrays(folder / "results", known, 20 + known % 7),
        known % 3,
        [f"group {n // 2}" for n in known],
    )
    expected = model.predict_proba(arrays(tmp_path / "results", range(100, 112), [23] * 12))
    stored = table(applied / "stage/predictions.tsv").query("model == 'svm'").filter(like="probab")
    np.testing.assert_allclose(stored, expected, atol=1e-5)

    printed = snakemake(tmp_path, config | {"denoise": {"low_pass": 0.1}}, "apply", check=False)
    assert "with `denoise.low_pass` null, not 0.1" in printed
    (tmp_path / "regions.tsv").write_text("index,name\n" + "\n".join(f"{n},r{n}" for n in range(6)))
    printed = snakemake(tmp_path, config | {"regions": "regions.tsv"}, "apply", check=False)
    assert "trained on another atlas" in printed


def test_later_scans_of_the_training_people_are_predicted_but_not_scored(folder, tmp_path):
    rows = ["participant_id,timeseries,structural,tr,stage,age"]
    for n in range(6, 24, 2):
        np.save(tmp_path / f"{n}.npy", np.load(folder / f"{n}.npy")[10:])
        rows.append(f"{n},{n}.npy,{folder}/sc.csv,1,{n % 3},23")
    (tmp_path / "manifest.tsv").write_text("\n".join(rows))
    config = {key: SETTINGS[key] for key in ("manifest", "effective")}
    config |= {"trained": folder / "results", "phenotypes": "stage"}
    snakemake(tmp_path, config)
    applied = tmp_path / "results/group/applied/stage"
    assert set(table(applied / "predictions.tsv").in_training) == {"same ID"}
    assert table(applied / "scores.tsv").empty
    assert "than chance" not in (tmp_path / "results/report.html").read_text()
    snakemake(tmp_path, config | {"ids_reused": True}, "apply")
    assert set(table(applied / "scores.tsv")["count"]) == {9}


def test_a_deleted_table_is_made_again_without_training(folder):
    (folder / "results/group/prediction/stage/by_region.tsv").unlink()
    assert planned(folder, SETTINGS) == {"explain": 1, "report": 1}
    (folder / "results/group/prediction/scanner/predictions.tsv").unlink()
    assert planned(folder, SETTINGS) == {"score": 1, "explain": 2, "report": 1}


def test_sites_are_left_out_and_harmonised(folder):
    training = {"leave_site_out": True, "harmonise": True}
    snakemake(folder, SETTINGS | {"phenotypes": ["stage"], "training": training}, "prediction")
    predictions = table(folder / "results/group/prediction/stage/predictions.tsv")
    assert (predictions.fold == predictions.participant_id.str[4:].astype(int) // 8).all()
    assert mean_scores(folder / "results", "stage", "auc")["steode"] > 0.8


def test_settings_that_contradict_each_other_are_refused(folder):
    training = {"leave_site_out": True, "repeats": 2, "harmonise": True}
    printed = snakemake(folder, SETTINGS | {"models": "lstm", "training": training}, check=False)
    assert "`training.repeats` draws folds afresh" in printed
    assert "cannot be removed from the raw series that lstm" in printed
