"""Finding the rules that an earlier, more general rule overshadows.

The rules that stay are kept in a prefix tree, itself an open hash table: a node is a slot, whose key
names its parent and its condition.
"""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, Conditions
from kimbal_dsl.rules.table import RuleTable

_FIRST_SLOTS, _SLICE_RULES = 1 << 14, 1 << 16
U = np.uint64


def not_overshadowed(rules: RuleTable) -> np.ndarray:
    """Positions of the rules whose conditions do not imply all those of an earlier rule.

    Conditions must be in column and value order, and so must each rule's.
    """
    low, high = _implied(rules.conditions)
    kept, done = np.ones(len(rules), np.bool_), 0
    scratch = np.empty((3, len(rules.conditions) + 2), np.int64)
    slots = max(_FIRST_SLOTS, 1 << min(2 * len(rules.items), 1 << 18).bit_length())
    while done < len(rules):
        keys, ends = np.zeros(slots, np.int64), np.zeros(slots + 1, np.bool_)
        place, room = 0, slots // 2
        while place < len(rules) and room >= 0:
            stop = min(place + _SLICE_RULES, len(rules))
            place, room = _sift(
                rules.starts, rules.items, low, high, place, stop, room, keys, ends, kept, scratch
            )
        done, slots = place, slots * 4
    return kept.nonzero()[0]


def _implied(conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
    """For each condition, the run of those that hold wherever it does: `x > 6` implies `x > 5`."""
    kind, own = conditions.column.astype(np.int64) * 8 + conditions.operator, np.arange(len(conditions))
    begins = np.diff(kind, prepend=-1) != 0
    run, edges = begins.cumsum() - 1, np.append(begins.nonzero()[0], len(kind))
    low = np.where(conditions.operator == ABOVE, edges[run], own)
    return low, np.where(conditions.operator == AT_MOST, edges[run + 1], own + 1)


@kernel(_nrt=False)
def _slot(keys: np.ndarray, key: int) -> int:
    """Where this key stands, or else the empty slot that it would take."""
    slot = (key * 0x1E3779B97F4A7C15 >> 32) & (len(keys) - 1)
    while keys[U(slot)] != 0 and keys[U(slot)] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@kernel(_nrt=False)
def _sift(
    starts: np.ndarray,
    items: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    first: int,
    stop: int,
    room: int,
    keys: np.ndarray,
    ends: np.ndarray,
    kept: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, int]:
    """Gives the next rule and the room left, which is -1 if the tree is full. The root is `len(keys)`."""
    holding, nodes, cursors, width = scratch[0], scratch[1], scratch[2], len(low)
    for rule in range(first, stop):
        if not kept[rule]:
            continue
        size = 0
        for k in range(starts[rule], starts[rule + 1]):
            for item in range(max(low[items[k]], holding[size - 1] + 1 if size else 0), high[items[k]]):
                holding[size], size = item, size + 1
        depth, nodes[0], cursors[0] = 0, len(keys), 0
        while depth >= 0 and not ends[U(nodes[U(depth)])]:
            k = cursors[U(depth)]
            if k == size:
                depth -= 1
                continue
            cursors[U(depth)] = k + 1
            slot = _slot(keys, nodes[U(depth)] * width + holding[U(k)] + 1)
            if keys[U(slot)]:
                depth += 1
                nodes[U(depth)], cursors[U(depth)] = slot, k + 1
        if depth >= 0:
            kept[rule] = False
            continue
        if room < starts[rule + 1] - starts[rule]:
            return rule, -1
        node = len(keys)
        for k in range(starts[rule], starts[rule + 1]):
            key = node * width + items[k] + 1
            node = _slot(keys, key)
            room, keys[node] = room - (keys[node] == 0), key
        ends[node] = True
    return stop, room
