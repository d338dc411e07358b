"""A cohort's arrays as float32 tensors on a device, and their statistics. NaN is missing."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from steode_model.data import Networks, correlations
from steode_model.devices import split_rows, use_fast_paths


def load_field(X: Networks, device: torch.device, name: str) -> Tensor:
    """Return the array `name` of `X`. On a CPU, the tensor may share its memory."""
    return torch.as_tensor(X.need(name), dtype=torch.float32, device=device)


def correlate_padded(series: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Return `data.correlations(series)`, computed as one batch on `device`."""
    shape = len(series), max(1, *map(len, series)), series[0].shape[1]
    padded = np.full(shape, np.nan, np.result_type(np.float32, *{scan.dtype for scan in series}))
    for destination, scan in zip(padded, series, strict=True):
        destination[: len(scan)] = scan
    values = torch.as_tensor(padded, device=device).double()
    kept = values.isfinite().any(dim=2, keepdim=True)
    present = values.where(kept, -torch.inf).amax(dim=1) > values.where(kept, torch.inf).amin(dim=1)
    mean = values.where(kept, 0).sum(dim=1, keepdim=True) / kept.sum(dim=1, keepdim=True)
    centred = (values - mean).where(kept, 0)
    unit = centred / centred.square().sum(dim=1, keepdim=True).sqrt()
    return (unit.mT @ unit).float().where(present[:, :, None] & present[:, None], torch.nan)


def correlate_series(series: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Return scans x regions x regions of Pearson's r, from frames x regions for each scan."""
    if not use_fast_paths(device):
        return torch.as_tensor(correlations(series), device=device)
    region_count = series[0].shape[1]
    values_per_scan = 4 * region_count * max(region_count, *map(len, series))
    chunks = split_rows(len(series), values_per_scan, device)
    return torch.cat([correlate_padded(series[rows], device) for rows in chunks])


def correlate_scans(X: Networks, device: torch.device) -> Tensor:
    return correlate_series(X.need("series"), device)


def average_chunks(chunks: Iterable[Tensor]) -> Tensor:
    """Return the mean of the finite values over the rows of all `chunks`; 0 where there is none."""
    total = count = torch.zeros(())
    for chunk in chunks:
        finite = chunk.isfinite()
        total = total + chunk.where(finite, 0).sum(dim=0, dtype=torch.float64)
        count = count + finite.sum(dim=0)
    return (total / count.clamp_min(1)).float()


def average_scans(values: Tensor) -> np.ndarray:
    """Return `average_chunks` over the first axis of `values`, as an array."""
    chunks = split_rows(len(values), values[0].numel(), values.device)
    return average_chunks(values[rows] for rows in chunks).cpu().numpy()


def fill_missing(values: Tensor, default: np.ndarray) -> Tensor:
    return values.where(~values.isnan(), values.new_tensor(default))
