"""Which jobs request a GPU, how many run at once, and which GPU and partition each gets."""

import logging
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from snakemake_executor_plugin_slurm.partitions import get_best_partition, read_partition_file

from steode import gpus
from steode.files import read_json
from steode.wiring import gpus as wiring_gpus
from tests.helpers import ROOT, command_in, write_manifest
from tests.test_reruns import people


def run_with_gpu_count(directory, config, gpu_count, *arguments):
    """Run Snakemake with a simulated number of GPUs, and return its output."""
    code = (
        "import snakemake.cli, steode.wiring.gpus as gpus;"
        f"gpus.count_local_gpus = lambda: {gpu_count}; snakemake.cli.main()"
    )
    command = [sys.executable, "-c", code, *command_in(directory, config, *arguments)[3:]]
    process = subprocess.run(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert process.returncode == 0, process.stdout[-4000:]
    return process.stdout


@pytest.mark.parametrize(("device", "gpu_count"), [("cuda", 0), ("auto", 2)])
def test_only_jobs_that_use_a_gpu_request_one(tmp_path, device, gpu_count):
    config = write_manifest(tmp_path, people(12), group=["a", "b"] * 6)
    config |= {"phenotypes": "group", "device": device, "training": {"permutations": 1}}
    config |= {"forecasters": ["dcrnn", "var"], "forecast": {"inputs": 4, "horizon": 2}}
    output = run_with_gpu_count(tmp_path, config, gpu_count, "--dry-run")
    jobs = re.findall(
        r"rule (\w+):\n(?:    .*\n)*?    wildcards: .*model=(\w+).*\n(?:    .*\n)*?.*gpu=1", output
    )
    assert output.count("gpu=1") == len(jobs)
    assert set(jobs) == {
        ("train", "steode"),
        ("train", "steode_paper"),
        ("permute", "steode"),
        ("forecast_run", "dcrnn"),
    }


@pytest.mark.parametrize(
    ("device", "gpu_count", "local_exec", "remote_exec", "expected"),
    [
        ("auto", 1, True, False, True),
        ("auto", 0, True, False, False),
        ("auto", 1, False, False, False),  # a login node with a GPU
        ("auto", 1, True, True, False),  # a cluster job on a node with a GPU
        ("cuda", 0, False, False, True),
        ("cpu", 1, True, False, False),
    ],
)
def test_device_resolution(monkeypatch, device, gpu_count, local_exec, remote_exec, expected):
    monkeypatch.setattr(wiring_gpus, "count_local_gpus", lambda: gpu_count)
    workflow = SimpleNamespace(local_exec=local_exec, remote_exec=remote_exec)
    assert wiring_gpus.should_request_gpu(device, workflow) == expected


def test_one_job_runs_on_each_gpu_and_losing_the_gpu_reruns_nothing(tmp_path):
    config = write_manifest(tmp_path, people(12), group=["a", "b"] * 6)
    config |= {"phenotypes": "group", "models": ["steode_nostatic", "steode_nodynamics"]}
    config |= {"training": {"folds": 2}}
    arguments = "prediction", "--until", "train"
    output = run_with_gpu_count(tmp_path, config, 1, *arguments)
    job_ids = re.findall(r"jobid: (\d+)\n(?:    .*\n)*?.*gpu=1", output)
    assert len(job_ids) == 2
    assert output.index(f"Finished jobid: {job_ids[0]} ") < output.index(f" jobid: {job_ids[1]}\n")
    records = [read_json(path) for path in tmp_path.glob("results/**/steode_no*.json")]
    assert [record["Device"][:3] for record in records] == [
        "cud" if torch.cuda.is_available() else "cpu"
    ] * 2
    assert "rule train" not in run_with_gpu_count(tmp_path, config, 0, *arguments, "--dry-run")


def test_jobs_spread_over_gpus_and_reuse_a_released_one(tmp_path):
    code = (
        "import sys; from pathlib import Path; from steode.gpus import acquire_gpu;"
        "print(acquire_gpu(['a', 'b'], Path.cwd()), flush=True); sys.stdin.read()"
    )
    options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    assert gpus.acquire_gpu(["a", "b"], tmp_path) == 0
    with subprocess.Popen([sys.executable, "-c", code], **options) as job:
        assert int(job.stdout.readline()) == 1
        assert gpus.acquire_gpu(["a", "b"], tmp_path) == 0
    assert gpus.acquire_gpu(["a", "b"], tmp_path) == 1


def test_auto_uses_a_gpu_only_if_granted(tmp_path, monkeypatch):
    selected = []
    monkeypatch.setattr(gpus, "gettempdir", lambda: tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", selected.append)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=index, name="GPU")
    )
    for has_gpu, expected in ((False, "cpu"), (True, "cuda"), (True, "cuda")):
        settings = {"options": {"device": "auto"}}
        job = SimpleNamespace(settings=settings, params={"has_gpu": has_gpu}, metadata={})
        assert gpus.resolve_model_options(job) == {"device": expected}
    assert selected == [0, 1]


@pytest.mark.parametrize(("gpu", "expected"), [(0, "short"), (1, "gpu")])
def test_documented_partition_file_routes_by_gpu_request(tmp_path, gpu, expected):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)[1]
    (tmp_path / "partitions.yaml").write_text(text)
    partitions = read_partition_file(tmp_path / "partitions.yaml")
    resources = {"gpu": gpu, "mem_mb": 8000, "runtime": 480}
    job = SimpleNamespace(name="train", threads=1, resources=resources, is_group=lambda: False)
    assert get_best_partition(partitions, job, logging.getLogger()) == expected
