"""Write the simulated cohort of the demo, and the truth that was planted in it."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from steode.demo import design, scanner
from steode.demo.phantom import Phantom
from steode.diffusion.gradients import write_gradients
from steode.imaging import itk
from steode.job import Job
from steode.tables import write_table


def _write_person(
    root: Path, person: design.Person, phantom: Phantom, seed: list[int]
) -> scanner.Head:
    files = {role: root / name for role, name in person.files.items()}
    random, raw = np.random.default_rng(seed), person.raw
    head = scanner.random_head(random, raw=raw)
    heads = [head.moved(scanner.random_pose(random, 3, 3)) for _ in range(2)]
    for_bold, for_dwi = heads if raw else (scanner.Head(np.eye(4)), head)
    signal = scanner.activity(person, phantom.names, random)

    images = scanner.t1w(phantom, head, random, raw=raw)
    images["bold"], images["bold_mask"], confounds = scanner.bold(
        phantom, for_bold, signal, random, raw=raw
    )
    images["dwi"], images["dwi_mask"], gradients = scanner.dwi(phantom, for_dwi, random, raw=raw)
    for role in images.keys() & files.keys():
        images[role].save(files[role])
    write_gradients(files["bval"], files["bvec"], gradients, images["dwi"].affine if raw else None)
    if not raw:
        write_table(files["confounds"], confounds, zip(*confounds.values(), strict=True))
    return head


def run(job: Job) -> None:
    design.write_skeleton(job.scratch, **job.settings)
    people, phantom = design.cohort(**job.settings), Phantom()

    def write(number: int) -> scanner.Head:
        return _write_person(
            job.scratch, people[number], phantom, [job.settings["seed"], number, 1]
        )

    with ThreadPoolExecutor(job.threads) as pool:
        heads = list(pool.map(write, range(len(people))))
    for person, head in zip(people, heads, strict=True):
        if not person.raw:
            itk.write_transform(job.scratch / person.files["transform"], head.linear)
    for path in [path for path in job.scratch.rglob("*") if path.is_file()]:
        target = job.output["record"].parent / path.relative_to(job.scratch)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(path, target)
    job.metadata |= {
        "Bundles": design.BUNDLES,
        "GroupEdges": design.GROUP_EDGES,
        "AgeEdges": design.AGE_EDGES,
    }
