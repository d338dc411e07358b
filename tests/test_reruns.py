"""A cohort that grows, shrinks and changes; and runs that are killed, crowded or broken."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest

from steode.files import lock
from tests.helpers import (
    ROOT,
    autoregression,
    command_in,
    planned,
    snakemake,
    stamps,
    table,
    write_manifest,
)

GROUP = {"screen", "admit", "motion", "connectomes"}


def people(count):
    random = np.random.default_rng(0)
    return [
        autoregression(random, 0.3 * np.eye(6) + n % 2 * 0.4 * np.eye(6, k=1), 100)
        for n in range(count)
    ]


def rewritten(folder, config, *arguments):
    """The people whose files a run writes."""
    before = stamps(folder / "results", "sub-*/**/*")
    snakemake(folder, config, "connectomes", *arguments)
    after = stamps(folder / "results", "sub-*/**/*")
    return {path.relative_to(folder).parts[1] for path in after if after[path] != before.get(path)}


def test_only_new_changed_or_lost_people_are_done_again(tmp_path):
    config = write_manifest(tmp_path, people(128))
    assert len(rewritten(tmp_path, config)) == 128
    write_manifest(tmp_path, people(129))  # which splits their batch in two
    assert rewritten(tmp_path, config) == {"sub-128"}
    write_manifest(tmp_path, people(130))
    jobs = planned(tmp_path, config, "connectomes")
    assert jobs == dict.fromkeys(GROUP, 1) | {"series": 1, "networks": 2}  # var and ratio

    np.save(tmp_path / "003.npy", people(1)[0])
    next(tmp_path.glob("results/sub-004/func/*.npz")).unlink()
    assert rewritten(tmp_path, config) == {"sub-003", "sub-004", "sub-129"}
    assert rewritten(tmp_path, write_manifest(tmp_path, people(10))) == set()
    assert len(table(tmp_path / "results/group/scans.tsv")) == 10
    assert len(rewritten(tmp_path, config, "--forceall")) == 10


def test_a_batch_that_comes_back_does_not_trust_what_another_wrote(tmp_path):
    small = write_manifest(tmp_path, people(3))
    snakemake(tmp_path, small, "connectomes")
    before = contents(tmp_path / "results")
    large = write_manifest(tmp_path, people(129)) | {"denoise": {"high_pass": 0.05}}
    snakemake(tmp_path, large, "connectomes")
    snakemake(tmp_path, write_manifest(tmp_path, people(3)), "connectomes")
    assert before.items() <= contents(tmp_path / "results").items()


def test_changed_code_reruns_its_stage_and_a_bug_is_no_exclusion(tmp_path):
    copy = tmp_path / "copy"
    for name in ("workflow", "steode_model", "rules", "envs", "profiles"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, copy)
    command = command_in(tmp_path, write_manifest(tmp_path, people(3)), "connectomes")
    command = [copy / "Snakefile" if word == ROOT / "Snakefile" else word for word in command]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    series, source = (
        stamps(tmp_path, "results/sub-*/func/*.tsv"),
        copy / "workflow/steode/networks/var.py",
    )
    for fault, words in (
        ("1 / 0", "ZeroDivisionError"),
        ("open('/dev/full', 'wb', 0).write(b'1')", "No space"),
    ):
        source.write_text(f"def var(*_, **__):\n    {fault}\n")
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode
        assert words in done.stderr
    assert set(table(tmp_path / "results/group/scans.tsv").status) == {"included"}
    assert stamps(tmp_path, "results/sub-*/func/*.tsv") == series


def test_too_many_exclusions_stop_the_run(tmp_path):
    config = write_manifest(
        tmp_path, [one[: 100 if n < 3 else 20] for n, one in enumerate(people(7))]
    )
    printed = snakemake(tmp_path, config, "connectomes", check=False)
    assert "4 of 7 BOLD scans were excluded, the first because" in printed
    assert len(table(tmp_path / "results/group/scans.tsv")) == 7
    assert "4 of 7 scans excluded" in snakemake(
        tmp_path, config | {"max_excluded": 0.6}, "connectomes"
    )


def test_one_output_folder_takes_one_run_while_others_go_on(tmp_path):
    config = write_manifest(tmp_path, people(3))
    with lock(tmp_path / "results/work/lock"):
        assert "another run is writing here" in snakemake(tmp_path, config, check=False)
    command = command_in(tmp_path, config, "connectomes")
    runs = [subprocess.Popen([*command, "--config", f"output_dir={n}"], cwd=tmp_path) for n in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert table(tmp_path / "a/group/scans.tsv").equals(table(tmp_path / "b/group/scans.tsv"))


def contents(results):
    files = [*results.glob("sub-*/**/*.tsv"), *results.glob("group/**/*.tsv")]
    return {path.relative_to(results): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("kills", "models"),
    [(3, []), pytest.param(20, ["steode", "steode_paper"], marks=pytest.mark.accept)],
)
def test_the_same_command_finishes_after_each_kill(tmp_path, kills, models):
    """Every other kill spares the jobs, which then run on beside the next attempt."""
    config = write_manifest(tmp_path, people(40), group=["a", "b"] * 20)
    config |= (
        {"phenotypes": "group", "models": models, "training": {"epochs": 30}} if models else {}
    )
    target, inputs, start = "all" if models else "connectomes", stamps(tmp_path), time.monotonic()
    snakemake(tmp_path, config | {"output_dir": "undisturbed"}, target)
    whole, killed, random = time.monotonic() - start, 0, np.random.default_rng(0)
    while killed < kills:
        command = command_in(tmp_path, config, target)
        run = subprocess.Popen(
            command, cwd=tmp_path, start_new_session=True, stderr=subprocess.DEVNULL
        )
        with suppress(subprocess.TimeoutExpired):
            assert run.wait(random.uniform(0.05, 0.6) * whole) == 0
            assert contents(tmp_path / "results") == contents(tmp_path / "undisturbed")
            shutil.rmtree(tmp_path / "results")
            continue
        (os.kill if killed % 2 else os.killpg)(run.pid, signal.SIGKILL)
        killed += run.wait() == -signal.SIGKILL
    snakemake(tmp_path, config, target)
    assert contents(tmp_path / "results") == contents(tmp_path / "undisturbed")
    assert inputs.items() <= stamps(tmp_path).items()
    assert not list(tmp_path.glob("results/**/.*.part"))
