"""The JSON record that each job leaves: its verdict, its files and their provenance.

A record is the output that Snakemake tracks for a scan, and the BIDS sidecar of its data. An
excluded scan has a record with the reason, and no data.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from steode.errors import InputError
from steode.files import read_json, sidecar

FORMAT_VERSION = 1


@dataclass
class State:
    """What a chain of records says of one scan."""

    files: dict[str, Path] = field(default_factory=dict)
    qc: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    reason: str | None = None
    """Why the scan is excluded, if it is."""


def read_state(records: Iterable[str | Path], inputs: dict[str, str] | None = None) -> State:
    """Lay the records, in order, over a scan's input files."""
    state = State({role: Path(path) for role, path in (inputs or {}).items()})
    for path in map(Path, records):
        record = read_json(path)
        if record["FormatVersion"] > FORMAT_VERSION:
            raise InputError(f"{path}: written by a newer steode. Upgrade, or use a new folder.")
        state.files |= {role: path.parent / name for role, name in record["Files"].items()}
        state.qc |= record["QC"]
        state.reason = state.reason or record["Reason"]
        state.metadata |= record
    return state


def first_matrices(groups: Iterable[Iterable[State]], weight: str) -> list[Path]:
    """The matrices of the first group of structural scans in which any was included."""
    found = ([state.files[weight] for state in group if not state.reason] for group in groups)
    return next(filter(None, found), [])


def is_current(record: str, key: str) -> bool:
    """Return whether `record` has the cache `key` and all its files exist. This only reads."""
    try:
        content = read_json(Path(record))
    except InputError:  # missing or damaged
        return False
    if content.get("Key") != key:
        return False
    paths = [Path(record).parent / name for name in content["Files"].values()]
    sidecars = [sidecar(path) for path in paths if path.suffix == ".tsv"]
    return all(map(Path.exists, paths + sidecars))
