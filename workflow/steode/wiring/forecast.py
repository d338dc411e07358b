"""The forecasting runs that the settings ask for: one job a model and condition."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from steode.discovery.plan import Plan
from steode.errors import InputError, refusing
from steode.wiring.stages import Wildcards
from steode.wiring.task import Task
from steode_model.registry import FORECAST_BASELINES, FORECASTERS

Run = dict[str, Any]


class Forecast:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.paths, self.settings = plan, plan.paths, plan.settings.forecast
        chosen = plan.settings.forecasters
        self.models = list(dict.fromkeys([*chosen, *FORECAST_BASELINES])) if chosen else []
        self.builders: dict[str, Callable[..., Task]] = {
            "forecast_run": self._build_run,
            "forecast_score": self._build_score,
        }
        self.runs: dict[tuple[str, str], Run] = {}
        for analysis, value, models, change in self._conditions() if chosen else ():
            for model in models:
                run = {"model": model, "analysis": analysis, "value": value} | change
                band = self.settings.band if self.settings.protocol == "paper" else None
                run = {"band": band} | run
                nulls = run["band"] and analysis in ("main", "band")
                for data in ("observed", "noise")[: 2 if nulls else 1]:
                    self.runs[model, f"{analysis}{value}_{data}"] = run | {"data": data}

    def _conditions(self) -> Iterator[tuple[str, str, list[str], Run]]:
        """Each analysis and its value, the models that it is run on, and what it changes."""
        settings, models = self.settings, self.models

        def taking(option: str) -> list[str]:
            return [model for model in models if option in FORECASTERS[model].takes]

        yield "main", "", models, {}
        for half in (1, 2) if settings.influence_windows else ():
            yield "half", str(half), models[:1], {"half": half}
        for people in settings.sweep_people:
            yield "people", str(people), models, {"people": people}
        for inputs in settings.sweep_inputs:
            yield (
                "inputs",
                str(inputs),
                models,
                {"inputs": inputs, "history": max(settings.sweep_inputs)},
            )
        for regions in settings.sweep_regions:
            yield "regions", str(regions), models, {"regions": regions}
        for order in settings.sweep_var_order:
            yield "var_order", str(order), taking("var_order"), {"var_order": order}
        for band in settings.sweep_bands:
            yield "band", f"{band[0]:g}-{band[1]:g}", models, {"band": band}
        for steps in (0, 1, 2, 3) if settings.test_anatomy else ():
            yield "anatomy", f"K{steps}", taking("graph")[:1], {"diffusion_steps": steps}
        for _ in range(settings.test_anatomy):
            yield (
                "anatomy",
                "shuffled",
                taking("graph")[:1],
                {"diffusion_steps": 2, "shuffle": True},
            )

    @property
    def scores(self) -> list[str]:
        return [self.paths.forecast("scores.tsv")] if self.models else []

    @property
    def scored(self) -> list[str]:
        """The record that lists the tables."""
        return [self.paths.work("forecast/scored")] if self.models else []

    @refusing()
    def target(self, wildcards: Wildcards) -> list[str]:
        if not self.models:
            raise InputError("`forecast` needs `forecasters`, such as [dcrnn, var].")
        return self.scored

    def list_jobs(self) -> Iterator[tuple[str, dict[str, str]]]:
        yield from (("forecast_run", {"model": model, "run": run}) for model, run in self.runs)
        if self.models:
            yield "forecast_score", {}

    def _build_score(self) -> Task:
        runs = [self.paths.forecast_run(*key) for key in self.runs]
        tables = "people", "by_region", "summary", "sweeps", "influence"
        products = {name: self.paths.forecast(f"{name}.tsv") for name in tables}
        products["forecasts"] = self.paths.forecast("forecasts.npz")
        inputs = {"runs": runs, "regions": self.paths.regions}
        return Task("forecast_score", self.scored[0], inputs, {"products": products}, self.scores)

    def _find_pretrained(self, model: str, condition: Run) -> list[str]:
        """Return the earlier run's `model`, if there is one and `condition` can start from it."""
        trained = self.plan.settings.trained
        path = self.paths.at(trained or "").forecaster(model)
        usable = trained and condition["analysis"] in ("main", "half", "people")
        return [path] if usable and Path(path).exists() else []

    def _build_run(self, model: str, run: str) -> Task:
        """With only the settings that the run uses, so that no other makes it rerun."""
        plan, condition, spec = self.plan, self.runs[model, run], FORECASTERS[model]
        is_main = condition["analysis"] == "main" and condition["data"] == "observed"
        known = self.settings.model_dump() | plan.settings.model_dump(include={"device", "seed"})
        known |= condition
        options = {name: known[name] for name in spec.takes}
        if condition["analysis"] == "anatomy" and model == "dcrnn":
            options["coupled"] = False
        is_explained = model == self.models[0] and (is_main or "half" in condition)
        settings = {name: known[name] for name in ("inputs", "horizon", "unseen", "seed")}
        settings |= condition | {
            "options": options,
            "influence_windows": known["influence_windows"] if is_explained else 0,
        }
        if pretrained := self._find_pretrained(model, condition):
            settings["fine_tune"] = known["fine_tune"]
        products = {"results": self.paths.forecast_run(model, run, "npz")}
        if is_main and "device" in spec.takes:
            products["model"] = self.paths.forecaster(model)
        groups = plan.study.design.get("group", {}).items()
        params = {
            "settings": settings,
            "products": products,
            "groups": {plan.scans[stem].participant: group for stem, group in groups if group},
        }
        inputs = {
            "cohort": self.paths.cohort,
            "regions": self.paths.regions,
            "pretrained": pretrained,
        }
        record = self.paths.forecast_run(model, run)
        return Task("forecast_run", record, inputs, params, modules=[spec.module])
