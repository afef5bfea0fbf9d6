"""A scorecard as a sum of terms, each a test with points: in bitsets for `predict`, and in SQL.

The terms are its rules, then each block's `otherwise`, then its fallbacks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kimbal_dsl.methods.scorecards.blocks import Block, Fallback
from kimbal_dsl.methods.scorecards.wording import line_texts
from kimbal_dsl.rules.bitsets import condition_bitsets, unpack_bits
from kimbal_dsl.rules.conditions import EQUAL, MISSING, NOT_EQUAL, Conditions
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression

# Rows whose bitsets are made at once.
_MATCH_ROWS = 1 << 16
# Terms × rows unpacked at once, so that they stay in cache as floats.
_CHUNK_CELLS = 1 << 17
# The code of a category that training lacked.
_UNSEEN = -1


@dataclass(frozen=True, eq=False)
class Terms:
    """`rule_points` is rules × classes."""

    rules: RuleTable
    rule_points: np.ndarray
    blocks: Sequence[Block]
    fallbacks: Sequence[Fallback]

    @cached_property
    def points(self) -> np.ndarray:
        """Terms × classes."""
        otherwise = [np.array(block.otherwise, np.int64) for block in self.blocks]
        partial = [fallback.points(self.rule_points[fallback.rule]) for fallback in self.fallbacks]
        return np.vstack([self.rule_points, *otherwise, *partial])

    @cached_property
    def texts(self) -> list[str]:
        """Each term's condition in words."""
        names = [column.name for column in self.rules.schema.columns]
        texts = line_texts(self.rules, self.blocks)
        return [
            *texts,
            *(f"{names[block.column]} is {self.otherwise_text(block)}" for block in self.blocks),
            *(f"{texts[f.rule]}, with {names[f.column]} unknown" for f in self.fallbacks),
        ]

    def otherwise_text(self, block: Block) -> str:
        """What is left for a block's `otherwise`: `other`, `missing`, both, or "" for nothing."""
        operators = [
            self.rules.conditions.operator[self.rules.items_of(i)[0]] for i in range(block.start, block.stop)
        ]
        left = {"other": self.rules.schema.categorical[block.column], "missing": MISSING not in operators}
        return " or ".join(word for word, is_left in left.items() if is_left)

    def fired(self, X: np.ndarray) -> np.ndarray:
        """Whether each term holds, as terms × rows."""
        return unpack_bits(self._bits(X), len(X))

    def columns_holding(self, rule: int, X: np.ndarray) -> dict[int, np.ndarray]:
        """For each column of a rule, the mask of the rows that meet the rule's conditions on it."""
        tests = {
            c: self.rules.conditions.take(np.array(items)) for c, items in self.items_by_column(rule).items()
        }
        return {
            column: unpack_bits(np.bitwise_and.reduce(condition_bitsets(conditions, X)), len(X))
            for column, conditions in tests.items()
        }

    @cached_property
    def fallbacks_by_rule(self) -> dict[int, list[tuple[int, Fallback]]]:
        """Each rule's (term, fallback) pairs. Of several unknown columns the first counts: the least."""
        found: dict[int, list[tuple[int, Fallback]]] = {}
        numbered = enumerate(self.fallbacks, len(self.rules) + len(self.blocks))
        for term, fallback in sorted(numbered, key=lambda pair: pair[1].percent):
            found.setdefault(fallback.rule, []).append((term, fallback))
        return found

    def items_by_column(self, rule: int) -> dict[int, list[int]]:
        """A rule's positions in the conditions, by the column that they test."""
        found: dict[int, list[int]] = {}
        for item in self.rules.items_of(rule).tolist():
            found.setdefault(int(self.rules.conditions.column[item]), []).append(item)
        return found

    def chunks(self, X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive slices of the rows, each with whether each term holds, as terms × rows."""
        step = max(_CHUNK_CELLS // (len(self.points) + 1) // 64, 1) * 64
        for first in range(0, len(X), _MATCH_ROWS):
            stop = min(first + _MATCH_ROWS, len(X))
            bits = self._bits(X[first:stop])
            for start in range(first, stop, step):
                size, word = min(step, stop - start), (start - first) // 64
                words = np.ascontiguousarray(bits[:, word : word + step // 64])
                yield slice(start, start + size), unpack_bits(words, size)

    def _bits(self, X: np.ndarray) -> np.ndarray:
        """Each term's bitset of rows. The bits past the last row mean nothing."""
        tests = condition_bitsets(self.rules.conditions, X)
        bits = np.empty((len(self.points), tests.shape[1]), np.uint64)
        for rule in range(len(self.rules)):
            bits[rule] = np.bitwise_and.reduce(tests[self.rules.items_of(rule)])
        for term, block in enumerate(self.blocks, len(self.rules)):
            bits[term] = ~np.bitwise_or.reduce(bits[block.start : block.stop])
        if not self.fallbacks:
            return bits
        columns = sorted({fallback.column for fallback in self.fallbacks})
        special = Conditions.from_tuples(t for c in columns for t in ((c, MISSING), (c, EQUAL, _UNSEEN)))
        gap_and_unseen = condition_bitsets(special, X).reshape(len(columns), 2, -1)
        for rule, fallbacks in self.fallbacks_by_rule.items():
            holds = {
                c: np.bitwise_and.reduce(tests[items]) for c, items in self.items_by_column(rule).items()
            }
            for term, fallback in fallbacks:
                gap, unseen = gap_and_unseen[columns.index(fallback.column)]
                bits[term] = gap if fallback.covers_gaps else 0
                if self.rules.schema.categorical[fallback.column]:
                    bits[term] |= unseen
                holds[fallback.column] |= bits[term]
            undecided = np.bitwise_and.reduce(list(holds.values()))
            for term, _ in fallbacks:
                bits[term] &= undecided
                undecided &= ~bits[term]
            bits[rule] = undecided
        return bits

    def total_sql(self, sql: SqlBuilder, label: int) -> SqlExpression:
        """A class's total: one CASE for each block, and one for each other rule."""
        tests, points = sql.rule_tests(self.rules), self.points[:, label].tolist()
        cases = [
            ([(tests[rule], points[rule]) for rule in range(block.start, block.stop)], block.otherwise[label])
            for block in self.blocks
        ]
        for rule in range(self.blocks[-1].stop if self.blocks else 0, len(self.rules)):
            branches = [(test, points[term]) for test, term in self._fallback_tests(sql, rule)]
            cases.append(([*branches, (tests[rule], points[rule])], 0))
        return sql.sum_of_cases(cases)

    def _fallback_tests(self, sql: SqlBuilder, rule: int) -> list[tuple[SqlExpression, int]]:
        """The test and the term of each of a rule's fallbacks, of which the first that holds counts."""
        fallbacks = self.fallbacks_by_rule.get(rule, [])
        unknown = {fallback.column: self._unknown_sql(sql, fallback) for _, fallback in fallbacks}
        possible = {}
        for column, items in self.items_by_column(rule).items():
            holds = sql.all_of([sql.item_test(self.rules.conditions, item) for item in items])
            possible[column] = sql.any_of([holds, unknown[column]]) if column in unknown else holds
        return [
            (sql.all_of([unknown[f.column], *(t for c, t in possible.items() if c != f.column)]), term)
            for term, f in fallbacks
        ]

    def _unknown_sql(self, sql: SqlBuilder, fallback: Fallback) -> SqlExpression:
        column = fallback.column
        tests = [sql.is_missing(column)] if fallback.covers_gaps else []
        if self.rules.schema.categorical[column]:
            known = range(self.rules.schema.levels[column])
            tests.append(sql.all_of([sql.condition(column, NOT_EQUAL, code) for code in known]))
        return tests[0] if len(tests) == 1 else sql.any_of(tests)
