"""Each kind of derivative through the workflow, on simulated people whose signal is known."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from steode.atlases import builtin
from steode.atlases.freesurfer import DK82
from steode.demo import scanner
from steode.demo.design import BUNDLES
from steode.demo.phantom import Phantom, field_of_view
from steode.diffusion.gradients import write_gradients
from steode.imaging import itk
from steode.imaging.alignment import agreement
from steode.imaging.grids import coarsen, resample, world_points
from steode.imaging.nifti import Volume
from steode.imaging.template import template
from steode.scans import FSL_TEMPLATE, TEMPLATE
from tests.helpers import snakemake, table
from tests.simulated import made, write_bold, write_dtseries

GRID = field_of_view(4, "RAS")
SWAP = np.r_[0:23, 27, 24:27, 23, 28:83]
"""The simulated FreeSurfer has two regions exchanged, so that its use can be seen."""


@pytest.fixture(scope="module")
def phantom():
    return Phantom()


def signal(frames, regions):
    return np.random.default_rng(frames).standard_normal((frames, regions))


def real_confounds(data, release, target, regions):
    """Copy a release's confounds; return a signal, and the same with their motion and CSF in it."""
    source = next(data.glob(f"formats/fmriprep/{release}/*confounds*.tsv"))
    shutil.copy(source, made(target))
    own = table(source).filter(regex="^(trans_y|Y|csf|CSF)$")
    truth = signal(len(own), regions)
    return truth, truth + 2 * ((own - own.mean()) / own.std()).sum(axis=1).to_numpy()[:, None]


def recovered(results, pattern, truth):
    """Each region's correlation with what was planted."""
    series = table(next(results.glob(f"{pattern}*_stat-mean_timeseries.tsv")))
    return series.corrwith(pd.DataFrame(truth[-len(series) :], columns=series.columns))


def assert_recovered(found):
    """Regression takes a share of the signal too. With the confounds left in, r is about 0.35."""
    assert found.min() > 0.6
    assert found.median() > 0.8


def aparc(phantom, head, grid):
    labels = SWAP[phantom.at(phantom.labels, head(world_points(grid)), order=0)]
    return grid.like(np.array([0, *DK82], np.int32)[labels])


def hcp_run(folder, name, labels, truth):
    """A run on FSL's template, which turns by one degree at its 100th frame."""
    run, brain = folder / f"MNINonLinear/Results/{name}", template(FSL_TEMPLATE)
    base = resample(coarsen(brain, 4), GRID)
    write_bold(run / f"{name}.nii.gz", base.like(base.data / 8), labels, truth, tr=0.72)
    motion = np.random.default_rng(0).normal(0, 0.002, (len(truth), 12))
    motion[100:, 4] += 1
    np.savetxt(run / "Movement_Regressors.txt", motion, "%11.6f")
    base.like(base.data > 2000).save(run / "brainmask_fs.2.nii.gz")
    return run


def write_anatomy(phantom, head, stem, space):
    images = scanner.t1w(phantom, head, np.random.default_rng(0), raw=False)
    names = {"t1w": "desc-preproc_T1w", "t1w_mask": "desc-brain_mask", "grey": "label-GM_probseg"}
    for role, name in (names | {"white": "label-WM_probseg", "csf": "label-CSF_probseg"}).items():
        images[role].save(made(stem.with_name(f"{stem.name}_{name}.nii.gz")))
    itk.write_transform(
        stem.with_name(f"{stem.name}_from-{TEMPLATE}_to-{space}_mode-image_xfm.h5"), head.linear
    )
    return images["t1w"]


@pytest.fixture(scope="module")
def dk82(data, phantom, tmp_path_factory):
    """fMRIPrep 1.0 and 24 with FreeSurfer's labels; QSIPrep with a FreeSurfer folder; the HCP."""
    folder, random, truths = tmp_path_factory.mktemp("dk82"), np.random.default_rng(0), {}
    head = scanner.random_head(random, raw=False)
    (made(folder / "fmriprep/task-rest_bold.json")).write_text('{"RepetitionTime": 2}')

    def fmriprep(person, release, confounds, bold, head):
        stem = f"fmriprep/{person}/func/{person}_task-rest"
        truths[person], noisy = real_confounds(
            data, release, folder / f"{stem}_{confounds}.tsv", 82
        )
        points = head(world_points(GRID))
        base = GRID.like(phantom.mixed(points, grey=900, white=700, csf=1200))
        write_bold(
            folder / f"{stem}_{bold}.nii.gz", base, phantom.at(phantom.labels, points, 0), noisy
        )

    fmriprep(
        "sub-old",
        "v1.0-style",
        "bold_confounds",
        f"bold_space-{TEMPLATE}_preproc",
        scanner.Head(np.eye(4)),
    )
    fmriprep("sub-own", "v24.1.1", "desc-confounds_timeseries", "space-T1w_desc-preproc_bold", head)
    t1w = write_anatomy(phantom, head, folder / "fmriprep/sub-own/anat/sub-own", "T1w")
    aparc(phantom, head, t1w).save(
        folder / "fmriprep/sub-own/anat/sub-own_desc-aparcaseg_dseg.nii.gz"
    )

    write_anatomy(phantom, head, folder / "qsiprep/sub-fs/anat/sub-fs", "ACPC")
    dwi, _, gradients = scanner.dwi(phantom, head, random, raw=False)
    stem = made(folder / "qsiprep/sub-fs/dwi/sub-fs_space-ACPC_desc-preproc_dwi")
    dwi.save(stem.with_suffix(".nii.gz"))
    write_gradients(stem.with_suffix(".bval"), stem.with_suffix(".bvec"), gradients, None)
    elsewhere = head.moved(scanner.random_pose(random, 15, 10))
    other = scanner.t1w(phantom, elsewhere, random, raw=False)
    volumes = {
        "brain": other["t1w"].data * other["t1w_mask"].data,
        "aparc+aseg": aparc(phantom, elsewhere, t1w).data,
    }
    for name, values in volumes.items():
        nib.MGHImage(values, t1w.affine).to_filename(made(folder / f"freesurfer/fs/mri/{name}.mgz"))

    person, labels = folder / "hcp/100307", aparc(phantom, scanner.Head(np.eye(4)), GRID)
    truths["sub-100307"] = signal(280, 82)
    for name in ("rfMRI_REST1_LR", "rfMRI_REST1_RL"):
        hcp_run(
            person, name, phantom.at(phantom.labels, world_points(GRID), 0), truths["sub-100307"]
        )
    labels.save(person / "MNINonLinear/aparc+aseg.nii.gz")

    names = ["fmriprep", "qsiprep", "freesurfer", "hcp"]
    snakemake(folder, {"derivatives": names, "tractography": {"seeds": 100_000}})
    return folder / "results", truths


def test_old_fmriprep_with_its_real_confounds(dk82):
    assert_recovered(recovered(dk82[0], "sub-old/func/", dk82[1]["sub-old"]))
    scans = table(dk82[0] / "group/scans.tsv").set_index("participant_id")
    assert set(scans.status) == {"included"}
    own = scans.loc["sub-old"]
    assert (own.atlas_source, own.origin) == ("template", "fmriprep")
    assert 0.9 < own.coverage <= 1 < own.tsnr
    assert own.degrees_of_freedom < own.frames_kept - 26


def test_freesurfers_labels_in_fmriprep(dk82):
    assert_recovered(recovered(dk82[0], "sub-own/func/", dk82[1]["sub-own"][:, SWAP[1:] - 1]))


def test_a_freesurfer_folder_in_another_pose_serves_qsiprep(dk82, phantom):
    counts = table(next(dk82[0].glob("sub-fs/dwi/*count_relmat.tsv")), index_col="Node").stack()
    swapped = dict(zip(phantom.names, np.array(phantom.names)[SWAP[1:] - 1], strict=True))
    expected = {(swapped[a], swapped[b]) for a, b in BUNDLES}
    assert expected != set(BUNDLES)
    assert expected <= set(counts.nlargest(2 * (len(BUNDLES) + 4)).index)


def test_hcp_runs_turn_in_degrees_and_are_joined(dk82):
    results, truth = dk82[0], dk82[1]["sub-100307"][:, SWAP[1:] - 1]
    assert_recovered(recovered(results, "sub-100307/func/*dir-RL", truth))
    runs = table(results / "group/scans.tsv").query("origin == 'hcp'")
    np.testing.assert_allclose(runs.max_fd, 50 * np.pi / 180, atol=0.02)
    assert (list(runs.tr), runs.combined_into.nunique()) == ([0.72, 0.72], 1)
    stem = results / f"sub-100307/func/{runs.combined_into.iloc[0]}_atlas-dk82"
    assert np.flatnonzero(
        table(f"{stem}_stat-mean_timeseries.tsv").isna().all(axis=1)
    ).tolist() == [100, 280, 381]
    assert np.isfinite(np.load(f"{stem}_desc-var_effective.npz")["edges"]).all()


@pytest.fixture(scope="module")
def schaefer(data, cache, tmp_path_factory):
    """fMRIPrep 23 on each template and as CIFTI."""
    folder, truths = tmp_path_factory.mktemp("schaefer"), {}
    atlas = builtin.load("schaefer100", cache, surface=True)
    labels = resample(atlas.labels, GRID, order=0).data.astype(int)
    (made(folder / "fmriprep/task-rest_bold.json")).write_text('{"RepetitionTime": 2}')
    for person, space in (("sub-a", TEMPLATE), ("sub-b", FSL_TEMPLATE), ("sub-c", "fsLR_den-91k")):
        stem = f"{folder}/fmriprep/{person}/func/{person}_task-rest"
        confounds = folder / f"{stem}_desc-confounds_timeseries.tsv"
        truths[person], noisy = real_confounds(data, "v23.2.0", confounds, 100)
        if person == "sub-c":
            write_dtseries(
                folder / f"{stem}_space-{space}_bold.dtseries.nii", atlas.surface, 100 + noisy, [3]
            )
        else:
            base = resample(coarsen(template(space), 4), GRID)
            path = folder / f"{stem}_space-{space}_desc-preproc_bold.nii"
            write_bold(path, base.like(900 * base.data / base.data.max()), labels, noisy)
    snakemake(folder, {"derivatives": "fmriprep", "atlas": "schaefer100", "atlas_cache": cache})
    return folder / "results", truths


@pytest.mark.parametrize("person", ["sub-a", "sub-b", "sub-c"])
def test_a_cached_atlas_on_both_templates_and_the_surface(schaefer, person):
    found = recovered(schaefer[0], f"{person}/func/", schaefer[1][person])
    assert found.min() > 0.8
    assert np.flatnonzero(found.isna()).tolist() == ([2] if person == "sub-c" else [])


def test_an_atlas_reaches_the_other_template_through_a_transform(schaefer):
    transform = schaefer[0] / f"work/from-{FSL_TEMPLATE}_to-{TEMPLATE}_xfm.h5"
    target, source = coarsen(template(), 2), template(FSL_TEMPLATE)
    plain = agreement(target, resample(source, target))
    assert agreement(target, itk.warp(source, target, [transform])) > plain + 0.05
    about = json.loads(next(schaefer[0].glob("atlases/*/*_dseg.json")).read_text())
    assert (about["SpatialReference"], about["Terms"]) == (FSL_TEMPLATE, "MIT")


@pytest.mark.accept
def test_the_hcps_diffusion_and_cifti_with_ones_own_atlas(phantom, cache, tmp_path):
    person, random = tmp_path / "hcp/100307", np.random.default_rng(0)
    head = scanner.random_head(random, raw=False)
    images = scanner.t1w(phantom, head, random, raw=False)
    images["t1w"].save(made(person / "T1w/T1w_acpc_dc_restore.nii.gz"))
    images["t1w_mask"].save(person / "T1w/brainmask_fs.nii.gz")
    dwi, mask, gradients = scanner.dwi(phantom, head, random, raw=False)
    folder = made(person / "T1w/Diffusion/data.nii.gz").parent
    dwi.save(folder / "data.nii.gz")
    mask.save(folder / "nodif_brain_mask.nii.gz")
    gradients.b[gradients.baselines] = 5
    write_gradients(folder / "bvals", folder / "bvecs", gradients, dwi.affine)
    truth, surface = signal(280, 100), builtin.load("schaefer100", cache, surface=True).surface
    run = hcp_run(person, "rfMRI_REST2_LR", np.zeros(GRID.shape, int), truth)
    write_dtseries(run / "rfMRI_REST2_LR_Atlas_MSMAll.dtseries.nii", surface, 100 + truth, tr=0.72)

    Volume(phantom.labels, phantom.grid.affine).save(tmp_path / "mine.nii.gz")
    pd.DataFrame({"index": range(1, 83), "name": phantom.names}).to_csv(tmp_path / "mine.csv")
    atlas = {"image": "mine.nii.gz", "table": "mine.csv", "space": TEMPLATE, "surface": surface}
    snakemake(tmp_path, {"derivatives": "hcp", "atlas": atlas, "tractography": {"seeds": 100_000}})
    results = tmp_path / "results"
    assert recovered(results, "sub-100307/func/*fsLR", truth[:, :82]).min() > 0.8
    counts = table(next(results.glob("sub-*/dwi/*custom_stat-count_relmat.tsv")), index_col="Node")
    assert set(BUNDLES) <= set(counts.stack().nlargest(2 * (len(BUNDLES) + 4)).index)


def test_xcp_d_and_qsirecon(tmp_path):
    """One person's outliers were cut out, and the other's interpolated. DWI came a month later."""
    names, truth, outliers = ["Vis", "Mot", "Att", "Def"], signal(120, 4), np.arange(120) % 40 == 7
    counts = np.triu(np.arange(16.0).reshape(4, 4), 1)
    for person, rows in (("sub-1", ~outliers), ("sub-2", slice(None))):
        stem = made(tmp_path / f"xcp_d/{person}/ses-d0010/func/{person}_ses-d0010_task-rest")
        own = f"{stem}_space-fsLR_seg-Four_stat-mean_timeseries"
        pd.DataFrame(truth[rows], columns=names).to_csv(f"{own}.tsv", sep="\t", index=False)
        (tmp_path / f"{own}.json").write_text('{"RepetitionTime": 2}')
        for kind, values in (("outliers", outliers * 1), ("motion", 0.1 + 0.8 * outliers)):
            pd.DataFrame({"framewise_displacement": values}).to_csv(
                f"{stem}_{kind}.tsv", index=False
            )
        stem = f"qsirecon/derivatives/qsirecon-MRtrix3/{person}/ses-d0040/dwi/{person}_ses-d0040"
        content = {"region_ids": [1, 2, 3, 4], "region_labels": names[::-1]}
        content |= {"radius2_count_connectivity": (counts + counts.T)[::-1, ::-1]}
        content |= {"sift_radius2_count_connectivity": np.ones((4, 4))}
        path = made(tmp_path / f"{stem}_space-ACPC_connectivity.mat")
        savemat(path, {f"atlas_Four_{name}": value for name, value in content.items()})
    snakemake(tmp_path, {"derivatives": ["xcp_d", "qsirecon"]})
    results = tmp_path / "results"
    for person in ("sub-1", "sub-2"):
        assert recovered(results, f"{person}/*/func/", truth).min() > 0.97
        series = table(next(results.glob(f"{person}/*/func/*atlas-Four_stat-mean_timeseries.tsv")))
        np.testing.assert_array_equal(series.Vis.isna(), outliers)
        matrix = table(next(results.glob(f"{person}/*/dwi/*count_relmat.tsv")), index_col="Node")
        np.testing.assert_array_equal(matrix.loc[names, names], counts + counts.T)
    runs = table(results / "group/scans.tsv").query("datatype == 'func'")
    assert (list(runs.structural_matrices), list(runs.max_fd)) == ([1, 1], [0.9, 0.9])


def test_giga_connectome(tmp_path):
    """Nine people in whom motion couples two regions; one lost a parcel, and one was scrubbed."""
    truths = [signal(100 + n, 5) for n in range(11)]
    for n, truth in enumerate(truths):
        truth[:, 1:] += 0.2 * n * truth[:, :1]
        stem = made(tmp_path / f"giga/sub-{n}/func/sub-{n}_task-rest")
        path = f"{stem}_seg-MIST5_desc-denoiseSimple_timeseries.tsv"
        pd.DataFrame(truth[:, n == 0 :]).to_csv(path, sep="\t", index=False)
        about = {"SamplingFrequency": 0.5, "MeanFramewiseDisplacement": 0.03 * n}
        about["NumberOfVolumesDiscardedByMotionScrubbing"] = int(n == 10)
        (tmp_path / f"{stem}_desc-denoiseSimple_timeseries.json").write_text(json.dumps(about))
    snakemake(tmp_path, {"derivatives": "giga"})
    results = tmp_path / "results"
    assert recovered(results, "sub-1/func/", truths[1]).min() > 0.97
    reasons = table(results / "group/scans.tsv").set_index("participant_id").reason.dropna()
    assert "4 columns, but there are 5 regions" in reasons.pop("sub-0")
    assert "no record of where" in reasons.pop("sub-10")
    assert reasons.empty
    after = table(results / "group/motion.tsv").set_index("stage").loc["after"]
    assert after.people == 9
    assert after.median_abs_r > 0.9 > 0.3 > after.chance_abs_r
