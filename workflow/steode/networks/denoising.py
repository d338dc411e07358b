"""Censoring, filtering and confound regression of region series, with nilearn."""

import numpy as np
from nilearn.signal import clean
from scipy.interpolate import CubicSpline

from steode.errors import InputError

MIN_DEGREES_OF_FREEDOM = 10
MIN_FILTERED_FRAMES = 34  # what nilearn's Butterworth band-pass needs for its padding


def degrees_of_freedom(
    frames: int, regressors: int, tr: float, high_pass: float | None, low_pass: float | None
) -> int:
    """What is left of `frames` after the pass band, the regressors, the mean and the trend."""
    band = min(low_pass or np.inf, 0.5 / tr) - (high_pass or 0)
    return int(frames * band * 2 * tr + 1e-9) - regressors - 2


def _interpolate_censored(values: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Return the rows of `values` from the first to the last kept one, the others interpolated.

    nilearn skips a censored frame whose mirror frame, as far from the other end, is censored too.
    Its values would then reach the kept frames through the filter.
    """
    frames = np.flatnonzero(keep)
    return np.asarray(CubicSpline(frames, values[keep])(np.arange(frames[0], frames[-1] + 1)))


def denoise(
    series: np.ndarray,
    keep: np.ndarray,
    regressors: np.ndarray,
    *,
    tr: float,
    high_pass: float | None,
    low_pass: float | None,
) -> np.ndarray:
    """Denoised frames x regions in the input's units, each region around its own mean.

    Frames outside `keep` come back NaN, as do regions that are constant or have gaps. They are
    interpolated only for filtering, and never beyond the first or last kept frame.
    """
    if low_pass and low_pass >= 0.5 / tr:
        low_pass = None  # the scan holds nothing faster
    left = degrees_of_freedom(int(keep.sum()), regressors.shape[1], tr, high_pass, low_pass)
    filtered = bool(high_pass or low_pass)
    if left < MIN_DEGREES_OF_FREEDOM or (filtered and keep.sum() < MIN_FILTERED_FRAMES):
        raise InputError(
            f"{keep.sum()} frames are too few for the filter and {regressors.shape[1]} regressors "
            f"({left} degrees of freedom left). Use fewer `denoise.confounds`, or a wider band."
        )
    usable = np.isfinite(series[keep]).all(axis=0) & (np.ptp(series[keep], axis=0) > 0)
    if usable.sum() < 2:
        raise InputError("fewer than two regions have a complete, varying signal. Check the scan.")
    frames = np.flatnonzero(keep)
    cleaned = clean(
        _interpolate_censored(series[:, usable], keep),
        confounds=_interpolate_censored(regressors, keep) if regressors.size else None,
        sample_mask=frames - frames[0],
        detrend=True,
        standardize=None,
        filter="butterworth" if filtered else False,
        high_pass=high_pass,
        low_pass=low_pass,
        t_r=tr,
        extrapolate=False,
    )
    result = np.full(series.shape, np.nan)
    means = series[keep][:, usable].mean(axis=0)
    result[np.ix_(keep, usable)] = cleaned - cleaned.mean(axis=0) + means
    return result
