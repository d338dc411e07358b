"""The networks that forecast: windows x regions x inputs in, windows x regions x horizons out."""

import torch
from torch import Tensor, nn

from steode_model.forecasting.cells import Gru, Lstm, Signal
from steode_model.forecasting.graphs import spread
from steode_model.training import Net

LAYERS = 2


class Recurrent(Net):
    """Two layers of graph cells. With a decoder of its own, it is the DCRNN."""

    rate, clip = 0.01, 5.0
    allow_tf32 = True
    steps_taken: Tensor

    def __init__(self, units: int, steps: int, *, decoder: bool, lstm: bool = False) -> None:
        super().__init__()
        widths, cell = [1, *[units] * (LAYERS - 1)], Lstm if lstm else Gru
        self.encoder = nn.ModuleList(cell(width, units, steps) for width in widths)
        self.decoder = nn.ModuleList(cell(width, units, steps) for width in widths if decoder)
        self.out, self.widths = nn.Linear(units, 1), cell(1, units, steps).widths
        self.register_buffer("steps_taken", torch.tensor(0.0))

    @staticmethod
    def _step(cells: nn.ModuleList, graphs: Tensor, frame: Tensor, states: list[Signal]) -> Tensor:
        signal: Signal = frame, spread(graphs, frame)
        for layer, cell in enumerate(cells):
            states[layer] = cell(graphs, signal, states[layer])
            signal = states[layer][:2]
        return signal[0]

    def forward(
        self,
        past: Tensor,
        graphs: Tensor,
        horizon: int,
        truth: Tensor | None = None,
        forced: Tensor | None = None,
        start: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """Each step is fed the previous forecast, or the previous frame of `truth` if given.

        `forced` restricts the truth to the horizons at which it is true. There is one of `graphs`
        for each window, or one for all. `start` is a forecast to correct, and the usual size of its
        error at each horizon.
        """

        def frames(windows: Tensor) -> list[Tensor]:
            return list(windows.flatten(0, 1).T.float().contiguous()[..., None])

        given, graphs = frames(past), graphs.float().expand(len(past), -1, -1)
        frame = torch.zeros_like(given[0]) if self.decoder else given.pop()
        states = [tuple(frame.new_zeros(len(frame), width) for width in self.widths)] * LAYERS
        for earlier in given:
            self._step(self.encoder, graphs, earlier, states)
        true, base = frames(truth) if truth is not None else [], frames(start[0]) if start else []
        forecasts = []
        for step in range(horizon):
            frame = self.out(self._step(self.decoder or self.encoder, graphs, frame, states))
            frame = base[step] + start[1][step] * frame if start else frame
            forecasts.append(frame)
            if true:
                frame = true[step] if forced is None else true[step].where(forced[step], frame)
        return torch.cat(forecasts, dim=1).view(*past.shape[:2], horizon)


class PooledVar(Net):
    """A vector autoregression that all scans share."""

    clip = 5.0

    def __init__(self, regions: int, order: int) -> None:
        super().__init__()
        self.order, self.map = order, nn.Linear(regions * order, regions)
        nn.init.zeros_(self.map.weight)
        nn.init.zeros_(self.map.bias)

    def forward(self, past: Tensor, horizon: int) -> Tensor:
        frames = list(past.float().unbind(dim=2))
        for _ in range(horizon):
            frames.append(self.map(torch.cat(frames[-self.order :], dim=1)))
        return torch.stack(frames[-horizon:], dim=2)
