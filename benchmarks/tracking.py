"""Seeds a second of the three trackers, on one thread, from the same voxels and limits."""

from pathlib import Path

import numpy as np
from dipy.tracking.stopping_criterion import ActStoppingCriterion, BinaryStoppingCriterion
from dipy.tracking.tracker import probabilistic_tracking

from benchmarks import peers
from steode.commands.connectome import tissue_classes
from steode.diffusion import constraints, kernel, mrtrix
from steode.diffusion.connectome import make_tracker
from steode.diffusion.deconvolution import SPHERE, basis, deconvolution
from steode.diffusion.dwi import Voxels
from steode.diffusion.tracking import LENGTH_MM, MAX_ANGLE, Tracker
from steode.imaging import nifti
from steode.imaging.nifti import Volume

PEER_SEEDS, OUR_SEEDS = 20_000, 500_000
REGIONS = 82


def _dipy(voxels: Voxels, tracker: Tracker, tissue: Volume | None) -> tuple[float, float]:
    """DIPY's fast tracker on sampled distributions, its quickest input; ends by our search."""
    mask, field = voxels.mask, tracker.field
    model = deconvolution(voxels.signal, voxels.dwi.gradients, voxels.tensors, voxels.deep)
    amplitudes = np.zeros((*mask.shape, len(SPHERE.vertices)))
    amplitudes[mask.data] = np.maximum(model.harmonics(voxels.signal) @ basis(model.order), 0)
    stop = BinaryStoppingCriterion(mask.data)
    if tissue:
        blocks = tissue.data.reshape(np.ravel([mask.shape, field.fine.astype(int)], order="F"))
        grey, outside = (
            np.isin(blocks, classes).mean(axis=(1, 3, 5))
            for classes in ((constraints.CORTEX, constraints.DEEP), constraints.OUTSIDE)
        )
        stop = ActStoppingCriterion(grey, outside)
    random = np.random.default_rng(0)
    starts = (random.choice(field.seeds, PEER_SEEDS) + random.random((PEER_SEEDS, 3))) / field.fine
    lines = probabilistic_tracking(
        (starts - tracker.margin - 0.5) * mask.zooms,
        stop,
        np.diag([*mask.zooms, 1]),
        sf=amplitudes,
        sphere=SPHERE,
        step_size=field.step,
        max_angle=MAX_ANGLE,
        min_len=LENGTH_MM[0],
        max_len=LENGTH_MM[1],
        nbr_threads=1,
        random_seed=1,
        return_all=not tissue,
    )
    ends = []
    took = peers.seconds(lambda: ends.extend(line[[0, -1]] for line in lines))
    places = np.float32(np.array(ends) / mask.zooms + tracker.margin + 0.5)
    pairs = np.array([[kernel._region(field, end) for end in pair] for pair in places])
    return PEER_SEEDS / took, (pairs.all(axis=1) & (pairs[:, 0] != pairs[:, 1])).sum() / PEER_SEEDS


def _compare(voxels: Voxels, labels: np.ndarray, tissue: Volume | None) -> dict:
    tracker = make_tracker(voxels, labels, tissue, 2)
    share = tracker.totals(REGIONS, 100_000, 0, 2)[0].sum() / 2e5
    found = {
        "steode": (
            OUR_SEEDS / peers.seconds(lambda: tracker.totals(REGIONS, OUR_SEEDS, 0, 1)),
            share,
        )
    }
    mrtrix.write_inputs(voxels, labels, tissue)
    mrtrix.fit(voxels, 2)
    speed = PEER_SEEDS / peers.seconds(lambda: mrtrix.track(PEER_SEEDS, 0, 1))
    found["ifod2"] = speed, mrtrix.matrix(REGIONS, 2).sum() / 2 / PEER_SEEDS
    found["dipy"] = _dipy(voxels, tracker, tissue)
    return {"step_mm": round(tracker.field.step, 2)} | {
        name: {
            "seeds_per_s": round(speed),
            "steode_is": round(found["steode"][0] / speed, 1),
            "connected": round(share, 3),
        }
        for name, (speed, share) in found.items()
    }


def trimodal() -> tuple[Voxels, np.ndarray, Volume]:
    """The AP run as acquired, its tissue classes, and `dk82` carried through its T1w."""
    from steode.imaging import itk, masks, registration, t1w, template

    folder = peers.DATA / "scans/trimodal/sub-01"
    dwi = peers.read_dwi(folder / "dwi/sub-01_dir-AP_dwi.nii.gz")
    voxels, baseline = Voxels(dwi, dwi.brain_mask()), dwi.mean(dwi.gradients.baselines)
    baseline = baseline.like(baseline.data * voxels.mask.data)
    cached = [Path(f"../trimodal_{name}.nii.gz") for name in ("labels", "tissue")]
    if not cached[1].exists():
        head = nifti.load(folder / "anat/sub-01_T1w.nii.gz")
        brain, chain = t1w.corrected_brain(head, masks.t1w_mask(head)), [Path("a.h5"), Path("b.h5")]
        registration.register(baseline, brain, chain[0], datatype="dwi", same_head=True)
        registration.register(
            brain, template.template(), chain[1], datatype="anat", same_head=False
        )
        itk.warp(template.dk82()[0], baseline, chain, order=0).save(cached[0])
        tissue_classes(folder / "anat/sub-01_T1w.nii.gz", baseline).save(cached[1])
    return voxels, nifti.load(cached[0]).data, nifti.load(cached[1])


def speed() -> dict:
    path, labels = peers.scan_files("philips")
    dwi = peers.read_dwi(path)
    return {
        "philips, unconstrained": _compare(
            Voxels(dwi, dwi.brain_mask()), nifti.load(labels).data, None
        ),
        "trimodal, constrained": _compare(*trimodal()),
    }


def constrained() -> dict:
    """Agreement with iFOD2 under the same anatomical constraints, for every weight."""
    from steode.diffusion.connectome import connect

    options = {"regions": REGIONS, "seeds": 100_000, "sample": 0, "threads": 2}
    ours, theirs = (engine(*trimodal(), seed=0, **options) for engine in (connect, mrtrix.connect))
    both = (ours.count >= 10) & (theirs.count >= 10)

    def alike(first: np.ndarray, second: np.ndarray) -> float:
        return round(float(np.corrcoef(first[both], second[both])[0, 1]), 3)

    gains = [np.log((one.sift2 + 1e-9) / (one.count + 1e-9)) for one in (ours, theirs)]
    return {
        "count": peers.agreement(ours.count, theirs.count),
        "sift2": peers.agreement(ours.sift2, theirs.sift2),
        "edges of 10 or more": {
            "meanlength": alike(ours.meanlength, theirs.meanlength),
            "meanfa": alike(ours.meanfa, theirs.meanfa),
            "log of sift2 over count": alike(*gains),
        },
    }
