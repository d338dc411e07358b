"""Runs a rule: its log, its threads, and its one job or its batch of tasks."""

import fcntl
import os
import sys
import traceback
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from steode.errors import InputError
from steode.files import whole, write_json
from steode.job import execute
from steode.records import is_current


def _run_batch(params: dict[str, Any], terminal: TextIO) -> None:
    for subtask in params["subtasks"]:
        record, key = subtask["params"]["record"], subtask["params"]["key"]
        if params["is_forced"] or not is_current(record, key):
            print(record, flush=True)
            execute(subtask["input"], subtask["params"], {}, 1, terminal)
    with whole(Path(params["record"])) as path:
        write_json(path, {"Files": {}, "Key": params["key"]})


def _wait_for_turn(log: Path) -> None:
    """A job can outlive a killed run. Wait for such a one, and give way if this becomes one."""
    parent, file = os.getppid(), os.open(log.with_name(".lock"), os.O_CREAT | os.O_WRONLY, 0o666)
    with suppress(OSError):  # where files cannot be locked, the run has said so
        fcntl.lockf(file, fcntl.LOCK_EX, 1, zlib.crc32(os.fsencode(log.name)) >> 1)
    if os.getppid() != parent:
        sys.exit(1)


def main(snakemake: Any) -> None:
    """Everything printed goes to the rule's log."""
    os.environ["NIPYPE_NO_ET"] = "1"  # no usage ping
    for name in ("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = str(snakemake.threads)
    _wait_for_turn(Path(snakemake.log[0]))
    terminal = os.fdopen(os.dup(2), "w")
    with open(snakemake.log[0], "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    params = dict(snakemake.params.items())
    params |= params.pop("task")
    try:
        if "subtasks" in params:
            _run_batch(params, terminal)
        else:
            inputs = {k: v if isinstance(v, str) else list(v) for k, v in snakemake.input.items()}
            outputs = {k: path for k, path in snakemake.output.items() if isinstance(path, str)}
            del inputs["trigger"]
            execute(inputs, params, outputs, snakemake.threads, terminal)
    except Exception as error:
        traceback.print_exc()
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        print(f"steode: {kind}{error}", file=terminal, flush=True)
        sys.exit(1)
