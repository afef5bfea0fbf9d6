"""The order of a column's values, which `group=` and `time=` need."""

import re

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io.raw import find_column
from kimbal_dsl.parsing.spelling import parse_plain_number
from kimbal_dsl.schema.fields import Field


def _require_times(name: str, texts: tuple[str, ...]) -> None:
    """Text sorts by time only as numbers, or in one shape with the year first, such as `2024-Q1`."""
    words = [text for text in texts if parse_plain_number(text) is None]
    shapes = {re.sub(r"\d", "0", text) for text in texts}
    if words and not (
        len(shapes) == 1 and all(re.fullmatch(r"(19|20)\d\d\D{1,3}\d\d?", text) for text in texts)
    ):
        raise KimbalError(
            f"`{name}` holds text such as `{words[0][:40]}`, which has no order in time",
            "write numbers, or dates in one form such as 2024-03-31",
        )


class ColumnRanker:
    """`Dataset.ranks`, as an object so that a data set can be sent to a worker."""

    def __init__(self, title: str, fields: dict[str, Field]) -> None:
        self.title, self.fields = title, fields

    def field(self, name: str) -> Field:
        return self.fields[find_column(name, self.fields, self.title)]

    def __call__(self, name: str, in_time: bool = False) -> np.ndarray:
        field = self.field(name)
        if in_time:
            field.require_one_reading()
            _require_times(field.name, () if field.ordered else field.categories or ())
        present = ~np.isnan(field.cells)
        ranks = np.full(len(present), -1, np.int64)
        ranks[present] = np.unique(field.cells[present], return_inverse=True)[1]
        return ranks
