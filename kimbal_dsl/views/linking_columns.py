"""The columns of a plain table that could link its rows, which `inspect` and `kimbal new` point out."""

import re
from collections.abc import Sequence

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.profiling.report import Role
from kimbal_dsl.profiling.roles import is_person_name

# What different people come to share.
_LINK_NAME = re.compile(
    r"device|phone|mobile|e-?mail|address|cookie|fingerprint|merchant|payee|beneficiary|household"
    r"|(^|[\W_])(ip|iban|imei|card|tel)($|[\W_])",
    re.IGNORECASE,
)
# At least this share of the rows must have a value in common with another row.
_MIN_LINKED_SHARE = 0.05
# A column with fewer values, or with more rows for each, is a category.
_MIN_VALUES = 50
_MAX_ROWS_PER_VALUE = 50
_MAX_SUGGESTED = 4


def linking_columns(dataset: Dataset) -> list[str]:
    """Columns of many values, some of them shared, that are named like a device or are identifiers.

    The id of a person with several rows is not among them: linking by it would score people already seen.
    """
    report, names = dataset.report, []
    subject = report.structure.group if report.structure else None
    for column in report.columns if dataset.links is None else ():
        if _LINK_NAME.search(column.name):
            is_code = column.role is Role.FEATURE and column.kind == "categorical"
            is_candidate = is_code or column.role in (Role.IDENTIFIER, Role.FREE_TEXT)
        else:
            is_subject = column.name == subject or is_person_name(column.name)
            is_candidate = column.role is Role.IDENTIFIER and not is_subject
        if is_candidate and not column.formula and _links_rows(dataset.ranks(column.name)):
            names.append(column.name)
    return names[:_MAX_SUGGESTED]


def linking_advice(columns: Sequence[str]) -> str:
    """The stages that would learn from these columns' links."""
    by = ", ".join(str(Word.of(name)) for name in columns)
    return (
        f"Some rows share a value of {format_names(columns)}. If cases come in rings, learn from those "
        f"links: put `links shared(by=[{by}]) | aggregate neighbours` before the model."
    )


def _links_rows(ranks: np.ndarray) -> bool:
    sizes = np.bincount(ranks[ranks >= 0])
    is_many = len(sizes) >= max(_MIN_VALUES, sizes.sum() / _MAX_ROWS_PER_VALUE)
    return bool(is_many and sizes[sizes > 1].sum() >= _MIN_LINKED_SHARE * len(ranks))
