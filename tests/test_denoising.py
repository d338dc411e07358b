"""Denoising against its equations and against nilearn, and runs joined."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from nilearn.interfaces.fmriprep import load_confounds
from nilearn.signal import clean
from scipy import interpolate, signal, stats

from steode.errors import InputError
from steode.jobs.motion import follow
from steode.networks.denoising import degrees_of_freedom, denoise
from steode.networks.regressors import Confounds
from steode.networks.runs import joined
from steode.networks.windows import lagged_pairs
from steode.settings import defaults

NILEARN = {
    "simple": {"strategy": ["motion", "wm_csf", "scrub"], "wm_csf": "basic"},
    "acompcor": {"strategy": ["motion", "high_pass", "compcor", "scrub"], "n_compcor": 5},
    "scrubbing": {"strategy": ["motion", "wm_csf", "scrub"], "wm_csf": "full", "scrub": 5},
}


def test_denoising_follows_its_stated_order():
    random = np.random.default_rng(0)
    series, regressors = random.normal(500, 5, (200, 3)), random.standard_normal((200, 4))
    sos = signal.butter(5, 0.008, "high", fs=0.5, output="sos")
    y, x = (
        signal.sosfiltfilt(sos, signal.detrend(a, axis=0), axis=0) for a in (series, regressors)
    )
    x -= x.mean(axis=0)
    residual = y - x @ np.linalg.lstsq(x, y)[0]
    found = denoise(series, np.ones(200, bool), regressors, tr=2, high_pass=0.008, low_pass=None)
    np.testing.assert_allclose(
        found, residual - residual.mean(axis=0) + series.mean(axis=0), atol=1e-6
    )


@given(
    censored=st.sets(st.integers(0, 119), max_size=30),
    is_mirrored=st.booleans(),
    band=st.sampled_from([(0.008, None), (None, 0.1), (0.008, 0.2), (None, None)]),
    regressor_count=st.integers(0, 3),
    replacement=st.sampled_from([1e6, 0, np.nan, -np.inf]),
)
@example({40, 79}, False, (0.008, None), 0, np.nan)
def test_censored_values_change_no_kept_frame(
    censored, is_mirrored, band, regressor_count, replacement
):
    rng = np.random.default_rng(0)
    series, regressors = rng.normal(500, 5, (120, 3)), rng.standard_normal((120, regressor_count))
    keep = ~np.isin(np.arange(120), list(censored))
    if is_mirrored:
        keep &= keep[::-1]
    options = {"tr": 2, "high_pass": band[0], "low_pass": band[1]}
    expected = denoise(series, keep, regressors, **options)
    series[~keep], regressors[~keep] = replacement, -replacement
    np.testing.assert_array_equal(denoise(series, keep, regressors, **options), expected)
    assert (np.isfinite(expected).all(axis=1) == keep).all()


def test_censored_frames_are_interpolated_before_filtering():
    series = np.random.default_rng(0).normal(500, 5, (120, 3))
    keep = ~np.isin(np.arange(120), [30, 40, 41, 79, 89])
    spline = interpolate.make_interp_spline(np.flatnonzero(keep), series[keep], k=3)
    sos = signal.butter(5, 0.008, "high", fs=0.5, output="sos")
    filtered = signal.sosfiltfilt(sos, signal.detrend(spline(np.arange(120)), axis=0), axis=0)[keep]
    actual = denoise(series, keep, np.empty((120, 0)), tr=2, high_pass=0.008, low_pass=None)
    expected = filtered - filtered.mean(axis=0) + series[keep].mean(axis=0)
    np.testing.assert_allclose(actual[keep], expected, atol=1e-6)


def test_too_many_regressors_are_refused():
    noise = np.random.default_rng(0).standard_normal((40, 36))
    with pytest.raises(InputError, match="degrees of freedom"):
        denoise(noise[:, :3], np.ones(40, bool), noise[:, 3:], tr=2, high_pass=None, low_pass=None)


def test_real_confounds_of_each_release(data):
    for path in sorted(data.glob("formats/fmriprep/*/*confounds*.tsv")):
        own = pd.read_csv(path, sep="\t")
        found = Confounds(path, path, len(own)).regressors(["motion24", "white_matter", "csf"])
        assert found.shape == (len(own), 26)
        if "rot_z" in own:
            np.testing.assert_allclose(
                found[1:, 23], own.rot_z_derivative1_power2[1:], rtol=1e-5, atol=1e-14
            )
        else:
            np.testing.assert_allclose(found[:, [0, 5, 24]], own[["X", "RotZ", "WhiteMatter"]])
    with pytest.raises(InputError, match=r"confounds.*rows, but bold\.nii has 7 frames"):
        Confounds(path, "bold.nii", 7)


@pytest.mark.parametrize("release", ["v23.2.0", "v24.1.1"])
@pytest.mark.parametrize("global_signal", [False, True])
@pytest.mark.parametrize("strategy", NILEARN)
def test_strategies_equal_nilearns(data, tmp_path, strategy, global_signal, release):
    for path in data.glob(f"formats/fmriprep/{release}/*confounds_timeseries.*"):
        shutil.copy(path, tmp_path / f"sub-1_task-a_desc-confounds_timeseries{path.suffix}")
    path, image = next(tmp_path.glob("*.tsv")), tmp_path / "sub-1_task-a_desc-preproc_bold.nii.gz"
    image.touch()
    own, full = pd.read_csv(path, sep="\t"), strategy == "scrubbing"
    limit = own.framewise_displacement.quantile(0.95)
    options = {"scrub": 0, "std_dvars_threshold": 1.5 if full else 1e9} | NILEARN[strategy]
    options["strategy"] = options["strategy"] + ["global_signal"] * global_signal
    options |= {"global_signal": "full" if full else "basic", "fd_threshold": limit}
    theirs, kept = load_confounds(str(image), motion="full", **options)
    band = {"high_pass": None if strategy == "acompcor" else 0.008, "low_pass": None}

    confounds = Confounds(path, image, len(own))
    settings = defaults()["denoise"] | {"strategy": strategy, "global_signal": global_signal}
    dummies = confounds.dummy_frames
    keep = confounds.kept(strategy, limit, dummies)
    np.testing.assert_array_equal(np.flatnonzero(keep) + dummies, kept)
    series = np.random.default_rng(0).normal(500, 5, (len(own), 4)) + own[["csf"]].to_numpy()
    regressors = confounds.of_strategy(settings, band["high_pass"])
    found = denoise(series[dummies:], keep, regressors[dummies:], tr=2, **band)[keep]
    span = np.arange(kept[0], kept[-1] + 1)  # interpolated here, as nilearn misses some frames
    expected = clean(
        interpolate.make_interp_spline(kept, series[kept], k=3)(span),
        confounds=interpolate.make_interp_spline(kept, theirs.to_numpy()[kept], k=3)(span),
        sample_mask=kept - kept[0],
        standardize=None,
        t_r=2,
        **band,
    )
    np.testing.assert_allclose(
        found - found.mean(axis=0), expected - expected.mean(axis=0), atol=2e-3
    )


def test_acompcor_takes_the_combined_mask_wherever_it_is_numbered(tmp_path):
    columns = {f"a_comp_cor_{n:02d}": [n, n] for n in range(12)}
    pd.DataFrame(columns | {"trans_x": 0}).to_csv(tmp_path / "c.tsv", sep="\t", index=False)
    masks = {name: {"Mask": "CSF" if n < 4 else "combined"} for n, name in enumerate(columns)}
    pd.DataFrame(masks).to_json(tmp_path / "c.json")
    assert Confounds(tmp_path / "c.tsv", "b", 2).regressors(["acompcor"])[0].tolist() == [
        4,
        5,
        6,
        7,
        8,
    ]


def test_a_filter_counts_against_the_degrees_of_freedom():
    assert degrees_of_freedom(200, 26, 2, None, None) == 172
    assert degrees_of_freedom(200, 26, 2, 0.01, 0.08) == round(200 * 0.07 / 0.25) - 28


def test_runs_are_joined_on_one_scale_with_no_lag_across():
    first, second = np.random.default_rng(0).standard_normal((2, 30, 3))
    second[:, 2] = np.nan
    series, starts = joined([100 + first, 900 + 5 * second])
    assert starts == [0, 31]
    assert np.isnan(series[:, 2]).all()
    np.testing.assert_allclose(stats.zscore(series[31:, :2]), stats.zscore(second[:, :2]))
    np.testing.assert_allclose(series[:30, :2].std(axis=0), series[31:, :2].std(axis=0))
    assert len(lagged_pairs(series[:, :2], 2, 1, 1)[0]) == 2 * 28


def test_motion_against_connectivity_is_pearsons():
    random = np.random.default_rng(0)
    motion = random.random(30)
    matrices = random.standard_normal((30, 12, 12)) + motion[:, None, None]
    tests = stats.pearsonr(matrices[:, *np.triu_indices(12, k=1)].T, motion[None], axis=1)
    median, chance, share = follow(motion, matrices)
    assert (median, share) == pytest.approx(
        (np.median(abs(tests.statistic)), np.mean(tests.pvalue < 0.05))
    )
    assert chance == pytest.approx(0.675 / 28**0.5, rel=0.02)
