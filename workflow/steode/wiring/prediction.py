"""The jobs that train models on a phenotype, and those that apply them to a new cohort."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from steode.discovery.plan import Plan
from steode.discovery.trained import preprocessing
from steode.errors import InputError, refusing
from steode.paths import slug
from steode.scans import samples
from steode.wiring.stages import Lookup, Wildcards
from steode.wiring.task import Task
from steode_model.registry import BASELINES, MODELS


class Prediction:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings, self.paths = plan, plan.settings, plan.paths
        self.models = list(dict.fromkeys([*self.settings.models, *BASELINES]))
        names = plan.trained if self.settings.trained else plan.study.labels
        self.phenotypes = {slug(name): name for name in names}
        stored = [model for own in plan.trained.values() for model in own["Models"]]
        used = map(self._estimator, stored if self.settings.trained else self.models)
        self.estimators = sorted({self.settings.effective.estimator, *filter(None, used)})
        self.builders: dict[str, Callable[..., Task]] = {
            "folds": self._build_folds,
            "train": self._build_train,
            "permute": self._build_permute,
            "score": self._build_score,
            "explain": self._build_explain,
            "training_cohort": self._build_training_cohort,
            "applied": self._build_applied,
        }

    def _estimator(self, model: str) -> str | None:
        spec = MODELS[model]
        own = spec.estimator or self.settings.effective.estimator
        return own if "effective" in spec.needs else None

    def _names(self, *, applied: bool) -> list[str]:
        return list(self.phenotypes) if bool(self.settings.trained) == applied else []

    @property
    def explained(self) -> list[str]:
        return [self.paths.prediction("edges.tsv", name) for name in self._names(applied=False)]

    @property
    def records(self) -> list[str]:
        """Those that list each phenotype's stored models and tables."""
        rules = ["applied"] if self.settings.trained else ["score", "explain"]
        stored = map(self.paths.training_cohort, self._names(applied=False))
        return [*stored, *(self.paths.tables(r, name) for name in self.phenotypes for r in rules)]

    @property
    def applied(self) -> list[str]:
        return [self.paths.applied("scores.tsv", name) for name in self._names(applied=True)]

    def target(self, *, applied: bool) -> Lookup:
        @refusing()
        def lookup(wildcards: Wildcards) -> list[str]:
            if applied and not self.settings.trained:
                raise InputError("`apply` needs `trained`: the output_dir of an earlier run.")
            if not applied and self.settings.trained:
                raise InputError("with `trained`, no predictor is trained. Run `apply` instead.")
            return self.records

        return lookup

    def list_jobs(self) -> Iterator[tuple[str, dict[str, str]]]:
        for phenotype in self._names(applied=True):
            yield "applied", {"phenotype": phenotype}
        for phenotype in self._names(applied=False):
            yield from ((rule, {"phenotype": phenotype}) for rule in ("folds", "score", "explain"))
            for model in self.models:
                yield "train", {"phenotype": phenotype, "model": model}
            for model in self._permuted_models:
                yield "permute", {"phenotype": phenotype, "model": model}

    @property
    def _permuted_models(self) -> list[str]:
        return self.models[:1] if self.settings.training.permutations else []

    def _describe_study(self, phenotype: str) -> dict[str, Any]:
        """Return all that decides a phenotype's samples and folds."""
        name, study = self.phenotypes[phenotype], self.plan.study
        return {
            "phenotype": name,
            "labels": study.labels.get(name, {}),
            "unscanned": study.unscanned.get(name, []),
            "design": dict(study.design),
            "sites": dict(study.sites),
            "covariates": {key: cells for key, cells in study.covariates.items() if key != name},
        }

    def _list_networks(self, models: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return, for each of `models`, the records of the effective networks that it reads."""
        networks = {}
        for model in models:
            estimator = self._estimator(model) or ""
            stems = samples(self.plan.scans) if estimator else ()
            networks[model] = {s: self.paths.record("effective", s, estimator) for s in stems}
        return networks

    def _list_markers(self, models: Sequence[str]) -> list[str]:
        estimators = sorted(set(filter(None, map(self._estimator, models))))
        return [self.paths.marker("networks", b, e) for e in estimators for b in self.plan.batches]

    def _list_sample_inputs(self, phenotype: str) -> dict[str, Any]:
        samples_record = self.paths.trained("folds", phenotype=phenotype)
        return {"samples": samples_record, "regions": self.paths.regions}

    def _build_folds(self, phenotype: str) -> Task:
        settings = self.settings.training.model_dump(include={"folds", "repeats"})
        params = self._describe_study(phenotype) | {
            "settings": settings,
            "seed": self.settings.seed,
        }
        record = self.paths.trained("folds", phenotype=phenotype)
        return Task("folds", record, {"cohort": self.paths.cohort}, params)

    def _build_train(self, phenotype: str, model: str) -> Task:
        """With only the settings that `model` uses, so that no other makes it rerun."""
        settings, spec = self.settings, MODELS[model]
        known = settings.training.model_dump() | {"device": settings.device, "seed": settings.seed}
        used = {
            "model": model,
            "options": {name: known[name] for name in ("balance", *spec.takes)},
            "remove": settings.covariates if spec.adjusts and known["remove_covariates"] else [],
            "harmonise": spec.adjusts and known["harmonise"],
        }
        return Task(
            "train",
            self.paths.trained(model, phenotype=phenotype),
            self._list_sample_inputs(phenotype) | {"networks": self._list_markers([model])},
            {"networks": self._list_networks([model]), "settings": used},
            [self.paths.trained(model, "npz", phenotype), self.paths.model(model, phenotype)],
            [spec.module],
        )

    def _build_permute(self, phenotype: str, model: str) -> Task:
        train = self._build_train(phenotype, model)
        params = {"permutations": self.settings.training.permutations, "seed": self.settings.seed}
        record = self.paths.trained(f"{model}-permuted", phenotype=phenotype)
        return Task("permute", record, train.inputs, train.params | params, modules=train.modules)

    def _build_score(self, phenotype: str) -> Task:
        paths = self.paths
        inputs = self._list_sample_inputs(phenotype) | {
            "results": [paths.trained(model, "npz", phenotype) for model in self.models],
            "permuted": [
                paths.trained(f"{model}-permuted", phenotype=phenotype)
                for model in self._permuted_models
            ],
        }
        params = {"settings": {"models": self.models}}
        outputs = [paths.prediction("scores.tsv", phenotype)]
        return Task("score", paths.tables("score", phenotype), inputs, params, outputs)

    def _build_explain(self, phenotype: str) -> Task:
        """The edges are ranked by the first model that can do so."""
        paths = self.paths
        model = next((name for name in self.models if MODELS[name].explains), self.models[0])
        inputs = self._list_sample_inputs(phenotype) | {
            "scores": paths.prediction("scores.tsv", phenotype),
            "results": paths.trained(model, "npz", phenotype),
            "paper": [
                paths.trained(m, "npz", phenotype) for m in self.models if m == "steode_paper"
            ],
            "networks": self._list_markers([model]),
        }
        tables = "by_region", "by_network", "deletion", "gamma", "strength", "lambda"
        params = {
            "networks": self._list_networks([model]),
            "products": {name: paths.prediction(f"{name}.tsv", phenotype) for name in tables},
            "settings": {"model": model},
        }
        outputs = [paths.prediction("edges.tsv", phenotype)]
        return Task("explain", paths.tables("explain", phenotype), inputs, params, outputs)

    def _build_training_cohort(self, phenotype: str) -> Task:
        training = self.settings.training
        conditions = {
            "Models": self.models,
            "Atlas": self.plan.atlas.name,
            "Preprocessing": preprocessing(self.settings, self.plan.scans),
            "Removed": self.settings.covariates if training.remove_covariates else [],
            "Harmonised": training.harmonise,
        }
        models = [self.paths.model(model, phenotype) for model in self.models]
        inputs = self._list_sample_inputs(phenotype) | {"models": models}
        record = self.paths.training_cohort(phenotype)
        return Task("training_cohort", record, inputs, {"conditions": conditions})

    def _build_applied(self, phenotype: str) -> Task:
        earlier = self.paths.at(self.settings.trained or "")
        models = self.plan.trained[self.phenotypes[phenotype]]["Models"]
        inputs = {
            "training": earlier.training_cohort(phenotype),
            "usual": earlier.training_cohort(phenotype, "npy"),
            "models": [earlier.model(model, phenotype) for model in models],
            "cohort": self.paths.cohort,
            "regions": self.paths.regions,
            "networks": self._list_markers(models),
        }
        params = self._describe_study(phenotype) | {
            "networks": self._list_networks(models),
            "settings": {"ids_reused": self.settings.ids_reused},
        }
        return Task(
            "applied",
            self.paths.tables("applied", phenotype),
            inputs,
            params,
            [self.paths.applied("scores.tsv", phenotype)],
            [MODELS[model].module for model in models],
        )
