"""Probabilistic tracking, from fibre distributions straight to matrices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steode.compiled import in_chunks
from steode.diffusion import kernel
from steode.diffusion.constraints import WHITE
from steode.diffusion.fibres import Fibres
from steode.errors import InputError
from steode.imaging.nifti import Volume

SEED_FA = 0.2
CUTOFFS = {False: 0.1, True: 0.05}
"""The least fibre amplitude that is followed, without and with anatomical constraints."""
STEP_VOXELS = 0.5
MAX_ANGLE = 45.0
LENGTH_MM = (10.0, 250.0)
SEARCH_MM = 4.0
CHUNK = 5_000


def _search(zooms: np.ndarray) -> np.ndarray:
    reach = np.ceil(SEARCH_MM / zooms + 0.5).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    least = np.linalg.norm(np.maximum(np.abs(offsets) - 0.5, 0) * zooms, axis=1)
    table = np.column_stack([offsets, least])[np.argsort(least, kind="stable")]
    return np.ascontiguousarray(table[table[:, 3] <= SEARCH_MM], np.float32)


class Tracker:
    """Tracks within `mask`, whose voxels are the rows of `fibres` and `fa`.

    `places` numbers the regions from 1. `tissue` holds the kernel's classes on a grid that
    divides the mask's evenly; with it, seeding, stopping and acceptance are anatomical.
    """

    def __init__(
        self,
        fibres: Fibres,
        fa: np.ndarray,
        mask: Volume,
        places: np.ndarray,
        tissue: np.ndarray | None,
    ) -> None:
        zooms = mask.zooms
        step = STEP_VOXELS * float(zooms.prod() ** (1 / 3))
        self.margin = np.ceil((step + SEARCH_MM) / zooms).astype(int) + 2
        self.affine, self.density = mask.affine, fibres.density
        rows = np.full(mask.shape, -1, np.int32)
        rows[mask.data] = np.arange(len(fa))
        anatomical = tissue is not None
        if tissue is None:
            tissue, fine = mask.data * WHITE, np.ones(3, int)
            seeds = np.argwhere(mask.data)[fa > SEED_FA]
        else:
            fine = np.array(tissue.shape) // mask.shape
            seeds = np.argwhere(tissue == WHITE)
            seeds = seeds[mask.data[tuple((seeds // fine).T)]]
        if not len(seeds):
            raise InputError("there is no white matter to start in. Check the mask and the T1w.")

        def padded(
            volume: np.ndarray, dtype: type, fill: int = 0, scale: np.ndarray | int = 1
        ) -> np.ndarray:
            widths = [(m, m) for m in self.margin * scale]
            return np.ascontiguousarray(np.pad(volume.astype(dtype), widths, constant_values=fill))

        self.field = kernel.Field(
            rows=padded(rows, np.int32, -1),
            slots=fibres.slots,
            amplitudes=fibres.amplitudes,
            directions=np.ascontiguousarray(fibres.directions, np.float32),
            fa=np.ascontiguousarray(fa, np.float32),
            log_weights=np.zeros(fibres.density.size, np.float32),
            seeds=np.ascontiguousarray(seeds + self.margin * fine, np.int32),
            tissue=padded(tissue, np.uint8, scale=fine),
            fine=fine.astype(float),
            labels=padded(places, np.int16),
            search=_search(zooms),
            zooms=zooms.astype(float),
            step=step,
            substeps=max(1, round(step / (zooms / fine).min())),
            cosine=float(np.cos(np.radians(MAX_ANGLE))),
            min_steps=max(2, int(np.ceil(LENGTH_MM[0] / step))),
            max_steps=int(LENGTH_MM[1] / step),
            radius=SEARCH_MM,
            anatomical=anatomical,
        )

    def batches(
        self, seeds: int, stream: int, threads: int, *, keep: bool = False
    ) -> Iterator[Batch]:
        """Track in chunks, in a fixed order. With `keep`, each holds its points and lobes."""

        def run(chunk: slice) -> Batch:
            size = chunk.stop - chunk.start
            kept, longest = size if keep else 1, self.field.max_steps
            results = np.zeros((size, 6))
            points, lobes = (
                np.empty((kept, longest + 1, 3), np.float32),
                np.empty((kept, longest), np.int32),
            )
            kernel.track(self.field, stream, chunk.start, seeds, results, points, lobes)
            return Batch(
                results[:, 0].astype(int),
                results[:, 1:3].astype(int),
                results[:, 3:],
                points,
                lobes,
            )

        return in_chunks(run, seeds, CHUNK, threads)

    def streamlines(self, seeds: int, stream: int, threads: int) -> Iterator[np.ndarray]:
        """The accepted streamlines of that many seeds, in world mm."""
        for batch in self.batches(seeds, stream, threads, keep=True):
            for steps, points in zip(batch.steps, batch.points, strict=True):
                if steps:
                    voxels = points[: steps + 1] - self.margin - 0.5
                    yield voxels @ self.affine[:3, :3].T + self.affine[:3, 3]

    def totals(self, regions: int, seeds: int, stream: int, threads: int) -> np.ndarray:
        """4 x regions x regions: the count, and the sums of length, mean FA and weight."""
        size = regions + 1
        totals = np.zeros((4, size * size))
        for batch in self.batches(seeds, stream, threads):
            pairs = batch.ends[:, 0] * size + batch.ends[:, 1]
            for total, values in zip(totals, (1.0, *batch.measures.T), strict=True):
                np.add.at(total, pairs, values)
        between = totals.reshape(4, size, size)[:, 1:, 1:] * (1 - np.eye(regions))
        return np.asarray(between + between.transpose(0, 2, 1))


@dataclass(frozen=True)
class Batch:
    steps: np.ndarray
    """For each seed; 0 if its streamline was rejected."""
    ends: np.ndarray
    measures: np.ndarray
    points: np.ndarray
    lobes: np.ndarray
