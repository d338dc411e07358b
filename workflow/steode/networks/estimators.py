"""Effective connectivity: frames x regions in, windows x source x target out."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from steode.errors import InputError
from steode.networks.oriented import oriented
from steode.networks.ratio import ratio
from steode.networks.rdcm import rdcm
from steode.networks.var import var
from steode.networks.windows import Estimate

FORMAT_VERSION = 1
ESTIMATORS: dict[str, Callable[..., Estimate]] = {
    "var": var,
    "rdcm": rdcm,
    "oriented": oriented,
    "ratio": ratio,
}
"""Each takes series whose censored frames are NaN."""


def strongest(structural: np.ndarray, density: float) -> np.ndarray:
    """The pairs with a connection, among the strongest `density` of all pairs."""
    weights = np.nan_to_num(structural)
    least = np.quantile(weights[np.triu_indices(len(weights), k=1)], 1 - density)
    return np.asarray((weights >= least) & (weights > 0))


def estimate(
    series: np.ndarray,
    *,
    estimator: str,
    tr: float,
    windows: int,
    lag: float | None = None,
    density: float | None = None,
    structural: np.ndarray | None = None,
) -> Estimate:
    """Run an estimator on the regions that have a signal; the others' edges are NaN.

    Only `var` reads `lag`, in seconds. With a `density` and a `structural` matrix, `rdcm` fits
    only the strongest connections.
    """
    kept = series[np.isfinite(series).any(axis=1)]
    usable = np.isfinite(kept).all(axis=0) & (kept != kept[:1]).any(axis=0)
    if usable.sum() < 2 or len(kept) < 2 * (windows + 1):
        raise InputError(
            f"{len(kept)} frames of {usable.sum()} complete, varying regions are too few for "
            f"{windows} windows. Use a longer scan, or fewer windows."
        )
    allowed = None
    if density and structural is not None:
        allowed = strongest(structural, density)[np.ix_(usable, usable)]
    found = ESTIMATORS[estimator](
        series[:, usable], tr=tr, windows=windows, lag=lag, allowed=allowed
    )

    def in_place(values: np.ndarray) -> np.ndarray:
        full = np.full((windows, len(usable), len(usable)), np.nan)
        full[np.ix_(range(windows), usable, usable)] = values
        return full

    return Estimate(
        in_place(found.edges), found.notes, None if found.sd is None else in_place(found.sd)
    )


def write_edges(path: Path, found: Estimate, regions: Sequence[str]) -> None:
    arrays = {"edges": found.edges.astype(np.float32), "regions": np.array(regions)}
    if found.sd is not None:
        arrays["sd"] = found.sd.astype(np.float32)
    with path.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, allow_pickle=False, **arrays)
