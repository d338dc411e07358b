"""Tells Snakemake which jobs to run: those whose cache keys are not the recorded ones.

Every rule has one extra input, a trigger file that is rewritten when a run is planned. For a
current task that input is flagged `ancient`, so only the other tasks find it newer than their
outputs. Nothing here writes to `output_dir`.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.settings.enums import RerunTrigger
from snakemake.settings.types import DAGSettings, DeploymentMethod

from steode.errors import InputError, refusing
from steode.records import is_current
from steode.wiring.codeversion import compute_code_version
from steode.wiring.keys import CacheKeys
from steode.wiring.stages import Lookup, Wildcards
from steode.wiring.task import Task
from steode.wiring.tasks import TaskTable

TRIGGER = Path(".snakemake", "steode", "trigger")


@dataclass
class RunOptions:
    """What the cache needs of Snakemake's command line."""

    is_main: bool = True
    is_module: bool = False
    uses_conda: bool = False
    get_dag_settings: Callable[[], DAGSettings] = DAGSettings
    """Snakemake sets them only after it has parsed the Snakefile."""

    @classmethod
    def read(cls, workflow: Any) -> RunOptions:
        return cls(
            is_main=workflow.is_main_process,
            is_module=not workflow.modifier.is_main_snakefile(),
            uses_conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method,
            get_dag_settings=lambda: workflow.dag_settings,
        )

    @cached_property
    def is_forced(self) -> bool:
        settings = self.get_dag_settings()
        return bool(settings.forceall or settings.forcetargets or settings.forcerun)

    @cached_property
    def has_other_triggers(self) -> bool:
        """Whether Snakemake may rerun a job for a reason other than a newer input."""
        settings = self.get_dag_settings()
        is_mtime_only = set(settings.rerun_triggers) == {RerunTrigger.MTIME}
        return self.is_forced or settings.force_incomplete or not is_mtime_only


class Cache:
    """The `input` and `params` functions of the rules.

    Only the main process decides what runs. A cluster job that has its `saved_keys` reads no input
    of any other job.
    """

    def __init__(
        self,
        table: TaskTable,
        options: RunOptions,
        saved_keys: Mapping[str, str] | None = None,
    ) -> None:
        self._table, self.options, self._saved_keys = table, options, saved_keys
        self._root = table.paths.root
        self.keys = CacheKeys(self._root, table.find_producer, uses_conda=options.uses_conda)
        self._staleness: dict[str, bool] = {}
        if options.is_main:
            TRIGGER.parent.mkdir(parents=True, exist_ok=True)
            # Snakemake ignores a newer input whose checksum is unchanged.
            TRIGGER.write_text(os.urandom(16).hex())

    def _get_key(self, task: Task) -> str:
        if self._saved_keys is None:
            return self.keys.get_key(task)
        return self._saved_keys[task.record]

    def is_task_current(self, task: Task) -> bool:
        """Read whether the task's files, and those of its subtasks, are those of this plan."""
        return (
            is_current(task.record, self._get_key(task))
            and all(map(os.path.exists, task.outputs))
            and all(map(self.is_task_current, task.subtasks or ()))
        )

    def _is_stale(self, task: Task) -> bool:
        """Whether the task must run: it is not current, or it must wait for one that is not."""
        if task.record not in self._staleness:
            producers = filter(None, map(self._table.find_producer, task.input_paths))
            is_stale = not self.is_task_current(task) or any(map(self._is_stale, producers))
            self._staleness[task.record] = is_stale
            if is_stale:
                self._check_output_time(task)
        return self._staleness[task.record]

    @staticmethod
    @refusing()
    def _check_output_time(task: Task) -> None:
        path = Path(next(iter(task.outputs), task.record))
        if path.exists() and path.stat().st_mtime > TRIGGER.stat().st_mtime:
            raise InputError(
                f"{path}: is out of date, but its modification time is in the future, so Snakemake "
                "would keep it. Wait for any other run to end, or correct the clock, or `touch` "
                "the files of output_dir."
            )

    def inputs(self, rule: str) -> Lookup:
        """Return the function that lists a job's inputs by role, for `unpack`."""

        def list_inputs(wildcards: Wildcards) -> dict[str, Any]:
            task = self._table.get_task(rule, wildcards)
            if self.options.is_main and self._is_stale(task):
                return task.inputs | {"trigger": str(TRIGGER)}
            inputs = task.inputs
            # Copying output_dir reorders the modification times. But Snakemake does not pass a
            # rerun on through an ancient input, so this is safe only if the keys decide alone.
            if not self.options.has_other_triggers:
                inputs = {role: ancient(paths) for role, paths in inputs.items()}
            return inputs | {"trigger": ancient(str(TRIGGER))}

        return list_inputs

    def _build_params(self, task: Task) -> dict[str, Any]:
        params = {"stage": task.stage, "record": task.record, "key": self._get_key(task)}
        if task.subtasks is None:
            code = f"{task.stage}-{compute_code_version(task.stage, *task.modules).digest}"
            return task.params | params | {"code": code, "output_dir": self._root}
        subtasks = [
            {"input": subtask.inputs, "params": self._build_params(subtask)}
            for subtask in task.subtasks
        ]
        return params | {"subtasks": subtasks, "is_forced": self.options.is_forced}

    def params(self, rule: str) -> Callable[[Wildcards], dict[str, Any]]:
        """Return the function that gives a job's parameters, its cache key among them."""
        return lambda wildcards: self._build_params(self._table.get_task(rule, wildcards))
