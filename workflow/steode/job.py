"""What a stage's entry point sees, and how its outputs come to appear whole."""

import hashlib
import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, TextIO

from steode import __version__
from steode.errors import InputError
from steode.files import list_paths, read_json, sidecar, staging, write_json
from steode.libraries import LIBRARIES
from steode.records import FORMAT_VERSION, State, read_state
from steode.regions import Region
from steode.scans import Scan


@dataclass
class Job:
    """All that an entry point sees. It reports through `new`, `qc` and `metadata`."""

    input: dict[str, Any]
    params: dict[str, Any]
    output: dict[str, Path]
    threads: int
    scratch: Path
    terminal: TextIO
    """Where the user sees progress; all that is printed goes to the log."""
    qc: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    leftovers: list[Path] = field(default_factory=list)
    """Folders to remove once the outputs are in place."""

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.params.get("settings", {}))

    @cached_property
    def scan(self) -> Scan:
        return Scan(**self.params["scan"])

    @cached_property
    def state(self) -> State:
        """The scan after its earlier stages."""
        return read_state(self.input.get("earlier", []), self.scan.files)

    @cached_property
    def anatomy(self) -> State | None:
        """The T1w through which the template reaches the scan, if there is one."""
        files = self.params.get("anatomy")
        return None if files is None else read_state(self.input.get("anatomy", []), files)

    @cached_property
    def atlas(self) -> State:
        return read_state([self.input["regions"]])

    @property
    def regions(self) -> list[Region]:
        return list(self.atlas.metadata["Regions"])

    @property
    def names(self) -> list[str]:
        return [region["name"] for region in self.regions]

    @property
    def own_transforms(self) -> list[Path]:
        """What brings the scan's T1w, or else the template, into its space: one file or none."""
        return [self.state.files["transform"]] if "transform" in self.state.files else []

    @property
    def transforms(self) -> list[Path]:
        """The chain that brings this stage's template into the scan's space."""
        states = [self.anatomy, *(read_state([record]) for record in self.input["bridge"])]
        return self.own_transforms + [state.files["transform"] for state in states if state]

    def new(self, role: str) -> Path:
        """Where to write the output called `role`; it is moved into place if the job succeeds."""
        self.written.add(role)
        return self.staged(self.output[role])

    def add(self, path: Path) -> Path:
        """Like `new`, for an output that the rule does not name."""
        self.output[str(path)] = path
        return self.new(str(path))

    def staged(self, path: Path) -> Path:
        folder = self.scratch / hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:8]
        folder.mkdir(exist_ok=True)
        return folder / path.name


def _process_scan(module: Any, job: Job) -> str | None:
    """Run a scan's stage. Bad input excludes that scan, and the reason is returned."""
    job.qc |= job.state.qc
    job.metadata["Versions"] = job.state.metadata.get("Versions", {})
    if job.state.reason:
        return job.state.reason
    if job.anatomy and job.anatomy.reason:
        return f"its T1w was excluded: {job.anatomy.reason}"
    try:
        module.run(job)
    except InputError as error:
        source = next(iter(job.scan.files.values()), job.scan.name)
        named = any(path in str(error) for path in job.scan.files.values())
        job.written &= {"overlay"}  # it shows what went wrong
        return str(error) if named else f"{source}: {error}"
    return None


_version = cache(metadata.version)


def _versions() -> dict[str, str]:
    loaded = [name for module, name in LIBRARIES.items() if module in sys.modules]
    return {"steode": __version__} | {name: _version(name) for name in loaded}


def _publish(job: Job, reason: str | None) -> None:
    """Move the job's files into place with their sidecars. The record comes last."""
    written = {role: path for role, path in job.output.items() if role in job.written}
    content = {
        "FormatVersion": FORMAT_VERSION,
        "Reason": reason,
        "QC": job.qc,
        **job.metadata,
        "Sources": list_paths(job.input),
        "Settings": job.settings,
        "Versions": job.metadata.get("Versions", {}) | _versions() | {"code": job.params["code"]},
    }
    sidecars = {sidecar(path): content for path in written.values() if path.suffix == ".tsv"}
    record = job.output["record"]
    files = {role: os.path.relpath(path, record.parent) for role, path in written.items()}
    sidecars.pop(record, None)
    sidecars[record] = content | {"Files": files, "Key": job.params["key"]}
    for path, fields in sidecars.items():
        write_json(job.staged(path), fields)
    for path in [*written.values(), *sidecars]:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(job.staged(path), path)


def _remove_outputs(outputs: dict[str, Path]) -> None:
    """Remove the record, then `outputs` and any other files that the record listed."""
    record, paths = outputs["record"], list(outputs.values())
    with suppress(InputError, KeyError):  # it is missing or damaged
        paths += [record.parent / name for name in read_json(record)["Files"].values()]
    for path in paths:
        path.unlink(missing_ok=True)
        if path.suffix == ".tsv":
            sidecar(path).unlink(missing_ok=True)


def execute(
    inputs: dict[str, Any],
    params: dict[str, Any],
    outputs: dict[str, str],
    threads: int,
    terminal: TextIO,
) -> None:
    """Run `steode.jobs.<stage>.run`, for the parameter `stage`, and write the file `record`.

    The parameter `products` adds outputs that it may or may not write.
    """
    stage, start = params["stage"], time.monotonic()
    outputs = {"record": params["record"]} | outputs | params.get("products", {})
    paths = {role: Path(path) for role, path in outputs.items()}
    _remove_outputs(paths)
    with staging(paths["record"]) as scratch:
        job = Job(inputs, params, paths, threads, scratch, terminal)
        module = import_module(f"steode.jobs.{stage}")
        reason = _process_scan(module, job) if "scan" in params else module.run(job)
        _publish(job, reason)
    print(
        f"{stage} took {time.monotonic() - start:.3f} s"
        + (f"; excluded: {reason}" if reason else "")
    )
    for folder in job.leftovers:
        shutil.rmtree(folder)
