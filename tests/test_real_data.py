"""The workflow on real scans and a real cohort."""

import json
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest

from benchmarks import abide
from steode_model.registry import make_model
from tests.helpers import mean_scores, planned, snakemake, table


@pytest.fixture(scope="module")
def raw(data, tmp_path_factory):
    def run(name):
        folder = tmp_path_factory.getbasetemp() / name
        snakemake(folder, {"bids_dir": data / "scans" / name}, cores=1)
        return name, folder / "results"

    with ThreadPoolExecutor(2) as pool:
        return dict(pool.map(run, ["studyforrest", "trimodal"]))


def test_studyforrest_gives_series_and_networks(raw):
    results = raw["studyforrest"]
    series = table(next(results.glob("sub-02/func/*_stat-mean_timeseries.tsv")))
    assert series.shape == (156, 82)
    assert series.notna().any().sum() >= 78
    correlation = series.corr()
    twins = [correlation.loc[name, f"R{name[1:]}"] for name in series if name.startswith("L")]
    assert (
        np.nanmean(twins) > np.nanmean(correlation) + 0.25
    )  # each region follows its mirror image
    assert np.load(next(results.glob("sub-02/func/*_desc-var_effective.npz")))["edges"].shape == (
        4,
        82,
        82,
    )
    assert len(list(results.glob("sub-02/figures/*.jpg"))) == 2


def test_trimodal_gives_a_matrix_and_its_short_bold_is_excluded(raw, data):
    results = raw["trimodal"]
    scans = table(results / "group/scans.tsv").set_index("datatype")
    assert dict(scans.status) == {"anat": "included", "dwi": "included", "func": "excluded"}
    assert "of 20 frames" in scans.reason["func"]
    assert scans.distortion_correction["dwi"] == "opposite directions"
    counts = table(results / "sub-01/dwi/sub-01_atlas-dk82_stat-count_relmat.tsv", index_col=0)
    names = (data / "reference/hcp_group_sc/dk82_labels.csv").read_text().strip().split(",")
    hcp = np.loadtxt(data / "reference/hcp_group_sc/dk82.csv", delimiter=",")[:68, :68]
    ours = np.log1p(counts.loc[names[:68], names[:68]].to_numpy())
    known = np.isfinite(ours)
    assert np.corrcoef(ours[known], hcp[known])[0, 1] > 0.5


def test_a_second_atlas_reuses_the_registrations(raw, data):
    config = {"bids_dir": data / "scans/trimodal", "atlas": "conn132"}
    jobs = planned(raw["trimodal"].parent, config, "connectomes")
    assert "parcellate" in jobs
    assert not {"anatomy", "realign_bold", "realign_dwi", "coregister", "confounds"} & set(jobs)


def test_a_scan_with_a_wrong_header_is_not_passed_on(data, tmp_path):
    """Front and back are swapped. The gradients follow the voxels, so only registration fails."""
    source = data / "scans/angles/sub-01/dwi/sub-01_acq-ortho_dwi"
    target = tmp_path / "bids/sub-01/dwi"
    target.mkdir(parents=True)
    image = nib.load(f"{source}.nii.gz")
    nib.Nifti1Image(np.asarray(image.dataobj), np.diag([-1, -1, 1, 1]) @ image.affine).to_filename(
        target / "sub-01_dwi.nii.gz"
    )
    for extension in ("bval", "bvec"):
        (target / f"sub-01_dwi.{extension}").symlink_to(f"{source}.{extension}")
    assert "1 of 1 DWI scans were excluded" in snakemake(
        tmp_path, {"bids_dir": "bids"}, check=False
    )
    assert "registration failed" in table(tmp_path / "results/group/scans.tsv").reason[0]
    assert [
        path.suffix for path in tmp_path.glob("results/sub-01/*/*") if path.suffix != ".json"
    ] == [".jpg"]


@pytest.mark.accept
@pytest.mark.parametrize("name", ["philips", "angles"])
def test_dwi_without_a_t1w(data, tmp_path, name):
    snakemake(tmp_path, {"bids_dir": data / "scans" / name})
    scans = table(tmp_path / "results/group/scans.tsv")
    assert set(scans.status) == {"included"}
    for path in tmp_path.glob("results/sub-01/dwi/*_dseg.nii.gz"):
        key = path.name.split("_")[1].removeprefix("acq-") if name == "angles" else name
        ours, theirs = (
            nib.load(p).get_fdata()
            for p in (path, data / f"reference/tractography/{key}_dseg.nii.gz")
        )
        assert (ours == theirs)[(ours > 0) & (theirs > 0)].mean() > 0.7


@pytest.mark.parametrize("epochs", [30, pytest.param(500, marks=pytest.mark.accept)])
def test_the_btc_cohort(data, tmp_path, epochs):
    config = {name: data / f"cohorts/btc/{name}.tsv" for name in ("manifest", "regions")}
    snakemake(tmp_path, config | {"phenotypes": ["group", "age"], "training": {"epochs": epochs}})
    results = tmp_path / "results"
    assert list(table(results / "group/scans.tsv").status) == ["included"] * 63
    assert set(mean_scores(results, "age", "mae").index) == {
        "steode",
        "steode_paper",
        "tangent",
        "nuisance",
        "dummy",
    }
    edges = table(results / "group/prediction/group/edges.tsv")
    assert len(edges) == 68 * 67
    assert edges.importance.is_monotonic_decreasing
    assert json.loads((results / "group/prediction/age/scores.json").read_text())["People"] == 36
    assert "no better than chance" in (results / "report.html").read_text()


@pytest.mark.accept
def test_a_field_map_and_the_mrtrix_engine(data, tmp_path):
    source, person = data / "scans/trimodal/sub-01/dwi", tmp_path / "bids/sub-01"
    for folder in ("dwi", "fmap"):
        (person / folder).mkdir(parents=True)
    for path in source.glob("*AP*"):
        (person / "dwi" / path.name).symlink_to(path)
    reverse = nib.load(source / "sub-01_dir-PA_dwi.nii.gz").slicer[..., 0]
    reverse.to_filename(person / "fmap/sub-01_dir-PA_epi.nii.gz")
    about = {"PhaseEncodingDirection": "j", "IntendedFor": "dwi/sub-01_dir-AP_dwi.nii.gz"}
    (person / "fmap/sub-01_dir-PA_epi.json").write_text(json.dumps(about))
    tractography = {"engine": "mrtrix", "seeds": 3000, "sample": 50}
    snakemake(tmp_path, {"bids_dir": "bids", "tractography": tractography})
    scan = table(tmp_path / "results/group/scans.tsv").iloc[0]
    assert (scan.status, scan.distortion_correction) == ("included", "opposite directions")
    assert scan.connected_share > 0.2
    assert (
        len(nib.streamlines.load(next(tmp_path.glob("results/sub-01/dwi/*.tck"))).streamlines) == 50
    )


@pytest.mark.accept
def test_models_of_some_abide_sites_give_their_predictions_on_others(data, tmp_path):
    people, X = abide.cohort()
    listed = people.assign(timeseries=[data / "cohorts/abide" / one for one in people.timeseries])
    known, new = people.site.isin(["NYU", "PITT", "LEUVEN_1"]), people.site.isin(abide.RESERVED)
    config = {"manifest": "manifest.tsv", "regions": data / "cohorts/abide/regions.tsv"}
    for name, rows, more in (
        ("known", known, {"phenotypes": "diagnosis", "models": ["steode", "tangent"]}),
        ("new", new, {"trained": tmp_path / "known/results"}),
    ):
        (tmp_path / name).mkdir()
        listed[rows].to_csv(tmp_path / name / "manifest.tsv", sep="\t", index=False)
        snakemake(tmp_path / name, config | more)
    found = table(tmp_path / "new/results/group/applied/diagnosis/predictions.tsv")
    for name in ("steode", "tangent"):
        model = make_model(name).fit(
            X[known.to_numpy()],
            *(people[c][known].tolist() for c in ("diagnosis", "participant_id")),
        )
        own = found[found.model == name].set_index("participant_id").loc[people.participant_id[new]]
        np.testing.assert_allclose(
            own.filter(like="probability"), model.predict_proba(X[new.to_numpy()]), atol=1e-4
        )
