"""`make bench [ARGS=name ...]`. A finished benchmark is kept until the code changes."""

import hashlib
import json
import os
import shutil
import sys
from contextlib import chdir
from importlib import import_module
from pathlib import Path

BENCHMARKS = {
    "tracking": "tracking.speed",
    "constrained": "tracking.constrained",
    "command": "connectome.command",
    "reference": "connectome.reference",
    "phantom": "connectome.phantom",
    "timeseries": "timeseries.means",
    "realignment": "realignment.motion_correction",
    "anatomy": "anatomy.score_parcellation",
    "registration-check": "anatomy.calibrate_check",
    "stages": "commands.stages",
    "commands": "commands.single_steps",
    "estimators": "effective.estimators",
    "rdcm": "effective.regression_dcm",
    "abide": "abide.given_folds",
    "abide-reserved": "abide.reserved_sites",
    "abide-sites": "abide.leave_site_out",
    "abide-paper": "abide.published",
    "abide-deep": "abide.deep",
    "simulated": "training.simulated",
    "findings": "findings.planted_edges",
    "forecast-causal": "forecasting.causal",
    "forecast-paper": "forecasting.paper",
    "forecast-race": "forecasting.race",
    "forecast-step": "forecasting.step",
    "influence": "forecasting.recovered_influence",
    "paper-speed": "training.paper_speed",
    "scaling": "training.scaling",
    "planning": "workflow.planning",
    "scheduling": "workflow.scheduling",
    "abide-workflow": "workflow.abide",
}
PEER_PROGRAMS = {
    "tckgen": {"tracking", "constrained", "command", "reference", "phantom"},
    "antsMotionCorr": {"realignment"},
}
ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("workflow", "steode_model", "benchmarks")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    if not os.environ.get("STEODE_TEST_DATA"):
        sys.exit("the benchmarks need STEODE_TEST_DATA set")
    for program, users in PEER_PROGRAMS.items():
        if users & set(names or BENCHMARKS) and not shutil.which(program):
            sys.exit(f"{program} must be on PATH for {', '.join(sorted(users))}")
    os.environ |= {
        "NIPYPE_NO_ET": "1",
        "STEODE_TEST_DATA": os.path.abspath(os.environ["STEODE_TEST_DATA"]),
    }
    sources = sorted(path for folder in SOURCES for path in ROOT.glob(f"{folder}/**/*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    for name in names or BENCHMARKS:
        result = ROOT / "build/benchmarks" / code / f"{name}.json"
        if not result.exists():
            work = result.with_suffix("")
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir(parents=True)
            module, function = BENCHMARKS[name].split(".")
            run = getattr(import_module(f"benchmarks.{module}"), function)
            with chdir(work):
                result.write_text(json.dumps(run(), indent=1))
            if not (work / "results/report.html").exists():  # a report is kept, to be read
                shutil.rmtree(work)
        print(f"{name}: {result.read_text()}", flush=True)


main(sys.argv[1:])
