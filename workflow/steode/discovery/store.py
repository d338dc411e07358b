"""The plan on disk, from which a cluster job reads only the scans that it needs."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from threading import Lock
from typing import Any

from steode.discovery.plan import Plan
from steode.discovery.study import Study
from steode.files import whole
from steode.scans import Scan

_LARGE = ("scans", "pairs", "batches")
_STUDY = tuple(field.name for field in fields(Study))
_LOCK = Lock()


class _Stored(Mapping[str, Any]):
    def __init__(self, database: sqlite3.Connection, part: str) -> None:
        self._database, self._part = database, part
        self._read: dict[str, Any] = {}

    def _select(self, what: str, *key: str) -> list[Any]:
        query = f"select {what} from plan where part = ?{' and key = ?' * len(key)} order by rowid"
        with _LOCK:
            return [row[0] for row in self._database.execute(query, (self._part, *key))]

    def __getitem__(self, key: str) -> Any:
        if key not in self._read:
            for value in map(json.loads, self._select("value", key)):
                self._read[key] = Scan(**value) if self._part == "scans" else value
        return self._read[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._select("key"))

    def __len__(self) -> int:
        return int(self._select("count(*)")[0])


def save_plan(plan: Plan, path: Path, **extras: Mapping[str, Any]) -> None:
    parts = {name: getattr(plan, name) for name in _LARGE} | vars(plan.study) | extras
    parts["rest"] = {"": replace(plan, scans={}, pairs={}, batches={}, study=Study()).dumps()}
    rows = (
        (part, key, json.dumps(value, default=vars))
        for part, values in parts.items()
        for key, value in values.items()
    )
    with (
        whole(path) as new,
        closing(sqlite3.connect(f"{new.absolute().as_uri()}?nolock=1", uri=True)) as database,
        database,
    ):
        database.execute("create table plan (part, key, value, primary key (part, key))")
        database.executemany("insert into plan values (?, ?, ?)", rows)


def open_plan(path: Path, *extras: str) -> tuple[Plan, dict[str, Mapping[str, Any]]]:
    """Return the plan, and those of the `extras` of `save_plan` that are named."""
    address = f"{path.absolute().as_uri()}?immutable=1"  # takes no lock, which NFS may lack
    database = sqlite3.connect(address, uri=True, check_same_thread=False)
    large: dict[str, Any] = {name: _Stored(database, name) for name in (*_LARGE, *_STUDY)}
    study = Study(**{name: large.pop(name) for name in _STUDY})
    plan = replace(Plan.loads(_Stored(database, "rest")[""]), study=study, **large)
    return plan, {name: _Stored(database, name) for name in extras}
