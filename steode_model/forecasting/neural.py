"""The forecasters that learn by gradient descent."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.special import lambertw
from torch import Tensor, nn

from steode_model.capture import is_capturing
from steode_model.data import mean_of_present
from steode_model.devices import guard_computation, pick_device, seeded
from steode_model.forecasting.base import Forecaster, Predictor
from steode_model.forecasting.data import Recording, sample
from steode_model.forecasting.graphs import polynomials
from steode_model.forecasting.path import LinearPath, best_by_octave
from steode_model.forecasting.recurrent import PooledVar, Recurrent
from steode_model.forecasting.var import TUNING_SCANS, TUNING_WINDOWS, Var
from steode_model.training import Net, Trainer

PUBLISHED_UNITS, DEFAULT_UNITS, POOLED_ORDER = 64, 16, 4
MAX_WINDOWS, VALIDATION_WINDOWS = 2_000_000, 256
NODES_AT_ONCE = 4096
OWN_SHARES = tuple(np.linspace(0, 1, 11))
DEFAULT_BUDGETS = {
    "cpu": {"epochs": 20, "patience": 3, "windows": 1024},
    "cuda": {"epochs": 100, "patience": 20, "windows": 2048},
}


@dataclass(repr=False, eq=False)
class Learner(Forecaster):
    """A second `fit` goes on from the weights of the first, and so fine-tunes them."""

    epochs: int | None = None
    """This and the next two default to the device's `DEFAULT_BUDGETS`."""
    patience: int | None = None
    windows: int | None = None
    """Drawn afresh for each epoch."""
    batch_size: int = 32
    device: str = "auto"
    seed: int = 0
    checkpoint: Path | None = None

    @abstractmethod
    def new_network(self) -> Net: ...

    @abstractmethod
    def _forward(self, past: Tensor, graphs: Tensor, *teacher: Tensor) -> Tensor:
        """While training, `teacher` is the true future and the horizons at which it is fed back."""

    def get_budget(self) -> dict[str, int]:
        """Return the values of `epochs`, `patience` and `windows` that apply on this device."""
        defaults = DEFAULT_BUDGETS[pick_device(self.device).type]
        given = {name: getattr(self, name) for name in defaults}
        return defaults | {name: value for name, value in given.items() if value is not None}

    def _sample_teacher_forcing(self, forced: Tensor) -> None:
        """Set `forced` for the next training step."""

    def _graph(self, recording: Recording) -> Tensor:
        return self._tensor(np.empty((0, self.regions_)))

    def _prepare(self, recordings: Sequence[Recording]) -> None:
        """Whatever is fitted before the network."""

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=pick_device(self.device))

    def fit(self, recordings: Sequence[Recording]) -> Self:
        with guard_computation(pick_device(self.device)):
            self._fit_network(recordings)
        return self

    def _fit_network(self, recordings: Sequence[Recording]) -> None:
        span, device = recordings[0].span, pick_device(self.device)
        self.regions_, self.inputs_ = len(recordings[0].present), span.inputs
        self.horizon_ = span.horizon
        training = sample(recordings, "training", MAX_WINDOWS, len(recordings))
        chosen = training + sample(recordings, "validation", VALIDATION_WINDOWS)
        self._prepare(recordings)

        number = {one: at for at, one in enumerate(recordings)}
        offsets = np.cumsum([0, *(len(one.series) for one in recordings)])
        scan = self._tensor(np.concatenate([np.full(len(at), number[one]) for one, at in chosen]))
        first = self._tensor(np.concatenate([at + offsets[number[one]] for one, at in chosen]))
        series = self._tensor(np.concatenate([one.values for one in recordings]))
        windows = series.unfold(0, span.inputs + span.horizon, 1)
        present = self._tensor(np.array([one.present for one in recordings]))
        own = recordings if getattr(self, "graph", "") == "individual" else recordings[:1]
        graphs = torch.stack([self._graph(one) for one in own])
        forced = torch.ones(span.horizon, dtype=torch.bool, device=device)

        def losses(rows: Tensor) -> Tensor:
            past, truth = windows[first[rows] - span.inputs].split([span.inputs, span.horizon], 2)
            graph, known = graphs[scan[rows]] if len(graphs) > 1 else graphs, present[scan[rows]]
            forecast = self._forward(past, graph, *(truth, forced) if self.net_.training else ())
            errors = (forecast - truth.float()).abs().mean(dim=2)
            return ((errors * known).sum(dim=1) / known.sum(dim=1))[None]

        validation = torch.arange(len(first), device=device) >= sum(len(at) for _, at in training)
        with seeded(self.seed, device):
            fresh = not hasattr(self, "net_")
            self.net_: Net = self.new_network().to(device) if fresh else self.net_
        budget = self.get_budget()
        trainer = Trainer(
            self.net_,
            losses,
            validation,
            epochs=budget["epochs"],
            patience=budget["patience"],
            batch_size=self.batch_size,
            seed=self.seed,
            checkpoint=self.checkpoint,
            epoch_size=budget["windows"],
            warm=True,
            before_step=partial(self._sample_teacher_forcing, forced),
        )
        self.loss_ = trainer.train().item()

    def predictor(self, recording: Recording, *, own: bool) -> Predictor:
        graph, size = self._graph(recording), max(1, NODES_AT_ONCE // self.regions_)

        def predict(past: np.ndarray) -> np.ndarray:
            batches = self._tensor(past).split(size)
            with torch.no_grad(), guard_computation(graph.device):
                found = [self._forward(one, graph[None]) for one in batches]
            return torch.cat(found).double().cpu().numpy()

        return predict


@dataclass(repr=False, eq=False)
class VarSgd(Learner):
    var_order: int | None = None

    def new_network(self) -> Net:
        return PooledVar(self.regions_, min(self.var_order or POOLED_ORDER, self.inputs_))

    def _forward(self, past: Tensor, graphs: Tensor, *teacher: Tensor) -> Tensor:
        return self.net_(past, self.horizon_)


@dataclass(repr=False, eq=False)
class GraphNetwork(Learner):
    """The published DCRNN or, without a decoder, the baselines of its Supplement II."""

    units: int | None = None
    diffusion_steps: int = 2
    graph: str = "group"
    """Or "individual"; a scan without a matrix then gets the group's."""
    tau: float | None = None
    """Of scheduled sampling. By default, half the steps are taught a third of the way through."""
    decoder: bool = True
    lstm: bool = False

    def new_network(self) -> Net:
        units = self.units or PUBLISHED_UNITS
        return Recurrent(units, self.diffusion_steps, decoder=self.decoder, lstm=self.lstm)

    def _prepare(self, recordings: Sequence[Recording]) -> None:
        graphs = [one.graph for one in recordings if one.graph is not None]
        if graphs or not hasattr(self, "group_"):
            complete = np.ones((1, self.regions_, self.regions_))
            self.group_: np.ndarray = mean_of_present(np.array(graphs) if graphs else complete)

    def _graph(self, recording: Recording) -> Tensor:
        own = recording.graph if self.graph == "individual" else None
        weights = self.group_ if own is None else np.where(np.isnan(own), self.group_, own)
        return self._tensor(polynomials(weights, self.diffusion_steps))

    def _compute_teacher_forcing_ratio(self, step: Tensor) -> Tensor:
        """Return `tau / (tau + exp(step / tau))`."""
        budget = self.get_budget()
        third = max(budget["epochs"] * -(-budget["windows"] // self.batch_size) / 3, 1)
        tau = self.tau or float(third / lambertw(third).real)
        return torch.sigmoid(float(np.log(tau)) - step.double() / tau)

    def _sample_teacher_forcing(self, forced: Tensor) -> None:
        ratio = self._compute_teacher_forcing_ratio(self.net_.get_buffer("steps_taken").add_(1))
        # Drawn on the host, so that every device gets the same numbers.
        torch.lt(torch.rand(len(forced)).to(forced.device, non_blocking=True), ratio, out=forced)

    def _forward(self, past: Tensor, graphs: Tensor, *teacher: Tensor) -> Tensor:
        return self.net_(past, graphs, self.horizon_, *teacher if self.decoder else teacher[:1])


@dataclass(repr=False, eq=False)
class Dcrnn(GraphNetwork):
    """A narrow DCRNN that corrects a `LinearPath`. It starts as that path, and so needs little
    teaching: by default, only its first few steps see the truth."""

    coupled: bool = True
    """Whether the path has a weight for every pair of regions, besides the graph."""

    def new_network(self) -> Net:
        net = Recurrent(self.units or DEFAULT_UNITS, self.diffusion_steps, decoder=True)
        nn.init.zeros_(net.out.weight)
        nn.init.zeros_(net.out.bias)
        net.rate = 3e-3
        return net

    def _prepare(self, recordings: Sequence[Recording]) -> None:
        super()._prepare(recordings)
        self.tau = self.tau or 2.0
        if not hasattr(self, "path_"):
            self.path_ = LinearPath(recordings, self._graph, coupled=self.coupled)
        self.path_.adapt(recordings, self._graph)

    def _forward(self, past: Tensor, graphs: Tensor, *teacher: Tensor) -> Tensor:
        start = self.path_(past, graphs)
        may_skip = not self.net_.training and not is_capturing(past)
        if may_skip and not self.net_.get_parameter("out.weight").any():
            return start  # no correction has been learnt
        return self.net_(past, graphs, self.horizon_, *teacher, start=(start, self.path_.error))

    def fit(self, recordings: Sequence[Recording]) -> Self:
        super().fit(recordings)
        if self.coupled:
            self.var_, errors = Var().fit(recordings), np.zeros((len(OWN_SHARES), self.horizon_))
            for one, origins in sample(recordings, "validation", TUNING_WINDOWS, TUNING_SCANS):
                past, future = one.past(origins), one.future(origins)
                shared = self.predictor(one, own=False)(past)
                change = self.var_.predictor(one, own=True)(past) - shared
                left = (shared + share * change - future for share in OWN_SHARES)
                errors += [np.abs(part[:, one.present]).sum(axis=(0, 1)) for part in left]
            self.own_share_ = best_by_octave(errors, OWN_SHARES)
        return self

    def predictor(self, recording: Recording, *, own: bool) -> Predictor:
        """A scan's own autoregression takes the share that validation frames gave it."""
        shared = super().predictor(recording, own=own)
        if not own or not self.coupled or not self.own_share_.any():
            return shared
        personal, share = self.var_.predictor(recording, own=True), self.own_share_
        return lambda past: (1 - share) * shared(past) + share * personal(past)
