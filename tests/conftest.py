import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ |= {"NIPYPE_NO_ET": "1"}
os.environ |= {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}  # tests run side by side
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The real test data. CI must have it; elsewhere the tests that need it skip."""
    if folder := os.environ.get("STEODE_TEST_DATA"):
        return Path(folder).absolute()
    return lacking("STEODE_TEST_DATA")


@pytest.fixture(scope="session")
def cache(data, tmp_path_factory):
    """An atlas cache, filled as the docs say."""
    folder = tmp_path_factory.mktemp("cache")
    shutil.copytree(data / "atlases/glasser", folder / "glasser")
    (folder / "schaefer_2018").mkdir()
    for size in (100, 400):
        stem = folder / f"schaefer_2018/Schaefer2018_{size}Parcels_17Networks_order"
        for old, new in (
            (".tsv", ".txt"),
            (".gz", "_FSLMNI152_2mm.nii.gz"),
            (".nii", ".dlabel.nii"),
        ):
            shutil.copy(next(data.glob(f"atlases/schaefer/*-{size}Parcels*{old}")), f"{stem}{new}")
    return folder


def lacking(what):
    (pytest.fail if os.environ.get("STEODE_NO_SKIP") else pytest.skip)(f"needs {what}")
