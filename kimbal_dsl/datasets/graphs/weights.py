"""Which of the links' columns holds their weights."""

from collections.abc import Iterable

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.io.raw import RawTable, match_columns
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.schema.fields import NUMERIC, Field
from kimbal_dsl.schema.infer import read_numbers

# Columns that hold weights: certainly; if they are numbers from 0 up; and if they are no times either.
_WEIGHT_NAMES = ("weight", "weights", "edge_weight", "link_weight")
_LIKELY_NAMES = ("strength", "count", "counts", "frequency", "freq", "similarity", "wt", "w", "n")
_AMBIGUOUS_NAMES = ("value", "column_3")
# Gephi's and NetworkX's own columns, which are left out without a note.
_METADATA_NAMES = ("type", "id", "label", "key")
_MIN_WEIGHT = 1e-12
_MAX_WEIGHT = 1e12
# Numbers that never fall, and rise this often, are times.
_MIN_RISING_STEPS = 20


def weight_candidates(names: Iterable[str], title: str) -> list[str]:
    """The names that may hold weights, likeliest first."""
    return list(
        match_columns((*_WEIGHT_NAMES, *_LIKELY_NAMES, *_AMBIGUOUS_NAMES), list(names), title).values()
    )


def link_weights(links: RawTable, names: list[str]) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """The links' weights, if any, and notes. `names` are their attributes; `links` holds the candidates."""
    chosen, weights, title = "", None, links.title
    certain, ambiguous = (
        match_columns(group, names, title).values() for group in (_WEIGHT_NAMES, _AMBIGUOUS_NAMES)
    )
    for name in weight_candidates(names, title) if links.rows else ():
        field = read_numbers(name, links.columns[name], missing_words(None), links.style)
        if name in certain or (
            field.kind == NUMERIC
            and not (field.cells < 0).any()
            and not (name in ambiguous and _looks_like_time(field))
        ):
            chosen, weights = name, _validated_weights(field, title)
            break
    notes = [f"The links' weights are `{chosen}` in {title}."] if chosen and chosen not in certain else []
    if unused := [name for name in names if name != chosen and name.lower() not in _METADATA_NAMES]:
        notes.append(
            f"Left out of {title}: {format_names(unused)}{'' if chosen else ', so every link weighs 1'}. "
            "If one holds the weights, give it alone the name `weight`."
        )
    return weights, tuple(notes)


def _looks_like_time(field: Field) -> bool:
    """Years, days such as 20240331, a clock's seconds or less, or many values that never fall."""
    cells = field.cells[~np.isnan(field.cells)]
    if not len(cells):
        return False
    low, high, steps = cells.min(), cells.max(), np.diff(cells)
    return bool(
        any(1900 * scale <= low and high <= 2100 * scale for scale in (1, 100, 10_000))
        or (low >= 1e8 and high <= 20 * low)
        or ((steps >= 0).all() and np.count_nonzero(steps) >= _MIN_RISING_STEPS)
    )


def _validated_weights(field: Field, title: str) -> np.ndarray:
    """The cells as weights in range. A link without a weight weighs 1."""
    field.require_one_reading()
    if field.kind != NUMERIC or field.unparseable:
        raise KimbalError(
            f"not every `{field.name}` in {title} is a number", "write numbers, or leave cells empty"
        )
    weights = np.where(np.isnan(field.cells), 1.0, field.cells)
    if (is_invalid := (weights != 0) & ~((weights >= _MIN_WEIGHT) & (weights <= _MAX_WEIGHT))).any():
        raise KimbalError(
            f"link {is_invalid.argmax() + 1:,} of {title} has the weight {weights[is_invalid.argmax()]:g}",
            f"give weights from {_MIN_WEIGHT:g} to {_MAX_WEIGHT:g}, or 0 for no link",
        )
    return weights
