"""A scan's own files and earlier records at each stage, so that no other scan makes it rerun."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from steode.discovery.names import Selection
from steode.discovery.plan import Plan
from steode.scans import BATCHED, TEMPLATE, Scan
from steode.wiring.task import Task

Wildcards = Any
Lookup = Callable[[Wildcards], Any]
_NEED_ANATOMY = ("realign_bold", "realign_dwi", "coregister", "confounds", "tissue", "parcellate")
JOB_STAGES = ("anatomy", *_NEED_ANATOMY, "extract", "track")
"""The stages of a scan that are jobs of their own."""
_NEED_ATLAS = ("parcellate", "extract", "track", "effective", *BATCHED)


def _for_stage(scan: Scan, stage: str) -> Scan:
    """The scan without the files that only some atlases use, so that another reuses the stage."""
    if stage == "parcellate" or "aparc" not in scan.files:
        return scan
    files = {role: path for role, path in scan.files.items() if not role.startswith("aparc")}
    return replace(scan, files=files)


class Stages:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.paths = plan, plan.paths
        self._accepted = Selection(plan.settings.accept_registration)

    def records(self, scan: Scan, before: str | None = None) -> list[str]:
        stages = scan.stages[: scan.stages.index(before)] if before in scan.stages else scan.stages
        return [self.paths.record(stage, scan.stem) for stage in stages]

    def last_record(self, stem: str) -> str:
        return self.paths.record(self.plan.scans[stem].stages[-1], stem)

    def all_records(self) -> list[str]:
        """Those of the stages that are jobs of their own."""
        return [
            self.paths.record(stage, stem)
            for stem, scan in self.plan.scans.items()
            for stage in scan.stages
            if stage not in BATCHED
        ]

    def _anatomy(self, scan: Scan, stage: str) -> Scan | None:
        needed = stage in _NEED_ANATOMY and (stage != "realign_bold" or scan.encodings)
        return self.plan.scans[scan.anatomy] if scan.anatomy and needed else None

    def _bridge(self, scan: Scan, stage: str) -> list[str]:
        """The transform that a stage needs, if what it carries lies on the other template."""
        own = "aparc" in scan.files or (
            scan.anatomy and "aparc" in self.plan.scans[scan.anatomy].files
        )
        spaces = {"parcellate": None if own else self.plan.atlas.space, "confounds": TEMPLATE}
        source = spaces.get(stage) or scan.template
        return [self.paths.bridge(source, scan.template)] if source != scan.template else []

    def _list_inputs(self, stage: str, stem: str) -> dict[str, Any]:
        scan = self.plan.scans[stem]
        inputs: dict[str, Any] = {"sources": list(_for_stage(scan, stage).files.values())}
        inputs |= {"earlier": self.records(scan, stage), "bridge": self._bridge(scan, stage)}
        if stage in _NEED_ATLAS:
            inputs["regions"] = self.paths.regions
        if stage == "combine":
            inputs["parts"] = list(map(self.last_record, scan.parts))
        if anatomy := self._anatomy(scan, stage):
            # Registrations stop short of the T1w's parcellation, to serve any atlas.
            inputs["anatomy"] = self.records(
                anatomy, None if stage == "parcellate" else "parcellate"
            )
            inputs["sources"] += _for_stage(anatomy, stage).files.values()
        return inputs

    def _select_settings(self, stage: str) -> dict[str, Any]:
        settings = self.plan.settings
        match stage:
            case "denoise":
                denoise = settings.denoise.model_dump(exclude={"slice_timing", "unwarp"})
                return denoise | {"image_high_pass": settings.denoise.image_high_pass}
            case "matrix":
                return {"weight": settings.tractography.weight}
            case "track":
                shared = {"seed": settings.seed, "min_coverage": settings.denoise.min_coverage}
                return settings.tractography.model_dump(exclude={"weight"}) | shared
        return {}

    def build_task(self, stage: str, stem: str, estimator: str = "") -> Task:
        """Return the task of `stage` for the scan named `stem`."""
        scan = self.plan.scans[stem]
        anatomy = self._anatomy(scan, stage)
        params: dict[str, Any] = {
            "scan": vars(_for_stage(scan, stage)),
            "anatomy": _for_stage(anatomy, stage).files if anatomy else None,
            "products": self.paths.products(stage, stem, estimator),
            "settings": self._select_settings(stage),
        }
        if stage == "parcellate":
            params["accepted"] = self._accepted(stem) is not None
        record = self.paths.record(stage, stem, estimator)
        return Task(stage, record, self._list_inputs(stage, stem), params)
