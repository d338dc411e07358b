"""Participant, session and run names as people write them."""

import re
from collections.abc import Sequence

from steode.errors import InputError

MAX_LABEL = 64


def label(text: str, entity: str, where: str = "settings") -> str:
    """`sub-01`, `Sub_01` and `01` all give `01`. Labels stay text, so zeros are kept."""
    bare = re.sub(r"[-_. ]", "", re.sub(rf"(?i)^\s*{entity}[-_]", "", text))
    if (text or entity == "sub") and not re.fullmatch(rf"[A-Za-z0-9+]{{1,{MAX_LABEL}}}", bare):
        raise InputError(
            f"{where}: '{text[:80]}' cannot follow `{entity}-` in a file name. "
            f"Use 1 to {MAX_LABEL} ASCII letters and digits."
        )
    return bare


def participant(text: str, where: str = "settings") -> str:
    return f"sub-{label(text, 'sub', where)}"


def identity(person: str, session: str, run: str, where: str) -> tuple[str, str, str]:
    """A table row's participant ID, and its session and run labels."""
    return participant(person, where), label(session, "ses", where), label(run, "run", where)


def loosely(name: str) -> str:
    """A name without the case and leading zeros that spreadsheets lose."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name).casefold()


class Selection:
    """A setting that names scans: each entry is a person, or entities that a scan must all have."""

    def __init__(self, entries: Sequence[str]) -> None:
        self.entries = {entry: self._parts(entry) for entry in entries}
        self.unused = set(entries)

    @staticmethod
    def _parts(entry: str) -> set[str]:
        if not re.search(r"(^|[_/])[a-z]+-", entry):
            return {participant(entry)}
        parts = set(re.split("[_/]", entry.split(".")[0]))
        folders = {{"bold": "func", "T1w": "anat"}.get(part, part) for part in parts}
        return {part for part in folders if not part.startswith("desc-")}

    def __call__(self, stem: str) -> str | None:
        """The first entry that names the scan with this stem, if any does."""
        parts = set(re.split("[_/]", stem))
        matches = [entry for entry, needed in self.entries.items() if needed <= parts]
        self.unused -= set(matches)
        return matches[0] if matches else None
