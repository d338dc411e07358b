"""A unit of cached work."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from steode.files import list_paths


@dataclass(frozen=True)
class Task:
    """All that decides a result, and where the result goes."""

    stage: str
    """The module of `steode.jobs` that does the work, or the name of a batch's rule."""
    record: str
    """The JSON file that is written last, with the cache key and the list of files."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """A path or a list of paths for each role."""
    params: dict[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    """The other files that its rule declares and that later tasks name as inputs."""
    modules: Sequence[str] = ()
    """Modules that the entry point loads by name."""
    subtasks: Sequence[Task] | None = None
    """For a batch, the tasks that it runs."""

    @property
    def input_paths(self) -> list[str]:
        return list_paths(self.inputs)
