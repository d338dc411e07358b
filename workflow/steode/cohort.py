"""The cohort's index files, whose paths are relative to `output_dir` so that it can be moved."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from steode.files import read_json
from steode.job import Job

SERIES_ROLES = ("correlation", "series", "unfiltered")


def map_paths(index: dict[str, Any], convert: Callable[[str], str]) -> dict[str, Any]:
    """Return `index` with each path in its `Scans`, `Samples` and `Matrices` converted."""

    def convert_scan(scan: dict[str, Any]) -> dict[str, Any]:
        paths: dict[str, Any] = {role: convert(scan[role]) for role in SERIES_ROLES if role in scan}
        if "structural" in scan:
            paths["structural"] = list(map(convert, scan["structural"]))
        return scan | paths

    converted = dict(index)
    for key in index.keys() & {"Scans", "Samples"}:
        converted[key] = list(map(convert_scan, index[key]))
    if "Matrices" in index:
        converted["Matrices"] = [[person, convert(path)] for person, path in index["Matrices"]]
    return converted


def read_index(job: Job, role: str) -> dict[str, Any]:
    """Read the job's input `role`, the cohort or a phenotype's samples, with usable paths."""
    root = Path(job.params["output_dir"])
    return map_paths(read_json(Path(job.input[role])), lambda path: str(root / path))
