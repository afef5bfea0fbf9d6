"""Notes on how columns were read, and on cells that could not be."""

from collections.abc import Iterable

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.schema.fields import Field

_MAX_NOTES_SHOWN = 10


def unparseable_notes(fields: Iterable[Field], raw: RawTable) -> list[str]:
    """A note for each column with cells that were read as missing, which places the first."""
    found = [(field.column, field.unparseable) for field in fields if field.unparseable]
    places = raw.places([cells.row for _, cells in found]) if found else []
    return [
        f"`{column.name}` holds {'dates' if column.is_date else 'numbers'}, but {place} has "
        f"`{cells.text[:40]}`: {pluralize(cells.count, 'such cell')} read as missing. "
        "If it means a value, write that instead."
        for (column, cells), place in zip(found, places, strict=True)
    ]


def unseen_notes(fields: Iterable[Field], n_rows: int) -> list[str]:
    """A note for each column with categories that training lacked."""
    return [
        f"`{field.name}` has a value that {'training lacked' if field.column.format else 'the model lacks'} "
        f"in {field.unseen.count:,} of {pluralize(n_rows, 'row')}"
        f"{', read as missing' if field.ordered else ''}. "
        f"The model knows {format_names(field.categories or ())}."
        for field in fields
        if field.unseen
    ]


def column_notes(fields: Iterable[Field]) -> list[str]:
    """The first few of the fields' notes, since a wide table may give the same one on every column."""
    notes = [(field.name, note) for field in fields for note in field.notes]
    shown = [note for _, note in notes[:_MAX_NOTES_SHOWN]]
    more = dict(notes[_MAX_NOTES_SHOWN:])
    return [*shown, f"The like goes for {format_names(more)}."] if more else shown
