"""Who is in the simulated cohort, what is planted in them, and what their files are called."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from steode.files import write_json
from steode.scans import TEMPLATE
from steode.tables import write_records

PHENOTYPES = ("group", "age")
TR = 2.0
FRAMES = 200
DUMMY_FRAMES = 2

BUNDLES = (
    *(
        (f"{side}_{source}", f"{side}_{target}")
        for side in "LR"
        for source, target in (
            ("superiortemporal", "parsopercularis"),
            ("lateraloccipital", "inferiortemporal"),
            ("thalamusproper", "postcentral"),
            ("precuneus", "supramarginal"),
            ("caudalmiddlefrontal", "lateralorbitofrontal"),
        )
    ),
    ("L_rostralmiddlefrontal", "R_rostralmiddlefrontal"),
    ("R_precentral", "L_precentral"),
    ("L_superiorparietal", "R_superiorparietal"),
    ("R_superiorfrontal", "L_superiorfrontal"),
)
"""Each is a fibre bundle, and a directed coupling from its first region to its second."""
GROUP_EDGES = tuple(BUNDLES[at] for at in (0, 2, 6, 8, 10))
AGE_EDGES = tuple(BUNDLES[at] for at in (1, 5, 11, 12))


@dataclass(frozen=True)
class Person:
    name: str
    group: str
    age: int
    raw: bool

    def coupling(self, edge: tuple[str, str]) -> float:
        """The weight of the source's last frame in the target's next one."""
        if edge in GROUP_EDGES:
            return 0.7 if self.group == "patient" else 0.1
        return 0.8 - 0.8 * (self.age - 20) / 60 if edge in AGE_EDGES else 0.4

    @property
    def files(self) -> dict[str, str]:
        """Paths from the cohort's root, by what they hold."""
        own = f"{self.name}/%s/{self.name}"
        anat, func, dwi = own % "anat", own % "func" + "_task-rest", own % "dwi"
        if self.raw:
            files = {"t1w": f"{anat}_T1w.nii.gz", "bold": f"{func}_bold.nii.gz"}
            dwi = f"{dwi}_dwi"
        else:
            fmriprep, qsiprep = "derivatives/fmriprep", "derivatives/qsiprep"
            bold = f"{fmriprep}/{func}_space-{TEMPLATE}"
            files = {
                "bold": f"{bold}_desc-preproc_bold.nii.gz",
                "bold_mask": f"{bold}_desc-brain_mask.nii.gz",
                "confounds": f"{fmriprep}/{func}_desc-confounds_timeseries.tsv",
                "t1w": f"{qsiprep}/{anat}_space-ACPC_desc-preproc_T1w.nii.gz",
                "t1w_mask": f"{qsiprep}/{anat}_space-ACPC_desc-brain_mask.nii.gz",
                "transform": f"{qsiprep}/{anat}_from-{TEMPLATE}_to-ACPC_mode-image_xfm.h5",
                "dwi_mask": f"{qsiprep}/{dwi}_space-ACPC_desc-brain_mask.nii.gz",
            }
            for tissue, label in (("grey", "GM"), ("white", "WM"), ("csf", "CSF")):
                files[tissue] = f"{qsiprep}/{anat}_space-ACPC_label-{label}_probseg.nii.gz"
            dwi = f"{qsiprep}/{dwi}_space-ACPC_desc-preproc_dwi"
        files["sidecar"] = files["bold"].replace(".nii.gz", ".json")
        return files | {"dwi": f"{dwi}.nii.gz", "bval": f"{dwi}.bval", "bvec": f"{dwi}.bvec"}


def cohort(people: int, raw: int, seed: int) -> list[Person]:
    return [
        Person(
            name=f"sub-sim{number + 1:02d}",
            group="patient" if number % 2 else "control",
            age=int(np.random.default_rng([seed, number]).integers(20, 81)),
            raw=number < raw,
        )
        for number in range(people)
    ]


def write_skeleton(root: Path, people: int, raw: int, seed: int) -> list[Path]:
    """Write the cohort's descriptions, and an empty file for everything else; return those."""
    persons = cohort(people, raw, seed)
    files = []
    for person in persons:
        (root / person.name).mkdir(parents=True, exist_ok=True)
        for role, name in person.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if role == "sidecar":
                write_json(root / name, {"RepetitionTime": TR, "TaskName": "rest"})
            else:
                (root / name).touch()
                files.append(root / name)
    rows = [{"participant_id": p.name, "group": p.group, "age": p.age} for p in persons]
    write_records(root / "participants.tsv", rows)
    description = {"Name": "Simulated cohort of the steode demo", "BIDSVersion": "1.10.0"}
    write_json(root / "dataset_description.json", description)
    for folder in root.glob("derivatives/*"):
        maker = {"Name": "steode demo", "Description": f"Simulated, in the layout of {folder.name}"}
        about = description | {"DatasetType": "derivative", "GeneratedBy": [maker]}
        write_json(folder / "dataset_description.json", about)
    return files
