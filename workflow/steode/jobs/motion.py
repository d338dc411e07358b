"""How strongly connectivity follows head motion over the cohort, before and after denoising."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy import signal, stats

from steode.cohort import read_index
from steode.job import Job
from steode.matrices import read_written
from steode.networks.runs import correlation
from steode.tables import write_table

MIN_PEOPLE = 8
HEADER = ("stage", "people", "median_abs_r", "chance_abs_r", "share_significant")


def follow(motion: Iterable[float], matrices: Iterable[np.ndarray]) -> tuple[float, float, float]:
    """Over edges: the median |r| with motion, that median by chance, and the share of p < 0.05."""
    sums: np.ndarray = np.zeros(())
    for x, matrix in zip(motion, matrices, strict=True):
        edges = matrix[np.triu_indices(len(matrix), k=1)].astype(float)
        known, y = np.isfinite(edges), np.nan_to_num(edges)
        sums = sums + np.array([known, known * x, y, known * x * x, y * y, x * y])
    n, x, y, xx, yy, xy = sums
    spread = (n * xx - x * x) * (n * yy - y * y)
    used = (n >= MIN_PEOPLE) & (spread > 1e-14)
    if not used.any():
        return np.nan, np.nan, np.nan
    r = np.abs(n * xy - x * y)[used] / spread[used] ** 0.5
    null = stats.beta(n[used] / 2 - 1, n[used] / 2 - 1, loc=-1, scale=2)
    return float(np.median(r)), float(np.median(null.ppf(0.75))), float((null.sf(r) < 0.025).mean())


def _before(path: Path) -> np.ndarray:
    return correlation(signal.detrend(np.nan_to_num(np.load(path)["series"]), axis=0))


def run(job: Job) -> None:
    scans, rows = read_index(job, "cohort")["Scans"], []
    for stage, role, read in (
        ("before", "unfiltered", _before),
        ("after", "correlation", read_written),
    ):
        usable = (
            scan for scan in reversed(scans) if role in scan and scan.get("mean_fd") is not None
        )
        usable = (scan for scan in usable if stage == "after" or "extract" in scan["stages"])
        first = list({scan["participant_id"]: scan for scan in usable}.values())
        if len(first) >= MIN_PEOPLE:
            matrices = (read(Path(scan[role])) for scan in first)
            rows.append([stage, len(first), *follow([scan["mean_fd"] for scan in first], matrices)])
    write_table(job.new("table"), HEADER, rows)
