"""Reading and writing NIfTI images, whole or one frame at a time."""

import gzip
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from steode.errors import InputError

MAX_VOXELS = 2**28
MAX_FRAMES = 20_000
MAX_VALUES = 2**32
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    zlib.error,
    isal_zlib.error,
    gzip.BadGzipFile,
    ImageFileError,
    HeaderDataError,
    WrapStructError,
)


@dataclass(frozen=True)
class Volume:
    """An array and its voxel-to-world (RAS, mm) affine."""

    data: np.ndarray
    affine: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:3]

    @property
    def zooms(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def like(self, data: np.ndarray) -> Volume:
        return Volume(data, self.affine)

    def save(self, path: Path) -> None:
        data = self.data.astype(np.uint8) if self.data.dtype == bool else self.data
        frames = [data] if data.ndim == 3 else np.moveaxis(data, 3, 0)
        write_frames(path, frames, data.shape, self.affine, dtype=data.dtype)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: damaged, or not a NIfTI image ({error}). Copy or convert it again."
        ) from None


def _open(path: Path, mode: str) -> IO[bytes]:
    return (
        igzip.open(path, mode, compresslevel=1)
        if path.suffix in (".gz", ".mgz")
        else path.open(mode)
    )


def open_image(path: Path, ndim: int) -> Any:
    """The nibabel image, with no data read, once its header has been found sound."""
    with reading(path):
        image: Any = nib.load(path)
    if (
        not isinstance(image, nib.Nifti1Image | nib.MGHImage)
        or image.get_data_dtype().kind not in "fiu"
    ):
        raise InputError(f"{path}: not a NIfTI volume of real numbers. Convert it to one.")
    shape = tuple(map(int, image.shape))
    if len(shape) < 3 or math.prod(shape[ndim:]) != 1 or min(shape) < 1:
        raise InputError(f"{path}: has shape {shape}, but a {ndim}D image is needed here.")
    if math.prod(shape[:3]) > MAX_VOXELS or math.prod(shape[3:]) > MAX_FRAMES:
        raise InputError(
            f"{path}: shape {shape} is over the limit of {MAX_VOXELS} voxels and {MAX_FRAMES} "
            "frames. Check the header, or resample the image."
        )
    affine: Any = image.affine
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-6:
        raise InputError(f"{path}: the header has no valid voxel size. Convert the scan again.")
    return image


def frame_count(path: Path) -> int:
    return math.prod(open_image(path, 4).shape[3:])


def read_frames(path: Path, voxels: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Yield each frame in turn, scaled; with `voxels`, only those flat Fortran indices."""
    with reading(path):
        proxy: Any = nib.load(path).dataobj  # type: ignore[attr-defined]
        shape = proxy.shape[:3]
        size = math.prod(shape) * proxy.dtype.itemsize
        with _open(path, "rb") as file:
            file.seek(proxy.offset)
            for _ in range(math.prod(proxy.shape[3:])):
                raw = file.read(size)
                if len(raw) < size:
                    raise EOFError("it ends before its last frame")
                flat = np.frombuffer(raw, proxy.dtype)
                frame = flat.reshape(shape, order="F") if voxels is None else flat[voxels]
                scaled = (proxy.slope, proxy.inter) != (1, 0)
                yield frame * float(proxy.slope) + float(proxy.inter) if scaled else frame
            file.read(1)  # at the end of the stream, gzip verifies its checksum


def flat_indices(mask: np.ndarray) -> np.ndarray:
    """The voxels of `mask` as `read_frames` wants them."""
    return np.flatnonzero(mask.ravel(order="F"))


def finite(frame: np.ndarray) -> np.ndarray:
    """A float32 copy with zero for NaN, which some tools write outside the brain."""
    return np.nan_to_num(frame.astype(np.float32), copy=False, posinf=0, neginf=0)


def load(path: Path, ndim: int = 3) -> Volume:
    image = open_image(path, ndim)
    if math.prod(image.shape) > MAX_VALUES:
        raise InputError(
            f"{path}: shape {image.shape} is over the limit of {MAX_VALUES} values. Resample it."
        )
    data = np.empty((*image.shape[:3], math.prod(image.shape[3:])), np.float32, order="F")
    for at, frame in enumerate(read_frames(path)):
        data[..., at] = frame if frame.dtype.kind != "f" else finite(frame)
    return Volume(data[..., 0] if ndim == 3 else data, image.affine)


def load_labels(path: Path) -> Volume:
    atlas = load(path)
    labels = np.rint(atlas.data)
    if np.abs(atlas.data - labels).max() > 1e-3 or labels.min() < 0:
        raise InputError(
            f"{path}: labels must be whole numbers from 0. Resample it with nearest neighbours."
        )
    return atlas.like(labels.astype(np.int32))


def write_frames(
    path: Path,
    frames: Iterable[np.ndarray],
    shape: tuple[int, ...],
    affine: np.ndarray,
    *,
    dtype: Any = np.float32,
    tr: float | None = None,
) -> None:
    """Write an image of `shape` from its frames, without holding them all."""
    header: Any = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_qform(affine, code=1)
    header.set_sform(affine, code=1)
    header.set_xyzt_units("mm", "sec")
    header.set_slope_inter(1, 0)
    header["pixdim"][4] = tr or 1
    with _open(path, "wb") as file:
        header.write_to(file)
        for frame in frames:
            file.write(frame.astype(dtype, copy=False).tobytes(order="F"))
