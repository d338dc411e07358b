"""The figure on which a person can judge a registration."""

from pathlib import Path

import nibabel as nib
import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from steode.imaging.nifti import Volume

PIXEL_MM = 0.9
CUTS = ((2, (0.25, 0.42, 0.58, 0.78)), (1, (0.35, 0.6)), (0, (0.3, 0.45)))
"""Axial, coronal and sagittal cuts, as fractions of the brain's extent."""


def _panel(grey: np.ndarray, labels: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    grey = ndimage.zoom(grey, zoom, order=1, grid_mode=True, mode="nearest")
    labels = ndimage.zoom(labels, zoom, order=0, grid_mode=True, mode="nearest")
    colours = colormaps["turbo"](0.1 + 0.85 * (labels * 0.618 % 1))[..., :3]
    edge = ndimage.minimum_filter(labels, 2) != ndimage.maximum_filter(labels, 2)
    opacity = np.where(labels > 0, np.where(edge, 0.9, 0.2), 0)[..., None]
    plain = np.repeat(grey[..., None], 3, axis=-1)
    return np.stack([np.rot90(plain), np.rot90(plain * (1 - opacity) + colours * opacity)])


def draw_overlay(path: Path, scan: Volume, labels: np.ndarray, mask: np.ndarray) -> None:
    """Slices of the scan, above the same slices with the regions. The left is on the left."""
    orientation = nib.io_orientation(scan.affine)
    white = np.percentile(scan.data[mask], 99) or 1
    grey, labels, mask = (
        nib.apply_orientation(data, orientation)
        for data in (np.clip(scan.data / white, 0, 1), labels, mask)
    )
    zooms = scan.zooms[np.argsort(orientation[:, 0])]
    box = ndimage.find_objects(ndimage.binary_dilation(mask, iterations=2).astype(np.uint8))[0]
    panels = []
    for axis, fractions in CUTS:
        for fraction in fractions:
            at = int(fraction * grey[box].shape[axis])
            cuts = (np.take(data[box], at, axis) for data in (grey, labels))
            panels.append(_panel(*cuts, np.delete(zooms, axis) / PIXEL_MM))  # type: ignore[call-arg]
    height = max(panel.shape[1] for panel in panels)
    rows = [
        np.pad(
            p,
            [(0, 0), ((height - p.shape[1] + 1) // 2, (height - p.shape[1]) // 2), (0, 0), (0, 0)],
        )
        for p in panels
    ]
    picture = np.vstack(list(np.concatenate(rows, axis=2)))
    Image.fromarray((255 * picture).astype(np.uint8)).save(path, quality=88)
