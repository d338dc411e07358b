"""A 2D array of numbers from a text table, `.npy` or `.mat`, with any names that it has."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steode.errors import InputError
from steode.matlab import read_variable
from steode.tables import fold, is_missing, is_number, numbers, read_rows

MAX_REGIONS = 2_000
MAX_FRAMES = 100_000
_ROW_LABELS = frozenset({"", "node", "region", "index", "frame", "time"})


class Numbers(NamedTuple):
    values: np.ndarray
    path: Path
    columns: list[str] | None = None
    rows: list[str] | None = None

    @property
    def names(self) -> list[str]:
        """The columns' names, or else their numbers."""
        return self.columns or [str(at + 1) for at in range(self.values.shape[1])]

    def transposed(self) -> Numbers:
        return Numbers(self.values.T, self.path, self.rows, self.columns)


def counting(names: Sequence[str]) -> bool:
    """Whether names only count: 0, 1, 2... or `ROI_1`, `ROI_2`..."""
    parts = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
    found = [(part[1], int(part[2])) for part in parts if part]
    if not found or len(found) < len(names):
        return False
    prefix, first = found[0]
    return first in (0, 1) and found == [(prefix, first + at) for at in range(len(names))]


def read_numbers(path: Path, variable: str | None = None) -> Numbers:
    """`variable` names one of a `.mat` file's."""
    if path.suffix.lower() == ".mat":
        found = _checked(path, read_variable(path, variable))
    else:
        found = _read_npy(path) if path.suffix.lower() == ".npy" else _read_text(path)
    if np.isinf(found.values).any():
        raise InputError(f"{path}: holds infinite values. Replace them with n/a.")
    return found


def _read_npy(path: Path) -> Numbers:
    try:
        return _checked(path, np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, FileNotFoundError) as error:
        raise InputError(f"{path}: not a readable .npy array ({error}). Save it again.") from None


def _checked(path: Path, values: np.ndarray) -> Numbers:
    if values.ndim != 2 or values.dtype.kind not in "fiub" or not values.size:
        raise InputError(
            f"{path}: holds {values.dtype} of shape {values.shape}. Save a 2D array of numbers."
        )
    _check_size(path, *values.shape)
    return Numbers(np.array(values, dtype=float), path)


def _check_size(path: Path, rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_FRAMES or min(rows, columns) > MAX_REGIONS:
        raise InputError(
            f"{path}: {rows} x {columns} is over the limit of {MAX_FRAMES} frames x "
            f"{MAX_REGIONS} regions. Give the means of an atlas's regions."
        )


def _read_text(path: Path) -> Numbers:
    rows = read_rows(path)
    width = len(rows[-1][1])
    _check_size(path, len(rows), width - 1)

    def is_data(cells: list[str]) -> bool:
        tail = cells[1:] or cells
        title = not is_number(cells[0]) and not is_missing(cells[0]) and not any(tail)
        header = cells[0] != "" and fold(cells[0]) in _ROW_LABELS
        return (
            not title and not header and all(is_number(cell) or is_missing(cell) for cell in tail)
        )

    start = next((at for at, (_, cells) in enumerate(rows) if is_data(cells)), None)
    if start is None:
        raise InputError(
            f"{path}: no row holds only plain numbers. Remove columns of text and thousands "
            "separators."
        )
    if _counts_columns([cells for _, cells in rows[start : start + 3]]):
        start += 1
    body = rows[start:]
    width = len(body[0][1])
    for line, cells in body:
        if len(cells) != width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but line {body[0][0]} has {width}. "
                "Give every row one value a region, and remove notes."
            )
    above = [cells for _, cells in rows[:start] if sum(map(bool, cells)) > 1 or width == 1]
    if above and sum("." in cell and is_number(cell) for cell in above[-1]) > width / 2:
        numbers(above[-1][::-1], str(path))  # data with a bad cell; a row's name is blamed last
    names = [cell.lstrip("# ") for cell in above[-1]] if above else None
    if names and len(names) == width + 1 and not names[0]:
        names = names[1:]
    if names and len(names) == width - 1:
        names = ["", *names]
    if names and len(names) != width:
        names = None  # a title with separators in it
    first = [cells[0] for _, cells in body]
    labelled = not any(map(is_number, first)) and not all(map(is_missing, first))
    skip = int(width > 1 and (labelled or bool(names and fold(names[0]) in _ROW_LABELS)))
    values = numbers([cell for _, cells in body for cell in cells[skip:]], str(path))
    return Numbers(
        np.reshape(values, (len(body), width - skip)),
        path,
        names[skip:] if names else None,
        first if labelled and skip else None,
    )


def _counts_columns(rows: list[list[str]]) -> bool:
    """Whether the first row is a header of numbers: 1, 2, 3..., or distinct codes over decimals."""
    first = rows[0][1:] if rows[0][0] == "" else rows[0]
    if len(rows) < 2 or len(first) < 3 or not all(cell.isdecimal() for cell in first):
        return False
    decimals = sum(not cell.lstrip("-").isdecimal() for cell in rows[-1]) > len(first) / 2
    return counting(first) or (decimals and len(set(first)) == len(first))
