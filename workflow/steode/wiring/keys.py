"""Cache keys. A key covers a task's parameters, code, library versions and inputs.

An input that another task writes counts through that task's key, and any other by its content.
No key depends on the working directory or on the location of `output_dir`.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from typing import Any

from steode.files import read_text
from steode.settings import WORKFLOW
from steode.wiring.codeversion import compute_code_version
from steode.wiring.task import Task

MAX_HASHED_BYTES = 2**20
SAMPLE_BYTES = 2**16
_UNNORMALISED_PATH = re.compile(r'(?<=")/[^"]*/\.\./[^"]*')


def compute_file_signature(path: str) -> str:
    """Return a digest of the file's content, or of the error if it cannot be read.

    Over `MAX_HASHED_BYTES` it covers the size, the modification time and both ends of the file.
    The end of a gzip file holds the checksum of all its content.
    """
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= MAX_HASHED_BYTES:
                return hashlib.sha256(file.read()).hexdigest()
            digest = hashlib.sha256(file.read(SAMPLE_BYTES))
            file.seek(-SAMPLE_BYTES, os.SEEK_END)
            digest.update(file.read())
            return f"{digest.hexdigest()} {status.st_size} {status.st_mtime_ns}"
    except OSError as error:
        return type(error).__name__


@cache
def get_library_version(distribution: str, *, uses_conda: bool) -> str | None:
    """Return the version that jobs import: the conda environment's pin, or the installed one."""
    if uses_conda:
        pins = dict(re.findall(r"([\w-]+)==(\S+)", read_text(WORKFLOW / "envs/steode.yaml")))
        return pins.get(distribution)
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


class CacheKeys:
    """Computes each key once. `find_producer` returns the task that writes a path, if any."""

    def __init__(
        self, root: str, find_producer: Callable[[str], Task | None], *, uses_conda: bool
    ) -> None:
        self._root_pattern = re.compile(re.escape(json.dumps(root)[:-1]) + '(?=["/])')
        self._find_producer, self._uses_conda = find_producer, uses_conda
        self._get_file_signature = cache(compute_file_signature)
        self.by_record: dict[str, str] = {}

    def get_key(self, task: Task) -> str:
        if task.record not in self.by_record:
            text = json.dumps(self._describe_task(task), sort_keys=True)
            text = self._root_pattern.sub('"<output_dir>', text)
            if "/../" in text:
                text = _UNNORMALISED_PATH.sub(lambda match: os.path.normpath(match[0]), text)
            self.by_record[task.record] = hashlib.sha256(text.encode()).hexdigest()[:32]
        return self.by_record[task.record]

    def _describe_task(self, task: Task) -> list[Any]:
        if task.subtasks is not None:
            return [self.get_key(subtask) for subtask in task.subtasks]
        code = compute_code_version(task.stage, *task.modules)
        versions = [
            get_library_version(name, uses_conda=self._uses_conda) for name in code.libraries
        ]
        inputs = {role: self._identify_inputs(paths) for role, paths in task.inputs.items()}
        return [task.stage, task.record, task.params, code.digest, versions, inputs]

    def _identify_inputs(self, paths: str | Iterable[str]) -> list[str]:
        identities = []
        for path in [paths] if isinstance(paths, str) else paths:
            producer = self._find_producer(path)
            identities.append(
                self.get_key(producer) if producer else self._get_file_signature(path)
            )
        return identities
