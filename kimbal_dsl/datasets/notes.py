"""What a user is told of how a source was read."""

from collections.abc import Sequence

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.parsing.spelling import tidy
from kimbal_dsl.profiling.report import ColumnReport, Role
from kimbal_dsl.profiling.roles import REASONS
from kimbal_dsl.schema.fields import Field
from kimbal_dsl.table import Table

# The roles of columns that the spec itself leaves out, which need no note.
ASKED_ROLES = (Role.DROPPED, Role.NOT_IN_USE, Role.WEIGHT)
_MAX_MERGES_SHOWN = 3
# A class with no more rows than this, and at most 1% of all, may be a typing slip.
_MAX_TINY_CLASS_ROWS = 3


def tiny_class_notes(table: Table) -> list[str]:
    """A note on classes so small that they may be typing slips."""
    counts = table.rows_by_class_name
    tiny = [
        name for name, rows in counts.items() if rows <= min(_MAX_TINY_CLASS_ROWS, sum(counts.values()) / 100)
    ]
    if not tiny or len(counts) - len(tiny) < 2:
        return []
    return [
        f"Classes with {_MAX_TINY_CLASS_ROWS} rows or fewer: {format_names(tiny)}. "
        "G-mean is 0 if one is never found. "
        "If they are slips, mend them or name them in `missing=`."
    ]


def merge_notes(fields: list[Field]) -> list[str]:
    """A note for each column in which spellings of a category were merged."""
    notes = []
    for field in fields:
        spellings = field.column.format.spellings if field.column.format else ()
        # Unicode forms and invisible marks would look the same on both sides.
        merged = [(text, category) for text, category in spellings if tidy(text) != category]
        if merged:
            shown = (f"`{text[:40]}` is read as `{usual[:40]}`" for text, usual in merged[:_MAX_MERGES_SHOWN])
            ending = ", and so on." if len(merged) > _MAX_MERGES_SHOWN else "."
            notes.append(f"In `{field.name}`, {', '.join(shown)}{ending}")
    return notes


def role_note(columns: Sequence[ColumnReport], role: Role) -> str:
    """The note that names the columns which are left out for having this role."""
    names = [column.name for column in columns if column.role is role]
    return f"Left out as {REASONS[role]}: {format_names(names)}. `keep=` brings a column back."


def unused_data_notes(columns: list[ColumnReport], unlabelled: int) -> list[str]:
    """Notes on the columns that were left out unasked, by role, and on the rows without a class."""
    roles = dict.fromkeys(c.role for c in columns if not c.used and c.role not in ASKED_ROLES)
    notes = [role_note(columns, role) for role in roles]
    return [*notes, f"Left out {pluralize(unlabelled, 'row')} with no class."] if unlabelled else notes
