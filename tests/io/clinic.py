"""A small clean table, for tests to write in other forms."""

import csv
import io
from dataclasses import replace

from numpy.testing import assert_array_equal

HEADER = ["tuổi", "income", "town", "relapse"]
ROWS = [
    [
        str(20 + i * 7 % 31),
        f"{900 + i * 313.25:.2f}",
        ("Huế", "Hà Nội", "Vinh")[i % 3],
        "no" if i % 4 else "yes",
    ]
    for i in range(24)
]


def written(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def assert_same(ours, clean):
    assert (replace(ours.table.schema, decimal=None), ours.report.rows) == (
        clean.table.schema,
        clean.report.rows,
    )
    assert_array_equal(ours.table.X, clean.table.X)
    assert_array_equal(ours.table.y, clean.table.y)


CLEAN = written()
TOP, BODY = CLEAN.split("\n", 1)
