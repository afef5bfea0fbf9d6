"""Which of the links' columns holds their weights."""

from collections.abc import Iterable

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.schema.fields import NUMERIC, Field, read_numbers

_SURE = ("weight", "weights", "edge_weight", "link_weight")
_LIKELY = ("strength", "count", "counts", "frequency", "freq", "similarity", "wt", "w", "n")
_VAGUE = ("value", "column_3")
_ABOUT_LINKS = ("type", "id", "label", "key")
_LIGHTEST, _HEAVIEST = 1e-12, 1e12
_MANY_MOMENTS = 20


def weight_names(names: Iterable[str], title: str) -> list[str]:
    """Those that may hold weights, likeliest first."""
    return list(match_columns((*_SURE, *_LIKELY, *_VAGUE), list(names), title).values())


def link_weights(links: RawTable, names: list[str]) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """The weights and notes. Of `names`, the columns beside the ends, `links` needs the `weight_names`."""
    used, weights, title = "", None, links.title
    sure, vague = (match_columns(some, names, title).values() for some in (_SURE, _VAGUE))
    for name in weight_names(names, title) if links.rows else ():
        field = read_numbers(name, links.columns[name], missing_words(None), links.style)
        if name in sure or (
            field.kind == NUMERIC
            and not (field.cells < 0).any()
            and not (name in vague and _are_times(field))
        ):
            used, weights = name, _checked(field, title)
            break
    notes = [f"The links' weights are `{used}` in {title}."] if used and used not in sure else []
    if left := [name for name in names if name != used and name.lower() not in _ABOUT_LINKS]:
        notes.append(
            f"Left out of {title}: {format_names(left)}{'' if used else ', so every link weighs 1'}. "
            "If one holds the weights, give it alone the name `weight`."
        )
    return weights, tuple(notes)


def _are_times(field: Field) -> bool:
    """Years, days such as 20240331, a clock's seconds or less, or many values that never fall."""
    cells = field.cells[~np.isnan(field.cells)]
    if not len(cells):
        return False
    low, high, steps = cells.min(), cells.max(), np.diff(cells)
    return bool(
        any(1900 * scale <= low and high <= 2100 * scale for scale in (1, 100, 10_000))
        or (low >= 1e8 and high <= 20 * low)
        or ((steps >= 0).all() and np.count_nonzero(steps) >= _MANY_MOMENTS)
    )


def _checked(field: Field, title: str) -> np.ndarray:
    """A link without a weight weighs 1."""
    field.require_one_reading()
    if field.kind != NUMERIC or field.stray:
        raise KimbalError(
            f"not every `{field.name}` in {title} is a number", "write numbers, or leave cells empty"
        )
    weights = np.where(np.isnan(field.cells), 1.0, field.cells)
    if (bad := (weights != 0) & ~((weights >= _LIGHTEST) & (weights <= _HEAVIEST))).any():
        raise KimbalError(
            f"link {bad.argmax() + 1:,} of {title} has the weight {weights[bad.argmax()]:g}",
            f"give weights from {_LIGHTEST:g} to {_HEAVIEST:g}, or 0 for no link",
        )
    return weights
