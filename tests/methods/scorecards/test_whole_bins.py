"""Bins of whole numbers are shown as the values that they hold."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.loans import answers, on_rows

CARD = """outcome bad: no, yes
predict yes from 2
column n
  <= 0 0
  > 0 and <= 1 +1
  > 1 and <= {cut} +2
  > {cut} +3
  missing +4
read n as number, decimals={decimals}
"""


def shown(kimbal, text):
    Path("a.card").write_text(text)
    return re.findall(r"^(?:n| ) +(\S.*?)  +\+?(\d)\b", kimbal("rules", "a.card").out, re.M)


def test_each_count_gets_the_points_of_the_line_that_names_it(kimbal):
    lines = dict(shown(kimbal, CARD.format(cut=4, decimals=0)))
    assert lines == {"0 or less": "0", "1": "1", "2 to 4": "2", "5 or more": "3", "missing": "4"}
    done = on_rows(
        kimbal, "predict", pd.DataFrame({"n": [0, 1, 2, 4, 4.5, 5]}), "--reasons", 1, model="a.card"
    )
    assert answers(done).points.tolist() == [0, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(("cut", "decimals"), [(4, 1), (4.5, 0)])
def test_fractions_keep_their_cuts(kimbal, cut, decimals):
    assert (f"> {cut}", "3") in shown(kimbal, CARD.format(cut=cut, decimals=decimals))


@pytest.mark.parametrize(("cut", "middle"), [(1996, "1996"), (2500, "> 1995 and <= 2500")])
def test_years_are_whole_and_amounts_keep_their_cuts(kimbal, cut, middle):
    text = f"outcome bad: no, yes\npredict yes from 2\ncolumn n\n <= 1995 0\n > 1995 and <= {cut} +1\n"
    assert (middle, "1") in shown(kimbal, text + f" > {cut} +2\nread n as number, decimals=0\n")


@pytest.mark.parametrize(("least", "scale", "first"), [(0, 1, "0"), (0, 5000, "0"), (-1, 1, "-1 or less")])
def test_a_count_has_no_line_for_less_than_nothing(kimbal, least, scale, first):
    n = np.tile(np.arange(least, 5), 100)
    pd.DataFrame({"n": n * scale, "bad": n > 0}).to_csv("t.csv", index=False)
    kimbal("run", "-e", 'data "t.csv"(target=bad, positive=true, keep=[n]) | mine scorecard', "--out", "r")
    assert re.search(r"^n +(\S.*?)  ", kimbal("rules", "r").out, re.M)[1] == first


def test_a_flag_is_0_or_1(kimbal):
    text = "outcome bad: no, yes\npredict yes from 2\ncolumn n\n <= 0 0\n > 0 +2\n"
    assert shown(kimbal, text + "read n as number, decimals=0, is_flag=true\n") == [("0", "0"), ("1", "2")]


def test_the_note_on_gaps_leaves_out_a_column_with_a_line_for_them(kimbal):
    Path("a.card").write_text(CARD.format(cut=4, decimals=0) + "column m\n <= 0 0\n > 0 +2\n otherwise +1\n")
    assert "a new category gets: m +1." in kimbal("rules", "a.card").out


def test_why_and_reasons_name_a_line_as_the_card_does(kimbal):
    Path("a.card").write_text(CARD.format(cut=4, decimals=0))
    rows = answers(
        on_rows(kimbal, "predict", pd.DataFrame({"n": [0, 1, 3, 9]}), "--reasons", 1, model="a.card")
    )
    assert rows.reason_1[[0, 1, 3]].tolist() == ["n is 0 or less", "n = 1", "n is 5 or more"]
    assert rows.why[2].endswith(": n is 2 to 4 (+2)")
