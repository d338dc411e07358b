"""deepbet's brain extraction (Fisch et al. 2024), without TorchScript.

deepbet ships its two LinkNets as TorchScript archives, which torch no longer loads. The
architecture is defined here, and the weights are read from the archives as plain arrays.
"""

import zipfile
from pathlib import Path

import numpy as np
import torch
from deepbet import BrainExtraction
from deepbet.utils import DATA_PATH
from torch import Tensor, nn


def _build_convolution(
    in_channels: int, out_channels: int, size: int, *, stride: int = 1, bias: bool = False
) -> nn.Sequential:
    """Return a convolution followed by instance normalisation."""
    convolution = nn.Conv3d(in_channels, out_channels, size, stride, size // 2, bias=bias)
    return nn.Sequential(convolution, nn.InstanceNorm3d(out_channels))


def _build_upsampling(
    in_channels: int, out_channels: int, *, stride: int = 2, bias: bool = False
) -> nn.Sequential:
    """Return a transposed convolution that scales by `stride`, then instance normalisation."""
    convolution = nn.ConvTranspose3d(
        in_channels, out_channels, 3, stride, padding=1, output_padding=stride - 1, bias=bias
    )
    return nn.Sequential(convolution, nn.InstanceNorm3d(out_channels))


def _chain_with_relu(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(*(nn.Sequential(layer, nn.ReLU(inplace=True)) for layer in layers))


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.main = nn.Sequential(
            _chain_with_relu(_build_convolution(in_channels, out_channels, 3, stride=stride)),
            _build_convolution(out_channels, out_channels, 3),
        )
        self.shortcut = (
            _build_convolution(in_channels, out_channels, 1, stride=stride)
            if stride > 1
            else nn.Identity()
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(self.main(features) + self.shortcut(features))


class _LinkNet(nn.Module):
    """Maps (1, 1, x, y, z) intensities to (1, 2, x, y, z) background and brain probabilities.

    The parameters are declared in the order in which deepbet's archives number their tensors.
    """

    def __init__(self) -> None:
        super().__init__()
        channels = ((16, 16), (16, 32), (32, 64), (64, 128))
        self.stem = nn.Sequential(
            _chain_with_relu(_build_convolution(1, 16, 7, stride=2)),
            nn.MaxPool3d(3, stride=2, padding=1),
        )
        self.encoders = nn.ModuleList(
            nn.Sequential(_ResidualBlock(narrow, wide), _ResidualBlock(wide, wide))
            for narrow, wide in channels
        )
        self.decoders = nn.ModuleList(
            _chain_with_relu(
                _build_convolution(wide, wide // 4, 1),
                _build_upsampling(wide // 4, wide // 4, stride=wide // narrow),
                _build_convolution(wide // 4, narrow, 1),
            )
            for narrow, wide in reversed(channels)
        )
        self.head = nn.Sequential(
            _chain_with_relu(
                _build_upsampling(16, 8, bias=True), _build_convolution(8, 8, 3, bias=True)
            ),
            nn.ConvTranspose3d(8, 2, 2, stride=2),
            nn.Softmax(dim=1),
        )

    def forward(self, image: Tensor) -> Tensor:
        features, skips = self.stem(image), []
        for encoder in self.encoders:
            skips.append(features)
            features = encoder(features)
        for decoder in self.decoders:
            features = decoder(features) + skips.pop()
        return self.head(features)


def _load_network(file_name: str) -> _LinkNet:
    """Return the network in one of deepbet's archives, whose tensors are `<root>/data/<index>`."""
    network = _LinkNet().eval().requires_grad_(False)
    with zipfile.ZipFile(Path(DATA_PATH, "models", file_name)) as archive:
        root = archive.namelist()[0].partition("/")[0]
        for index, parameter in enumerate(network.parameters()):
            values = np.frombuffer(archive.read(f"{root}/data/{index}"), "<f4")
            parameter.copy_(torch.tensor(values).reshape(parameter.shape))
    return network


class BrainExtractor(BrainExtraction):
    """deepbet's own preprocessing and postprocessing, around the networks above, on the CPU."""

    def __init__(self) -> None:
        self.model = _load_network("model.pt")
        self.bbox_model = _load_network("bbox_model.pt")
