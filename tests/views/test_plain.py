import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from kimbal_dsl.cli.output import grid_lines
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.column_widths import wrapped


@given(st.text("ab 漢_(|,", max_size=80), st.integers(2, 30))
def test_wrapping_fits_and_loses_nothing(text, width):
    lines = wrapped(text, width)
    assert all(cell_len(line) <= width for line in lines)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_rules_break_between_conditions():
    assert wrapped("glucose <= 99 and age <= 24", 24) == ["glucose <= 99", "and age <= 24"]


def test_a_wide_table_goes_on_below_with_its_figures_whole():
    figures = [f"0.{n}00 [0.100, 0.900]" for n in range(7)]
    grid = Grid(("#", "pipeline", *"abcdefg"), (("1", "fit tree", *figures),), frozenset({0, *range(2, 9)}))
    lines = list(grid_lines(grid, 80))
    assert max(map(len, lines)) <= 80
    assert all(any(figure in line and "fit tree" in line for line in lines) for figure in figures)
    assert len(list(grid_lines(grid, None))) == 3


def test_a_note_is_said_once(kimbal):
    done = kimbal("run", "-e", "data haberman | mine car(minsup=[30%, 31%, 32%]) | eval gmean cv=2")
    assert done.err.count("No rule predicts") == 1
    assert "every pipeline" in done.err


def test_resampling_alone_shows_the_counts(kimbal):
    lines = kimbal("run", "-e", "data haberman | resample undersample").out.splitlines()
    assert ["survived", "225", "73.5%", "81", "50.0%"] in [line.split() for line in lines]


def test_printing_needs_neither_pandas_nor_the_report():
    code = "import sys, kimbal_dsl.cli.outcome; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "jinja2", "kimbal_dsl.report"} & set(loaded.split())
