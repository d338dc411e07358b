"""What the workflow itself costs: planning, starting jobs, and the report."""

import os
import re
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.peers import DATA, measure
from steode.settings import WORKFLOW
from steode.wiring import Wiring
from steode.wiring.cache import RunOptions

BARE = """
rule all:
    input: [f"b/{n}" for n in range(config["jobs"] // 2)]
rule a:
    output: "a/{n}"
    shell: "touch {output}"
rule b:
    input: "a/{n}"
    output: "b/{n}"
    shell: "touch {output}"
"""
OWN_TIME = (
    "import atexit, os, sys; from snakemake.cli import main;"
    "atexit.register(lambda: print('times', *os.times()[:4], file=sys.stderr)); main()"
)


def _tree(people):
    """Empty files of raw people with two sessions, each with a T1w, BOLD and DWI."""
    for person, session in ((f"sub-{n:05d}", f"ses-{s}") for n in range(people) for s in (1, 2)):
        for name in (
            "anat/T1w.nii.gz",
            "func/task-rest_bold.nii.gz",
            *(f"dwi/dwi.{e}" for e in ("nii.gz", "bval", "bvec")),
        ):
            path = Path("bids", person, session, name.replace("/", f"/{person}_{session}_"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    Path("bids/task-rest_bold.json").write_text('{"RepetitionTime": 2}')


def _snakemake(*arguments, snakefile=WORKFLOW / "Snakefile", config="bids_dir=bids"):
    command = [sys.executable, "-m", "snakemake", *arguments, "--cores", "all"]
    return [*command, "--snakefile", snakefile, "--config", config]


def _dry_run(*arguments, **options):
    return measure(*_snakemake("--dry-run", *arguments, **options), quiet=True)


def planning(sizes=(1200, 12000)):
    """Seconds and peak MB of dry runs: the whole cohort's, and a cluster job's."""
    found = {}
    for people in sizes:
        Path(str(people)).mkdir()
        with chdir(str(people)):
            _tree(people)
            found[people] = own = {"steode": _dry_run()}
            wiring = Wiring.start({"bids_dir": "bids"}, RunOptions())
            own["jobs"] = len(wiring.tasks.stages.all_records())
            job = f"anatomy:scan=sub-{people - 1:05d}/ses-2/anat/sub-{people - 1:05d}_ses-2"
            wiring.cache.keys.get_key(wiring.tasks.get_task("report", {}))
            wiring.begin()
            own["a cluster job"] = _dry_run(
                "--mode", "remote", "--target-jobs", job, "--allowed-rules", "anatomy"
            )
            Path("Bare.smk").write_text(BARE)
            own["bare"] = _dry_run(snakefile="Bare.smk", config=f"jobs={own['jobs']}")
    return found


def scheduling(people=1200, jobs=100):
    """Snakemake's own processor seconds for each job of a run, while thousands wait."""
    _tree(people)
    spent = []
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(_snakemake(), **options) as run:
        for line in run.stderr:
            if line.startswith("Finished jobid"):
                spent.append(sum(psutil.Process(run.pid).cpu_times()[:2]))
            if len(spent) > jobs:
                os.killpg(run.pid, signal.SIGKILL)
                break
    return round((spent[jobs] - spent[0]) / jobs, 2)


def abide():
    """Processor seconds of a default run on both phenotypes, with Python's own import timer."""
    inputs = [f"{name}={DATA}/cohorts/abide/{name}.tsv" for name in ("manifest", "regions")]
    command = [
        sys.executable,
        "-c",
        OWN_TIME,
        "-s",
        WORKFLOW / "Snakefile",
        "--cores",
        "all",
        "--config",
        *inputs,
    ]
    command += ["phenotypes=[diagnosis,age]", "fold_column=fold"]
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    printed = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stderr
    times = list(map(float, printed.rpartition("\ntimes ")[2].split()[:4]))
    printed += "".join(log.read_text() for log in Path("results/logs").rglob("*.log"))
    imports = sum(map(int, re.findall(r"import time: +(\d+)", printed))) / 1e6
    stages = pd.DataFrame(re.findall(r"(\w+) took ([\d.]+) s", printed)).astype({1: float})
    found = {
        "whole": round(sum(times)),
        "Snakemake": round(sum(times[:2])),
        "imports": round(imports),
    }
    found["share"] = round((sum(times[:2]) + imports) / sum(times), 3)
    found["stages"] = stages.groupby(0)[1].sum().round().to_dict()
    found["report MB"] = round(Path("results/report.html").stat().st_size / 1e6, 1)
    for path in Path("results/group/prediction").glob("*/summary.tsv"):
        summary = pd.read_csv(path, sep="\t").query("metric in ('auc', 'mae')")
        found[path.parent.name] = summary.set_index("model")["mean"].round(3).to_dict()
    return found
