"""Column roles (feature, identifier, constant, text)."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import ROW_NAMES
from kimbal_dsl.parsing.codes import is_postcode_name, named_as_codes
from kimbal_dsl.profiling.report import ColumnReport, Role
from kimbal_dsl.schema.fields import CATEGORICAL, DATE, NUMERIC, Field

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z]I[dD]$")
_PERSON_NAME = re.compile(
    r"mrn|(patient|subject|participant|person|customer|client|user|account)[\W_]?(id|no\.?|number|code)?"
    r"|mã[\W_](số|bn|bệnh nhân|kh|khách hàng)",
    re.IGNORECASE,
)
# A prefix and a serial number.
_SERIAL = re.compile(r"(\D+)(\d{1,18})")
_ROW_INDEX_NAME = re.compile(rf"{ROW_NAMES}|rownames|Unnamed: 0(\.\d+)?|index|row", re.IGNORECASE)
# A column with no more values than this is taken for a category.
_LOW_CARDINALITY = 20
# Fewer rows than this cannot show that numbers count them or never repeat.
_MIN_ROWS_FOR_KEYS = 50
# The smallest number of ten digits, from which whole numbers of one length are keys.
_MIN_LONG_KEY = 1e9
# Completes "Left out as …".
REASONS = {
    Role.FEATURE: "",
    Role.EMPTY: "empty",
    Role.CONSTANT: "the same in every row",
    Role.DATE: "a date",
    Role.IDENTIFIER: "an identifier",
    Role.ROW_NUMBER: "the row number",
    Role.FREE_TEXT: "free text",
    Role.LEAK: "varying in one class only, so perhaps filled in after the outcome",
    Role.DROPPED: "named in `drop=`",
    Role.NOT_IN_USE: "not named in `use=`",
    Role.WEIGHT: "the weight",
    Role.TARGET_SOURCE: "a source of the target",
    Role.FROM_TARGET: "derived from the target or its sources",
    Role.NOT_AN_INPUT: "not among the file's `@inputs`",
}


def is_id_name(name: str) -> bool:
    """Whether a column's name suggests an identifier, as `order_id` or `patient` does."""
    return bool(_ID_NAME.search(name)) or is_person_name(name)


def is_person_name(name: str) -> bool:
    """Whether a column's name suggests the id of a person, as `patient` or `customer_no` does."""
    return bool(_PERSON_NAME.fullmatch(name))


def is_row_index_name(name: str) -> bool:
    """Whether a column's name is that of a row index, as pandas and R write one."""
    return bool(_ROW_INDEX_NAME.fullmatch(name))


def describe_columns(
    fields: list[Field],
    options: DataOptions,
    not_inputs: frozenset[str],
    ordered: Collection[str] = (),
    known: Mapping[str, Role] | None = None,
) -> list[ColumnReport]:
    """Profile each column: its kind and role, after the options and the file's own `@inputs`.

    `known` has the roles that these cells cannot show. Only `use=` and `keep=` overrule them.
    """
    chosen = {*options.use, *options.keep}
    requested = {*chosen, *options.categorical, *options.numeric, *ordered}
    reports = []
    for position, field in enumerate(fields):
        kind, role = _infer_role(field, may_count_rows=position == 0 and len(fields) > 2)
        if field.name == options.weight:
            kind, role = field.kind, Role.WEIGHT
        elif field.name in options.drop:
            role = Role.DROPPED
        elif options.use and field.name not in chosen:
            role = Role.NOT_IN_USE
        elif known and field.name in known and field.name not in chosen:
            role = known[field.name]
        elif field.name in requested:
            kind, role = field.kind, Role.FEATURE
        elif field.name in not_inputs:
            role = Role.NOT_AN_INPUT
        reports.append(_column_report(field, kind, role))
    if any(report.used for report in reports):
        return reports
    # A constant is harmless, and lets a table with nothing else still give the classes' shares.
    return [
        replace(report, used=True, reason="", role=Role.FEATURE) if report.role is Role.CONSTANT else report
        for report in reports
    ]


def _column_report(field: Field, kind: str, role: Role) -> ColumnReport:
    """A field's profile, with its order, unit and number format."""
    order = field.categories if field.ordered else None
    return ColumnReport(
        field.name,
        "ordered" if order and kind == CATEGORICAL else kind,
        field.missing,
        role is Role.FEATURE,
        REASONS[role],
        role,
        order,
        field.column.unit,
        dict(field.column.format.notations) if field.column.format else {},
    )


def _infer_role(field: Field, may_count_rows: bool) -> tuple[str, Role]:
    """A column's kind and role, from its name and values."""
    cells = field.cells
    n_present = len(cells) - field.missing
    if not n_present:
        return field.kind, Role.EMPTY
    if field.kind == DATE:
        return DATE, Role.DATE
    if n_present == len(cells) and cells[0] == cells[-1] and cells.min() == cells.max():
        return field.kind, Role.CONSTANT
    if _is_named_identifier(field, n_present):
        return "identifier", Role.IDENTIFIER
    if field.kind == NUMERIC:
        if may_count_rows and _is_row_number(cells):
            return "identifier", Role.ROW_NUMBER
        if _holds_long_keys(field) or (field.name == "column_1" and _holds_serial_numbers(cells)):
            return "identifier", Role.IDENTIFIER
        return NUMERIC, Role.FEATURE
    texts = field.categories or ()
    is_declared = field.ordered or field.declared
    is_mostly_unique = len(texts) > max(_LOW_CARDINALITY, n_present / 2) or len(texts) == n_present >= 10
    if is_mostly_unique and not is_declared:
        is_prose = sum(" " in text for text in texts) > len(texts) / 2
        return ("text", Role.FREE_TEXT) if is_prose else ("identifier", Role.IDENTIFIER)
    # R declares its subjects' ids as factors, so serial numbers count even where they are declared.
    is_many = len(texts) > max(_LOW_CARDINALITY, n_present / 10)
    if is_many and _are_serials(texts) and not is_postcode_name(field.name):
        return "identifier", Role.IDENTIFIER
    return field.kind, Role.FEATURE


def _are_serials(texts: tuple[str, ...]) -> bool:
    """Whether all are one prefix and a serial number, as in `P1` or `BN0017` but not `E10`."""
    parts = [match.groups() for match in map(_SERIAL.fullmatch, texts) if match]
    if len(parts) < len(texts) or len({prefix for prefix, _ in parts}) > 1:
        return False
    first = min((number for _, number in parts), key=int)
    return int(first) % 100 == 1 or len(first) > 3 or (len(first) == 3 and first[0] == "0")


def _is_named_identifier(field: Field, n_present: int) -> bool:
    """Whether it has an id's name and many whole values. With only a few it is a real category."""
    if not (is_row_index_name(field.name) or is_id_name(field.name)):
        return False
    values = np.unique(field.cells[~np.isnan(field.cells)])
    if (values != np.floor(values)).any():
        return False
    if is_row_index_name(field.name):
        return len(values) == n_present
    return len(values) > min(max(_LOW_CARDINALITY, n_present / 100), n_present / 2)


def _holds_long_keys(field: Field) -> bool:
    """Whether it has many whole numbers of one length, ten digits or more, as card numbers are."""
    if field.cells[0] < _MIN_LONG_KEY or np.fmin.reduce(field.cells) < _MIN_LONG_KEY:
        return False
    if named_as_codes(field.name) is False:  # Named as a quantity, such as `revenue`.
        return False
    values = np.unique(field.cells[np.isfinite(field.cells)])
    return len(values) > _LOW_CARDINALITY and values[-1] < 10 * values[0] < 1e21 and not (values % 1).any()


def _holds_serial_numbers(cells: np.ndarray) -> bool:
    """Whether it has long whole numbers that hardly repeat: all that marks an id without a header."""
    whole = len(cells) >= _MIN_ROWS_FOR_KEYS and (cells == np.floor(cells)).all() and cells.min() >= 0
    return bool(whole and np.median(cells) >= 100_000 and len(np.unique(cells)) > 0.9 * len(cells))


def _is_row_number(cells: np.ndarray) -> bool:
    """Whether it rises by one, but for a few gaps. In a file sorted by class, that leaks the class."""
    head = cells[:_MIN_ROWS_FOR_KEYS]
    if len(head) < _MIN_ROWS_FOR_KEYS or (head[1:] <= head[:-1]).any() or not np.isfinite(cells).all():
        return False
    steps = np.diff(cells)
    return bool((steps >= 1).all() and (steps == 1).mean() >= 0.8)
