"""`python -m benchmarks.gpu`: run the CUDA tests, then the timings, and print a Markdown table."""

import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.gpu.timings import CASES, FOLD_COUNT, LONG_STEPS
from steode_model.registry import FORECASTERS

ROOT = Path(__file__).resolve().parents[2]
CPU_TOLERANCE = 1e-3


def parse_arguments():
    parser = ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--baseline", type=Path, help="another checkout, to time as well")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--skip-tests", action="store_true", help="run only the timings")
    arguments = parser.parse_args()
    if arguments.baseline and not (arguments.baseline / "steode_model").is_dir():
        parser.error(f"--baseline {arguments.baseline} has no directory steode_model")
    return arguments


def start_worker(checkout, device, output_directory, names):
    """Start `timings` in a process that imports `steode_model` from `checkout`."""
    output_directory.mkdir()
    (output_directory / "steode_model").symlink_to(checkout.resolve() / "steode_model")
    environment = os.environ | {"PYTHONPATH": f"{output_directory}{os.pathsep}{ROOT}"}
    if device == "cpu":
        environment["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // FOLD_COUNT))
    command = [sys.executable, "-P", "-m", "benchmarks.gpu.timings", device, output_directory]
    return subprocess.Popen([*command, *names], env=environment)


def collect_results(worker, output_directory):
    if worker.wait():
        sys.exit(f"the {output_directory.name} process failed with status {worker.returncode}")
    return {path.stem: dict(np.load(path)) for path in output_directory.glob("*.npz")}


def format_row(case, result, baseline, cpu_difference):
    is_step = case.model in FORECASTERS

    def format_time(seconds):
        return f"{1000 * seconds:.1f} ms" if is_step else f"{seconds:.2f} s"

    workload = "One step" if is_step else f"Five folds of {case.scan_count:,} scans"
    workload += f", {case.epochs} epochs" if case.epochs else ""
    comparison, notes = ["", ""], []
    if is_step:
        notes.append(f"Validation error after {LONG_STEPS} steps {result['outputs']:.4f}")
    if cpu_difference is not None:
        notes.append(f"Within {cpu_difference:.1e} of the CPU")
    if baseline:
        speedup = baseline["seconds"] / result["seconds"]
        comparison = [format_time(baseline["seconds"]), f"{speedup:.1f}x"]
        difference = np.abs(result["outputs"] - baseline["outputs"]).max()
        notes.append(f"Within {difference:.1e} of the baseline")
    cells = f"`{case.model}`", str(case.region_count), workload, format_time(result["seconds"])
    memory = f"{result['bytes'] / 2**30:.1f} GiB"
    return f"| {' | '.join([*cells, *comparison, memory, '. '.join(notes)])} |"


def main():
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit(f"benchmarks.gpu needs CUDA, but torch {torch.__version__} finds no GPU.")
    os.environ["STEODE_GPU_FAST"] = "1"
    names, failures, results = arguments.cases, [], {"baseline": {}}
    with TemporaryDirectory() as directory:
        # The CPU's predictions are not timed, so they are computed while the tests run.
        cpu_names = [name for name in names if CASES[name].model == "steode"]
        with start_worker(ROOT, "cpu", Path(directory, "cpu"), cpu_names) as worker:
            pytest = [sys.executable, "-m", "pytest", "-q", "--confcutdir=tests/gpu", "tests/gpu"]
            if not arguments.skip_tests and subprocess.run(pytest, cwd=ROOT).returncode:
                failures.append("the tests in tests/gpu failed")
            results["cpu"] = collect_results(worker, Path(directory, "cpu"))
        for label, checkout in (("current", ROOT), ("baseline", arguments.baseline)):
            if checkout:
                print(f"Timing {checkout}", flush=True)
                worker = start_worker(checkout, "cuda", Path(directory, label), names)
                results[label] = collect_results(worker, Path(directory, label))

    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}, simulated data\n")
    print("| Model | Regions | Workload | Time | Baseline | Speedup | GPU memory | Outputs |")
    print("|---" * 8 + "|")
    for name in names:
        result, cpu_difference = results["current"][name], None
        if name in results["cpu"]:
            cpu_difference = np.abs(result["outputs"] - results["cpu"][name]["outputs"]).max()
            if not cpu_difference <= CPU_TOLERANCE:
                failures.append(f"{name} differs from the CPU by more than {CPU_TOLERANCE}")
        print(format_row(CASES[name], result, results["baseline"].get(name), cpu_difference))
    if failures:
        sys.exit("; ".join(failures))


if __name__ == "__main__":
    main()
