import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.maskers import NiftiLabelsMasker
from scipy import ndimage

from steode.cli import main
from steode.errors import InputError
from steode.imaging import itk, motion, nifti, template
from steode.imaging.confounds import compute_dvars, confounds, signals
from steode.imaging.grids import coarsen, smooth
from steode.imaging.nifti import Volume
from steode.imaging.parcellation import place, region_means
from steode.imaging.sampling import Interpolator
from tests import references
from tests.helpers import table


@pytest.fixture(scope="module")
def brain():
    return coarsen(template.template(), 3)


@pytest.fixture
def run(tmp_path):
    """Scaled integers, and labels with gaps on a finer grid."""
    random = np.random.default_rng(0)
    image = nib.Nifti1Image(
        random.normal(900, 30, (12, 13, 14, 9)), np.diag([3, 3, 3, 1]), dtype="int16"
    )
    image.to_filename(tmp_path / "bold.nii.gz")
    labels = random.choice([0, 2, 7, 1040], (34, 37, 40)).astype(np.int16)
    nib.Nifti1Image(labels, np.eye(4)).to_filename(tmp_path / "labels.nii")
    return tmp_path / "bold.nii.gz", tmp_path / "labels.nii"


def test_the_timeseries_command_equals_nilearn(run, tmp_path):
    assert main(["timeseries", *map(str, run), "-o", str(tmp_path / "out.tsv")]) == 0
    found = table(tmp_path / "out.tsv")
    assert list(found) == ["2", "7", "1040"]
    expected = NiftiLabelsMasker(run[1], standardize=None).fit_transform(run[0])
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "damage",
    [lambda raw: raw[:5000], lambda raw: raw[:3000] + bytes(9) + raw[3009:], lambda raw: b""],
)
def test_a_damaged_image_is_named_and_gives_no_output(run, tmp_path, capsys, damage):
    run[0].write_bytes(damage(run[0].read_bytes()))
    assert main(["timeseries", *map(str, run), "-o", str(tmp_path / "out.tsv")]) == 1
    assert "bold.nii.gz: damaged" in capsys.readouterr().err
    assert not (tmp_path / "out.tsv").exists()


def test_an_absurd_header_is_refused_unread(tmp_path):
    nifti.write_frames(tmp_path / "huge.nii", [], (30_000, 30_000, 30_000), np.eye(4))
    with pytest.raises(InputError, match="over the limit"):
        nifti.load(tmp_path / "huge.nii")


def test_memory_does_not_grow_with_scan_length(tmp_path):
    labels, peaks = np.ones((50, 50, 50), int), []
    for frames in (10, 200):
        nifti.write_frames(
            tmp_path / "b.nii.gz", [labels] * frames, (*labels.shape, frames), np.eye(4)
        )
        tracemalloc.start()
        region_means(tmp_path / "b.nii.gz", labels, [1])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_tsnr_is_that_of_the_voxels(tmp_path):
    data = np.random.default_rng(0).normal(800, 10, (9, 9, 9, 300)) + np.linspace(0, 50, 300)
    Volume(data, np.eye(4)).save(tmp_path / "b.nii")
    found = region_means(tmp_path / "b.nii", np.ones((9, 9, 9), int), [1]).tsnr
    assert found == pytest.approx(82.5, abs=1)


@pytest.mark.parametrize("order", [1, 3])
def test_interpolation_is_scipys(order):
    random = np.random.default_rng(0)
    data, points = random.random((7, 8, 9)), random.uniform(-1, 9, (500, 3))
    inside = np.clip(points, 0, np.array(data.shape) - 1)
    expected = ndimage.map_coordinates(data, inside.T, order=order, mode="mirror")
    np.testing.assert_allclose(Interpolator(data, order)(points, np.eye(4)), expected, atol=1e-5)


def test_coverage_counts_what_a_slab_cuts_off():
    atlas = np.zeros((4, 4, 20), np.int16)
    atlas[..., :4], atlas[..., 4:12], atlas[..., 12:] = 5, 9, 3
    slab = Volume(np.ones((4, 4, 6), bool), np.eye(4))
    assert place(Volume(atlas, np.eye(4)), slab, [], [9, 3, 5])[1].tolist() == [0.25, 0, 1]


def test_dk82_is_the_reference_atlas(data):
    expected = table(data / "reference/tractography/dseg.tsv")
    regions = template.dk82()[1]
    assert [region["name"] for region in regions] == list(expected.name)
    np.testing.assert_allclose(
        [[r[a] for a in "xyz"] for r in regions], expected[["x", "y", "z"]], atol=0.11
    )


def test_planted_motion_is_recovered(brain, tmp_path):
    random, mask = np.random.default_rng(0), brain.data > 20
    aligner = motion.Aligner(brain, mask)
    for _ in range(3):
        truth = random.uniform(-1, 1, 6) * np.repeat([3, 0.05], 3)
        itk.write_transform(tmp_path / "m.h5", np.linalg.inv(motion.rigid(truth, aligner.pivot)))
        frame = 1.2 * itk.warp(brain, brain, [tmp_path / "m.h5"]).data + random.normal(
            0, 1, brain.shape
        )
        error = motion.parameters(aligner(frame, np.eye(4)), aligner.pivot) - truth
        assert np.abs(error * np.repeat([1, 50], 3)).max() < 0.1


def test_confounds_have_fmripreps_meaning():
    random = np.random.default_rng(0)
    physiology, values = random.standard_normal(80), random.normal(1000, 5, (80, 300))
    values[:, :100] += 30 * physiology[:, None]
    values[:2] *= 1.5
    moves = random.normal(0, 0.01, (80, 6))
    masks = {"white_matter": np.arange(300) < 50, "csf": np.arange(300) // 50 == 1}
    found = confounds(*signals(values, masks), moves, tr=1.0)
    expected = np.abs(np.diff(moves, axis=0)) @ [1, 1, 1, 50, 50, 50]
    np.testing.assert_allclose(found["framewise_displacement"][1:], expected)
    change = np.sqrt((np.diff(values, axis=0) ** 2).mean(axis=1))
    np.testing.assert_allclose(found["dvars"][1:], 1000 * change / np.median(values), rtol=1e-3)
    assert abs(np.corrcoef(found["a_comp_cor_00"][2:], physiology[2:])[0, 1]) > 0.9
    assert sum(name.startswith("non_steady") for name in found) == 2


def test_dvars_equal_nipypes():
    with np.load(references.OUTPUTS) as outputs:
        expected = outputs["dvars"], outputs["std_dvars"]
    np.testing.assert_allclose(
        compute_dvars(references.simulate_voxel_series()), expected, rtol=1e-4
    )


@given(st.lists(st.integers(1, 40), min_size=3, max_size=3), st.floats(0, 12), st.integers(0, 99))
def test_smoothing_is_scipys(shape, sigma, seed):
    random = np.random.default_rng(seed)
    data, zooms = random.normal(size=shape), random.uniform(1, 4, 3)
    found = smooth(Volume(data, np.diag([*zooms, 1])), sigma).data
    expected = ndimage.gaussian_filter(data, sigma / zooms, mode="nearest")
    np.testing.assert_allclose(found, expected, atol=1e-5)
