"""`steode connectome`."""

import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from steode.commands.labels import read_labels
from steode.diffusion.constraints import classify, fine_grid
from steode.diffusion.dwi import Dwi, Voxels
from steode.errors import InputError
from steode.files import sidecar, whole
from steode.imaging import nifti, scanfiles
from steode.imaging.grids import pull
from steode.imaging.nifti import Volume
from steode.imaging.parcellation import positions
from steode.matrices import write_matrix


def tissue_classes(t1w: Path, baseline: Volume) -> Volume:
    """Segment a T1w and register it to the brain-only baseline. An affine places the nuclei."""
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"  # for the same result every time
    from steode.imaging import itk, masks, registration, template  # slow to import
    from steode.imaging import t1w as t1
    from steode.imaging.alignment import MIN_AGREEMENT

    head = nifti.load(t1w)
    try:
        brain = t1.corrected_brain(head, masks.t1w_mask(head))
    except InputError as error:
        raise InputError(f"{t1w}: {error}") from None
    flat = baseline.like(baseline.data / itk.estimate_bias_field(baseline, baseline.data > 0).data)
    to_t1w, within = registration.align(flat, brain, same_head=True)
    to_template, between = registration.align(brain, template.template(), same_head=False)
    if min(within, between) < MIN_AGREEMENT:
        raise InputError(
            f"{t1w}: registration failed. Check that it shows the same head as the DWI."
        )
    fractions = t1.tissue_fractions(brain)
    grid = fine_grid(baseline, fractions["white"])
    carried = {tissue: pull(fractions[tissue], grid, to_t1w) for tissue in ("grey", "white")}
    return classify(carried, pull(template.nuclei(), grid, to_template @ to_t1w, order=0))


def run(arguments: Namespace) -> None:
    def read() -> tuple[Dwi, np.ndarray]:
        tables = (sidecar(arguments.dwi, extension) for extension in (".bval", ".bvec"))
        dwi = Dwi.read(arguments.dwi, next(tables), next(tables), arguments.gradients)
        if not arguments.mask:
            return dwi, dwi.brain_mask()
        return dwi, scanfiles.brain_mask(
            {"mask": arguments.mask}, dwi.mean(dwi.gradients.baselines)
        )

    with ThreadPoolExecutor(1) as pool:  # the image is read while DIPY is imported
        reading = pool.submit(read)
        from steode.diffusion.connectome import check_connected, make_tracker

        labels = read_labels(arguments.labels, scanfiles.grid(arguments.dwi, 4))
        dwi, mask = reading.result()
    voxels, tissue = Voxels(dwi, mask, arguments.threads), None
    if arguments.t1w:
        baseline = dwi.mean(dwi.gradients.baselines)
        tissue = tissue_classes(arguments.t1w, baseline.like(baseline.data * mask))
    tracker = make_tracker(
        voxels, positions(labels.data, labels.indices), tissue, arguments.threads
    )
    count = tracker.totals(len(labels.indices), arguments.seeds, arguments.seed, arguments.threads)[
        0
    ]
    check_connected(count)
    with whole(arguments.output) as path:
        write_matrix(
            path, np.where(np.outer(labels.covered, labels.covered), count, np.nan), labels.names
        )
