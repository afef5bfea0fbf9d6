import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.render.text_chart import draw_chart

UNIT = Axis("v", 0, 1, ((0, "0"), (0.5, "0.5"), (1, "1")))


def test_marks_stand_at_their_ticks():
    series = Series("s", np.array([0, 0.5, 1]), np.array([1, 0, 0.5]))
    rows = [text.plain for text in draw_chart(Chart("", UNIT, UNIT, (series,)), 40, 13)]
    ticks = [column for column, mark in enumerate(next(row for row in rows if "└" in row)) if mark == "┬"]
    marks = {row.split()[0]: row.index("●") for row in rows if "┤" in row}
    assert marks == {"1": ticks[0], "0": ticks[1], "0.5": ticks[2]}


@pytest.mark.parametrize("mark", ["line", "guide", "points", "synthetic", "removed"])
@given(st.lists(st.floats(width=32), max_size=20), st.integers(1, 90), st.integers(1, 25))
def test_any_values_fit_any_box(mark, values, width, height):
    values = np.array(values)
    chart = Chart(
        "", Axis.from_values("x", values), UNIT, (Series("s", values, values, mark, values, values),)
    )
    with np.errstate(all="ignore"):
        assert len(draw_chart(chart, width, height)) <= height


def test_the_screenshot_fetches_nothing_and_names_no_place():
    svg = (Path(__file__).parents[2] / "docs" / "dashboard.svg").read_text(encoding="utf-8")
    assert re.findall(r"\w+://[^\"]*", svg) == ["http://www.w3.org/2000/svg"]
    assert not re.search(r"url\((?!#)|href|@import", svg)
    words = " ".join(ElementTree.fromstring(svg).itertext())
    assert "gmean" in words
    assert not re.search(r"(?<![\w*])/\w+/", words)
