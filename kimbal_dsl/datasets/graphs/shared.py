"""Links from shared values: the rows of one table are neighbors where a column has the same value in both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.parsing.distinct import Distinct
from kimbal_dsl.profiling.sentinels import missing_argument
from kimbal_dsl.schema.hints import MissingValues

# A value that so many rows hold, and so many times as many as the next value, may be a placeholder.
_MIN_PLACEHOLDER_ROWS = 20
_PLACEHOLDER_RATIO = 10
# A gap turns a column of integers into floats, so one export writes `7` and the next `7.0`.
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.0")


@dataclass(frozen=True, eq=False)
class SharedValues:
    """The values of a column that two rows or more hold. `codes` has each row's place in `texts`, or -1."""

    name: str
    codes: np.ndarray
    texts: list[str]

    @classmethod
    def read(cls, raw: RawTable, name: str, missing: Sequence[str] | None) -> Self:
        """Values are compared as text, without the spaces around it: `007` is not `7`, but `7.0` is."""
        written = Distinct.of(raw.columns[name])
        places: dict[str, int] = {}  # Two spellings may be one text.
        merged = [places.setdefault(text, len(places)) for text in map(_link_text, written.texts)]
        texts, codes = list(places), np.array([*merged, len(places)])[written.codes]
        words = set(map(_link_text, MissingValues(missing, raw.columns, raw.title).words(name)))
        is_present = np.array([text not in words for text in texts] + [False])
        shared = np.flatnonzero(is_present & (np.bincount(codes, minlength=len(is_present)) > 1))
        new_codes = np.full(len(is_present), -1, np.int32)
        new_codes[shared] = np.arange(len(shared))
        return cls(name, new_codes[codes], [texts[code] for code in shared.tolist()])


def _link_text(text: str) -> str:
    return text[:-2] if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text) else text


def shared_codes(
    raw: RawTable, by: Sequence[str], missing: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """The codes of these columns, as in `Network.shared`. They may link nothing."""
    names = dict.fromkeys(find_column(name, raw.columns, raw.title) for name in by)
    return {name: SharedValues.read(raw, name, missing).codes for name in names}


def require_shared_value(columns: Sequence[SharedValues], title: str) -> None:
    """Refuse columns that link no two rows."""
    if not any(column.texts for column in columns):
        raise KimbalError(
            f"no two rows of {title} share a value of {format_names(column.name for column in columns)}, "
            "so `links shared` links nothing",
            "name a column whose values repeat, such as a device or a phone number",
        )


def shared_value_notes(columns: Sequence[SharedValues]) -> Iterator[str]:
    """A note on each column that links nothing, or whose commonest value looks like a placeholder."""
    for column in columns:
        sizes = np.bincount(column.codes + 1)[1:]
        if not len(sizes):
            yield f"No two rows share a value of `{column.name}`, so it links nothing."
            continue
        second, first = np.sort(np.append(1, sizes))[-2:]
        if first >= max(_MIN_PLACEHOLDER_ROWS, _PLACEHOLDER_RATIO * second):
            text = column.texts[sizes.argmax()]
            yield (
                f"`{column.name}` is `{text[:60]}` in {first:,} rows, which makes them all neighbours. "
                f"If it means no value, add `{missing_argument([column.name], [text])}`."
            )
