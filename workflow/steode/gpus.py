"""The device on which a training job runs."""

import fcntl
import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from steode.job import Job


def acquire_gpu(gpu_ids: Sequence[str], lock_directory: Path) -> int:
    """Return the index of a GPU with the fewest jobs, and count this process on it until it exits.

    Each GPU has numbered lock files, of which a job holds one.
    """
    for attempt in count():
        slot, index = divmod(attempt, len(gpu_ids))
        path = lock_directory / f"steode-{os.getuid()}-{gpu_ids[index]}-{slot}.lock"
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(descriptor)
        except OSError:  # the file system has no locks
            return os.getpid() % len(gpu_ids)
    return index


def resolve_model_options(job: Job) -> dict[str, Any]:
    """Return the model's options, with any `device` resolved to "cpu" or "cuda".

    Under "auto", a job uses a GPU only if the scheduler granted it one. The choice is recorded.
    """
    options = dict(job.settings["options"])
    if "device" not in options:
        return options
    import torch  # only the models that have a device need it

    from steode_model.devices import pick_device

    is_denied = options["device"] == "auto" and not job.params["has_gpu"]
    options["device"] = "cpu" if is_denied else pick_device(options["device"]).type
    job.metadata["Device"] = "cpu"
    if options["device"] == "cuda":
        gpus = [torch.cuda.get_device_properties(n) for n in range(torch.cuda.device_count())]
        index = acquire_gpu([str(gpu.uuid) for gpu in gpus], Path(gettempdir()))
        torch.cuda.set_device(index)
        job.metadata["Device"] = f"cuda:{index} ({gpus[index].name})"
    return options
