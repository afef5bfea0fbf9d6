"""A SELECT whose intermediate values are computed once for each row, and stay out of its output.

Every reference is qualified by an alias, so no other column of the table can be taken for one of them.
`Dialect.layout` chooses the shape:

- `lateral`: a lateral join for each layer of values.
- `json`: the same through JSON_TABLE, for numbers only; other values are written out at each use.
- `nested`: a derived table for each layer, and `* EXCLUDE` at the end.
- `subquery`: each output column is a correlated subquery over the layers. An integer that outputs share is
  joined through JSON_EACH instead; a double is not, as SQLite would round it to 15 digits.
"""

import re
from collections import defaultdict

from kimbal_dsl.sql.dialect import TABLE_ALIAS, Dialect, select_list

# Layers. A value may refer only to the table and to values of earlier layers.
TEXT_LAYER = 0
CLEANED_LAYER = 1
MASKED_LAYER = 2
PARTS_LAYER = 3
CELL_LAYER = 4

_CELLS_COMMENT = "/* Each tested cell, read as kimbal reads it. NULL is a missing value. */"
_SCORE_COMMENT = "/* The score. A missing value passes no test but IS NULL. */"
_JOIN_COMMENT = "/* This join adds no rows: it lets the outputs share one score. */"

# SQLite's parser before 3.46 overflows on a few more derived tables, one within another.
_MAX_NESTED_SELECTS = 6

_VALUES_ALIAS = "v"
_VALUE_REFERENCE = re.compile(rf"\b{_VALUES_ALIAS}\.\W?(\w+)")


class SelectStatement:
    """Collects named values, then writes the SELECT."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._layers: dict[int, dict[str, str]] = defaultdict(dict)
        self._source_names: list[str] = []
        # By alias, the integers that the `subquery` layout joins to the table.
        self._shared_integers: dict[str, str] = {}

    def source_column(self, name: str) -> str:
        """A reference to a column of the table."""
        self._source_names.append(name)
        return self.dialect.source_column(name)

    def reference(self, layer: int, name: str) -> str:
        """How later layers and the output refer to a value, which may be defined afterwards."""
        layout = self.dialect.layout
        if layout == "nested":
            return f"{TABLE_ALIAS}.kimbal_{name}"
        return f"{_VALUES_ALIAS}{'' if layout == 'subquery' else layer}.{self._alias(name)}"

    def _alias(self, name: str) -> str:
        """`name`, quoted unless a double underscore shows that it is no reserved word."""
        return name if "__" in name else self.dialect.identifier(name)

    def _aliased(self, values: dict[str, str]) -> dict[str, str]:
        return {self._alias(name): value for name, value in values.items()}

    def define(self, layer: int, name: str, value: str, *, is_number: bool = False) -> str:
        """Name a value, and return what stands for it. `name` is a lower-case word, used once."""
        if self.dialect.layout == "json" and not is_number:
            return f"({value})"
        if layer >= CELL_LAYER and not self._layers[layer]:
            value = f"{_CELLS_COMMENT if layer == CELL_LAYER else _SCORE_COMMENT}\n  {value}"
        self._layers[layer][name] = value
        return self.reference(layer, name)

    def define_derived(self, layer: int, name: str, value: str) -> str:
        """As `define`, for a number past the cells that is no score."""
        self._layers[layer][name] = value
        return self.reference(layer, name)

    def define_integer(self, name: str, value: str) -> str:
        """As `define` in the next layer, for an integer that is never NULL and that several outputs use."""
        if self.dialect.layout != "subquery":
            return self.define(self.next_layer(), name, value)
        self._shared_integers[name] = f"{_SCORE_COMMENT}\n  {value}"
        return self.dialect.joined_integer(name)

    def next_layer(self) -> int:
        """A layer that can refer to every cell, and to all that is defined so far."""
        return max([CELL_LAYER, *self._layers]) + 1

    def select(self, outputs: dict[str, str], table: str) -> str:
        """The SELECT of every column of `table`, then `outputs`. A dot in `table` follows a schema."""
        source = f"{'.'.join(map(self.dialect.identifier, table.split('.')))} AS {TABLE_ALIAS}"
        layers, star = sorted(self._layers.items()), f"{TABLE_ALIAS}.*"
        if self.dialect.layout == "subquery":
            outputs = {name: self._subquery(value) for name, value in outputs.items()}
            for alias, value in self._shared_integers.items():
                source += f"\n{_JOIN_COMMENT}\n{self.dialect.integer_join(self._subquery(value), alias)}"
        elif self.dialect.layout == "nested":
            for _, values in layers:
                # The values come first: of two columns with one name, DuckDB renames the second.
                columns = select_list({f"kimbal_{name}": value for name, value in values.items()})
                source = f"(SELECT{columns},\n  {star}\nFROM {source}) AS {TABLE_ALIAS}"
            if layers:
                star += f" EXCLUDE ({', '.join(f'kimbal_{name}' for _, values in layers for name in values)})"
        else:
            joins = [
                self.dialect.lateral_join(self._aliased(values), f"{_VALUES_ALIAS}{layer}")
                for layer, values in layers
            ]
            source = "\n".join([source, *self.dialect.source_joins(self._source_names), *joins])
        return f"SELECT {star},{select_list(outputs)}\nFROM {source};\n"

    def _subquery(self, output: str) -> str:
        """`output` over derived tables of only the values that it needs."""
        defined = {name for values in self._layers.values() for name in values}
        needed = defined.intersection(_VALUE_REFERENCE.findall(output))
        selects = []
        for _, values in sorted(self._layers.items(), reverse=True):
            if computed := {name: value for name, value in values.items() if name in needed}:
                defined.difference_update(values)
                passed = {name: f"{_VALUES_ALIAS}.{self._alias(name)}" for name in sorted(needed & defined)}
                selects.append(select_list(self._aliased(computed | passed)))
                needed = defined.intersection(_VALUE_REFERENCE.findall(selects[-1]))
        if len(selects) > _MAX_NESTED_SELECTS:
            return _chained_subquery(output, selects[::-1])
        source = ""
        for columns in reversed(selects):
            # LIMIT keeps the planner from copying each expression to every place that uses it.
            source = f"\nFROM (SELECT{columns}{source}\nLIMIT 1) AS {_VALUES_ALIAS}"
        return f"(SELECT\n  {output}{source})" if source else output


def _chained_subquery(output: str, selects: list[str]) -> str:
    """`output` over common table expressions, of which each reads the one before."""
    tables, source = [], ""
    for number, columns in enumerate(selects, 1):
        tables.append(f"kimbal_layer{number} AS (SELECT{columns}{source}\nLIMIT 1)")
        source = f"\nFROM kimbal_layer{number} AS {_VALUES_ALIAS}"
    return "(WITH " + ",\n".join(tables) + f"\nSELECT\n  {output}{source})"
