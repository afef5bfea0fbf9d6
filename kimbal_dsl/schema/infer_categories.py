"""Infers a categorical column's record: its categories, their spellings and their order."""

import re

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.parsing.categories import find_categories
from kimbal_dsl.parsing.cells import Cells
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.ordinal import natural_sort, sort_bands
from kimbal_dsl.parsing.spelling import BOOLEAN_WORDS
from kimbal_dsl.schema.fields import NO_CATEGORIES
from kimbal_dsl.schema.hints import Hints
from kimbal_dsl.schema.inference import Inference, base_format
from kimbal_dsl.table import Column

_LETTER_CODE = re.compile(r"[A-Z]{2,5}")
# More categories than this are not searched for bands or for the code `NA`.
_MAX_SEARCHED = 1000


def infer_categories(name: str, cells: Cells, hints: Hints) -> Inference:
    """A nominal or ordinal column. Declared categories are neither merged nor default missing words."""
    is_declared = hints.typed and pa.types.is_dictionary(cells.array.type)
    missing = hints.given_missing | {""} if is_declared else cells.missing
    categories, spellings = find_categories(cells.distinct, missing, merge=not is_declared)
    notes: list[str] = []
    if "NA" in missing - hints.given_missing and _has_na_among_codes(cells, categories):
        if _count_empty(cells) > hints.blank_rows:
            cells = cells.with_missing(missing - {"NA"})
            categories, spellings = find_categories(cells.distinct, cells.missing, merge=True)
            notes.append(
                f"In `{name}`, `NA` is read as a category, since it stands among codes and other cells are "
                f'empty. If it is missing, write `missing="{name}: NA"`.'
            )
        else:
            notes.append(
                f"In `{name}`, `NA` is read as missing. If it is a code like `{categories[0]}`, "
                'list the missing words without it, as in `missing="?"`.'
            )
    order = None
    if hints.kind == "ordered" and hints.levels:
        order = _given_order(name, hints.levels, categories)
    elif is_declared and cells.array.type.ordered and hints.kind in (None, "ordered"):
        order = _declared_order(cells.array, missing)
    elif hints.kind == "ordered":
        order = natural_sort(categories)
    elif not hints.kind and len(categories) <= _MAX_SEARCHED and (order := sort_bands(categories)):
        notes.append(
            f"`{name}` is read as ordered bands, from `{order[0]}` to `{order[-1]}`. "
            "`categorical=` ignores their order."
        )
    format = base_format(cells, spellings=tuple(spellings.items()))
    if order:
        column = Column(name, order=tuple(order), format=format)
    else:
        column = Column(name, categories or NO_CATEGORIES, format=format)
    return Inference(column, tuple(notes), declared=is_declared)


def _has_na_among_codes(cells: Cells, categories: tuple[str, ...]) -> bool:
    """Whether `NA` stands among codes in capitals, where it may be North America or Namibia."""
    return (
        2 <= len(categories) <= _MAX_SEARCHED
        and all(_LETTER_CODE.fullmatch(text) and text.lower() not in BOOLEAN_WORDS for text in categories)
        and "NA" in cells.distinct.texts
    )


def _count_empty(cells: Cells) -> int:
    distinct = cells.distinct
    return len(cells) - int(distinct.counts[[bool(text) for text in distinct.texts]].sum())


def _declared_order(array: pa.ChunkedArray, missing: frozenset[str]) -> list[str]:
    """Every declared level, used or not, so that a new row in an unused one has its place."""
    dictionaries = sorted((chunk.dictionary for chunk in array.chunks), key=len, reverse=True)
    levels = dict.fromkeys(text for dictionary in dictionaries for text in tidy_texts(dictionary))
    return [text for text in levels if text not in missing]


def _given_order(name: str, levels: tuple[str, ...], categories: tuple[str, ...]) -> list[str]:
    """The user's levels, each spelled as in the column if it occurs there."""
    ranks = match_categories(categories, levels)
    if unlisted := [text for text, rank in zip(categories, ranks, strict=True) if rank < 0]:
        raise KimbalError(
            f"`ordered=` gives no place to {format_names(unlisted)} in `{name}`",
            "add each to the order, or name it in `missing=`",
        )
    spelled = dict(zip(ranks, categories, strict=True))
    return [level if level in categories else spelled.get(rank, level) for rank, level in enumerate(levels)]
