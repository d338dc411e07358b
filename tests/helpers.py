"""Running the workflow as a user does, and small cohorts to run it on."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]


def command_in(folder, config, *arguments, cores=2, python=sys.executable):
    folder.mkdir(exist_ok=True)
    (folder / "study.yaml").write_text(json.dumps(config, default=str))
    command = [python, "-m", "snakemake", *arguments, "-s", ROOT / "Snakefile"]
    return [*command, "--cores", str(cores), "--configfile", "study.yaml"]


def snakemake(folder, config, *arguments, check=True, env=None, **options):
    """Run in `folder`, with outputs in its `results`; return what was printed."""
    command = command_in(folder, config, *arguments, **options)
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
    )
    assert (done.returncode == 0) == check, done.stdout[-4000:]
    return done.stdout


def planned(folder, config, *arguments):
    """The jobs that a dry run lists, by rule."""
    printed = snakemake(folder, config, *arguments, "--dry-run", "--quiet", "rules")
    cells = [line.split() for line in printed.splitlines()]
    counts = {c[0]: int(c[1]) for c in cells if len(c) == 2 and c[1].isdigit()}
    return {rule: count for rule, count in counts.items() if rule not in ("total", "all")}


def stamps(folder, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}


def swap_files(first, second):
    temporary = first.rename(first.with_suffix(".swap"))
    second.rename(first)
    temporary.rename(second)


def write_manifest(folder, series, tr=2, first=0, **columns):
    """A manifest of one person a series, numbered from `first`."""
    folder.mkdir(exist_ok=True)
    people = [f"{first + number:03d}" for number in range(len(series))]
    for person, one in zip(people, series, strict=True):
        if not (folder / f"{person}.npy").exists():
            np.save(folder / f"{person}.npy", one)
    rows = {"participant_id": people, "timeseries": [f"{p}.npy" for p in people], "tr": tr}
    pd.DataFrame(rows | columns).to_csv(folder / "manifest.tsv", sep="\t", index=False)
    return {"manifest": "manifest.tsv"}


def table(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def mean_scores(results, phenotype, metric):
    scores = table(results / f"group/prediction/{phenotype}/scores.tsv")
    return scores[scores.metric == metric].groupby("model").value.mean()


def autoregression(random, coupling, frames):
    series = random.standard_normal((frames, len(coupling)))
    for frame in range(1, frames):
        series[frame] += series[frame - 1] @ coupling
    return series


def lookalikes(random, people, scans, regions=10, frames=100):
    """Near-identical scans of people who differ widely, each with one random label."""
    labels = random.permutation(np.arange(people) % 2)
    for person, label in enumerate(labels):
        own = random.standard_normal((frames, regions)) @ random.standard_normal((regions, regions))
        own += 100 * random.uniform(1, 2, regions)
        for _ in range(scans):
            yield f"{person:03d}", "ab"[label], own + 0.02 * random.standard_normal(own.shape)


def touch(root, *names, sidecar=None):
    """Empty files of a BIDS tree; a BOLD run gets a sidecar and a DWI its tables."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        stem = str(path).removesuffix(".nii.gz")
        if stem.endswith("_bold") or sidecar:
            Path(f"{stem}.json").write_text(json.dumps(sidecar or {"RepetitionTime": 2}))
        if stem.endswith("_dwi"):
            Path(f"{stem}.bval").touch()
            Path(f"{stem}.bvec").touch()
    return root
