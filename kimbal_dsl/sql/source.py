"""A tested column of the user's table, with the record by which SQL is to parse it."""

from dataclasses import dataclass
from functools import cached_property

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.sql import INSTEAD_OF_SQL
from kimbal_dsl.sql.dialect import Dialect
from kimbal_dsl.sql.statement import TEXT_LAYER, SelectStatement
from kimbal_dsl.table import Column, ColumnFormat


@dataclass(frozen=True, eq=False)
class SourceColumn:
    """`name` is the parsed cell's, from `cell_names`. Nothing enters `statement` until it is asked for."""

    column: Column
    format: ColumnFormat
    name: str
    statement: SelectStatement

    @property
    def dialect(self) -> Dialect:
        return self.statement.dialect

    @cached_property
    def cell(self) -> str:
        """The cell as the table stores it."""
        return self.statement.source_column(self.column.written or self.column.name)

    @cached_property
    def stored_number(self) -> tuple[str, str] | None:
        """`Dialect.stored_number`, where a number in the table is the column's value as it stands."""
        is_special = self.column.is_date or self.column.unit == "%" or self.format.storage == "duration"
        return None if is_special else self.dialect.stored_number(self.cell)

    @cached_property
    def text(self) -> str:
        """A number's or a time's trimmed text. It is NULL for a `stored_number`, which spares the parsing."""
        text = self.dialect.text(self.cell)
        if self.stored_number:
            text = f"CASE WHEN NOT {self.stored_number[0]} THEN {text} END"
        return self.define(TEXT_LAYER, "text", text)

    @cached_property
    def missing(self) -> list[str]:
        """The texts that mean no value, sorted."""
        return sorted(missing_words(self.format.missing).union(self.format.stray_words))

    def define(self, layer: int, role: str, value: str) -> str:
        """Name a step in parsing this column."""
        return self.statement.define(layer, f"{self.name}__{role}", value)

    def text_in(self, texts: list[str], outcome: str) -> list[tuple[str, str]]:
        """The branch of a CASE for a cell that is one of `texts`; no branch if there are none."""
        return [(f"{self.text} IN {self.dialect.strings(texts)}", outcome)] if texts else []

    def fail(self) -> str:
        """Stops the query at a cell that `predict` might read as a value."""
        return self.dialect.fail(f"kimbal cannot read this {self.column.name}: ", self.text)

    def refusal(self, what: str, fix: str) -> KimbalError:
        """The error for a model that tests `what`, which names the column."""
        return KimbalError(f"the model tests {what}", f"{fix}; or {INSTEAD_OF_SQL}")

    def require_named_dialect(self, what: str) -> None:
        if self.dialect.name is None:
            raise self.refusal(
                f"{what}, which SQL cannot read alike in every database",
                "name yours with `--dialect`, such as `--dialect postgres`",
            )
