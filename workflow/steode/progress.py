"""What a long job shows while it runs, and keeps in case it is killed."""

import logging
import shutil
from pathlib import Path

from steode.job import Job


def show_progress(job: Job, label: str) -> logging.Logger:
    log = logging.getLogger("steode_model")
    log.setLevel(logging.INFO)
    for handler in (logging.StreamHandler(), logging.StreamHandler(job.terminal)):
        handler.setFormatter(logging.Formatter(f"{label.replace('%', '%%')}: %(message)s"))
        log.addHandler(handler)
    return log


def progress_folder(job: Job) -> Path:
    """A folder that outlives a killed job, for the same cache key and device alone."""
    device = "gpu" if job.params.get("has_gpu") else "cpu"
    folder = job.output["record"].with_suffix(".progress") / f"{job.params['key']}-{device}"
    for stale in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(stale)
    folder.mkdir(parents=True, exist_ok=True)
    job.leftovers.append(folder.parent)
    return folder
