"""Each rule's task: the files that it reads and the settings that it uses."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property, partial
from itertools import permutations
from typing import Any

from steode import __version__
from steode.discovery.plan import Plan
from steode.scans import TEMPLATES
from steode.wiring.batches import Batches
from steode.wiring.forecast import Forecast
from steode.wiring.prediction import Prediction
from steode.wiring.stages import JOB_STAGES, Stages, Wildcards
from steode.wiring.task import Task


class TaskTable:
    """Builds each task once, and finds the task that writes a path."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings, self.paths = plan, plan.settings, plan.paths
        self.stages = Stages(plan)
        self.batches = Batches(plan, self.stages)
        self.prediction = Prediction(plan)
        self.forecast = Forecast(plan)
        self._tasks: dict[tuple[Any, ...], Task] = {}
        self._builders: dict[str, Callable[..., Task]] = {
            **{stage: partial(self._build_scan_task, stage) for stage in JOB_STAGES},
            **self.batches.builders,
            **self.prediction.builders,
            **self.forecast.builders,
            "simulate": self._build_simulate,
            "environment": self._build_environment,
            "describe": self._build_describe,
            "atlas": self._build_atlas,
            "bridge": self._build_bridge,
            "screen": self._build_screen,
            "admit": self._build_admit,
            "motion": self._build_motion,
            "group_matrix": self._build_group_matrix,
            "report": self._build_report,
        }

    def get_task(self, rule: str, wildcards: Wildcards) -> Task:
        arguments = dict(wildcards.items())
        if (key := (rule, *sorted(arguments.items()))) not in self._tasks:
            self._tasks[key] = self._builders[rule](**arguments)
        return self._tasks[key]

    def _list_jobs(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the rule and the wildcards of every job whose outputs another job may read."""
        rules = ["atlas", "screen", "admit", "motion"]
        if self.plan.simulated:
            rules.append("simulate")
        yield from ((rule, {}) for rule in rules)
        for source, target in permutations(TEMPLATES):
            yield "bridge", {"source": source, "target": target}
        for stem, scan in self.plan.scans.items():
            yield from ((stage, {"scan": stem}) for stage in scan.stages if stage in JOB_STAGES)
        yield from self.batches.list_jobs(self.prediction.estimators)
        yield from self.prediction.list_jobs()
        yield from self.forecast.list_jobs()

    @cached_property
    def _producers(self) -> dict[str, Task]:
        producers: dict[str, Task] = {}
        for rule, wildcards in self._list_jobs():
            task = self.get_task(rule, wildcards)
            producers |= dict.fromkeys([task.record, *task.outputs], task)
            producers |= {subtask.record: subtask for subtask in task.subtasks or ()}
        return producers

    def find_producer(self, path: str) -> Task | None:
        return self._producers.get(path)

    def _build_scan_task(self, stage: str, scan: str) -> Task:
        return self.stages.build_task(stage, scan)

    def _build_cohort_task(
        self, stage: str, inputs: dict[str, Any], outputs: list[str], **params: Any
    ) -> Task:
        """Return the task of a rule that does not declare its record as an output."""
        return Task(stage, self.paths.locate_record(outputs[0]), inputs, params, outputs)

    def _build_simulate(self) -> Task:
        params = {"settings": self.settings.demo.model_dump() | {"seed": self.settings.seed}}
        return Task("simulate", self.paths.demo_truth, {}, params, self.plan.simulated)

    def _build_environment(self) -> Task:
        """Never current, so that Snakemake always creates a missing conda environment."""
        params = {"nonce": os.urandom(8).hex()}
        return Task("environment", self.paths.work("environment"), {}, params)

    def _build_describe(self) -> Task:
        outputs, simulated = [self.paths.description], bool(self.plan.simulated)
        return self._build_cohort_task(
            "describe", {}, outputs, simulated=simulated, version=__version__
        )

    def _build_atlas(self) -> Task:
        plan = self.plan
        params = {
            "atlas": asdict(plan.atlas),
            "regions": plan.regions,
            "cifti": any("cifti" in scan.files for scan in plan.scans.values() if not scan.fault),
            "cache": self.settings.atlas_cache,
            "products": self.paths.atlas_files,
        }
        sources = [path for path in (plan.atlas.image, plan.atlas.surface) if path]
        return Task("atlas", self.paths.regions, {"sources": sources}, params)

    def _build_bridge(self, source: str, target: str) -> Task:
        params = {"source": source, "target": target}
        return Task("bridge", self.paths.bridge(source, target), {}, params)

    def _build_screen(self) -> Task:
        cohort = [
            {
                "scan": vars(scan),
                "record": self.stages.last_record(stem) if scan.stages else None,
                "pairs": self.plan.pairs.get(stem, []),
            }
            for stem, scan in sorted(self.plan.scans.items())
        ]
        return self._build_cohort_task(
            "screen",
            {"records": [*self.stages.all_records(), *self.batches.markers("series")]},
            [self.paths.scans, self.paths.work("screened")],
            cohort=cohort,
            settings={"weight": self.settings.tractography.weight},
        )

    def _build_admit(self) -> Task:
        inputs = {"scans": self.paths.scans, "screened": self.paths.work("screened")}
        settings = {"max_excluded": self.settings.max_excluded}
        return self._build_cohort_task("admit", inputs, [self.paths.cohort], settings=settings)

    def _build_motion(self) -> Task:
        return self._build_cohort_task("motion", {"cohort": self.paths.cohort}, [self.paths.motion])

    def _build_group_matrix(self) -> Task:
        inputs = {"cohort": self.paths.cohort, "regions": self.paths.regions}
        matrix = self.paths.group_matrix(self.settings.tractography.weight)
        return self._build_cohort_task("group_matrix", inputs, [matrix])

    def _build_report(self) -> Task:
        inputs = {
            "cohort": self.paths.cohort,
            "regions": self.paths.regions,
            "motion": self.paths.motion,
            "predictions": self.prediction.explained,
            "applied": self.prediction.applied,
            "forecast": self.forecast.scores,
            "pages": self.batches.markers("pages"),
        }
        return self._build_cohort_task(
            "report",
            inputs,
            [self.paths.report],
            simulated=bool(self.plan.simulated),
            settings=self.settings.model_dump(),
            image_high_pass=self.settings.denoise.image_high_pass,
            version=__version__,
        )
