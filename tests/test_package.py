"""The installed package, outside the checkout."""

import os
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from tests.helpers import ROOT, mean_scores, table, touch

SMALL = ["--", "--config", "demo={people: 8, raw: 1}", "phenotypes=group", "training={folds: 2}"]


def pip(*arguments, python=sys.executable):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


def wheel(folder):
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_the_workflow(tmp_path):
    pip("install", "--no-deps", "--target", tmp_path / "site", wheel(tmp_path))
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}

    def steode(*arguments):
        command = [sys.executable, "-m", "steode.cli", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    touch(tmp_path / "bids", *(f"sub-{n}/func/sub-{n}_task-rest_bold.nii.gz" for n in (1, 2)))
    (tmp_path / "own.yaml").write_text("max_excluded: 1")
    code, printed = steode(
        "run", "bids", "out", "group", "--participant-label", "2", "--configfile", "own.yaml"
    )
    assert code == 0, printed
    assert f"{tmp_path}/site/steode/pipeline/profiles/default" in printed
    assert list(table(tmp_path / "out/group/scans.tsv").participant_id) == ["sub-2"]
    assert (tmp_path / "out/report.html").exists()
    code, printed = steode("run", "absent", "other", "participant")
    assert code == 1
    assert "absent: no such folder" in printed


def test_help_imports_no_library():
    code = "import sys, steode.cli; print({'numpy', 'snakemake', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_file_names_the_same_versions():
    python_version = (ROOT / ".python-version").read_text().strip()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    *programs, libraries = yaml.safe_load((ROOT / "envs/steode.yaml").read_text())["dependencies"]
    assert project["requires-python"].startswith(f">={python_version},")
    assert f"python ={python_version}" in programs

    def read_versions(lines):
        pins = map(Requirement, lines)
        return {pin.name: next(iter(pin.specifier)).version for pin in pins}

    locked = read_versions((ROOT / "requirements.lock").read_text().splitlines())
    conda = read_versions(libraries["pip"])
    assert conda.items() <= locked.items()
    for requirement in map(Requirement, project["dependencies"]):
        assert locked[requirement.name] in requirement.specifier
        assert (requirement.name in conda) == (requirement.name != "snakemake")


def install_with_pip(directory, package):
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    pip("install", package, python=directory / "bin/python")


def install_with_uv(directory, package):
    """As the README says."""
    command = [sys.executable, "-m", "uv", "tool", "install", "--python", "3.14", package]
    paths = {"UV_TOOL_DIR": directory, "UV_TOOL_BIN_DIR": directory / "bin"}
    subprocess.run(command, env=os.environ | paths, check=True)


def run_installed(directory, *arguments):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run([directory / "env/bin/steode", *arguments], cwd=directory, env=env, check=True)


@pytest.mark.install
def test_raw_t1w_and_bold_through_an_unlocked_install(tmp_path, data):
    install_with_uv(tmp_path / "env", wheel(tmp_path))
    run_installed(tmp_path, "run", data / "scans/studyforrest", "out", "group")
    scans = table(tmp_path / "out/group/scans.tsv").set_index("datatype")
    assert dict(scans.status) == {"anat": "included", "func": "included"}
    assert scans.registration_agreement["anat"] > 0.7
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.accept
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_from_an_unlocked_install(tmp_path, source):
    if source == "wheel":
        install_with_pip(tmp_path / "env", wheel(tmp_path))
    else:
        install_with_uv(tmp_path / "env", f"git+{ROOT.as_uri()}")
    run_installed(tmp_path, "demo", "out", *SMALL)
    assert set(table(tmp_path / "out/group/scans.tsv").status) == {"included"}
    assert mean_scores(tmp_path / "out", "group", "auc")["steode"] > 0.8
