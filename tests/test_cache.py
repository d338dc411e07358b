"""A rerun gives a fresh run's results, and does only the work whose cache key changed."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steode.discovery.plan import make_plan
from steode.wiring import keys
from steode.wiring.tasks import TaskTable
from tests.helpers import ROOT, planned, snakemake, stamps, swap_files
from tests.test_reruns import people

PREDICTION = {"phenotypes": "group", "models": "svm", "training": {"folds": 2}}


class Study:
    """A manifest with series and structural matrices, and the edits that a user makes to it."""

    def __init__(self, root, seed=0, **config):
        self.root, self.rng = root, np.random.default_rng(seed)
        self.inputs, self.working_directory = root / "inputs", root / "work0"
        self.inputs.mkdir()
        self.rows, self.created_count = [], 0
        self.config = {"manifest": self.inputs / "manifest.tsv", "output_dir": root / "results"}
        self.config |= config
        for _ in range(12):
            self.add_person()

    @property
    def results(self):
        return self.config["output_dir"]

    def run(self, *arguments, **options):
        pd.DataFrame(self.rows).to_csv(self.config["manifest"], sep="\t", index=False)
        return snakemake(self.working_directory, self.config, *arguments, **options)

    def plan(self, *arguments):
        return planned(self.working_directory, self.config, *arguments)

    def _write_matrix(self, path):
        counts = self.rng.integers(100, 499, (6, 6))
        np.savetxt(path, counts + counts.T, fmt="%d")

    def add_person(self):
        name = f"{self.created_count:03d}"
        self.created_count += 1
        np.save(self.inputs / f"{name}.npy", people(self.created_count)[-1])
        self._write_matrix(self.inputs / f"{name}.txt")
        row = {"participant_id": name, "timeseries": f"{name}.npy", "structural": f"{name}.txt"}
        self.rows.append(row | {"tr": 2, "group": "ab"[self.created_count % 2]})
        return {name}

    def _pick_names(self, count):
        return self.rng.choice([row["participant_id"] for row in self.rows], count, replace=False)

    def remove_person(self):
        self.rows.pop(0)
        return set()

    def correct_matrix_with_the_same_size_and_time(self):
        (name,) = self._pick_names(1)
        status = (path := self.inputs / f"{name}.txt").stat()
        self._write_matrix(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        return {name}

    def replace_series_by_an_older_file(self):
        (name,) = self._pick_names(1)
        np.save(path := self.inputs / f"{name}.npy", self.rng.standard_normal((100, 6)))
        os.utime(path, (1e9, 1e9))
        return {name}

    def swap_series(self):
        names = self._pick_names(2)
        swap_files(*(self.inputs / f"{name}.npy" for name in names))
        return set(names)

    def delete_series_output(self):
        names = [row["participant_id"] for row in self.rows]
        for name in self.rng.permutation(names):
            for path in self.results.glob(f"sub-{name}/func/*_timeseries.tsv"):
                path.unlink()
                return {name}
        return None

    def change_filter(self):
        self.config["denoise"] = {"high_pass": round(self.rng.uniform(0.01, 0.05), 4)}
        return {row["participant_id"] for row in self.rows}

    def swap_labels(self):
        self.rows[0]["group"], self.rows[1]["group"] = self.rows[1]["group"], self.rows[0]["group"]
        return set()

    def change_working_directory(self):
        self.working_directory = self.root / f"work{self.rng.integers(1, 10**9)}"
        return set()

    def move_outputs(self):
        """The copies get new modification times, and the originals are gone."""
        copy = self.root / f"results{self.rng.integers(10**9)}"
        shutil.copytree(self.results, copy, copy_function=shutil.copy)
        shutil.rmtree(self.results)
        self.config["output_dir"] = copy
        return set()

    def read_tables(self, results):
        paths = list(results.glob("group/**/*.tsv"))
        for row in self.rows:
            paths += results.glob(f"sub-{row['participant_id']}/**/*.tsv")
        return {str(path.relative_to(results)): path.read_bytes() for path in paths}

    def assert_equal_to_fresh_run(self, *targets):
        fresh = self.root / "fresh"
        shutil.rmtree(fresh, ignore_errors=True)
        snakemake(self.working_directory, self.config | {"output_dir": fresh}, *targets)
        assert self.read_tables(self.results) == self.read_tables(fresh)


EDITS = [
    Study.add_person,
    Study.remove_person,
    Study.correct_matrix_with_the_same_size_and_time,
    Study.replace_series_by_an_older_file,
    Study.swap_series,
    Study.delete_series_output,
    Study.change_filter,
    Study.swap_labels,
    Study.change_working_directory,
    Study.move_outputs,
]


def list_file_times(results):
    times = stamps(results, "sub-*/**/*")
    return {path.relative_to(results): mtime for path, mtime in times.items()}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.accept) for seed in range(1, 5))]
)
def test_random_edits_and_partial_targets_end_in_a_fresh_runs_results(tmp_path, seed):
    study = Study(tmp_path, seed, **PREDICTION)
    study.run("connectomes", "prediction")
    for edits in np.array_split(study.rng.permutation(EDITS), 3):
        expected_people = set().union(*(edit(study) for edit in edits))
        expected_people &= {row["participant_id"] for row in study.rows}
        before = list_file_times(study.results)
        study.run("connectomes")
        after = list_file_times(study.results)
        rewritten = {path.parts[0] for path in after if after[path] != before.get(path)}
        assert rewritten == {f"sub-{name}" for name in expected_people}, edits
    study.run("prediction")
    assert study.plan("prediction") == {}
    study.assert_equal_to_fresh_run("connectomes", "prediction")


def test_report_and_dry_run_keep_to_their_own_files(tmp_path):
    study = Study(tmp_path)
    foreign_paths = [study.results / name for name in ("group/figure.svg", "report.json")]
    foreign_paths[0].parent.mkdir(parents=True)
    for path in foreign_paths:
        path.write_text("the user's")
    assert "Report: " in study.run()
    assert all(path.read_text() == "the user's" for path in foreign_paths)

    study.move_outputs()
    study.change_working_directory()
    assert study.plan() == {}
    study.config["effective"] = {"lag": 4}
    assert study.plan() == {"networks": 1, "pages": 1, "report": 1}  # var, and not ratio

    study.delete_series_output()
    before = stamps(study.results)
    assert "series" in study.plan()
    assert stamps(study.results) == before

    printed = study.run("connectomes")
    assert "Report: " not in printed
    assert "report.html is out of date" in printed
    assert [path.name for path in tmp_path.glob("work*/.snakemake/steode/*")] == ["trigger"] * 2

    os.utime(study.results / "report.html", (time.time() + 3600,) * 2)
    assert "report.html: is out of date, but its modification time" in study.run(check=False)


def compute_demo_keys():
    tasks = TaskTable(make_plan({"demo": {"people": 12, "raw": 1}}))
    cache_keys = keys.CacheKeys("results", tasks.find_producer, uses_conda=False)
    jobs = {
        "anatomy": {"scan": "sub-sim01/anat/sub-sim01"},
        "series": {"batch": "1of1"},
        "report": {},
    }
    return {rule: cache_keys.get_key(tasks.get_task(rule, job)) for rule, job in jobs.items()}


@pytest.mark.parametrize(
    ("library", "expected_rules"),
    [
        ("numpy", {"anatomy", "series", "report"}),
        ("picsl-greedy", {"anatomy", "series", "report"}),
        ("nipype", {"series", "report"}),
        ("plotly", {"report"}),
    ],
)
def test_library_upgrade_changes_the_keys_that_depend_on_it(monkeypatch, library, expected_rules):
    before, get_version = compute_demo_keys(), keys.get_library_version
    monkeypatch.setattr(
        keys,
        "get_library_version",
        lambda name, **options: "99" if name == library else get_version(name, **options),
    )
    after = compute_demo_keys()
    assert {rule for rule in before if before[rule] != after[rule]} == expected_rules


def test_conda_jobs_are_keyed_by_the_environments_pins():
    pinned = keys.get_library_version("torch", uses_conda=True)
    assert f"\ntorch=={pinned}\n" in (ROOT / "requirements.lock").read_text()


def test_only_executable_code_changes_a_code_version(tmp_path):
    for name in ("workflow", "steode_model"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))

    def compute_digest():
        code = "from steode.wiring.codeversion import *; print(compute_code_version('anatomy'))"
        env = os.environ | {"PYTHONPATH": f"{tmp_path / 'workflow'}:{tmp_path}"}
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env)

    def append_line(name, line):
        with (tmp_path / "workflow/steode" / name).open("a") as file:
            file.write(f"{line}\n")

    original = compute_digest()
    append_line("imaging/linear.py", '# A comment.\n"""A docstring."""')
    append_line("report/figures.py", "LIMIT = 1")
    assert compute_digest() == original
    append_line("imaging/linear.py", "HISTOGRAM_BINS = 64")
    assert compute_digest() != original


@given(
    st.sampled_from([1, 5000, keys.MAX_HASHED_BYTES, 3 * keys.MAX_HASHED_BYTES]), st.floats(0, 1)
)
def test_file_signature_changes_with_any_byte(tmp_path_factory, size, position):
    path, content = tmp_path_factory.getbasetemp() / "input.bin", bytearray(size)
    path.write_bytes(content)
    os.utime(path, (2e9, 2e9))
    before = keys.compute_file_signature(str(path))
    content[round(position * (size - 1))] = 1
    path.write_bytes(content)
    os.utime(path, (2e9, 2e9) if size <= keys.MAX_HASHED_BYTES else (1e9, 1e9))
    assert keys.compute_file_signature(str(path)) != before
