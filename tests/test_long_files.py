"""Below its first rows a file's plain numbers are parsed as they are read, with the same result."""

import itertools

import numpy as np
import pytest

import fastvfa as fv
from fastvfa.data.tables import csv_file, source

pytestmark = pytest.mark.once


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads files whose rows are separated by spaces, and in which the first rows are two."""
    monkeypatch.setattr(source, "FIRST_ROWS", 2)

    def read(*files, **changes):
        for number, rows in enumerate(files):
            (tmp_path / f"{number}.csv").write_text(rows.replace(" ", "\n"), newline="")
        names = {"obs": "x", "ends": "terminated"} | changes
        return fv.Transitions.from_table(tmp_path / "*.csv", **names)

    return read


@pytest.mark.parametrize(
    ("rows", "obs"),
    [
        ("x,reward 0.5,0 1,0 , 1.200,0 True,0", [0.5, 1, 1.2, 1]),
        ("x,reward 1,0 3,0 NA,0 nan,0", [[1, 0], [3, 0], [2, 1], [2, 1]]),
        ('x,reward 1,0.5 2,0 "1,234",0', [1, 2, 1234]),
        ("x;reward 1;0,5 2;0 1.234;0 1,234;0", [1, 2, 1234, 1.234]),
        ("x;reward 1;0 2;0 1.234;0 3;0,5", [1, 2, 1234, 3]),
        ("x,reward 07,0 1.5,0 a,0 b,0 c,0", [1, 0, 2, 3, 4]),
    ],
)
def test_a_later_cell_may_change_how_its_column_is_read(read, rows, obs):
    assert read(rows).obs.tolist() == obs


@pytest.mark.parametrize(
    ("rows", "changes", "cause"),
    [
        ("x,reward 0.5,0 1,0 , 2,-inf", {}, "row 4, column 'reward': cannot read '-inf'"),
        ("x;reward 1;0 2;0 1.234;0", {}, "row 3, column 'x'.*set decimal"),
        ('x,reward 0.5,"0,5" 1,0 2,0', {}, "row 1, column 'reward': cannot read '0,5'"),
        ("x,reward,d 0,0,no 1,0,1 2,0,2", {"terminated": "d"}, "row 3, column 'd'.*read '2'"),
        ("x,reward,e 0,0,1 1,0,1 2,0,", {"episode": "e"}, "row 3, column 'e': the cell is empty"),
        ("x,reward 0,0 1,0 2,0,7", {}, "row 3: it has more or fewer cells"),
        ("x,reward 0,0 1,0 9007199254740992,0 9007199254740993,0", {}, "the same as float64"),
    ],
)
def test_a_later_fault_is_named_with_its_place(read, rows, changes, cause):
    with pytest.raises(ValueError, match=cause):
        read(rows, **changes)


def test_labels_keep_their_spelling(read):
    data = read("x,reward,e 0,0,7 1,0,7 2,0,07", episode="e", action="e")
    assert (data.terminated.tolist(), data.action.tolist()) == ([0, 1, 1], [7, 7, 7])


def test_a_column_of_next_obs_is_read_as_that_of_obs(read):
    data = read("x,y,reward a,1,0 b,2,0 c,a,0 c,b,0", next_obs="y", ends="truncated")
    assert data.obs_encoding.categories == [["1", "2", "a", "b", "c"]]
    assert data.next_obs.tolist() == [0, 1, 2, 3]


def test_the_files_of_a_glob_may_be_parsed_differently(read):
    files = "x;reward;e;t 1;0,5;7;10 0;0;7;9", "x;reward;e;t 1.200;0;a;1 2;0;7;10,5"
    data = read(*files, episode="e", time="t", decimal=",")
    assert (data.obs.tolist(), data.terminated.tolist()) == ([0, 1, 2, 1200], [0, 0, 1, 1])


def test_rows_below_many_empty_ones_are_kept(tmp_path):
    (tmp_path / "log.csv").write_text("x,reward\n1.5,0\n" + ",\n" * 10_000 + "2,1\n")
    data = fv.Transitions.from_table(tmp_path / "log.csv", obs="x", ends="terminated")
    assert np.c_[data.obs, data.reward].tolist() == [[1.5, 0], [2, 1]]


@pytest.mark.parametrize(
    "later",
    [
        *(
            f"{cell},3"
            for cell in ["", "NA", "true", "nan", "+2", ".5", "5.", "1e3", "1_000", "007"]
        ),
        *(f"{cell},3" for cell in ["\t2", "2\xa0", "0x10", "1e999", "−2", "2x", "1'000", "1d3"]),
        *["2", "2,", "2,3,", "2,3,4", ",", "", "2,3\r", "2;3", "\n\n2,inf"],
    ],
)
def test_a_later_row_means_the_same_as_among_the_first(read, monkeypatch, later):
    def outcome():
        try:
            data = read(f"x,reward 0.5,0 1.5,1 4,2 {later} 6,4")
        except ValueError as error:
            return str(error)
        return data.obs.tolist(), data.reward.tolist()

    below = outcome()
    monkeypatch.setattr(source, "FIRST_ROWS", 100)
    assert below == outcome()


@pytest.mark.parametrize("length", [100_000, 255_000, 3_000_000])
def test_a_long_row_may_come_after_many_short_ones(read, length):
    short = " ".join(f"{row}.5,1,a" for row in range(30_000))
    data = read(f"x,reward,note {short} 7,2,{'b' * length} 8,3,c")
    assert (len(data), data.reward.sum()) == (30_002, 30_005)


@pytest.mark.parametrize("title", ["", "title\n", "title\r\n"])
@pytest.mark.parametrize("breaks", [*itertools.product(["\n", "\r\n", "\r"], repeat=3)], ids=repr)
def test_mixed_line_breaks_lose_no_row(read, title, breaks):
    header, early, late = breaks
    rows = [f"{row}.5,1{early if row < 4 else late}" for row in range(8)]
    data = read(f"{title}x,reward{header}{''.join(rows)}")
    assert data.obs.tolist() == [row + 0.5 for row in range(8)]


@pytest.mark.parametrize("line_break", ["\n", "\r\n"], ids=repr)
@pytest.mark.parametrize("title", ["", "title"])
def test_a_row_may_straddle_two_buffers_anywhere(read, monkeypatch, line_break, title):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 256)
    # Each row has 13 or 15 bytes, so the ends of the 2,048-byte buffers fall at every place in one.
    rows = [f"{row}.5,1,é{'a' * len(line_break)}" for row in range(1_000, 4_000)]
    lines = [title] * bool(title) + ["x,reward,note", *rows, ""]
    assert read(line_break.join(lines)).obs.tolist() == [row + 0.5 for row in range(1_000, 4_000)]
