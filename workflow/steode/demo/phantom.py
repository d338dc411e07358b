"""The simulated head in template space: tissues, skull, regions and fibre bundles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage.graph import route_through_array

from steode.demo.design import BUNDLES
from steode.imaging.grids import coarsen, depth, pad, resample, world_points
from steode.imaging.nifti import Volume
from steode.imaging.template import dk82, nuclei, template, tissues

MM = 2.0
BUNDLE_RADIUS_MM = 5.0


@dataclass(frozen=True)
class Bundle:
    """A tube around a curve of template points, 1 mm or less apart."""

    points: np.ndarray

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points)

    def fibres(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `points` lie in the tube, and the unit direction of the fibres there."""
        distance, nearest = self._tree.query(points, distance_upper_bound=BUNDLE_RADIUS_MM)
        inside = np.flatnonzero(np.isfinite(distance))
        tangents = np.gradient(self.points, axis=0)[nearest[inside]]
        return inside, tangents / np.linalg.norm(tangents, axis=1, keepdims=True)


class Phantom:
    def __init__(self) -> None:
        fine = template()
        self.grid, _ = pad(coarsen(fine, MM), 16)
        self.t1w = self.grid.data / np.percentile(self.grid.data[self.grid.data > 0], 90)
        self.tissues = {
            name: resample(coarsen(fraction, MM), self.grid).data
            for name, fraction in tissues(fine).items()
        }
        self.brain = ndimage.binary_fill_holes(sum(self.tissues.values()) > 0.5)
        outside = depth(self.grid.like(~self.brain))
        self.scalp = ndimage.gaussian_filter(
            ((outside > 7) & (outside < 14)).astype(np.float32), 0.6
        )
        atlas, regions = dk82()
        self.names = [region["name"] for region in regions]
        self.labels = resample(atlas, self.grid, order=0).data
        self.bundles = self._route_bundles()
        self._paint_bundles()

    def _core(self, name: str) -> tuple[int, ...]:
        """The voxel that is most surrounded by its own region."""
        inside = self.labels == self.names.index(name) + 1
        score = ndimage.gaussian_filter(inside.astype(np.float32), 2.5) * inside
        return tuple(map(int, np.unravel_index(score.argmax(), score.shape)))

    def _route_bundles(self) -> list[Bundle]:
        """Smooth paths through the white matter, each keeping clear of the earlier ones."""
        deep = resample(nuclei(), self.grid, order=0).data.astype(np.float32)
        cost = 1 / (0.02 + self.tissues["white"]) + 40 * ndimage.gaussian_filter(deep, 1.5)
        cost = np.where(self.brain, cost, -1)
        bundles = []
        for source, target in BUNDLES:
            path, _ = route_through_array(cost, self._core(source), self._core(target))
            steps = np.linspace(0, len(path) - 1, 4 * len(path))
            curve = np.array(
                [np.interp(steps, range(len(path)), axis) for axis in np.transpose(path)]
            )
            mirrored = np.pad(curve, [(0, 0), (60, 60)], mode="reflect", reflect_type="odd")
            curve = ndimage.gaussian_filter1d(mirrored, 14, axis=1)[:, 60:-60]
            bundles.append(Bundle(curve.T @ self.grid.affine[:3, :3].T + self.grid.affine[:3, 3]))
            taken = np.zeros(cost.shape, np.float32)
            taken[tuple(np.rint(curve).astype(int))] = 1
            cost = np.where(self.brain, cost + 300 * ndimage.gaussian_filter(taken, 2.5), -1)
        return bundles

    def _paint_bundles(self) -> None:
        """Make each bundle white matter, up to a plug of grey matter in each of its regions."""
        points, voxels = world_points(self.grid)[self.brain], np.argwhere(self.brain)
        for bundle, ends in zip(self.bundles, BUNDLES, strict=True):
            inside = bundle.fibres(points)[0]
            tube = tuple(voxels[inside].T)
            near = (
                np.linalg.norm(points[inside] - bundle.points[[0, -1], None], axis=-1).min(axis=0)
                < 8
            )
            grey = near & np.isin(self.labels[tube], [self.names.index(name) + 1 for name in ends])
            for name, fraction in (("grey", grey), ("white", ~grey), ("csf", 0)):
                self.tissues[name][tube] = fraction
            self.t1w[tube] = np.where(grey, 0.72, 1.0)

    def at(self, data: np.ndarray, points: np.ndarray, order: int = 1) -> np.ndarray:
        """A map's values at template points (..., 3)."""
        voxels = (points - self.grid.affine[:3, 3]) / np.diag(self.grid.affine)[:3]
        values = data if order == 0 else data.astype(np.float32, copy=False)
        return ndimage.map_coordinates(values, np.moveaxis(voxels, -1, 0), order=order)

    def mixed(self, points: np.ndarray, **brightness: float) -> np.ndarray:
        """The image with the given brightness for `grey`, `white` and `csf`."""
        return self.at(np.sum([b * self.tissues[t] for t, b in brightness.items()], axis=0), points)


def field_of_view(mm: float, axes: str, extent: tuple[int, int, int] = (168, 204, 168)) -> Volume:
    """An empty grid around the template's brain, with voxel axes such as `RAS` or `LPS`."""
    shape = np.ceil(np.array(extent) / mm).astype(int)
    steps = mm * np.where([axis in "RAS" for axis in axes], 1, -1)
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = np.array([0, -17, 5]) - steps * (shape - 1) / 2
    return Volume(np.zeros(shape, np.float32), affine)
