"""Text tables: the cells that Python's `csv` finds, whole or streamed, wherever the blocks end."""

import csv
import gzip
import io
import random
import subprocess
import sys

import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import delimited, limits
from kimbal_dsl.io.csv_parser import normalize, parse_rows
from kimbal_dsl.io.formats import read, read_batches
from kimbal_dsl.io.options import DataOptions

HEADER = "name,age,class\n"
BODY = "".join(f"Ann {chr(65 + row)}ay,{20 + row},{'no' if row % 3 else 'yes'}\n" for row in range(12))
NUMBERS = "age,dose,class\n" + "".join(f"{20 + row},{row}.5,{row % 2}\n" for row in range(12))


def rows_of(raw):
    columns = (column.to_pylist() for column in raw.columns.values())
    return [[(cell or "").strip(" ") for cell in row] for row in zip(*columns, strict=True)]


def outcome(tables):
    try:
        tables = list(tables())
    except KimbalError as error:
        return error.cause
    rows = [row for raw in tables for row in rows_of(raw)]
    return rows, tables[-1].notes, tables[-1].places(range(len(rows)))


@pytest.fixture
def parse(tmp_path, monkeypatch):
    """A file's rows, notes and lines, or its error, which are the same however it is read."""

    def parse(text, block_sizes=(1, 40), **options):
        path, options = tmp_path / "t.csv", DataOptions(**options)
        path.write_bytes(text.encode())
        whole = outcome(lambda: [read(path, options)])
        for size in block_sizes:
            with monkeypatch.context() as patch:
                patch.setattr(delimited, "_BLOCK_SIZE", size)
                patch.setattr(delimited, "_BLOCK_SIZE_PER_COLUMN", 0)
                assert outcome(lambda: read_batches(path, options)) == whole
        return whole

    return parse


@pytest.mark.parametrize("delimiter", ",;\t|^")
def test_written_cells_come_back_with_their_lines(parse, delimiter):
    cells = ["", "a", "1.5", "Hà Nội", 'say "hi"', '"', "a,b;c|d\te^", "two\nlines", "a\n\nb", "#1", "\\"]
    for seed in range(8):
        rng, text, lines = random.Random(seed), io.StringIO(), []
        writer = csv.writer(
            text,
            delimiter=delimiter,
            lineterminator=rng.choice(["\n", "\r\n"]),
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        )
        rows = [[*rng.choices(cells, k=2), str(row)] for row in range(15)]
        for row in [["p", "q", "n"], *rows]:
            lines.append(f"line {text.getvalue().count(chr(10)) + 1}")
            writer.writerows([row, []] if rng.random() < 0.2 else [row])
        assert parse(text.getvalue(), delimiter=delimiter, header=True, skip=0) == (rows, (), lines[1:])


def test_loose_lines_are_split_as_csv_splits_them():
    rng = random.Random(0)
    for _ in range(1500):
        line = "".join(rng.choices('a ,,""é', k=rng.randint(0, 12))) + "\n"
        rows, unfinished = parse_rows(normalize(line, ","), ",", 1, "")
        [expected] = csv.reader([line], skipinitialspace=True)
        if "\n" in "".join(expected):
            assert unfinished and not rows
        else:
            assert [[cell.strip() for cell in cells] for _, cells in rows] == [list(map(str.strip, expected))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + BODY + "Ann Ma", "line 14 of `t.csv` has 1 cell"),
        (HEADER + BODY + "Ann May,3", "line 14 of `t.csv` has 2 cells"),
        (HEADER + BODY + '"Ann May', "a quote on line 14"),
        (NUMBERS + "32", "line 14 of `t.csv` has 1 cell"),
        (NUMBERS + "#N/A,3\n" + NUMBERS, "line 14 of `t.csv` has 2 cells"),
        (HEADER + BODY + "#1042,3\n" + BODY, "line 14 of `t.csv` has 2 cells"),
        (HEADER + BODY.replace("Ann ", "#") + "#May,3\n", "line 14 of `t.csv` has 2 cells"),
        (HEADER + BODY + "\nA remark in the middle\n" + BODY, "line 15 of `t.csv` has 1 cell"),
        (HEADER + BODY.replace("Ann C", '"Ann C').replace("Ann D", '"Ann D'), "a quote on line 4"),
        (HEADER + BODY.replace("Ann C", '"Ann C').replace("Fay", 'Fay"'), "a quote on line 4"),
    ],
)
def test_a_damaged_row_is_refused_by_its_line(parse, text, message):
    assert message in parse(text)


@pytest.mark.parametrize(
    ("extra", "note"),
    [
        ("# checked, twice\n", "Skipped 1 comment on line 14."),
        ("#checked\n\n# again\n", "Skipped 2 comments, the first on line 14."),
        (HEADER.upper(), "Skipped 1 repeated header on line 14."),
        ("Source: the clinic", "Skipped 1 footnote on line 14."),
        ("\nAnn Ma\nand others, 2024\n", "Skipped 2 footnotes, the first on line 15."),
    ],
)
def test_skipped_lines_are_counted(parse, extra, note):
    assert parse(HEADER + BODY + extra)[:2] == (parse(HEADER + BODY)[0], (note,))


@pytest.mark.parametrize(
    "address", ["12 High St\nFlat 2,Block B,East\nLeeds", "12, High St\nFlat 2, Block B, East\nLeeds, UK"]
)
def test_a_quoted_address_may_have_as_many_commas_as_a_row(parse, address):
    rows, notes, lines = parse(f'{HEADER}Al,"{address}",no\n{BODY}', header=True)
    assert (rows[0], len(rows), notes, lines[1]) == (["Al", address, "no"], 13, (), "line 5")


def test_runs_of_spaces_part_cells_except_in_quotes(parse):
    rows, _, _ = parse(' name \t age\n  "Ann  May"   20 \n""\t21\nBo 22\n')
    assert rows == [["Ann  May", "20"], ["", "21"], ["Bo", "22"]]


@pytest.mark.parametrize("n_rows", [30, 219, 700])
@pytest.mark.parametrize(("label", "error", "n_dropped"), [("", 0, 1), ("", 50, 0), ("Total", 50, 1)])
def test_a_stream_finds_the_same_totals(parse, n_rows, label, error, n_dropped):
    rows = [(f"n{row}", row % 17, row % 5 - 0.5) for row in range(n_rows)]
    rows.append((label, sum(row[1] for row in rows) + error, sum(row[2] for row in rows)))
    text = "name,a,b\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    assert len(parse(text, block_sizes=(100, len(text) - 25))[0]) == len(rows) - n_dropped


def test_a_category_named_total_is_kept_however_far_above_it_first_stands(parse):
    text = "kind,a,b\nTotal,1,2\n" + "part,3,4\n" * 700 + "Total,5,6\n"
    assert len(parse(text, block_sizes=(100,))[0]) == 702


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_too_many_cells_are_refused_before_any_is_kept(tmp_path, monkeypatch, name):
    (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(NUMBERS.encode()))
    monkeypatch.setattr(delimited, "_UNCHECKED_SIZE", 0)
    monkeypatch.setattr(limits, "MAX_CELLS", 36)
    assert read(tmp_path / name, DataOptions()).rows == 12
    monkeypatch.setattr(limits, "MAX_CELLS", 35)
    assert sum(raw.rows for raw in read_batches(tmp_path / name, DataOptions())) == 12
    monkeypatch.setattr(delimited.RowFilter, "keeps", None)
    with pytest.raises(KimbalError, match="more cells than the limit"):
        read(tmp_path / name, DataOptions())


def test_reading_loads_neither_pandas_nor_numba(tmp_path):
    (tmp_path / "t.csv").write_text(f"{NUMBERS}# a comment\n306,72,6\n")
    script = (
        "import pathlib, sys; from kimbal_dsl.io import formats, options\n"
        "assert formats.read(pathlib.Path(sys.argv[1]), options.DataOptions()).rows == 12\n"
        "assert not {'pandas', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "t.csv"], check=True)


def test_a_stream_that_is_abandoned_lets_the_interpreter_exit(tmp_path):
    (tmp_path / "t.csv").write_text(HEADER + BODY * 2000)
    script = (
        "import pathlib, sys; from kimbal_dsl.io import delimited, formats, options\n"
        "delimited._BLOCK_SIZE = 5000\n"
        "stream = formats.read_batches(pathlib.Path(sys.argv[1]), options.DataOptions())\n"
        "next(stream)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "t.csv"], check=True, timeout=60)
