"""What the models of raw series share: crops of one length from scans of many."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from steode_model.data import Networks, standardised
from steode_model.neural import Neural
from steode_model.training import Inputs, Net

MAX_CROPS = 8


class CropNet(Net, ABC):
    """Trains on one random crop of each scan, and predicts the mean of evenly spaced ones."""

    frames: int
    crops = 1
    allow_tf32 = True
    splittable = False  # the random crops and any batch normalisation depend on the whole batch

    @abstractmethod
    def read(self, series: Tensor, mask: Tensor) -> Tensor:
        """Crops x outputs, from crops x frames x regions and which frames aren't padding."""

    def forward(self, inputs: Inputs, rows: Tensor) -> Tensor:
        series, length = inputs["series"], inputs["length"][rows, None]
        if self.training:
            positions = torch.rand(1, len(rows), 1, device=rows.device)
        else:
            positions = torch.linspace(0, 1, self.crops, device=rows.device)
        outputs = []
        for position in positions:
            first = (position * (length - self.frames).clamp_min(0)).round().long()
            frames = first + torch.arange(self.frames, device=rows.device)
            mask = frames < length
            outputs.append(self.read(series[rows[:, None], frames * mask] * mask[..., None], mask))
        return torch.stack(outputs).mean(dim=0)[None]


def _count_frames(X: Networks, device: torch.device) -> Tensor:
    counts = [np.isfinite(scan).any(axis=1).sum() for scan in X.need("series")]
    return torch.tensor(counts, dtype=torch.float32, device=device)


def _standardise_scans(X: Networks, device: torch.device) -> Tensor:
    """Return scans x frames x regions of z-scores, padded with zeros after the kept frames."""
    series = np.zeros((len(X), max(map(len, X.need("series"))), X.regions), np.float32)
    for padded, scan in zip(series, X.need("series"), strict=True):
        scores, _ = standardised(scan)
        padded[: len(scores)] = scores
    return torch.as_tensor(series, device=device)


class SeriesModel(Neural):
    """Reads z-scored series with censored frames cut out, and zeros for a missing region."""

    def _arrays(self, X: Networks, *, fit: bool) -> dict[str, Tensor]:
        if X.adjusts:
            raise ValueError("a model of raw series cannot remove covariates or sites")
        length = self._map_scans(_count_frames, X)
        if fit:
            self.length_ = int(np.median(length.cpu().numpy()))
        return {"series": self._map_scans(_standardise_scans, X), "length": length}

    def _covering(self, net: CropNet) -> Net:
        """`net`, set to predict from enough crops to cover a usual training scan."""
        net.crops = min(-(-self.length_ // net.frames), MAX_CROPS)
        return net
