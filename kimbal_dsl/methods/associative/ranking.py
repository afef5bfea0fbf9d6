"""Putting found rules in rank order."""

import numpy as np

from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.associative import walk as w
from kimbal_dsl.methods.associative.search import Batch
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable, starts_of

_FEW = 500


def ranked(batches: list[Batch], conditions: Conditions, table: Table, balance: bool) -> RuleTable:
    """By confidence, then support, then fewer conditions, then the order in which they were found."""

    def joined(row: int) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int32), *(batch.found[row] for batch in batches)])

    confidence = np.concatenate([np.empty(0), *(batch.confidence for batch in batches)])
    label, count, length = joined(w.RULE_LABEL), joined(w.COUNT), joined(w.LENGTH)
    # Positive floats are in the same order as their bits.
    support = (count / table.class_counts[label]).view(np.int64) if balance else count
    order = stable_order([length, -support, -confidence.view(np.int64)])
    label, count, confidence, starts = label[order], count[order], confidence[order], starts_of(length[order])
    covered = joined(w.COVERED)[order]
    places = np.empty(len(order), np.int64)
    places[order] = starts[:-1]
    del order, support
    items, path, first = np.empty(starts[-1], np.int32), np.empty(length.max(initial=0), np.int32), 0
    for batch in batches:
        w.spell_out(batch.found, batch.tails, places[first : first + len(batch.confidence)], path, items)
        first += len(batch.confidence)
    return RuleTable(
        table.schema, conditions, starts, items, label, count, covered, confidence, table.class_counts
    )


def stable_order(keys: list[np.ndarray]) -> np.ndarray:
    """`np.lexsort` of integer keys, several times faster: it sorts words of key bits and a position."""
    size = len(keys[0])
    if size < _FEW:
        return np.lexsort(keys)
    position_bits = size.bit_length()
    order: np.ndarray | None = None
    words, used = np.arange(size), position_bits

    def sort() -> np.ndarray:
        words.sort()
        np.bitwise_and(words, (1 << position_bits) - 1, out=words)
        return words if order is None else order[words]

    for key in keys:
        least = int(key.min())
        bits, done = (int(key.max()) - least).bit_length(), 0
        while done < bits:
            if used == 63:
                order = sort()
                words, used = np.arange(size), position_bits
            taken = min(bits - done, 63 - used)
            digits = np.subtract(key if order is None else key[order], least, dtype=np.int64)
            digits >>= done
            digits &= (1 << taken) - 1
            digits <<= used
            words |= digits
            used, done = used + taken, done + taken
    return sort()
