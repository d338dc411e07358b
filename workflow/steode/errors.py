"""Errors that the user can fix, as opposed to bugs."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message names the file, the cause and the fix."""


class Problems:
    """Collects input errors, so that one run lists them all."""

    SHOWN = 50

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message not in self.messages[-self.SHOWN :]:
            self.messages.append(message)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record an `InputError` raised in the block, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_any(self) -> None:
        if not self.messages:
            return
        lines = [f"{count(len(self.messages), 'problem')} to fix before steode can run:"]
        lines += [f"  - {message}" for message in self.messages[: self.SHOWN]]
        if len(self.messages) > self.SHOWN:
            lines.append(f"  ... and {len(self.messages) - self.SHOWN} more")
        raise InputError("\n".join(lines))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name that is like `word`, or else the few nearest."""
    names = list(known)
    if alike := get_close_matches(word, names, n=1):
        return f"Did you mean '{alike[0]}'?"
    nearest = ", ".join(f"'{name}'" for name in get_close_matches(word, names, n=5, cutoff=0))
    return f"Choose another, such as {nearest}." if nearest else ""


@contextmanager
def refusing() -> Iterator[None]:
    """End the program on an `InputError`, with its message and no traceback."""
    try:
        yield
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
