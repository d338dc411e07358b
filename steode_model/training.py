"""The training loop of every model that learns by gradient descent."""

import logging
import os
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from steode_model.capture import Step, create_runner, is_capturing

Inputs = Mapping[str, Tensor]
WEIGHT_DECAY, DECAY_POWER = 1e-5, 0.9
REPORT_SECONDS = 30.0
log = logging.getLogger(__name__)


class Net(nn.Module):
    """A predictor's `forward(inputs, rows)` gives members x rows x outputs.

    Members are models that read the same batches, such as one for each lambda. If there are
    several, they are the first axis of every parameter and of every buffer that changes.
    """

    members = 1
    rate = 1e-3
    clip: float | None = None
    """The largest norm of a gradient."""
    running: Tensor | None = None
    """While training, the members that haven't stopped; the others' outputs are ignored."""
    penalty: Tensor | float = 0.0
    """A term that the last forward pass adds to the training loss: a mean over its rows."""
    allow_tf32 = False
    """Whether training on CUDA may round the operands of matrix products to TF32."""
    splittable = True
    """Whether a batch's gradient is the weighted sum of the gradients of its parts."""


def logits(outputs: Tensor) -> Tensor:
    """A single output is the log-odds of the second of two classes."""
    return functional.pad(outputs, (1, 0)) if outputs.shape[-1] == 1 else outputs


def supervised(net: Net, inputs: Inputs, target: Tensor, rows: Tensor) -> Tensor:
    """Members x scans: squared error, or the negative log-likelihood of the class."""
    outputs = net(inputs, rows)
    if target.is_floating_point():
        return (outputs[..., 0] - target[rows]) ** 2
    classes = target[rows].expand(len(outputs), -1)
    return functional.cross_entropy(logits(outputs).mT, classes, reduction="none")


@dataclass(eq=False)
class Trainer:
    """Trains `net` outside the mask `validation`, and stops each member by its loss inside it.

    Adam's rate decays by `(1 - epoch / epochs)^0.9`. Progress is logged twice a minute, and saved
    to `checkpoint`, from which a later trainer resumes on either device.
    """

    net: Net
    losses: Callable[[Tensor], Tensor]
    """Maps row indices to members x rows. On CUDA, it must not synchronise with the host."""
    validation: Tensor
    epochs: int
    patience: int
    batch_size: int
    seed: int
    checkpoint: Path | None = None
    epoch_size: int | None = None
    """The number of rows drawn for an epoch; by default all."""
    warm: bool = False
    """Whether the initial weights compete with those of the epochs."""
    before_step: Callable[[], None] | None = None
    """Called before each training step, outside any CUDA graph."""

    def __post_init__(self) -> None:
        net, device = self.net, self.validation.device
        self.training_rows = (~self.validation).nonzero()[:, 0]
        self.validation_rows = self.validation.nonzero()[:, 0]
        self.part_size = self.batch_size
        is_cuda = device.type == "cuda"
        self.optimiser = torch.optim.Adam(
            net.parameters(),
            torch.tensor(net.rate, device=device) if is_cuda else net.rate,
            weight_decay=WEIGHT_DECAY,
            fused=True,
        )
        self.state: dict[str, Any] = {
            "epoch": 0,
            "best": torch.full([net.members], torch.inf, device=device),
            "waited": torch.zeros(net.members, device=device),
            "kept": {name: values.clone() for name, values in net.state_dict().items()},
        }
        if self.checkpoint and self.checkpoint.exists():
            self.state = torch.load(self.checkpoint, map_location=device, weights_only=True)
            net.load_state_dict(self.state.pop("net"))
            moments = self.state.pop("optimiser")["state"]  # its options depend on the device
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
            log.info("resuming after epoch %d", self.state["epoch"])
        self.runner = create_runner(device, allow_tf32=net.allow_tf32)

    def _update_weights(self, rows: Tensor) -> None:
        self.optimiser.zero_grad()
        for part in rows.split(self.part_size):
            loss = self.losses(part).mean(dim=1).sum() + self.net.penalty
            (loss * (len(part) / len(rows))).backward()
        if self.net.clip:
            nn.utils.clip_grad_norm_(self.net.parameters(), self.net.clip)
        # Fused Adam computes the same either way, but rejects or warns of a mismatch.
        self.optimiser.param_groups[0]["capturable"] = is_capturing(rows)
        self.optimiser.step()

    @torch.no_grad()
    def _update_best(self) -> None:
        """Validate, and keep the weights of each running member whose loss has improved."""
        parts = self.validation_rows.split(self.part_size)
        loss = torch.cat([self.losses(part) for part in parts], dim=1).mean(dim=1).float()
        best, waited = self.state["best"], self.state["waited"]
        improved = (loss < best) & (waited < self.patience)
        torch.where(improved, loss, best, out=best)
        waited.add_(1).masked_fill_(improved, 0)
        for name, values in self.net.state_dict().items():
            mask = improved.view([-1] + [1] * (values.ndim - 1) if self.net.members > 1 else [])
            kept = self.state["kept"][name]
            torch.where(mask, values, kept, out=kept)

    def _run_step(self, step: Step, *arguments: Tensor) -> None:
        """Run `step`, and halve `part_size` whenever the GPU runs out of memory."""
        while True:
            try:
                return self.runner.run(step, *arguments)
            except torch.OutOfMemoryError:
                if self.part_size == 1 or not self.net.splittable:
                    raise
            self._release_memory()
            torch.cuda.empty_cache()
            self.part_size = -(-self.part_size // 2)
            log.info("out of GPU memory: splitting each batch into parts of %d", self.part_size)

    def _release_memory(self) -> None:
        self.net.penalty = 0.0
        self.optimiser.zero_grad()
        self.runner.release()

    def _run_epoch(self, epoch: int) -> None:
        options = self.optimiser.param_groups[0]
        rate = self.net.rate * (1 - epoch / self.epochs) ** DECAY_POWER
        # A CUDA graph reads the rate from the tensor that it captured.
        options["lr"] = options["lr"].fill_(rate) if torch.is_tensor(options["lr"]) else rate
        self.net.train()
        order = torch.randperm(len(self.training_rows))[: self.epoch_size]
        for rows in self.training_rows[order].split(self.batch_size):
            if self.before_step:
                self.before_step()
            self._run_step(self._update_weights, rows)
        self.net.eval()
        self._run_step(self._update_best)
        self.state["epoch"] = epoch + 1

    def _report_progress(self) -> None:
        if self.checkpoint:
            weights = {"net": self.net.state_dict(), "optimiser": self.optimiser.state_dict()}
            torch.save(self.state | weights, f"{self.checkpoint}.part")
            os.replace(f"{self.checkpoint}.part", self.checkpoint)
        epoch, best = self.state["epoch"], self.state["best"].min().item()
        log.info("epoch %d of %d, validation loss %.4f", epoch, self.epochs, best)

    def iterate_epochs(self) -> Generator[None, None, np.ndarray]:
        """Yield after submitting each epoch, and return each member's best validation loss.

        Each member is left with the weights that gave that loss.
        """
        self.net.eval()
        report_time = time.monotonic()
        try:
            if self.warm and not self.state["epoch"]:
                with self.runner.activate(self.seed):
                    self._run_step(self._update_best)
            for epoch in range(self.state["epoch"], self.epochs):
                with self.runner.activate(self.seed * 100_003 + epoch):  # the same after a resume
                    running = self.state["waited"].cpu() < self.patience
                    if not running.any():
                        break
                    self.net.running = running.nonzero()[:, 0]
                    self._run_epoch(epoch)
                    if time.monotonic() - report_time >= REPORT_SECONDS:
                        report_time = time.monotonic()
                        self._report_progress()
                yield
        finally:
            self._release_memory()
            self.runner.close()
        if not self.state["best"].isfinite().all():
            raise FloatingPointError("the validation loss was never finite")
        self.net.load_state_dict(self.state["kept"])
        self.net.running = None
        return np.asarray(self.state["best"].cpu().numpy())

    def train(self) -> np.ndarray:
        """Exhaust `iterate_epochs`, and return its result."""
        epochs = self.iterate_epochs()
        while True:
            try:
                next(epochs)
            except StopIteration as stop:
                return np.asarray(stop.value)
