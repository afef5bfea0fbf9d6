"""`where` and `derive` against pandas, on a million parsed rows. Run `python -m benchmarks.expressions`.

Both sides start from typed columns. kimbal's time includes checking, and a `where` includes taking the rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import kimbal_dsl as kim
from benchmarks.harness import Case, report
from kimbal_dsl.datasets.frames.reading import read_frame
from kimbal_dsl.datasets.preparation import prepare
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.schema.hints import Hints
from kimbal_dsl.schema.infer import read_field

ROWS = 1_000_000
STAGES: dict[str, Callable[[Any], Any]] = {
    "where age >= 21": lambda d: d[d.age >= 21],
    'where age >= 21 and status != "Current"': lambda d: d[(d.age >= 21) & (d.status != "Current")],
    "derive x = amount / price": lambda d: (d.amount / d.price).replace([np.inf, -np.inf], np.nan),
    "derive x = log(amount + 1) * age - price ^ 2": lambda d: np.log(d.amount + 1) * d.age - d.price**2,
    'derive x = status in ["Charged Off", "Default"]': lambda d: d.status.isin(["Charged Off", "Default"]),
    "derive x = if(age > 40, amount, price)": lambda d: d.amount.where(d.age > 40, d.price).where(
        d.age.notna()
    ),
    'derive x = if(age > 40, "old", status)': lambda d: d.status.mask(d.age > 40, "old").where(d.age.notna()),
    "derive x = month(issued)": lambda d: d.issued.dt.month,
    "derive x = days(issued, paid)": lambda d: (d.paid - d.issued).dt.days,
}


def loans() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    issued = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, ROWS), "D")
    return pd.DataFrame(
        {
            "age": np.where(rng.random(ROWS) < 0.05, np.nan, rng.integers(18, 80, ROWS)),
            "amount": rng.uniform(0, 3e4, ROWS),
            "price": rng.integers(0, 500, ROWS) * 100.0,
            "status": rng.choice(["Paid", "Current", "Charged Off", "Default"], ROWS),
            "issued": issued,
            "paid": issued + pd.to_timedelta(rng.integers(0, 900, ROWS), "D"),
        }
    )


def cases() -> Iterator[Case]:
    frame = loans()
    raw, hints = read_frame(frame), Hints(typed=True)
    fields = {
        name: read_field(name, array, missing_words(None), hints) for name, array in raw.columns.items()
    }

    def run(steps: Any) -> Any:
        prepared = prepare(steps, raw, fields.__getitem__)
        if not prepared.conditions:
            return prepared.derived_field("x", Hints())
        rows = np.flatnonzero(prepared.passes())
        return [field.take(rows) for field in fields.values()]

    def agree(ours: Any, theirs: Any) -> str:
        if isinstance(ours, list):
            np.testing.assert_array_equal(ours[1].cells, theirs.amount)
        elif ours.categories and theirs.dtype != bool:
            np.testing.assert_array_equal(
                np.fmax(ours.cells, -1), pd.Categorical(theirs, ours.categories).codes
            )
        else:
            np.testing.assert_allclose(ours.cells, theirs, 1e-9)
        return "equal"

    for text, peer in STAGES.items():
        steps = kim.parse(text).statements[0].stages[0].items
        ours, theirs = partial(run, steps), partial(peer, frame)
        yield Case(text.split()[0], text.partition(" ")[2], ours, "pandas", theirs, agree)


if __name__ == "__main__":
    report(cases())
