"""The advice of `inspect` and `kimbal new` on a target that is a status, with several rare classes."""

import json

from kimbal_dsl.expressions.tree import quote_name
from kimbal_dsl.profiling.report import DataReport

# A class is rare if the commonest has this many times its rows.
_RARE_RATIO = 5
_MAX_CLASSES = 10


def outcome_advice(report: DataReport) -> str:
    """How to ask for the risk of one outcome, where one class is common and all the others are rare."""
    counts = sorted(report.classes.values())
    if report.graph or not 2 < len(counts) <= _MAX_CLASSES or counts[-1] < _RARE_RATIO * counts[-2]:
        return ""
    target, positive = quote_name(report.target), json.dumps(report.positive, ensure_ascii=False)
    return (
        f"A model will learn all {len(counts)} classes. For the risk of one outcome, write `target=outcome` "
        f"and list the classes that count, as in `| derive outcome = {target} in [{positive}]`. "
        "`where` leaves out any that count neither way."
    )
