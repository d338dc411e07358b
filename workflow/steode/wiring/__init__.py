"""What the rules ask of the plan: each job's inputs, parameters and resources.

A cluster job parses the Snakefile again, so nothing here looks at the whole cohort until a rule
calls for it. That is why cohort-wide values are functions of the (unused) wildcards.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steode.discovery import store
from steode.discovery.plan import Plan, make_plan
from steode.errors import Problems
from steode.files import lock
from steode.paths import Paths
from steode.settings import load_settings
from steode.tables import read_table
from steode.wiring.cache import Cache, RunOptions
from steode.wiring.resources import Resources
from steode.wiring.stages import Wildcards
from steode.wiring.tasks import TaskTable


class Wiring:
    def __init__(
        self, plan: Plan, options: RunOptions, saved_keys: Mapping[str, str] | None = None
    ) -> None:
        self.plan, self.settings, self.paths = plan, plan.settings, plan.paths
        self.tasks = TaskTable(plan)
        self.prediction, self.forecast = self.tasks.prediction, self.tasks.forecast
        self.cache = Cache(self.tasks, options, saved_keys)
        self.needs = Resources(plan)

    @classmethod
    def start(cls, config: Mapping[str, Any], options: RunOptions) -> Wiring:
        """Discover the cohort or, in a cluster job, open what the main process saved."""
        if options.is_main or options.is_module:  # a module's `onstart` saves nothing
            return cls(make_plan(config), options)
        paths = Paths(load_settings(config, Problems()).output_dir, atlas="")
        plan, parts = store.open_plan(Path(paths.plan), "options", "keys")
        options.is_forced = parts["options"]["is_forced"]  # a cluster job itself is always forced
        return cls(plan, options, parts["keys"])

    def begin(self) -> None:
        """Lock the output directory for this run, and save the plan and the keys for its jobs."""
        self._lock = lock(Path(self.paths.lock))
        options, keys = {"is_forced": self.cache.options.is_forced}, self.cache.keys.by_record
        store.save_plan(self.plan, Path(self.paths.plan), options=options, keys=keys)

    def connectomes(self, wildcards: Wildcards) -> list[str]:
        targets = []
        for estimator in self.prediction.estimators:
            targets += self.tasks.batches.markers("networks", estimator)
        if self.plan.diffusion:
            targets.append(self.paths.group_matrix(self.settings.tractography.weight))
        return [*targets, self.paths.scans, self.paths.motion]

    def _is_output_current(self, rule: str) -> bool:
        return self.cache.is_task_current(self.tasks.get_task(rule, {}))

    def format_run_summary(self) -> str:
        """Return the lines that end a run. They name only the files that match this plan."""
        lines = []
        if self._is_output_current("screen"):
            statuses = read_table(Path(self.paths.scans), "status").text("status")
            excluded = statuses.count("excluded")
            lines.append(f"{excluded} of {len(statuses)} scans excluded: {self.paths.scans}")
        for name, people in self.plan.study.unscanned.items():
            if people:
                listed = ", ".join(people[:5]) + (", ..." if people[5:] else "")
                lines.append(f"{len(people)} with a value for {name} match no scan: {listed}")
        report = Path(self.paths.report).absolute()
        if report.exists() and self._is_output_current("report"):
            lines.append(f"Report: {report}")
        elif report.exists():
            lines.append(f"{report} is out of date. Run the default target to update it.")
        return "\n".join(lines)
