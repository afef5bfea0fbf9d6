"""A set of rules, kept in columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.parsing import matching
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.rules.conditions import SYMBOLS, Conditions
from kimbal_dsl.rules.matcher import BitsetIndex, first_match, rule_bitsets
from kimbal_dsl.table import Schema, Table

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# The text of a rule without conditions.
ALWAYS = "always"
# Rules whose text is joined at once, which bounds the memory that it takes.
_BLOCK_RULES = 1 << 18
_MAX_RULES_IN_REPR = 10


def lookup_positions(names: str | Iterable[str], known: Sequence[str], noun: str) -> list[int]:
    """Where each name stands among the columns or classes, or a KimbalError."""
    wanted = [names] if isinstance(names, str) else list(names)
    found = matching.match_categories(wanted, known)
    if -1 in found:
        name = wanted[found.index(-1)]
        raise KimbalError(f"there is no {noun} `{name}`", suggest(name, known))
    return found


def offsets_from_lengths(lengths: np.ndarray) -> np.ndarray:
    """CSR offsets: where each segment begins when they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


@kernel(allocates=False)
def copy_segments(source: np.ndarray, begins: np.ndarray, starts: np.ndarray, target: np.ndarray) -> None:
    """Gather segments: `target[starts[i]:starts[i + 1]]` is filled from `source[begins[i]:]`."""
    for segment in range(len(begins)):
        read, write = begins[segment], starts[segment]
        while write < starts[segment + 1]:
            target[np.uint64(write)] = source[np.uint64(read)]
            read, write = read + 1, write + 1


@kernel(allocates=False)
def _mark_used(items: np.ndarray, used: np.ndarray) -> None:
    """`used[items] = True`, without the wider copy of `items` that NumPy makes."""
    for item in items:
        used[np.uint32(item)] = True


def _encode_condition(
    schema: Schema, column: str | int, symbol: str, *values: str | float
) -> tuple[float, ...]:
    """A condition by names, as the numbers that `Conditions` keeps."""
    if isinstance(column, str):
        [column] = lookup_positions(column, [c.name for c in schema.columns], "column")
    name, categories = schema.columns[column].name, schema.columns[column].categories
    symbols = SYMBOLS if categories is None else ("=", "!=", "is missing")
    if symbol not in symbols:
        raise KimbalError(
            f"`{name}` cannot be tested with `{symbol}`", f"choose from {format_names(symbols)}"
        )
    n_values = {"between": 2, "is missing": 0}.get(symbol, 1)
    if len(values) != n_values:
        raise KimbalError(
            f"`{symbol}` takes {pluralize(n_values, 'value')}", f"mend the condition on `{name}`"
        )
    known = categories or schema.columns[column].order or ()
    numbers = [
        lookup_positions(value, known, "category")[0] if isinstance(value, str) else value for value in values
    ]
    return column, SYMBOLS.index(symbol), *numbers


@stored("rules")
@dataclass(frozen=True, eq=False, repr=False)
class RuleTable:
    """Rules in rank order. Rule i is `conditions` at `items[starts[i]:starts[i + 1]]` → class `label[i]`.

    Of the training rows, `covered` match its conditions and `count` also have its class; `totals` has the
    rows of each class. `confidence` is `count / covered`, unless the classes were weighted equally.
    `weight` is for rules whose votes are added up.
    """

    schema: Schema
    conditions: Conditions
    starts: np.ndarray
    items: np.ndarray
    label: np.ndarray
    count: np.ndarray
    covered: np.ndarray
    confidence: np.ndarray
    totals: np.ndarray
    weight: np.ndarray | None = None

    @classmethod
    def from_item_lists(
        cls,
        table: Table,
        conditions: Conditions,
        rules: Sequence[Sequence[int]],
        label: Sequence[int] | np.ndarray,
        weight: np.ndarray | None = None,
    ) -> Self:
        """Rules given as lists of positions in `conditions`, with their statistics counted on `table`."""
        used, items = np.unique(np.array([i for rule in rules for i in rule], np.int64), return_inverse=True)
        conditions, items = conditions.take(used), items.astype(np.int32)
        starts, labels = (
            offsets_from_lengths(np.array([len(rule) for rule in rules], np.int64)),
            np.array(label, np.int32),
        )
        totals, counts = table.class_counts, BitsetIndex.of(conditions, table).class_counts(starts, items)
        count, covered = counts[np.arange(len(labels)), labels], counts.sum(1, np.int32)
        confidence = count / np.maximum(covered, 1)
        return cls(
            table.schema, conditions, starts, items, labels, count, covered, confidence, totals, weight
        )

    @classmethod
    def from_conditions(
        cls, table: Table, rules: Iterable[tuple[Iterable[tuple[Any, ...]], str | int]]
    ) -> Self:
        """From (conditions, class) pairs in rank order, with their statistics counted on `table`.

        A condition is like `("age", ">", 60)`, `("age", "between", 40, 60)`, `("sex", "=", "f")`,
        `("grade", "<=", "C")` or `("dose", "is missing")`. A column, category or class is its name or its
        position.
        """
        schema = table.schema
        item_of: dict[tuple[float, ...], int] = {}
        items, labels = [], []
        for conditions, label in rules:
            encoded = (_encode_condition(schema, *condition) for condition in conditions)
            items.append([item_of.setdefault(condition, len(item_of)) for condition in encoded])
            labels.append(
                lookup_positions(label, schema.classes, "class")[0] if isinstance(label, str) else label
            )
        return cls.from_item_lists(table, Conditions.from_tuples(item_of), items, labels)

    def __len__(self) -> int:
        return len(self.label)

    def __repr__(self) -> str:
        lines = [f"  {self.text(i)}" for i in range(min(len(self), _MAX_RULES_IN_REPR))]
        if len(lines) < len(self):
            lines.append("  …")
        return "\n".join([f"RuleTable of {len(self):,}", *lines])

    @cached_property
    def support(self) -> np.ndarray:
        return self.count / max(self.totals.sum(), 1)

    @cached_property
    def lift(self) -> np.ndarray:
        """How many times more common the class is among the matching rows than among all."""
        expected = self.covered * self.totals[self.label].astype(np.float64)
        return self.count * float(self.totals.sum()) / np.maximum(expected, 1)

    @cached_property
    def length(self) -> np.ndarray:
        """Each rule's number of conditions."""
        return np.diff(self.starts)

    def statistics(self) -> dict[str, np.ndarray]:
        """The numeric columns that every listing of rules has, by name."""
        columns = {name: getattr(self, name) for name in ("count", "support", "confidence", "lift")}
        return columns if self.weight is None else columns | {"weight": self.weight}

    def items_of(self, i: int) -> np.ndarray:
        """Rule i's positions in `conditions`."""
        i = i + len(self.label) if i < 0 else i
        return self.items[self.starts[i] : self.starts[i + 1]]

    def tested_columns(self) -> list[int]:
        """The rising positions of the columns that any rule tests."""
        return np.unique(self.conditions.column[self._used_conditions()]).tolist()

    def conditions_text(self, i: int) -> str:
        """`glucose > 127 and age > 28`."""
        return " and ".join(map(self._condition_text, self.items_of(i).tolist())) or ALWAYS

    def conditions_texts(self) -> list[str]:
        """Every rule's `conditions_text`."""
        parts = np.array(self.item_texts(), object)[self.items].tolist()
        return [" and ".join(parts[begin:end]) or ALWAYS for begin, end in pairwise(self.starts.tolist())]

    def join_conditions(self, item_texts: "pa.Array") -> "pa.ChunkedArray":
        """As `conditions_texts`, in Arrow, from a large string for each of `conditions`."""
        import pyarrow as pa
        import pyarrow.compute as pc

        separator, blocks = pa.scalar(" and ", pa.large_string()), []
        for first in range(0, len(self), _BLOCK_RULES):
            starts = self.starts[first : first + _BLOCK_RULES + 1]
            parts = item_texts.take(self.items[starts[0] : starts[-1]])
            texts = pc.binary_join(pa.LargeListArray.from_arrays(starts - starts[0], parts), separator)
            empty = np.diff(starts) == 0
            blocks.append(pc.if_else(empty, ALWAYS, texts) if empty.any() else texts)
        return pa.chunked_array(blocks, pa.large_string())

    def item_texts(self) -> list[str]:
        """The text of each of `conditions`."""
        return [self._condition_text(item) for item in range(len(self.conditions))]

    def text(self, i: int) -> str:
        """`glucose > 127 and age > 28 → tested_positive`."""
        return f"{self.conditions_text(i)} → {self.schema.classes[self.label[i]]}"

    def texts_at(self, positions: np.ndarray, unmatched: str) -> list[str]:
        """The `text` of the rule at each position, and `unmatched` for -1."""
        rules = positions.tolist()
        texts = {rule: self.text(rule) if rule >= 0 else unmatched for rule in set(rules)}
        return [texts[rule] for rule in rules]

    def gather_items(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `starts` and `items` of the rules at these positions."""
        begins = self.starts[:-1][positions]
        starts = offsets_from_lengths(self.starts[1:][positions] - begins)
        items = np.empty(starts[-1], np.int32)
        copy_segments(self.items, begins, starts, items)
        return starts, items

    def take(self, positions: np.ndarray | Sequence[int]) -> Self:
        """The rules at these positions, in that order."""
        positions = np.asarray(positions, np.int64)
        starts, items = self.gather_items(positions)
        return replace(
            self,
            starts=starts,
            items=items,
            label=self.label[positions],
            count=self.count[positions],
            covered=self.covered[positions],
            confidence=self.confidence[positions],
            weight=None if self.weight is None else self.weight[positions],
        )

    def covers(self, i: int, X: np.ndarray) -> np.ndarray:
        """For each row, whether it matches rule i."""
        return unpack_bits(self.take([i]).bits(X)[0], len(X))

    def bits(self, X: np.ndarray) -> np.ndarray:
        """For each rule, a bitset of the rows that match it. It takes rules × rows / 8 bytes."""
        return rule_bitsets(*self.compact_conditions(), X)

    def class_counts(self, table: Table) -> np.ndarray:
        """For each rule, how many of the table's rows of each class match it."""
        conditions, starts, items = self.compact_conditions()
        return BitsetIndex.of(conditions, table).class_counts(starts, items)

    def first_match(self, X: np.ndarray) -> np.ndarray:
        """Each row's first matching rule, or -1."""
        has_few_items = len(self.items) < len(X)
        return first_match(
            *(self.compact_conditions() if has_few_items else (self.conditions, self.starts, self.items)), X
        )

    def filter(
        self,
        *,
        classes: str | Iterable[str] = (),
        columns: str | Iterable[str] = (),
        min_confidence: float = 0.0,
        min_lift: float = 0.0,
        search: str = "",
    ) -> np.ndarray:
        """Positions of the rules that predict one of `classes` and test every one of `columns`.

        `search` ignores case. Each of its parts, split at ` and ` or `→`, must stand within one condition
        or the class, in any order, so a pasted rule finds itself.
        """
        keep = self.confidence >= min_confidence
        if min_lift > 0:
            keep &= self.lift >= min_lift
        if labels := lookup_positions(classes, self.schema.classes, "class"):
            keep &= np.isin(np.arange(len(self.totals)), labels)[self.label]
        for column in lookup_positions(columns, [column.name for column in self.schema.columns], "column"):
            keep &= self._has_any_condition(self.conditions.column == column)
        tests, _, outcome = search.casefold().partition("→")
        if outcome.strip():
            keep &= self._class_contains(outcome.strip())
        for part in filter(None, map(str.strip, tests.split(" and "))):
            hits = np.array([part in text.casefold() for text in self.item_texts()], np.bool_)
            keep &= self._has_any_condition(hits) | self._class_contains(part)
        return np.flatnonzero(keep)

    def to_frame(self) -> "pd.DataFrame":
        """One row a rule: conditions, class, count, support, confidence, lift, and any weight."""
        import pandas as pd
        import pyarrow as pa

        texts = {
            "conditions": self.join_conditions(pa.array(self.item_texts(), pa.large_string())).to_pandas(),
            "class": pa.array(self.schema.classes, pa.large_string()).take(self.label).to_pandas(),
        }
        return pd.DataFrame(texts | self.statistics() | {"count": self.count.astype(np.int64)})

    def compact_conditions(self) -> tuple[Conditions, np.ndarray, np.ndarray]:
        """The conditions, starts and items, without the conditions that no rule has."""
        used = self._used_conditions()
        return self.conditions.take(used), self.starts, (np.cumsum(used, dtype=np.int32) - 1)[self.items]

    @cached_property
    def _condition_text(self) -> Callable[[int], str]:
        return cache(partial(self.conditions.text, schema=self.schema))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_condition_text"}

    def _used_conditions(self) -> np.ndarray:
        """For each of `conditions`, whether a rule has it."""
        used = np.zeros(len(self.conditions), np.bool_)
        _mark_used(self.items, used)
        return used

    def _has_any_condition(self, chosen: np.ndarray) -> np.ndarray:
        """For each rule, whether it has one of the chosen conditions."""
        flags = np.append(chosen[self.items], False)
        return np.logical_or.reduceat(flags, self.starts[:-1]) & (self.length > 0)

    def _class_contains(self, part: str) -> np.ndarray:
        """For each rule, whether its class's name holds this case-folded text."""
        return np.array([part in name.casefold() for name in self.schema.classes])[self.label]

    def check(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.conditions, Conditions), "rules")
        self.conditions.check_input(self.schema)
        require_array(self.label, np.int32, (None,), "rule classes")
        require(((self.label >= 0) & (self.label < len(self.schema.classes))).all(), "rule classes")
        require_array(self.items, np.int32, (None,), "rule conditions")
        require(((self.items >= 0) & (self.items < len(self.conditions))).all(), "rule conditions")
        require_array(self.starts, np.int64, (len(self) + 1,), "rule bounds")
        rising = (self.starts[1:] >= self.starts[:-1]).all()
        require(rising and self.starts[0] == 0 and self.starts[-1] == len(self.items), "rule bounds")
        require_array(self.totals, np.int64, (len(self.schema.classes),), "class totals")
        for counts in (self.count, self.covered):
            require_array(counts, np.int32, (len(self),), "rule counts")
        require(((self.count >= 0) & (self.count <= self.covered)).all(), "rule counts")
        require((self.totals >= 0).all(), "class totals")
        require_array(self.confidence, np.float64, (len(self),), "confidences")
        if self.weight is not None:
            require_array(self.weight, np.float64, (len(self),), "rule weights")
            require(np.isfinite(self.weight).all(), "rule weights")

    def check_input(self, schema: Schema) -> None:
        """On loading from a file, `require` that these rules were made for rows of that schema."""
        require(
            schema.columns == self.schema.columns and schema.classes == self.schema.classes, "rule columns"
        )
