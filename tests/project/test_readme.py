"""Holds the README's figures to their sources: the manual's pages, and a real run."""

import re
from pathlib import Path

import pandas as pd
from scipy.special import expit

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
# A ratio such as 8.2×, or a score such as .785 or 0.04.
FIGURE = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?(?=×)|0?\.\d+)(×?)")


def section(text, anchor):
    """From the heading with this anchor to the next of its level or above."""
    for heading in re.finditer(r"^(#+) (.*)", text, re.M):
        if re.sub(r"[^\w -]", "", heading[2]).lower().replace(" ", "-") == anchor:
            return re.split(rf"^#{{1,{len(heading[1])}}} ", text[heading.end() :], flags=re.M)[0]
    raise LookupError(anchor)


def rounds_to(exact, shown):
    return abs(float(exact) - float(shown)) <= 0.5 * 10 ** -len(shown.partition(".")[2]) + 1e-12


def claims():
    """The table rows and sentences that hold a figure, apart from the card."""
    text = section(README, "how-it-compares") + section(README, "limits")
    return [part.strip() for part in re.split(r"(?<=\|)\n|(?<=\.)\s", text) if FIGURE.search(part)]


def test_each_figure_stands_in_the_section_that_it_links_to():
    assert len(claims()) >= 5
    for claim in claims():
        link = re.search(r"\]\((docs/[\w-]+\.md)#([\w-]+)\)", claim)
        assert link, f"link this to the section that is its source: {claim}"
        source = section((ROOT / link[1]).read_text(encoding="utf-8"), link[2])
        # Goals are ratios too, so only the measured ones count, which are in bold.
        measured = " ".join(re.findall(r"\*\*(.+?)\*\*", source))
        for shown, unit in FIGURE.findall(claim):
            found = [number for number, its in FIGURE.findall(measured if unit else source) if its == unit]
            assert any(rounds_to(number, shown) for number in found), (shown + unit, claim)


def test_the_card_is_what_a_run_gives(kimbal, shared):
    loans = shared / "tables" / "lending_club.parquet"
    done = kimbal("run", "-e", "mine scorecard", "--data", loans, "--target", "y", "--out", "run")
    printed = re.search(r"^column .*?(?=^`rate`)", done.out, re.M | re.S)[0]
    shown = re.search(r"^    column .*?\n(?=\n)", README, re.M | re.S)[0]
    assert re.findall(r"[^\s─━╸]+", printed) == shown.split()

    rows, columns = pd.read_parquet(loans).drop(columns="y").shape
    assert f"{columns} columns on {rows:,}" in " ".join(README.split())

    card = kimbal("export", "run", "--to", "card").out
    start, step = map(float, re.search(r"log odds (\S+) plus (\S+) per point", card).groups())
    risks = re.findall(r"(\d+) is (?:a risk of )?([\d.]+)%", README)
    assert risks
    for total, percent in risks:
        assert rounds_to(100 * expit(start + step * int(total)), percent), total
