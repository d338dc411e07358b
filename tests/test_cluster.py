"""The SLURM profile, on a real SLURM, and what each job asks of a cluster."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from steode.discovery import store
from steode.discovery.plan import make_plan
from steode.wiring import Wiring
from steode.wiring.cache import RunOptions
from steode.wiring.tasks import TaskTable
from tests.conftest import lacking
from tests.helpers import ROOT, snakemake, swap_files, table, write_manifest
from tests.test_reruns import people

SLURM = [
    *("--profile", ROOT / "workflow/profiles/slurm", "--retries", "0"),
    *("--slurm-no-account", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "1"),
]


@pytest.mark.slurm
@pytest.mark.parametrize(
    ("config", "target"),
    [
        (None, "prediction"),
        pytest.param(
            {"demo": {"people": 8, "raw": 1}, "phenotypes": "group", "training": {"folds": 2}},
            "all",
            marks=pytest.mark.accept,
        ),
    ],
    ids=["manifest", "demo"],
)
def test_slurm_gives_the_local_numbers(tmp_path, config, target):
    if not shutil.which("sinfo") or subprocess.run(["sinfo"], capture_output=True).returncode:
        lacking("a running SLURM")
    if not config:
        config = write_manifest(tmp_path, people(12), group=["a", "b"] * 6)
        config |= {"phenotypes": "group", "models": "steode"}
    snakemake(tmp_path, config | {"output_dir": "local"}, target)
    printed = snakemake(tmp_path, config, target, *SLURM)
    assert printed.count("has been submitted with SLURM jobid") > 5
    if "manifest" in config:  # a rerun, after two inputs were swapped
        swap_files(tmp_path / "000.npy", tmp_path / "001.npy")
        snakemake(tmp_path, config | {"output_dir": "local"}, target)
        snakemake(tmp_path, config, target, *SLURM)
    assert "Nothing to be done" in snakemake(tmp_path, config, target)
    local = [*tmp_path.glob("local/sub-*/**/*.tsv"), *tmp_path.glob("local/group/**/*.tsv")]
    assert len(local) > 24
    for path in local:
        found = table(tmp_path / "results" / path.relative_to(tmp_path / "local"))
        pd.testing.assert_frame_equal(found, table(path), atol=1e-6, obj=str(path))


def test_a_job_reads_its_own_part_of_the_plan_and_asks_for_more_on_retry(tmp_path):
    plan = make_plan({"output_dir": str(tmp_path / "out")})
    store.save_plan(plan, tmp_path / "plan.sqlite")
    opened, _ = store.open_plan(tmp_path / "plan.sqlite")
    stem, wiring = "sub-sim01/func/sub-sim01_task-rest", Wiring(opened, RunOptions(is_main=False))
    task = wiring.tasks.get_task("coregister", {"scan": stem})
    assert task == TaskTable(plan).get_task("coregister", {"scan": stem})
    assert len(opened.scans._read) == 2
    assert (dict(opened.scans), dict(opened.study.labels)) == (plan.scans, plan.study.labels)

    image = Path(plan.scans[stem].files["image"])
    image.parent.mkdir(parents=True)
    with image.open("wb") as file:
        file.truncate(2 * 10**9)
    needs, wildcards = wiring.needs.scan(1000, 10, times_size=3), pd.Series({"scan": stem})
    assert [needs[name](wildcards, 2) for name in ("mem_mb", "runtime")] == [14_000, 60]


def test_as_a_module_of_another_workflow(tmp_path):
    config = write_manifest(tmp_path, people(3))
    (tmp_path / "Own.smk").write_text(
        f"module steode:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n    config: {config!r}\n"
        "use rule * from steode as steode_*\n"
    )
    command = [sys.executable, "-m", "snakemake", "steode_connectomes", "-s", "Own.smk", "-c", "2"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert len(table(tmp_path / "results/group/scans.tsv")) == 3


def test_prepare_gets_the_atlas_and_no_scan_and_idle_targets_say_why(tmp_path):
    assert "training uses torch" in snakemake(tmp_path, {}, "prepare")
    assert {path.name for path in (tmp_path / "results").iterdir()} == {"atlases", "logs", "work"}
    for target in ("apply", "forecast"):
        printed = snakemake(tmp_path, {}, target, check=False)
        assert f"`{target}` needs" in printed
        assert "Traceback" not in printed


def test_snakemake_sleeps_while_jobs_wait_and_keeps_a_users_rate_limit(tmp_path):
    config = write_manifest(tmp_path, people(3))
    printed = snakemake(tmp_path, config, "connectomes", "--verbose", cores=1)
    assert 0 < printed.count("Resources before job selection") <= printed.count("Finished jobid")
    limit = "--verbose", "--max-jobs-per-timespan", "50/1s"
    assert "'_job_count': 50" in snakemake(tmp_path, config, "describe", "--force", *limit)
