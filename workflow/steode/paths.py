"""The name of every output."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

WEIGHTS = ("count", "volumescaled", "meanlength", "meanfa", "sift2")
_MATRICES = {name: f"{{scan}}_atlas-{{atlas}}_stat-{name}_relmat.tsv" for name in WEIGHTS}
_SERIES = {
    "series": "{scan}_atlas-{atlas}_stat-mean_timeseries.tsv",
    "correlation": "{scan}_atlas-{atlas}_stat-pearsoncorrelation_relmat.tsv",
}
_REALIGNED = {
    "reference": "work/{scan}_desc-realigned_reference.nii.gz",
    "mask": "work/{scan}_desc-realigned_mask.nii.gz",
}
PRODUCTS: dict[str, dict[str, str]] = {
    "anatomy": {
        "image": "work/{scan}_desc-brain_T1w.nii.gz",
        "mask": "work/{scan}_desc-brain_mask.nii.gz",
        "grey": "work/{scan}_label-GM_probseg.nii.gz",
        "white": "work/{scan}_label-WM_probseg.nii.gz",
        "csf": "work/{scan}_label-CSF_probseg.nii.gz",
        "transform": "work/{scan}_from-template_xfm.h5",
    },
    "realign_bold": {
        "image": "work/{scan}_desc-realigned_bold.nii.gz",
        "motion": "work/{scan}_motion.txt",
        **_REALIGNED,
    },
    "realign_dwi": {
        "image": "work/{scan}_desc-realigned_dwi.nii.gz",
        "bval": "work/{scan}_desc-realigned_dwi.bval",
        "bvec": "work/{scan}_desc-realigned_dwi.bvec",
        **_REALIGNED,
    },
    "coregister": {"transform": "work/{scan}_desc-coreg_xfm.h5"},
    "confounds": {"confounds": "{scan}_desc-confounds_timeseries.tsv"},
    "parcellate": {
        "labels": "{scan}_atlas-{atlas}_dseg.nii.gz",
        "overlay": "{person}/figures/{name}_atlas-{atlas}_desc-{datatype}_overlay.jpg",
    },
    "extract": {"series": "work/{scan}_atlas-{atlas}_desc-raw_timeseries.npy"},
    "denoise": _SERIES | {"unfiltered": "work/{scan}_atlas-{atlas}_desc-unfiltered_series.npz"},
    "combine": {"record": "work/{scan}_atlas-{atlas}_desc-combined_timeseries.json"} | _SERIES,
    "effective": {"edges": "{scan}_atlas-{atlas}_desc-{estimator}_effective.npz"},
    "tissue": {"tissue": "work/{scan}_desc-tissue_dseg.nii.gz"},
    "track": _MATRICES
    | {kind: f"{{scan}}_desc-sample_streamlines.{kind}" for kind in ("tck", "trx")},
    "matrix": {"record": "work/{scan}_atlas-{atlas}_desc-ready_relmat.json"} | _MATRICES,
    "person": {"record": "work/{scan}/report.json", "page": "{scan}/report.html"},
}
"""For each stage of a scan, its files by role. Its record is the first one, or its sidecar."""


def slug(name: str) -> str:
    """A user's column name as one harmless folder name."""
    return quote(name, safe="").replace(".", "%2E")


@dataclass(frozen=True)
class Paths:
    """Paths under the output folder. Left to its default, each argument is a wildcard."""

    root: str
    atlas: str

    def products(self, stage: str, scan: str, estimator: str = "") -> dict[str, str]:
        parts = scan.split("/")
        fields = {"scan": scan, "atlas": self.atlas, "estimator": estimator, "person": parts[0]}
        fields |= {"name": parts[-1], "datatype": parts[-2] if parts[1:] else ""}
        return {
            role: f"{self.root}/{pattern.format_map(fields)}"
            for role, pattern in PRODUCTS[stage].items()
        }

    def record(self, stage: str, scan: str = "{scan}", estimator: str = "{estimator}") -> str:
        pattern = next(iter(PRODUCTS[stage].values()))
        first = f"{self.root}/{pattern.format(scan=scan, atlas=self.atlas, estimator=estimator)}"
        return first.removesuffix(".gz").rpartition(".")[0] + ".json"

    def log(self, stage: str, name: str = "") -> str:
        return f"{self.root}/logs/{name}{'_' if name else ''}{stage}.log"

    def at(self, root: str) -> Paths:
        """Those of another output folder."""
        return Paths(str(Path(root)), self.atlas)

    def marker(self, kind: str, batch: str = "{batch}", estimator: str = "") -> str:
        return f"{self.root}/work/batches/{kind}{estimator}_{batch}.json"

    def model(self, model: str = "{model}", phenotype: str = "{phenotype}") -> str:
        return f"{self.root}/models/prediction/{phenotype}/{model}.npz"

    def training_cohort(self, phenotype: str = "{phenotype}", extension: str = "json") -> str:
        return f"{self.root}/models/prediction/{phenotype}/cohort.{extension}"

    def forecaster(self, model: str) -> str:
        return f"{self.root}/models/forecast/{model}.npz"

    def forecast_run(self, model: str = "{model}", run: str = "{run}", end: str = "json") -> str:
        return f"{self.root}/work/forecast/{model}/{run}.{end}"

    def forecast(self, name: str) -> str:
        return f"{self.root}/group/forecast/{name}"

    def applied(self, name: str, phenotype: str = "{phenotype}") -> str:
        return f"{self.root}/group/applied/{phenotype}/{name}"

    def work(self, name: str) -> str:
        return f"{self.root}/work/{name}.json"

    def prediction(self, name: str, phenotype: str = "{phenotype}") -> str:
        return f"{self.root}/group/prediction/{phenotype}/{name}"

    def trained(
        self, model: str = "{model}", extension: str = "json", phenotype: str = "{phenotype}"
    ) -> str:
        return f"{self.root}/work/prediction/{phenotype}/{model}.{extension}"

    def locate_record(self, output: str) -> str:
        """Return the record of the cohort's rule whose first output is `output`."""
        return self.work(f"records/{Path(output).stem}")

    def tables(self, rule: str, phenotype: str = "{phenotype}") -> str:
        """The record that lists a rule's tables, so that a deleted one is made again."""
        return self.work(f"prediction/{phenotype}/{rule}-tables")

    def group_matrix(self, weight: str) -> str:
        return f"{self.root}/group/atlas-{self.atlas}_stat-{weight}_relmat.tsv"

    @property
    def regions(self) -> str:
        return f"{self.root}/atlases/atlas-{self.atlas}/atlas-{self.atlas}_dseg.json"

    @property
    def atlas_files(self) -> dict[str, str]:
        stem = self.regions.removesuffix(".json")
        return {"table": f"{stem}.tsv", "labels": f"{stem}.nii.gz", "surface": f"{stem}.dlabel.nii"}

    def bridge(self, source: str = "{source}", target: str = "{target}", end: str = "json") -> str:
        return f"{self.root}/work/from-{source}_to-{target}_xfm.{end}"

    @property
    def motion(self) -> str:
        return f"{self.root}/group/motion.tsv"

    @property
    def cohort(self) -> str:
        return f"{self.root}/work/cohort.json"

    @property
    def lock(self) -> str:
        return f"{self.root}/work/lock"

    @property
    def plan(self) -> str:
        return f"{self.root}/work/plan.sqlite"

    @property
    def scans(self) -> str:
        return f"{self.root}/group/scans.tsv"

    @property
    def report(self) -> str:
        return f"{self.root}/report.html"

    @property
    def description(self) -> str:
        return f"{self.root}/dataset_description.json"

    @property
    def demo(self) -> str:
        return f"{self.root}/sourcedata/simulated"

    @property
    def demo_truth(self) -> str:
        return f"{self.demo}/truth.json"
