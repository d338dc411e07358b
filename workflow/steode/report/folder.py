"""A folder of result tables, and the figures that are saved beside them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib.figure import Figure

from steode.files import read_json
from steode.job import Job
from steode.report.page import data_uri
from steode.tables import read_table, unquoted, write_records

Row = dict[str, Any]
_TEXT = frozenset(
    [
        "model",
        "fold",
        "metric",
        "split",
        "data",
        "source",
        "target",
        "name",
        "variable",
        "site",
        "kind",
        "feature",
        "finding",
        "stage",
        "group",
        "participant_id",
        "session",
        "run",
        "scan",
        "beats_dummy",
        "beats_nuisance",
        "analysis",
        "horizons",
        "in_training",
        "unlike_training",
    ]
)


class Folder:
    def __init__(self, job: Job, path: Path) -> None:
        self.job, self.path = job, path
        self.figures: dict[str, dict[str, str]] = {}

    def about(self, name: str) -> Row:
        return read_json(self.path / f"{name}.json")

    def rows(self, name: str, *text: str) -> list[Row]:
        """A table's rows, or none if it is absent. Columns not known as `text` are numbers."""
        if not (path := self.path / f"{name}.tsv").exists():
            return []
        table = read_table(path, *_TEXT, "lambda", "pairs")
        columns = {
            key: [unquoted(cells[at]) for _, cells in table.rows]
            if key in _TEXT or key in text
            else table.numbers(key)
            for at, key in enumerate(table.header)
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def link(self, name: str) -> str:
        return quote(os.path.relpath(self.path / name, self.job.output["report"].parent))

    def save(self, name: str, figure: Figure, rows: Sequence[Mapping[str, Any]] = ()) -> None:
        """Its table is `name` up to any dash; `rows` are that table, if no other job wrote it."""
        table, file = f"{name.partition('-')[0]}.tsv", self.job.add(self.path / f"{name}.svg")
        figure.savefig(file, bbox_inches="tight", metadata={"Date": None})
        if rows:
            write_records(self.job.add(self.path / table), rows)
        uri = data_uri(file.read_bytes(), "svg+xml")
        self.figures[name] = {"uri": uri, "svg": self.link(file.name), "table": self.link(table)}
