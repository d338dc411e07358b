"""Brain extraction, bias, tissues and transforms, against stored peers and planted truths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steode.errors import InputError
from steode.imaging import itk, linear, masks, registration, scanfiles, template
from steode.imaging.alignment import MIN_AGREEMENT, agreement
from steode.imaging.grids import centre, pull, resample, world_points
from steode.imaging.motion import rigid
from steode.imaging.nifti import Volume
from steode.imaging.segmentation import segment_tissues
from steode.imaging.transforms import read_affine
from tests import references
from tests.references import AFFINES, COMPOSITE, SAMPLE


@pytest.fixture(scope="module")
def expected():
    with np.load(references.OUTPUTS) as outputs:
        return dict(outputs)


@pytest.fixture(scope="module")
def brain():
    return references.simulate_brain()


def invert_contrast(brain):
    return brain.like(np.where(brain.data > 0, 1.2 * brain.data.max() - brain.data, 0))


def test_brain_mask_equals_deepbet_under_torchscript(expected):
    mask = masks.t1w_mask(references.simulate_head())
    expected_mask = np.unpackbits(expected["brain_mask"], count=mask.size).reshape(mask.shape)
    assert (mask != expected_mask).sum() < 1e-4 * expected_mask.sum()


def test_bias_field_equals_ants_n4(brain, expected):
    biased = brain.like(brain.data * references.simulate_bias_field(brain))
    field = itk.estimate_bias_field(biased, brain.data > 0)
    np.testing.assert_allclose(field.data[SAMPLE], expected["bias_field"], rtol=1e-3)


def test_tissue_probabilities_are_close_to_atropos(brain, expected):
    probabilities, mask = segment_tissues(brain), brain.data > 0
    np.testing.assert_allclose(sum(p.data for p in probabilities.values()), mask, atol=1e-5)
    for tissue, probability in probabilities.items():
        assert np.abs(probability.data[SAMPLE] - expected[tissue])[mask[SAMPLE]].mean() < 0.01


@given(st.floats(1e-3, 1e4), st.floats(0.005, 0.05), st.integers(0, 99))
def test_segmentation_recovers_planted_tissues_at_any_scale(scale, noise, seed):
    rng = np.random.default_rng(seed)
    labels = np.tile(np.repeat([0, 1, 2], rng.integers(3, 12, 3)), (9, 9, 1))
    data = scale * rng.normal(np.array([0.3, 0.7, 1.0])[labels], noise)
    probabilities = segment_tissues(Volume(data, np.eye(4)))
    predicted = np.argmax([probabilities[name].data for name in ("csf", "grey", "white")], axis=0)
    assert (predicted == labels).mean() > 0.99


@pytest.mark.parametrize(
    ("name", "chain"),
    [
        ("txt", [AFFINES["txt"]]),
        ("mat", [AFFINES["mat"]]),
        ("h5", [COMPOSITE]),
        ("txt_h5", [AFFINES["txt"], COMPOSITE]),
    ],
)
def test_ants_transforms_apply_as_in_ants(brain, expected, name, chain):
    warped = scanfiles.carry(references.simulate_deformed_brain(), brain, chain)
    np.testing.assert_allclose(warped.data[SAMPLE], expected[f"warped_{name}"], atol=0.1)


def test_labels_are_warped_as_in_ants(brain, expected):
    labels = scanfiles.carry(template.dk82()[0], brain, [AFFINES["txt"], COMPOSITE], order=0)
    assert labels.data.dtype == np.int32
    assert (labels.data[SAMPLE] != expected["labels_txt_h5"]).sum() <= 1


def test_read_affine_agrees_with_itk(brain, tmp_path, data):
    mapping = rigid(np.array([4, -7, 2, 0.2, -0.1, 0.3]), np.zeros(3)) @ np.diag([1.1, 1, 0.9, 1])
    itk.write_transform(tmp_path / "é, [b].h5", mapping)
    np.testing.assert_allclose(read_affine(tmp_path / "é, [b].h5"), mapping, atol=1e-12)
    for path in (tmp_path / "é, [b].h5", data / "formats/transforms/affine-antsComposite.h5"):
        pulled, warped = pull(brain, brain, read_affine(path)), itk.warp(brain, brain, [path])
        assert np.corrcoef(pulled.data.ravel(), warped.data.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("source", [COMPOSITE, *AFFINES.values()], ids=lambda path: path.suffix)
def test_truncated_transform_is_named_in_the_error(brain, tmp_path, source):
    path = tmp_path / source.name
    content = source.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=f"{source.name}: not a readable ITK transform"):
        scanfiles.carry(brain, brain, [path])


def test_deformable_registration_is_as_accurate_as_syn_and_reproducible(brain, expected, tmp_path):
    deformed = references.simulate_deformed_brain()
    points, results = world_points(deformed), []
    for path in (tmp_path / "first.h5", tmp_path / "second.h5"):
        registration.register(deformed, brain, path, datatype="anat", same_head=False)
        axes = np.moveaxis(world_points(brain), -1, 0)
        mapped = [itk.warp(brain.like(axis), deformed, [path]).data for axis in axes]
        results.append(np.stack(mapped, axis=-1))
    np.testing.assert_array_equal(*results)
    errors = np.linalg.norm(results[0] - points - references.simulate_displacement(points), axis=-1)
    assert errors[deformed.data > 20].mean() < expected["registration_error_mm"]


def test_alignment_recovers_a_pose_and_scores_a_wrong_one_low(brain):
    inverted = invert_contrast(brain)
    pose = rigid(np.array([30, -20, 25, 0.15, 0.05, -0.1]), np.zeros(3))
    scan = Volume(inverted.data, np.linalg.solve(pose, inverted.affine))
    mapping, score = registration.align(scan, brain, same_head=True)
    np.testing.assert_allclose(mapping[:3, :3], pose[:3, :3], atol=0.01)
    np.testing.assert_allclose(mapping[:3, 3], pose[:3, 3], atol=0.7)
    assert score > 0.5
    backwards = resample(Volume(brain.data[:, ::-1], brain.affine), brain)
    assert agreement(inverted, backwards) < MIN_AGREEMENT


@settings(max_examples=4)
@given(st.integers(0, 999))
def test_rigid_registration_of_slabs_across_contrasts(brain, seed):
    slab = Volume(
        brain.data[..., 20:45], brain.affine @ rigid(np.r_[0, 0, 20, 0, 0, 0], np.zeros(3))
    )
    parameters = np.random.default_rng(seed).uniform(-1, 1, 6) * np.repeat([4, 0.06], 3)
    pose = rigid(parameters, centre(slab))
    moving = pull(invert_contrast(brain), slab, np.linalg.inv(pose))
    residual = linear.register_linear(slab, moving, np.eye(4), linear.RIGID) - pose
    errors = world_points(slab)[slab.data > 0] @ residual[:3, :3].T + residual[:3, 3]
    assert np.linalg.norm(errors, axis=1).mean() < 0.3


def test_unusable_images_raise_input_errors(brain):
    distant = rigid(np.r_[900, 0, 0, 0, 0, 0], np.zeros(3))
    thin, constant = brain.like(brain.data[..., 30:33]), brain.like(np.ones(brain.shape))
    for fixed, start, message in (
        (brain, distant, "do not overlap"),
        (thin, np.eye(4), "3 voxels along one axis"),
        (constant, np.eye(4), "no contrast"),
    ):
        with pytest.raises(InputError, match=message):
            linear.register_linear(fixed, brain, start, linear.RIGID)
    with pytest.raises(InputError, match="3 voxels along one axis"):
        itk.estimate_bias_field(thin, thin.data > 0)
    with pytest.raises(InputError, match="three tissue classes"):
        segment_tissues(constant)
