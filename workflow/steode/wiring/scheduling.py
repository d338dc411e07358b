"""Keeps Snakemake's own process cheap while thousands of jobs wait."""

from typing import Any


def drop_default_rate_limit(workflow: Any) -> None:
    """Under a rate limit, each job that ends adds one more review of all waiting jobs a second,
    until Snakemake takes a whole core. No option turns it off. A user's own limit is kept.
    """
    limiter = getattr(workflow.scheduler, "job_rate_limiter", None)
    if limiter and (limiter.max_jobs, limiter.timespan) == (100, 1):
        workflow.scheduler.job_rate_limiter = None
