"""Every command on a small real input, and on a simulated one of the UK Biobank's size."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.peers import DATA, scan_files, steode
from steode.demo import design, scanner
from steode.demo.phantom import Phantom
from steode.diffusion.gradients import Gradients, write_gradients
from steode.files import write_json
from steode.imaging.grids import world_points
from steode.matrices import write_series
from steode.networks.estimators import ESTIMATORS

FRAMES, TR = 490, 0.735


def large_person(root: Path) -> dict[str, Path]:
    """A raw 1 mm T1w, a 2.4 mm BOLD run and a 2 mm DWI of two shells, with the true labels."""
    phantom, random = Phantom(), np.random.default_rng(0)
    person, head = design.cohort(1, 1, 0)[0], scanner.random_head(random, raw=True)
    design.write_skeleton(root, 1, 1, 0)
    files = {role: root / name for role, name in person.files.items()}
    signal = np.vstack([scanner.activity(person, phantom.names, random) for _ in range(3)])
    inner, outer = scanner.scheme(50, 1000), scanner.scheme(50, 2000)
    table = Gradients(np.r_[inner.b, outer.b], np.r_[inner.directions, outer.directions])
    images = {
        "t1w": scanner.t1w(phantom, head, random, raw=True, mm=1)["t1w"],
        "bold": scanner.bold(phantom, head, signal[:FRAMES], random, raw=True, mm=2.4)[0],
        "dwi": scanner.dwi(phantom, head, random, raw=True, mm=2, gradients=table)[0],
    }
    for role, image in images.items():
        image.save(files[role])
    write_gradients(files["bval"], files["bvec"], table, images["dwi"].affine)
    encoding = {"PhaseEncodingDirection": "j-", "TotalReadoutTime": 0.05}
    write_json(files["sidecar"], encoding | {"RepetitionTime": TR})
    write_json(files["bval"].with_suffix(".json"), encoding)
    labels = phantom.at(phantom.labels, head(world_points(images["t1w"])), order=0)
    images["t1w"].like(labels).save(Path("labels.nii.gz"))
    return files | {"labels": Path("labels.nii.gz")}


def stages():
    """`steode run` on one raw person: seconds and peak MB, and each stage's seconds."""
    large_person(Path("simulated"))
    found = {}
    for root in (DATA / "scans/studyforrest", DATA / "scans/trimodal", Path("simulated")):
        command = "run", root, f"{root.name}-out", "group", "--", "--config", "max_excluded=1"
        whole, own = steode(*command), Counter()
        for log in Path(f"{root.name}-out/logs").rglob("*.log"):
            for stage, spent in re.findall(r"(\w+) took ([\d.]+) s", log.read_text()):
                own[stage] += float(spent)
        found[root.name] = {"whole": whole, "again": steode(*command)}
        found[root.name] |= {stage: round(spent, 1) for stage, spent in own.most_common()}
    return found


def single_steps():
    """Seconds and peak MB."""
    large, (dwi, labels) = large_person(Path("simulated")), scan_files("ortho")
    out, random = ("-o", "out.tsv"), np.random.default_rng(0)
    steode("connectome", dwi, labels, *out, "--seeds", 1000)  # compiles the kernels
    found = {
        "--help": steode("--help"),
        "timeseries, large": steode("timeseries", large["bold"], large["labels"], *out),
        "connectome, small": steode("connectome", dwi, labels, *out),
        "connectome, large": steode("connectome", large["dwi"], large["labels"], *out),
        "connectome, large, --t1w": steode(
            "connectome", large["dwi"], large["labels"], *out, "--t1w", large["t1w"]
        ),
    }
    for frames, regions in ((180, 68), (4800, 1000)):
        series = random.normal(100, 1, (frames, regions))
        write_series(Path("series.tsv"), series, [f"r{n}" for n in range(regions)])
        for name in ESTIMATORS:
            options = "-o", "out.npz", "--tr", 0.72, "--estimator", name
            found[f"effective, {name}, {regions}"] = steode("effective", "series.tsv", *options)
    return found
