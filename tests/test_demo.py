"""The demo recovers what was planted. `make test` runs a small cohort, `make accept` all of it."""

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest

from steode.demo.design import BUNDLES, DUMMY_FRAMES, FRAMES, GROUP_EDGES, cohort
from steode.discovery.plan import make_plan
from tests.conftest import lacking
from tests.helpers import ROOT, mean_scores, planned, snakemake, table

SMALL = {
    "demo": {"people": 12, "raw": 1},
    "phenotypes": ["group"],
    "training": {"epochs": 100},
    "tractography": {"sample": 200, "sample_format": "trx"},
}


@pytest.fixture(
    scope="module",
    params=[SMALL, pytest.param({}, marks=pytest.mark.accept)],
    ids=["small", "whole"],
)
def demo(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    config = request.param | {"output_dir": str(folder / "results")}
    snakemake(folder, config)
    return folder / "results", config


def test_every_scan_is_included_and_the_report_says_simulated(demo):
    results, config = demo
    scans = table(results / "group/scans.tsv")
    assert set(scans.status) == {"included"}
    assert set(scans.origin) == {"raw", "fmriprep", "qsiprep"}
    assert len(list(results.glob("sub-*/figures/*.jpg"))) == len(scans)
    assert "This cohort is simulated" in (results / "report.html").read_text()
    assert "Nothing to be done" in snakemake(results.parent, config)


def test_the_simulated_folders_are_found_as_a_users_would_be(demo):
    root = demo[0] / "sourcedata/simulated"
    found = make_plan(
        {"bids_dir": str(root), "derivatives": [str(p) for p in root.glob("derivatives/*")]}
    )
    assert found.scans == make_plan(demo[1]).scans


def test_the_bundles_are_recovered_in_everyone(demo):
    for path in demo[0].glob("sub-*/dwi/*_stat-count_relmat.tsv"):
        counts = table(path, index_col="Node").stack()
        strongest = set(counts.nlargest(2 * (len(BUNDLES) + 4)).index)
        assert set(BUNDLES) <= strongest, path.name


def test_the_coupling_is_recovered_with_its_direction(demo):
    for person in cohort(people=4, raw=1, seed=0):
        stored = np.load(next(demo[0].glob(f"{person.name}/func/*_desc-var_effective.npz")))
        edges, names = stored["edges"].mean(axis=0), list(stored["regions"])
        sources, targets = np.array([[names.index(end) for end in edge] for edge in BUNDLES]).T
        planted = np.mean([person.coupling(edge) for edge in BUNDLES])
        assert 0.3 * planted < edges[sources, targets].mean() < planted  # the ridge shrinks it
        assert abs(edges[targets, sources].mean()) < 0.05


def test_dummy_frames_and_the_jolt_are_found_in_raw_bold(demo):
    series = table(next(demo[0].glob("sub-sim01/func/*_stat-mean_timeseries.tsv")))
    assert series.shape == (FRAMES - DUMMY_FRAMES, 82)
    assert series.isna().all(axis=1).sum() == 1


def test_the_group_difference_is_recovered(demo):
    auc = mean_scores(demo[0], "group", "auc")
    assert auc["steode"] > 0.9
    assert auc["dummy"] == 0.5
    top = table(demo[0] / "group/prediction/group/edges.tsv").head(len(GROUP_EDGES))
    assert set(zip(top.source, top.target, strict=True)) == set(GROUP_EDGES)
    assert set(top.sign) == {1}


def test_copied_output_directory_is_current(demo, tmp_path):
    shutil.copytree(demo[0], tmp_path / "copy", copy_function=shutil.copy)
    config = demo[1] | {"output_dir": "copy"}
    assert planned(tmp_path, config) == {}
    next(tmp_path.glob("copy/work/sub-sim01/dwi/*_desc-tissue_dseg.nii.gz")).unlink()
    jobs = planned(tmp_path, config, "connectomes")
    assert jobs["tissue"] == jobs["track"] == 1
    assert not {"anatomy", "realign_dwi", "coregister", "extract"} & set(jobs)


def test_weights_group_matrix_and_sample(demo):
    results, config = demo
    stem = results / "sub-sim02/dwi/sub-sim02_space-ACPC"
    count, scaled = (
        table(f"{stem}_atlas-dk82_stat-{w}_relmat.tsv", index_col=0)
        for w in ("count", "volumescaled")
    )
    volumes = 27 * np.bincount(np.ravel(nib.load(f"{stem}_atlas-dk82_dseg.nii.gz").dataobj))[1:]
    np.testing.assert_allclose(scaled, 2 * count / np.add.outer(volumes, volumes), rtol=1e-6)
    everyone = [table(path, index_col=0) for path in results.glob("sub-*/dwi/*count_relmat.tsv")]
    np.testing.assert_allclose(
        table(results / "group/atlas-dk82_stat-count_relmat.tsv", index_col=0),
        np.mean(everyone, axis=0),
    )
    assert bool(list(results.glob("sub-*/dwi/*.trx"))) == ("tractography" in config)


@pytest.mark.conda
@pytest.mark.parametrize(
    "config",
    [
        SMALL | {"demo": {"people": 8, "raw": 1}, "training": {"epochs": 50, "folds": 2}},
        pytest.param({}, marks=pytest.mark.accept),
    ],
    ids=["small", "whole"],
)
def test_use_conda_from_a_bare_environment(config, tmp_path):
    if not shutil.which("conda"):
        lacking("conda")
    python = tmp_path / "bare/bin/python"
    # Snakemake runs on the machine's own Python, which may be newer than that of the jobs.
    subprocess.run(["python3", "-m", "venv", tmp_path / "bare"], cwd=tmp_path, check=True)
    install = [python, "-m", "pip", "install", "-q", "-c", ROOT / "requirements.lock"]
    subprocess.run([*install, "snakemake", "pybids", "pydantic"], check=True)
    options = "--use-conda", "--conda-prefix", ROOT / ".snakemake/conda"
    snakemake(tmp_path / "run", config, *options, cores=8, python=python)
    assert set(table(tmp_path / "run/results/group/scans.tsv").status) == {"included"}
    assert mean_scores(tmp_path / "run/results", "group", "auc")["steode"] > 0.8
    assert (tmp_path / "run/results/report.html").exists()
