"""Notes on cells that could not be read as their column says."""

from collections.abc import Iterable, Sequence

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.io.raw import RawTable
from kimbal_dsl.schema.fields import Field

_REMARKS_SHOWN = 10


def stray_notes(fields: Sequence[Field], raw: RawTable) -> list[str]:
    strays = [(field, field.stray) for field in fields if field.stray]
    places = raw.places([stray.row for _, stray in strays]) if strays else []
    return [
        stray.note(field.name, field.kind, place)
        for (field, stray), place in zip(strays, places, strict=True)
    ]


def remarks_on(fields: Iterable[Field]) -> list[str]:
    """The first few, since a wide table may give the same one on every column."""
    remarks = [(field.name, remark) for field in fields for remark in field.remarks]
    more = format_names(dict(remarks[_REMARKS_SHOWN:]))
    shown = [remark for _, remark in remarks[:_REMARKS_SHOWN]]
    return [*shown, f"The like goes for {more}."] if more else shown
