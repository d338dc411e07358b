"""ITK's linear `.h5` transforms, read without SimpleITK, which is slow to import."""

from pathlib import Path

import h5py
import numpy as np

from steode.errors import InputError

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Between NIfTI's world axes and ITK's, either way."""
_LINEAR = (b"AffineTransform", b"MatrixOffsetTransformBase")


def build_read_error(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: not a readable ITK transform ({cause}). Copy it again.")


def read_affine(path: Path) -> np.ndarray | None:
    """Return the 4 x 4 mapping of RAS points in a linear `.h5` file, or None for any other file."""
    if path.suffix != ".h5":
        return None
    total = np.eye(4)
    try:
        with h5py.File(path, "r") as file:
            for _, part in sorted(file["TransformGroup"].items(), key=lambda item: int(item[0])):
                kind = part["TransformType"][0]
                if kind.startswith(b"CompositeTransform"):
                    continue
                if not kind.startswith(_LINEAR) or "TransformParameters" not in part:
                    return None
                values, centre = (
                    part["TransformParameters"][()],
                    part["TransformFixedParameters"][()],
                )
                step = np.eye(4)
                step[:3, :3] = values[:9].reshape(3, 3)
                step[:3, 3] = values[9:] + centre - step[:3, :3] @ centre
                total = total @ step  # ITK applies the last one first
    except (OSError, KeyError) as error:
        raise build_read_error(path, error) from None
    return LPS @ total @ LPS
