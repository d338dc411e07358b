"""The spatio-temporal GCN baseline (Gadgil et al. 2020)."""

import numpy as np
import torch
from torch import Tensor, nn

from steode_model.crops import CropNet, SeriesModel
from steode_model.data import Networks
from steode_model.layer import normalise_structural
from steode_model.tensors import average_scans, correlate_scans
from steode_model.training import Net

BLOCKS, CHANNELS, KERNEL, DROPOUT = 4, 64, 11, 0.5
MAX_BATCH = 16


class StGcnNet(CropNet):
    frames = 50
    graph: Tensor

    def __init__(self, graph: Tensor, outputs: int) -> None:
        super().__init__()
        self.register_buffer("graph", graph)
        self.mask = nn.Parameter(torch.ones_like(graph))
        self.spatial = nn.ModuleList(
            nn.Linear(CHANNELS if n else 1, CHANNELS) for n in range(BLOCKS)
        )
        self.temporal = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(CHANNELS),
                nn.ReLU(inplace=True),
                nn.Conv2d(CHANNELS, CHANNELS, (1, KERNEL), padding=(0, KERNEL // 2), bias=False),
                nn.BatchNorm2d(CHANNELS),
                nn.ReLU(inplace=True),
            )
            for _ in range(BLOCKS)
        )
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(CHANNELS, outputs))

    def read(self, series: Tensor, mask: Tensor) -> Tensor:
        graph = self.graph * (self.mask + self.mask.T) / 2
        state = series.mT[..., None]  # crops x regions x frames x channels
        for spatial, temporal in zip(self.spatial, self.temporal, strict=True):
            mixed = torch.bmm(graph.expand(len(state), -1, -1), state.flatten(2)).view(state.shape)
            state = temporal(spatial(mixed).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        pooled = (state.mean(dim=1) * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return self.head(pooled)


class StGcn(SeriesModel):
    """The graph is the absolute mean correlation of the training scans."""

    @property
    def _batch(self) -> int:
        return min(self.batch_size, MAX_BATCH)  # its activations take 30 MB a scan at 110 regions

    def _arrays(self, X: Networks, *, fit: bool) -> dict[str, Tensor]:
        if fit:
            self.graph_ = np.abs(average_scans(self._map_scans(correlate_scans, X)))
        return super()._arrays(X, fit=fit)

    def _network(self, regions: int, outputs: int) -> Net:
        return self._covering(StGcnNet(normalise_structural(torch.as_tensor(self.graph_)), outputs))
