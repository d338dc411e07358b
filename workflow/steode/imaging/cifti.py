"""Region means of CIFTI series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, Cifti2HeaderError, LabelAxis, SeriesAxis

from steode.errors import InputError
from steode.imaging import nifti
from steode.imaging.parcellation import SAMPLE_SIZE, Means, positions
from steode.regions import Region

MAX_PLACES = 2**22
CHUNK_VALUES = 2**21
_CIFTI_EXTENSION = 32


def is_cifti(path: Path) -> bool:
    return path.name.endswith((".dtseries.nii", ".dlabel.nii"))


@dataclass(frozen=True)
class _Dense:
    """A file of one row of values for each vertex or voxel."""

    path: Path
    header: Any
    rows: Any
    places: BrainModelAxis

    @classmethod
    def open(cls, path: Path, kind: Any) -> _Dense:
        """Through the header alone, as nibabel 5.5 refuses common atlases for their voxel size."""
        with nifti.reading(path), path.open("rb") as file:
            header: Any = nib.Nifti2Header.from_fileobj(file, check=False)
        try:
            found = next(e for e in header.extensions if e.get_code() == _CIFTI_EXTENSION)
            rows, places = (found.get_object().get_axis(axis) for axis in (0, 1))
        except StopIteration, ExpatError, Cifti2HeaderError, ValueError:
            rows = places = None
        if not isinstance(rows, kind) or not isinstance(places, BrainModelAxis):
            wanted = "dtseries" if kind is SeriesAxis else "dlabel"
            raise InputError(f"{path}: not a CIFTI {wanted} file. Give a .{wanted}.nii here.")
        if rows.size > nifti.MAX_FRAMES or len(places) > MAX_PLACES:
            raise InputError(
                f"{path}: over the limit of {nifti.MAX_FRAMES} frames and {MAX_PLACES} "
                "grayordinates. Check the header."
            )
        return cls(path, header, rows, places)

    def read(self, first: int, count: int) -> np.ndarray:
        """Places x frames."""
        kind, width = self.header.get_data_dtype(), len(self.rows)
        offset = self.header.get_data_offset() + first * width * kind.itemsize
        values = np.fromfile(self.path, kind, count * width, offset=offset)
        if len(values) < count * width:
            raise InputError(f"{self.path}: damaged, as it ends early. Copy it again.")
        slope, intercept = self.header.get_slope_inter()
        scaled = slope is not None and (slope, intercept) != (1, 0)
        return (values * slope + intercept if scaled else values).reshape(count, width)

    @property
    def keys(self) -> np.ndarray:
        """One number for each place, the same in every file that has it."""
        places, right = self.places, self.places.name == "CIFTI_STRUCTURE_CORTEX_RIGHT"
        voxels = -1 - places.voxel @ [2**20, 2**10, 1]
        return np.where(places.vertex >= 0, 2 * places.vertex + right, voxels)


@lru_cache(maxsize=1)
def _atlas(path: Path, modified: int) -> _Dense:
    """Kept, as its header takes longer to parse than a run's means take to sum."""
    return _Dense.open(path, LabelAxis)


def _open_atlas(path: Path) -> _Dense:
    with nifti.reading(path):
        return _atlas(path, path.stat().st_mtime_ns)


def label_regions(path: Path) -> list[Region]:
    """The labels that a dlabel file uses, under its own names."""
    atlas = _open_atlas(path)
    used = set(np.rint(atlas.read(0, len(atlas.places))[:, 0]).tolist()) - {0}
    table = sorted(atlas.rows.label[0].items())
    return [{"index": key, "name": name} for key, (name, _) in table if key in used]


def region_means(bold: Path, dlabel: Path, indices: Sequence[int]) -> tuple[Means, np.ndarray]:
    """The means over each region's places that have a signal, and their share of the region."""
    run, atlas = _Dense.open(bold, SeriesAxis), _open_atlas(dlabel)
    meshes = run.places.nvertices, atlas.places.nvertices
    grids = [one.places.affine for one in (run, atlas) if one.places.affine is not None]
    if any(meshes[0].get(side, size) != size for side, size in meshes[1].items()) or (
        atlas.places.volume_mask.any() and not np.allclose(grids[0], grids[-1], atol=1e-3)
    ):
        raise InputError(f"{bold}: is on another mesh or grid than {dlabel}. Use one density.")
    labels = positions(np.rint(atlas.read(0, len(atlas.places))[:, 0]), indices)
    region = np.zeros(len(run.places), np.intp)
    _, here, there = np.intersect1d(run.keys, atlas.keys, return_indices=True)
    region[here] = labels[there]

    sums, counts, sample = np.zeros((len(indices), len(run.rows))), np.zeros(len(indices)), []
    step, stride = max(1, CHUNK_VALUES // len(run.rows)), max(1, len(here) // SAMPLE_SIZE)
    for first in range(0, len(region), step):
        if not (own := region[first : first + step]).any():
            continue
        values = run.read(first, len(own))
        own = own * (values.max(axis=1) > values.min(axis=1))  # false for NaN too
        for number in np.unique(own[own > 0]):
            sums[number - 1] += values[own == number].sum(axis=0, dtype=float)
        counts += np.bincount(own, minlength=len(indices) + 1)[1:]
        sample.append(values[np.flatnonzero(own)[::stride]])
    if not counts.any():
        raise InputError(f"{bold}: no region of {dlabel} has a signal. Check both files.")
    whole = np.bincount(labels, minlength=len(indices) + 1)[1:]
    series = sums.T / np.where(counts, counts, np.nan)
    return Means(series, np.vstack(sample).T), counts / np.maximum(whole, 1)
