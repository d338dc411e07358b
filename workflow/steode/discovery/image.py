"""An image of a dataset, and the files that belong with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from steode.discovery.dataset import CIFTI, NIFTI, READY, Dataset, File
from steode.scans import Scan

ACQUISITION = ("session", "task", "acquisition", "ceagent", "reconstruction", "direction", "run")


@dataclass(frozen=True)
class Image:
    dataset: Dataset
    file: File

    @property
    def raw(self) -> bool:
        return self.dataset.origin == "raw"

    @property
    def ready(self) -> bool:
        return self.dataset.origin in READY

    @property
    def stage(self) -> int:
        """The lower, the more has been done to it."""
        return 0 if self.ready else 2 if self.raw else 1

    @property
    def is_cifti(self) -> bool:
        return self.file.get("extension") in CIFTI

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return self.dataset.metadata(self.file)

    def key(self, names: Sequence[str] = ACQUISITION) -> tuple[Any, ...]:
        return tuple(self.file.entities.get(name) for name in names)

    @property
    def stem(self) -> str:
        """Its folder and entities, without the description and suffix."""
        parts = self.file.name.rpartition("/")[2].split("_")[:-1]
        entities = [p for p in parts if not p.startswith(("desc-", "atlas-", "seg-", "stat-"))]
        if self.dataset.origin == "qsiprep" and not self.file.get("space"):
            entities.append("space-ACPC")
        return f"{self.file.folder}{'_'.join(entities)}"

    def siblings(
        self,
        suffix: str,
        extensions: tuple[str, ...] = NIFTI,
        same: Sequence[str] = (*ACQUISITION, "space", "res"),
    ) -> list[Image]:
        """The files in its folder that share the entities in `same`."""
        files = self.dataset.find(self.file.get("subject"), suffix, extensions)
        near = (Image(self.dataset, file) for file in files if file.folder == self.file.folder)
        return [image for image in near if image.key(same) == self.key(same)]

    def beside(self, *which: Any, **entities: str) -> list[str]:
        """The paths of those `siblings` that have the given entities."""
        return [
            str(image.file.path)
            for image in self.siblings(*which)
            if all(image.file.get(name) == value for name, value in entities.items())
        ]

    def transforms(self, source: Sequence[str], target: Sequence[str]) -> list[str]:
        return [
            path
            for start in source
            for end in target
            for path in self.beside("xfm", (".h5",), ["session"], **{"from": start, "to": end})
        ]

    def scan(self, companions: dict[str, list[str]], role: str = "image", **fields: Any) -> Scan:
        files = {role: str(self.file.path)}
        files |= {name: paths[0] for name, paths in companions.items() if paths}
        return Scan(
            self.stem,
            self.dataset.origin,
            f"sub-{self.file.get('subject')}",
            self.file.get("session"),
            self.file.get("run"),
            files,
            **fields,
        )
