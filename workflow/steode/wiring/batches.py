"""The stages that take less time than starting a job, run for up to about 100 people in one.

A batch's output is only a marker. Each of its subtasks has its own record and cache key, and is
skipped while it is current, so a new person costs that person's work alone.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from steode import __version__
from steode.discovery.plan import Plan
from steode.scans import BATCHED, Scan
from steode.wiring.stages import Stages
from steode.wiring.task import Task


class Batches:
    def __init__(self, plan: Plan, stages: Stages) -> None:
        self.plan, self.paths, self.stages = plan, plan.paths, stages
        self.builders: dict[str, Callable[..., Task]] = {
            "series": self._build_series,
            "networks": self._build_networks,
            "pages": self._build_pages,
        }

    def list_jobs(self, estimators: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
        for batch in self.plan.batches:
            yield "series", {"batch": batch}
            yield "pages", {"batch": batch}
            yield from (("networks", {"batch": batch, "estimator": name}) for name in estimators)

    def markers(self, kind: str, estimator: str = "") -> list[str]:
        return [self.paths.marker(kind, batch, estimator) for batch in self.plan.batches]

    def _list_scans(self, batch: str) -> list[Scan]:
        return [self.plan.scans[stem] for stem in self.plan.batches[batch]]

    def _list_unbatched_records(self, batch: str) -> list[str]:
        """Return the last records of the batch's scans that end in a job of their own."""
        scans = (scan for scan in self._list_scans(batch) if scan.stages)
        return [self.stages.last_record(s.stem) for s in scans if s.stages[-1] not in BATCHED]

    def _build_series(self, batch: str) -> Task:
        scans = self._list_scans(batch)
        subtasks = [
            self.stages.build_task(stage, scan.stem)
            for stage in BATCHED
            for scan in scans
            if stage in scan.stages
        ]
        files = [self.paths.regions]
        for subtask in subtasks:
            files += subtask.inputs["sources"] + subtask.inputs["earlier"]
        return Task(
            "series", self.paths.marker("series", batch), {"files": files}, subtasks=subtasks
        )

    def _build_networks(self, batch: str, estimator: str) -> Task:
        """With only the settings that `estimator` uses, so that no other makes it rerun."""
        effective = self.plan.settings.effective
        settings: dict[str, Any] = {"estimator": estimator, "windows": effective.windows}
        files, subtasks = [self.paths.marker("series", batch)], []
        if estimator == "var":
            settings["lag"] = effective.lag
        if is_restricted := bool(effective.density and estimator == "rdcm"):
            weight = self.plan.settings.tractography.weight
            settings |= {"density": effective.density, "weight": weight}
            files += self._list_unbatched_records(batch)
        for scan in self._list_scans(batch):
            if scan.datatype != "func" or not scan.stages:
                continue
            groups = self.plan.pairs.get(scan.stem, []) if is_restricted else []
            records = [list(map(self.stages.last_record, group)) for group in groups]
            task = self.stages.build_task("effective", scan.stem, estimator)
            inputs = task.inputs | {"structural": [record for group in records for record in group]}
            params = task.params | {"settings": settings, "restricting": records}
            subtasks.append(replace(task, inputs=inputs, params=params))
        marker = self.paths.marker("networks", batch, estimator)
        return Task("networks", marker, {"files": files}, subtasks=subtasks)

    def _build_pages(self, batch: str) -> Task:
        estimator = self.plan.settings.effective.estimator
        people: dict[str, list[dict[str, Any]]] = {}
        for scan in self._list_scans(batch):
            records = self.stages.records(scan)
            if scan.datatype == "func" and records:
                records.append(self.paths.record("effective", scan.stem, estimator))
            fields = {key: getattr(scan, key) for key in ("name", "datatype", "origin", "fault")}
            people.setdefault(scan.participant, []).append(fields | {"records": records})
        subtasks = [self._build_page(person, scans) for person, scans in people.items()]
        files = [self.paths.marker("networks", batch, estimator)]
        files += self._list_unbatched_records(batch)
        return Task("pages", self.paths.marker("pages", batch), {"files": files}, subtasks=subtasks)

    def _build_page(self, person: str, scans: list[dict[str, Any]]) -> Task:
        inputs = {"records": [record for scan in scans for record in scan["records"]]}
        params = {
            "person": person,
            "scans": scans,
            "simulated": bool(self.plan.simulated),
            "products": self.paths.products("person", person),
            "version": __version__,
        }
        return Task("person", self.paths.record("person", person), inputs, params)
