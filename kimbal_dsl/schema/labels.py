"""Reads a target column as classes."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kimbal_dsl.parsing.spelling import parse_plain_number
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.schema.hints import Hints
from kimbal_dsl.schema.infer import read_field

_NO_LABEL = re.compile(r"#?n[/.]a\.?|#[a-z/0]+[!?]|null|\.", re.IGNORECASE)
# A word such as `n/a` in a larger share of the rows is a class.
_MAX_NO_LABEL_SHARE = 0.05


def read_labels(
    name: str, array: pa.ChunkedArray, missing: frozenset[str], hints: Hints, mask: bool
) -> Field:
    """The classes, in sorted order. With `mask`, a rare `n/a` is missing, unless it is a declared class."""
    labels = read_field(name, array, missing, replace(hints, kind="target"))
    if labels.declared:
        return labels
    labels = _merge_equal_numbers(labels)
    return _mask_missing_labels(labels) if mask else labels


def means_no_label(text: str) -> bool:
    """Whether this is a word such as `n/a` or `#REF!`."""
    return bool(_NO_LABEL.fullmatch(text))


def _merge_equal_numbers(labels: Field) -> Field:
    """Labels `1` and `1.0` as one class, under the shorter spelling. `01` is another."""
    texts = labels.categories or ()
    if any(parse_plain_number(text) is None for text in texts):
        return labels
    values = {text: text if re.fullmatch(r"0\d+|\d{16,}", text) else float(text) for text in texts}
    shortest: dict[float | str, str] = {}
    for text in sorted(texts, key=len):
        shortest.setdefault(values[text], text)
    if len(shortest) == len(texts):
        return labels
    return labels.map_categories({text: shortest[value] for text, value in values.items()})


def _mask_missing_labels(labels: Field) -> Field:
    """A rare `n/a` among the labels as missing. Left as a class, it would be the positive one."""
    texts = labels.categories or ()
    gaps = [code for code, text in enumerate(texts) if means_no_label(text)]
    if not gaps or len(texts) - len(gaps) < 2 or np.isin(labels.cells, gaps).mean() > _MAX_NO_LABEL_SHARE:
        return labels
    return labels.map_categories({text: text for code, text in enumerate(texts) if code not in gaps})
