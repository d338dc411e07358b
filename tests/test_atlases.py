"""The atlases, from packages and from a filled cache, and CIFTI."""

import re

import nibabel as nib
import numpy as np
import pytest

from steode.atlases import builtin
from steode.atlases import cache as fetching
from steode.atlases.freesurfer import DK82
from steode.cli import main
from steode.errors import InputError
from steode.imaging import nifti, template
from steode.imaging.grids import resample
from steode.imaging.parcellation import located
from tests.helpers import table
from tests.simulated import write_dtseries


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(fetching, "urlopen", refuse)


def described(name, cache):
    found = builtin.load(name, cache, surface=False)
    return located(found.labels, found.regions, name)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("dk82", 82),
        ("conn132", 132),
        ("glasser360", 360),
        ("schaefer100", 100),
        ("schaefer400", 400),
    ],
)
def test_every_region_has_a_side_a_place_and_a_network(cache, name, size):
    labels, regions = described(name, cache)
    assert len(regions) == len(np.unique(labels.data)) - 1 == size
    for region in regions:
        assert {"L": region["x"] < 0, "R": region["x"] > 0, "B": abs(region["x"]) < 5}[
            region["hemisphere"]
        ]
        assert region["network"] in builtin.NETWORKS.values()
    visual = [region["y"] for region in regions if region["network"] == "visual"]
    assert max(visual) < -25


def test_conn132_has_conns_names_in_its_order(data):
    lines = (data / "atlases/conn132/region_names.txt").read_text().splitlines()
    names = [
        region["name"].lower() for region in builtin.load("conn132", data, surface=False).regions
    ]
    assert names == [line.split("(")[0].strip().lower() for line in lines]


def test_dk82s_networks_are_those_that_it_overlaps_most(cache):
    schaefer, parcels = described("schaefer400", cache)
    network = np.array(["", *(parcel["network"] for parcel in parcels)])[schaefer.data]
    labels, regions = described("dk82", cache)
    pairs = (resample(labels, schaefer, order=0).data - 1) % 41 + 1
    inside = (resample(labels, schaefer, order=0).data > 0) & (network != "")
    for region in regions[:34]:
        names, sizes = np.unique(network[inside & (pairs == region["index"])], return_counts=True)
        assert region["network"] == names[sizes.argmax()]


def test_aal90_is_the_cerebrum_of_a_cached_aal(tmp_path):
    """A simulated stand-in for AAL's files, in their layout."""
    folder, codes = tmp_path / "aal_SPM12/aal/atlas", 2001 + 10 * np.arange(116)
    folder.mkdir(parents=True)
    nifti.Volume(codes.reshape(4, 29, 1).astype(np.int16), np.eye(4)).save(folder / "AAL.nii")
    rows = (
        f"<label><index>{c}</index><name>A{c}_{'LR'[n % 2]}</name></label>"
        for n, c in enumerate(codes)
    )
    (folder / "AAL.xml").write_text(f"<atlas><data>{''.join(rows)}</data></atlas>")
    labels, regions = described("aal90", tmp_path)
    assert np.unique(labels.data)[1:].tolist() == codes[:90].tolist()
    assert [regions[n]["network"] for n in (0, 36, 42, 66)] == [
        "somatomotor",
        "subcortical",
        "visual",
        "default mode",
    ]  # precentral, hippocampus, calcarine, precuneus


@pytest.mark.parametrize("name", ["aal90", "glasser360", "schaefer700"])
def test_an_offline_machine_is_told_what_to_copy_where(tmp_path, name):
    with pytest.raises(
        InputError, match=rf"(?s)https://\S+\s+to {re.escape(str(tmp_path))}.*atlas_cache"
    ):
        builtin.load(name, tmp_path, surface=False)


def test_freesurfers_codes_name_the_same_regions(data):
    names = table(data / "formats/fmriprep/v24.1.1/desc-aparcaseg_dseg.tsv").set_index("index").name
    for code, region in zip(DK82, template.dk82()[1], strict=True):
        side, _, name = names[code].lower().removeprefix("ctx-").partition("-")
        assert region["name"].lower().startswith(f"{side[0]}_{name.replace('-', '')}")


@pytest.mark.parametrize("pattern", ["glasser/*.dlabel.nii", "schaefer/*-100Parcels*.dlabel.nii"])
def test_cifti_means_follow_vertices_and_not_positions(data, tmp_path, pattern):
    dlabel, run = next(data.glob(f"atlases/{pattern}")), tmp_path / "a.dtseries.nii"
    size = 360 if "glasser" in pattern else 100
    truth = np.random.default_rng(0).normal(100, 1, (12, size))
    write_dtseries(run, dlabel, truth, blank=[7])
    assert main(["timeseries", str(run), str(dlabel), "-o", str(tmp_path / "out.tsv")]) == 0
    found, truth[:, 6] = table(tmp_path / "out.tsv"), np.nan
    np.testing.assert_allclose(found, truth, rtol=1e-6)
    assert found.columns[0] in ("R_V1_ROI", "17Networks_LH_VisCent_ExStr_1")


def test_cifti_faults_are_named(data, tmp_path, capsys):
    dlabel, run = next(data.glob("atlases/glasser/*.dlabel.nii")), tmp_path / "a.dtseries.nii"
    command = ["timeseries", str(run), str(dlabel), "-o", str(tmp_path / "out.tsv")]
    write_dtseries(run, dlabel, np.random.default_rng(0).random((4, 360)))
    run.write_bytes(run.read_bytes()[:-500_000])
    assert main(command) == 1
    coarse = nib.cifti2.BrainModelAxis.from_surface(np.arange(99), 99, "cortex_left")
    nib.Cifti2Image(np.ones((4, 99)), (nib.cifti2.SeriesAxis(0, 1, 4), coarse)).to_filename(run)
    assert main(command) == 1
    assert re.search("(?s)ends early.*another mesh", capsys.readouterr().err)
