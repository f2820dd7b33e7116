import numpy as np
import pytest

from oilbird.errors import InputError
from oilbird.formats.table import read_table


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return read_table(tmp_path / "log.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time,x,y\n0.5,1.25,-3\n1,2e1,4\n",
        "TIME; X; Y\n0,5; 1,25; -3\n1; 20; 4",
        "time\tx\ty\t\n0.5\t1.25\t−3\t\n1\t20\t4\t\n",
        "# time x y\n  0.5   1.25\t-3  \n\n# a remark\n1 20 4\n",
        "time [s] x [m] y [m]\n0,5 1,25 -3\n1 20 4\n",
        "\ufefftime,x,y\r\n0.5,1.25,-3\r\n,,\r\n1,20,4\r\n",
        '"time","x","y"\n"0,5","1,25","-3"\n"1","20","4"\n',
        "Drive 7, in fog\n\ntime,x,y,\n0.5,1.25,-3,\n1,20,4,\n",
        "time,x,y\n# wet, dark, cold, late\n0.5,1.25,-3\n1,20,4\n",
        "time,x,y\ns,m,m\n0.5,1.25,-3\n1,20,4\n",
        "```\n%time,x,y\n0.5 1.25 -3\n1 20 4\n```\n",
    ],
)
def test_every_spelling_gives_the_same_table(table, text):
    read = table(text)
    assert read.numbers().tolist() == [[0.5, 1.25, -3], [1, 20, 4]]
    assert [read.find(name) for name in ("time", "X", "y", "z")] == [0, 1, 2, None]


def test_columns_that_nobody_reads_may_hold_anything(table):
    read = table('t,x,zone,y,z,note\n1,2,30U,3,4,\n2,5,"30 U, north",6,7,\n')
    assert read.numbers(1, 3, 4).tolist() == [[2, 3, 4], [5, 6, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x,y\n1,2,3\n\n2,oops,3\n", "line 4: column 2 holds 'oops'"),
        ("1,2,3\n2,nan,3\n", "line 2: column 2 holds 'nan'"),
        ("1,2,3\n2,,3\n", "line 2: column 2 holds nothing"),
        ("#REF!,2,3\n2,2,3\n", "line 1: column 1 holds '#REF!'"),
        ("1 2 3\n2 2 3\n3 2", "line 3: expected 3 columns, found 2"),
        ("1 2 3\n2 2 3 4\n3 2 3", "line 2: expected 3 columns, found 4"),
        ("t,x,y\n0,5,1,25,3,5\n", "line 1: 3 names for 6 columns"),
        ("0.5;1,234\n1.5;1,240\n", "line 1: ',' in 1,234 may group thousands"),
        ("0,5;1.234\n1,5;1.240\n", "line 1: '.' in 1.234 may group thousands"),
        ("time,x\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_errors_name_file_and_line(table, text, message):
    with pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        table(text).numbers()


@pytest.mark.parametrize("text", ["n/a,3\n1,4\n2,5", "a,b,c\n0,(1),(2)\n1,2,3\n2,3,4"])
def test_a_damaged_first_row_is_not_taken_for_a_title(table, text):
    with pytest.raises(InputError, match="plain number"):
        table(text).numbers()


def test_binary_and_missing_files_are_expected_failures(tmp_path):
    (tmp_path / "scan.png").write_bytes(b"\x89PNG\xff")
    for name in ("scan.png", "absent.txt"):
        with pytest.raises(InputError, match=name):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("column", "first_ns", "step_ns"),
    [
        ("1628184886.551599081 1628184886.801599082", 1628184886551599081, 250000001),
        ("1.628184886551599081e9 1.628184886801599081e9", 1628184886551599081, 250000000),
        ("1628184886551 1628184886801", 1628184886551000000, 250000000),
        ("1628184886551599 1628184886801599", 1628184886551599000, 250000000),
        ("1628184886551599081 1628184886801599082", 1628184886551599081, 250000001),
        ("0 0.25", 0, 250000000),
        ("0 250", 0, 250000000),
        ("0 250000", 0, 250000000),
        ("1000000000 1000250000", 10**12, 250000000),  # µs since boot, as large as UNIX seconds
        ("1000000000000 1000250000000", 10**12, 250000000),
        ("time[ms] 0 5", 0, 5000000),
        ("t_us 0 1", 0, 1000),
        ("time(ns) 7 9", 7, 2),
        ("time ms 0 5", 0, 5000000),
        ("timestamps 0 1", 0, 10**9),
    ],
)
def test_stamps_are_exact_in_any_unit(table, column, first_ns, step_ns):
    times = table(column.replace(" ", "\n")).times_ns()
    assert times.dtype == np.int64
    assert times.tolist() == [first_ns, first_ns + step_ns]


def test_an_ambiguous_unit_is_asked_for(table):
    read = table("0 1\n5 1\n10 1\n")
    with pytest.raises(InputError, match="could be in s or ms; name the unit"):
        read.times_ns()
    assert read.times_ns(unit="ms")[-1] == 10**7
