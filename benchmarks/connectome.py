"""`steode connectome` beside MRtrix3's commands: time, memory and agreement."""

from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.phantom import make_phantom, true_and_false

RESCANS = ("ortho", "pitch", "yaw")


def command() -> dict:
    dwi, labels = peers.scan_files("philips")

    def ours(seeds: int, threads: int) -> tuple[float, float]:
        options = "-o", "ours.tsv", "--seeds", seeds, "--threads", threads
        return peers.steode("connectome", dwi, labels, *options)

    ours(1_000, 2)  # compiles the kernels, once for an installation
    found = {(10**6, 1): ours(10**6, 1), (10**6, 2): ours(10**6, 2), (10**7, 2): ours(10**7, 2)}
    theirs = peers.seconds(lambda: peers.mrtrix_counts(dwi, labels, seeds=10**6, threads=2))
    return {
        f"{seeds} seeds, {threads} threads (s, MB)": one for (seeds, threads), one in found.items()
    } | {
        "mrtrix, 2 threads (s)": round(theirs, 1),
        "steode_is": round(theirs / found[10**6, 2][0], 1),
        "two threads over one": round(found[10**6, 1][0] / found[10**6, 2][0], 2),
    }


def reference() -> dict:
    """Both tools in both tools' masks, against the stored MRtrix3 counts and each other."""
    found, counts = {}, {}
    for name in peers.SCANS:
        dwi, labels = peers.scan_files(name)
        stored = np.loadtxt(labels.with_name(f"{name}_mrtrix_counts.csv"), delimiter=",")
        scan = peers.read_dwi(dwi)
        scan.image.like(scan.brain_mask()).save(Path("own.nii"))
        own = {
            "steode": peers.our_counts(dwi, labels),
            "mrtrix": peers.mrtrix_counts(dwi, labels, mask="own.nii"),
        }
        own["mrtrix in dwi2mask"] = peers.mrtrix_counts(dwi, labels)
        own["steode in dwi2mask"] = peers.our_counts(dwi, labels, "--mask", "mask.nii")
        found[name] = {
            f"{tool} with stored": peers.agreement(one, stored) for tool, one in own.items()
        }
        found[name]["steode with mrtrix"] = peers.agreement(own["steode"], own["mrtrix"])
        counts[name] = own
    found["rescans"] = {
        tool: [
            peers.agreement(counts[a][tool], counts[b][tool]) for a, b in combinations(RESCANS, 2)
        ]
        for tool in counts["ortho"]
    }
    return found


def phantom() -> dict:
    """Streamlines on true and on false connections, of 30,000 seeds."""
    found = {}
    for degrees, snr, b in ((90, 30, 3000), (70, 25, 2000), (55, 20, 2000), (70, 20, 1000)):
        made = make_phantom(degrees=degrees, snr=snr, shells=(b,))
        dwi, labels = made.save(Path.cwd())
        made.dwi.image.like(made.mask).save(Path("own.nii"))
        counts = {
            "steode": peers.our_counts(dwi, labels, "--mask", "own.nii", "--seeds", 30_000),
            "mrtrix": peers.mrtrix_counts(dwi, labels, seeds=30_000, mask="own.nii", order=8),
        }
        found[f"{degrees} degrees, SNR {snr}, b {b}"] = {
            tool: true_and_false(one) for tool, one in counts.items()
        }
    return found
