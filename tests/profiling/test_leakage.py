"""The warning on a column that may give the target away."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def swabs():
    rng = np.random.default_rng(0)
    result = rng.choice(["negative", "positive", "invalid"], 3000, p=[0.85, 0.1, 0.05])
    return pd.DataFrame({"age": rng.normal(40 + 10 * (result == "positive"), 12), "result": result})


def warnings(kimbal, frame):
    frame.to_csv("t.csv", index=False)
    paragraphs = kimbal("inspect", "t.csv", "--target", "result").out.split("\n\n")
    return [" ".join(text.split()) for text in paragraphs if "may give" in text]


def test_a_column_that_tells_one_class_of_three_is_named(kimbal, swabs):
    assert warnings(kimbal, swabs) == []
    cycles = np.random.default_rng(1).normal(np.where(swabs.result == "positive", 25, 45), 2)
    [warning] = warnings(kimbal, swabs.assign(cycles=cycles))
    assert warning.startswith("`cycles` may give the target away: for `positive` against the rest")


@pytest.mark.parametrize(
    ("name", "is_named"),
    [
        ("futime", True),
        ("OS_MONTHS", True),
        ("follow-up days", True),
        ("tenure", False),
        ("cost_days", False),
    ],
)
def test_a_follow_up_time_is_named(kimbal, swabs, name, is_named):
    days = np.random.default_rng(1).integers(1, 900, len(swabs))
    assert (
        any("follow-up time" in text for text in warnings(kimbal, swabs.assign(**{name: days}))) == is_named
    )
