"""What the benchmarks share: the test scans, timing, and the peers' own commands."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from steode.arrays import read_numbers
from steode.diffusion.dwi import Dwi
from steode.diffusion.tracking import LENGTH_MM, MAX_ANGLE, SEED_FA
from steode.files import sidecar
from steode.settings import WORKFLOW

DATA = Path(os.environ.get("STEODE_TEST_DATA", "")).absolute()
SCANS = {"philips": "philips/sub-01/dwi/sub-01_dwi"} | {
    name: f"angles/sub-01/dwi/sub-01_acq-{name}_dwi" for name in ("ortho", "pitch", "yaw")
}


def scan_files(name: str) -> tuple[Path, Path]:
    """A reference scan and its labels."""
    return DATA / f"scans/{SCANS[name]}.nii.gz", DATA / f"reference/tractography/{name}_dseg.nii.gz"


def read_dwi(path: Path) -> Dwi:
    return Dwi.read(path, sidecar(path, ".bval"), sidecar(path, ".bvec"))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r of log(1 + count) over the upper triangle."""
    upper = np.triu_indices(len(first), k=1)
    return round(float(np.corrcoef(np.log1p(first[upper]), np.log1p(second[upper]))[0, 1]), 3)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def measure(*command: object, quiet: bool = False) -> tuple[float, float]:
    """A command's seconds and peak MB. A small launcher keeps our own memory out of its peak."""
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", launcher, *map(str, command)],
        stderr=subprocess.DEVNULL if quiet else None,
    )
    return round(time.perf_counter() - start, 2), round(int(printed.split()[-1]) / 1024)


def steode(*arguments: object) -> tuple[float, float]:
    return measure(Path(sys.executable).with_name("steode"), *arguments)


def snakemake(settings: dict, *arguments: object) -> float:
    """The workflow's seconds, on all cores, with its outputs in `results`."""
    Path("study.yaml").write_text(json.dumps(settings, default=str))
    command = [sys.executable, "-m", "snakemake", *arguments, "-s", WORKFLOW / "Snakefile"]
    return measure(*command, "--configfile", "study.yaml", "--cores", "all", "--quiet", "all")[0]


def our_counts(dwi: Path, labels: Path, *options: object) -> np.ndarray:
    steode("connectome", dwi, labels, "-o", "ours.tsv", "--seeds", 100_000, *options)
    return read_numbers(Path("ours.tsv"))[0]


def mrtrix_counts(
    dwi: Path,
    labels: Path,
    *,
    seeds: int = 100_000,
    mask: str = "",
    order: int = 6,
    threads: int = 2,
) -> np.ndarray:
    """MRtrix3's commands from a DWI to counts, in the current folder; its mask is `mask.nii`."""
    commands = [
        f"mrconvert {dwi} dwi.mif -fslgrad {sidecar(dwi, '.bvec')} {sidecar(dwi, '.bval')}",
        f"mrconvert {mask} mask.nii" if mask else "dwi2mask dwi.mif mask.nii",
        "dwi2response tournier dwi.mif response.txt -mask mask.nii",
        f"dwi2fod csd dwi.mif response.txt fod.mif -lmax {order} -mask mask.nii",
        "dwi2tensor dwi.mif tensor.mif -mask mask.nii",
        "tensor2metric tensor.mif -fa fa.mif",
        f"mrcalc fa.mif {SEED_FA} -gt seeds.mif",
        f"tckgen fod.mif tracks.tck -seed_image seeds.mif -mask mask.nii -seeds {seeds} -select 0"
        f" -angle {MAX_ANGLE} -minlength {LENGTH_MM[0]} -maxlength {LENGTH_MM[1]}",
        f"tck2connectome tracks.tck {labels} counts.csv -symmetric -zero_diagonal",
    ]
    for command in commands:
        subprocess.run(
            [*command.split(), "-quiet", "-force", "-nthreads", str(threads)], check=True
        )
    return np.loadtxt("counts.csv", delimiter=",")
