import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.column_widths import wrap_cell
from kimbal_dsl.render.text_table import grid_lines
from kimbal_dsl.tui.widgets.blocks import render_blocks


@given(st.text("ab 漢_(|,", max_size=80), st.integers(2, 30))
def test_wrapping_fits_and_loses_nothing(text, width):
    lines = wrap_cell(text, width)
    assert all(cell_len(line) <= width for line in lines)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_rules_break_between_conditions():
    assert wrap_cell("glucose <= 99 and age <= 24", 24) == ["glucose <= 99", "and age <= 24"]


def test_a_wide_table_goes_on_below_with_its_figures_whole():
    figures = [f"0.{n}00 [0.100, 0.900]" for n in range(7)]
    grid = Grid(("#", "pipeline", *"abcdefg"), (("1", "fit tree", *figures),), frozenset({0, *range(2, 9)}))
    lines = list(grid_lines(grid, 80))
    assert max(map(len, lines)) <= 80
    assert all(any(figure in line and "fit tree" in line for line in lines) for figure in figures)
    assert len(list(grid_lines(grid, None))) == 3


def test_in_a_pipe_one_long_cell_does_not_pad_the_other_rows():
    long = ", ".join(["ward"] * 60)
    grid = Grid(("value", "points"), (("a", "1"), (long, "2"), ("bcd", "3")), frozenset({1}))
    assert list(grid_lines(grid, None))[2:] == ["a           1", f"{long}       2", "bcd         3"]
    alike = Grid(grid.header, ((long, "1"), (long[:200], "2")), frozenset({1}))
    assert len(set(map(len, grid_lines(alike, None)))) == 1


@pytest.mark.parametrize("width", [44, 60, 76])
def test_the_dashboard_keeps_every_figure_whole_too(width):
    figures = [f"0.{n}00 [0.100, 0.900]" for n in range(7)]
    grid = Grid(("column", *"abcdefg"), (("speed [/h]", *figures),), frozenset(range(1, 8)))
    console = Console(file=io.StringIO(), width=width)
    console.print(render_blocks([grid]))
    lines = console.file.getvalue().splitlines()
    assert all(any(figure in line and "speed [/h]" in line for line in lines) for figure in figures)
