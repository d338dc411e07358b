"""The one reader and writer of text tables."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steode.errors import InputError, suggest
from steode.files import read_text

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "null"})
DIGITS = ".10g"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_PLAIN = re.compile(r"[-+.eE0-9]*")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.replace("\u2212", "-")) is not None


def fold(name: str) -> str:
    """A column or region name without the case and spacing that people vary."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def read_rows(path: Path) -> list[Row]:
    """Split a file at tabs, semicolons, commas, bars or spaces; drop empty rows and columns."""
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path}: not a text table. Save it as TSV or CSV, in UTF-8.")
    for delimiter in "\t;,| ":
        rows = _split(path, text, delimiter) if delimiter in text else []
        widths = Counter(len(cells) > 1 for _, cells in rows)
        if rows and widths[True] >= widths[False]:
            break
    else:
        rows = _split(path, text, "\t")
    if not rows:
        raise InputError(f"{path}: the file is empty. Check that it was saved whole.")
    used = {column for _, cells in rows for column, cell in enumerate(cells) if cell}
    return [(line, cells[min(used) : max(used) + 1]) for line, cells in rows]


def _split(path: Path, text: str, delimiter: str) -> list[Row]:
    if delimiter == " ":
        text = "\n".join(line.strip() for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check the quotes.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def numbers(cells: Sequence[str], where: str) -> list[float]:
    """Cells as floats, NaN where missing. Decimal commas are read unless they are ambiguous."""
    if _PLAIN.fullmatch("".join(cells)):
        with suppress(ValueError):
            return list(map(float, cells))
    present = [cell for cell in cells if not is_missing(cell)]
    if text := next((cell for cell in present if not is_number(cell)), None):
        raise InputError(f"{where}: '{text}' is not a number. Write a plain number, or n/a.")
    commas = [cell for cell in present if "," in cell]
    if commas and (all(map(_THOUSANDS.fullmatch, commas)) or any("." in c for c in present)):
        raise InputError(
            f"{where}: the comma in '{commas[0]}' could mark decimals or thousands. "
            "Write decimal points and no thousands separators."
        )
    return [
        math.nan if is_missing(cell) else float(cell.replace(",", ".").replace("\u2212", "-"))
        for cell in cells
    ]


@dataclass(frozen=True)
class Table:
    """Text cells under a header. Columns are found whatever their case and spacing."""

    path: Path
    header: list[str]
    rows: list[Row]

    def __contains__(self, column: str) -> bool:
        return fold(column) in map(fold, self.header)

    def text(self, column: str) -> list[str]:
        """A column's cells, with '' for each missing value."""
        places = [at for at, name in enumerate(self.header) if fold(name) == fold(column)]
        if not places:
            raise InputError(f"{self.path}: no column '{column}'. {suggest(column, self.header)}")
        if len(places) > 1:
            raise InputError(f"{self.path}: two columns are named '{column}'. Rename one.")
        return ["" if is_missing(cells[places[0]]) else cells[places[0]] for _, cells in self.rows]

    def optional(self, column: str) -> list[str]:
        return self.text(column) if column in self else [""] * len(self.rows)

    def numbers(self, column: str) -> list[float]:
        return numbers(self.text(column), f"{self.path}, column '{column}'")

    def renamed(self, column: str, *aliases: str) -> Table:
        """The table with `column`: if that is absent, the first of `aliases` that is there."""
        found = fold(next((name for name in (column, *aliases) if name in self), column))
        header = [column if fold(name) == found else name for name in self.header]
        return Table(self.path, header, self.rows)

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.rows[row][0]}"


def read_table(path: Path, *key: str) -> Table:
    """Read a table whose header is the first row to name one of the columns in `key`."""
    rows = read_rows(path)
    wanted = set(map(fold, key))
    start = next((at for at, (_, cells) in enumerate(rows) if wanted & set(map(fold, cells))), None)
    if start is None:
        raise InputError(
            f"{path}: no column '{key[0]}'; the first row holds {', '.join(rows[0][1][:8])}. "
            "Add or rename that column."
        )
    header = rows[start][1]
    body = []
    for line, cells in rows[start + 1 :]:
        if cells == header or cells[0].startswith("# "):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} column names. "
                "Remove the extra separator, or quote the cell that holds it."
            )
        body.append((line, (cells + [""] * len(header))[: len(header)]))
    return Table(path, header, body)


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run text that starts like a formula.
        formula = value.startswith(("=", "+", "-", "@")) and not is_number(value)
        return f"'{value}" if formula else value or "n/a"
    if value is None or math.isnan(value):
        return "n/a"
    return format(value, DIGITS)


def unquoted(cell: str) -> str:
    """The text that `as_cell` was given."""
    return cell[1:] if as_cell(cell[1:]) == cell else cell


def write_table(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a TSV, with `n/a` for None, NaN and empty text."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(map(as_cell, header))
        writer.writerows(map(as_cell, row) for row in rows)


def write_records(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Write one row a mapping; the columns are their keys, in order of appearance."""
    header = list(dict.fromkeys(key for record in records for key in record))
    write_table(path, header, ([record.get(key) for key in header] for record in records))
