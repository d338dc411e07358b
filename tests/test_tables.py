import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import loadmat, savemat

from steode.arrays import read_numbers
from steode.errors import InputError
from steode.files import whole
from steode.matrices import series, structural, write_matrix, write_series
from steode.regions import numbered, read_regions
from steode.tables import read_table, write_table

CLEAN = "participant_id\tage\tgroup\n007\t21.5\tpatient one\n008\tn/a\tcontrol\n"
SAVED = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "My study, 2020\n\n" + CLEAN.replace("\n", "\n\t\t\n"),
    "case and spaces": CLEAN.replace("participant_id", "Participant ID").replace("\t", " \t "),
    "empty columns": "".join(f"\t{line}\t\n" for line in CLEAN.splitlines()),
}


def read_series(path, names):
    return series(read_numbers(path), numbered(path, list(names)))


def read_structural(path, names):
    return structural(read_numbers(path), numbered(path, list(names)))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.tsv").write_text(text, encoding="utf-8", newline="")
        return tmp_path / "file.tsv"

    return save


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved, text):
    table = read_table(saved(text), "participant_id")
    assert table.text("participant_id") == ["007", "008"]
    assert table.text("group") == ["patient one", "control"]
    np.testing.assert_array_equal(table.numbers("age"), [21.5, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id;age\na;1,234\nb;2,500\n", "decimals or thousands"),
        ("id\tage\na\t12 years\n", "'12 years' is not a number"),
        ("id\tage\na\t1\t2\n", "line 2: 3 cells"),
        ("id\tage\tAge\na\t1\t2\n", "two columns"),
        ("id\tages\na\t1\n", "Did you mean 'ages'"),
        ("id\tsex\na\t1\n", "Choose another, such as 'sex', 'id'"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"file.tsv.*{cause}"):
        read_table(saved(text), "id").numbers("age")


@given(arrays(float, (4, 3), elements=st.floats(-1e6, 1e6) | st.just(np.nan)))
def test_series_survive_writing(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("series") / "series.tsv"
    write_series(path, values, ["a b", "c,d", "é"])
    read, _, names, _ = read_numbers(path)
    assert names == ["a b", "c,d", "é"]
    np.testing.assert_allclose(read, values, rtol=1e-9)


def test_numbered_headers_and_index_columns_are_not_data(tmp_path):
    values = np.random.default_rng(0).random((6, 4))
    for options in ({}, {"index": False}, {"index": False, "header": False}):
        pd.DataFrame(values).to_csv(tmp_path / "a.csv", **options)
        np.testing.assert_allclose(read_numbers(tmp_path / "a.csv")[0], values)


def test_regions_are_matched_by_name_or_refused(saved):
    path = saved("b\ta\n1.5\t2\n3\t4\n")
    assert read_series(path, ["a", "b"]).tolist() == [[2, 1.5], [4, 3]]
    with pytest.raises(InputError, match="no column for region 'c'"):
        read_series(path, ["a", "c"])
    with pytest.raises(InputError, match="there are 3 regions"):
        read_series(path, ["a", "b", "c"])


def test_a_triangle_is_mirrored_and_reordered(tmp_path):
    write_matrix(tmp_path / "m.tsv", np.array([[9.0, 1, 2], [0, 9, 3], [0, 0, 9]]), "cab")
    assert read_structural(tmp_path / "m.tsv", "abc").tolist() == [[0, 3, 1], [3, 0, 2], [1, 2, 0]]


def test_what_mrtrix_and_probtrackx_write(saved):
    upper = saved(
        "# command_history: tck2connectome a.tck b.mif c.csv (version=3.0.3)\n7,1,2\n0,7,3\n0,0,7\n"
    )
    assert read_structural(upper, "abc").tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    directed = saved("0  10  4  \n20  0  0  \n2  6  0  \n")
    assert read_structural(directed, "abc").tolist() == [[0, 15, 3], [15, 0, 3], [3, 3, 0]]


@given(st.integers(0, 2**16), st.integers(5, 30), st.sampled_from(["npy", "csv", "named", "mat"]))
def test_a_series_may_lie_either_way_round(tmp_path_factory, seed, frames, form):
    values = np.random.default_rng(seed).standard_normal((frames, 4)).cumsum(axis=0)
    for stored in (values, values.T):
        path = tmp_path_factory.mktemp("way") / f"s.{form}"
        if form == "named":
            frame = pd.DataFrame(values[:, ::-1], columns=list("dcba"))
            (frame.to_csv(path, index=False) if stored is values else frame.T.to_csv(path))
        else:
            save = {"npy": np.save, "csv": np.savetxt, "mat": lambda p, x: savemat(p, {"x": x})}
            save[form](path, stored)
        np.testing.assert_allclose(read_series(path, "abcd"), values)


def test_a_square_series_must_show_which_way_time_runs(tmp_path):
    values, path = (
        np.random.default_rng(0).standard_normal((40, 40)).cumsum(axis=0),
        tmp_path / "s.npy",
    )
    names = [f"{n}x" for n in range(40)]
    np.save(path, values)
    np.testing.assert_array_equal(read_series(path, names), values)
    for wrong, cause in ((values.T, "which way time runs"), (np.corrcoef(values), "symmetric")):
        np.save(path, wrong)
        with pytest.raises(InputError, match=cause):
            read_series(path, names)


def test_codes_in_a_header_are_matched_to_indices(saved):
    found = read_numbers(saved("#30\t#10\t#20\n3.5\t1.5\t2.5\n6.5\t4.5\t5.5\n"))
    regions = [{"index": index, "name": f"{index}x"} for index in (10, 20, 30)]
    assert series(found, regions)[0].tolist() == [1.5, 2.5, 3.5]
    regions[0]["index"] = 11
    with pytest.raises(InputError, match="no column for region"):
        series(found, regions)


def test_matlab_variables(data, tmp_path):
    several, single = (data / f"formats/tables/btc_{name}.mat" for name in ("FC", "SC"))
    np.testing.assert_array_equal(read_numbers(single).values, loadmat(single)["SCthrAn"])
    expected = loadmat(several)["CON01T1_ROIts_DK68"]
    np.testing.assert_array_equal(read_numbers(several, "CON01T1_ROIts_DK68").values, expected)
    with pytest.raises(InputError, match=r"CON01T1_ROIts_DK68 \(180 x 68\).*Name the one"):
        read_numbers(several)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["scan/series"] = expected.T
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    np.testing.assert_array_equal(
        read_numbers(tmp_path / "new.mat", "scan.series").values, expected
    )


def test_real_files_match_numpy(data):
    for name, skip in (("CMU_a_0050642_rois_ho.1D", 1), ("hcp_counts_space_separated.csv", 0)):
        path = data / "formats/tables" / name
        np.testing.assert_array_equal(read_numbers(path)[0], np.loadtxt(path, skiprows=skip))


def test_text_cannot_become_a_formula(tmp_path):
    write_table(tmp_path / "t.tsv", ["name", "value"], [["=1+1", -2.0], ["-3", None]])
    assert (tmp_path / "t.tsv").read_text() == "name\tvalue\n'=1+1\t-2\n-3\tn/a\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "out.txt"
    target.write_text("old")

    def fail():
        with whole(target) as path:
            path.write_text("half")
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        fail()
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_regions_that_share_a_name_are_told_apart(data, saved):
    names = [region["name"] for region in read_regions(data / "cohorts/abide/regions.tsv")]
    assert (len(set(names)), names[26]) == (110, "R_Subcallosal_Cortex_27")
    regions = read_regions(saved("index,name\n1,a\n2,b\n3,a"))
    assert series(read_numbers(saved("a,b,a\n1.5,2,3\n4,5,7")), regions)[1].tolist() == [4, 5, 7]
    with pytest.raises(InputError, match="no column for region 'a_1'"):
        series(read_numbers(saved("a,a,b\n1.5,2,3\n4,5,7")), regions)
